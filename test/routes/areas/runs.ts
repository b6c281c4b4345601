import { vi } from 'vitest';
import { script } from '../../support/scripted-model.ts';
import { bash } from '../../support/server.ts';
import { gatedWorkflow } from '../../support/sockets.ts';
import type { Area } from '../area.ts';

export default {
  env: gatedWorkflow,
  async populate(tenant, owner) {
    const input = script([bash('echo private')]);
    const run = (await tenant.call('startRun', { params: { name: 'gated' }, body: { input, owner } })).id;
    await vi.waitUntil(async () => (await tenant.call('getRun', { params: { run } })).state === 'waiting', 30_000);
    return { run, request: (await tenant.call('listRequests', { query: { conversationId: run } })).items[0]!.id };
  },
  inputs: {
    decideRequest: () => ({ body: { approved: true } }),
    answerRequest: () => ({ body: { output: 'forged' } }),
  },
} satisfies Area;
