import { script } from '../../support/scripted-model.ts';
import type { Area } from '../area.ts';

const message = (more = {}) => ({ body: { kind: 'user', body: script([]), ...more } });

export default {
  async populate(tenant, owner) {
    await tenant.agent(`private-agent-${owner}`);
    const chat = tenant.chat(`private-agent-${owner}`, `private-${owner}`);
    const attachments = [{ type: 'image', mimeType: 'image/png', data: 'AAAA' }];
    await chat.run([{ text: 'private' }], { attachments, owner });
    const attachment = (await chat.history()).messages[0]!.parts.find((part) => part.type === 'file')!.id;
    return { ...chat.params, attachment };
  },
  inputs: {
    sendMessage: () => message(),
    forkConversation: () => ({ body: { id: crypto.randomUUID() } }),
  },
  smuggle: ({ snapshot, workspace }) => [
    ['sendMessage', message({ sandbox: { snapshot } })],
    ['sendMessage', message({ sandbox: { workspace } })],
  ],
} satisfies Area;
