import { expect, test, vi } from 'vitest';
import { reachable } from '../src/control-plane/in-process.ts';
import { init, start, useModel } from '../src/index.ts';
import { scriptedModel } from '../src/testing/scripted-model.ts';
import { eventually } from './support/server.ts';

function Chat() {
  useModel('test/model');
  return 'Be brief.';
}

test("a deleted conversation's history leaves the server's memory", async () => {
  await using _bulkhead = await start({ agents: [Chat], models: { '*': scriptedModel(['Hello']) }, env: {} });
  const [{ runtime }] = reachable;
  const keep = vi.spyOn(runtime.journals, 'keep');
  await init(Chat, { id: 'short' }).dispatch('Hi');
  await eventually(() => keep.mock.calls.length).toBe(1);
  const [[row, kept]] = keep.mock.calls;

  await runtime.conversations.delete(row, new AbortController().signal);
  const { journal } = await runtime.journals.take({ records: async () => [] }, row);
  expect(journal).not.toBe(kept);
});
