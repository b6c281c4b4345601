import { MODEL } from '../../support/server.ts';
import type { Area } from '../area.ts';

const agent = (more = {}) => ({ body: { model: MODEL, instructions: 'Taken over', ...more } });

export default {
  async populate(tenant) {
    await tenant.call('putSecret', { params: { secret: 'PRIVATE' }, body: { value: 'private' } });
    return { tenant: tenant.id, secret: 'PRIVATE' };
  },
  inputs: {
    createTenant: () => ({ body: { id: crypto.randomUUID() } }),
    putAgent: () => agent(),
    putSecret: () => ({ body: { value: 'overwritten' } }),
  },
  smuggle: ({ snapshot, workspace }) => [
    ['putAgent', agent({ sandbox: { snapshot } })],
    ['putAgent', agent({ sandbox: { workspace } })],
  ],
} satisfies Area;
