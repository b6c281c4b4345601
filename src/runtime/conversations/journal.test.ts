import { setImmediate as nextTurn } from 'node:timers/promises';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { note, type AssistantEntry, type Entry, type ToolCall } from '../../agent/history.ts';
import { Journal, recordOf } from '../../agent/journal.ts';
import { runLoop } from '../../agent/loop.ts';
import { unansweredCalls } from '../../agent/pairing.ts';
import { NO_USAGE } from '../../protocol/usage.ts';
import { newConversation } from './admission.ts';
import { answerOpenCalls, RecordedCall } from './call-scope.ts';
import { isOverfull, keepSmall } from './journal-size.ts';
import { leaseLost } from './leases.ts';
import { LogWriter } from './log-writer.ts';
import { abortedError } from './settlement.ts';
import { Transcript } from './transcript.ts';

const MB = 1024 * 1024;
const SEED = Number(process.env.SEED ?? 20_270_104);

const input = (more = {}): Entry => ({ role: 'user', content: [{ type: 'text', text: 'Go' }], input: {}, ...more });
const image = (length: number) => ({ type: 'image', mimeType: 'image/png', data: 'A'.repeat(length) }) as const;
const reply = (ids: string[]): AssistantEntry => ({
  role: 'assistant',
  content: ids.map((id) => ({ type: 'call', id, name: 'read', input: {} })),
  model: 'm',
  stop: ids.length > 0 ? 'tools' : 'end',
  usage: { ...NO_USAGE, outputTokens: 1 },
});
const resultOf = ({ id }: ToolCall): Entry => ({
  role: 'result',
  callId: id,
  toolName: 'read',
  content: [],
  isError: false,
});

const services = { presence: { verify() {} } };

/** A writer whose store keeps what a server would load: the records from the last checkpoint on. */
function open(database?: Promise<void>) {
  const lease = { ...newConversation({ tenant: 't', agent: 'a', id: 'c' }), runner: 'r' };
  const stored: string[] = [];
  const change = {
    conversation: lease,
    append() {},
    moveTree: async ({ to }) => to === 'moved',
    add(table: string, { body, checkpoint }) {
      if (table === 'entries') stored.splice(checkpoint ? 0 : stored.length, Infinity, body);
    },
  };
  const commits = { write: async (_key, apply) => (await database, apply(change)) } as never;
  const writer = new LogWriter({
    commits,
    lease,
    journal: new Journal(),
    nextSeq: 0,
    tail: { parts: [] },
    onLost() {},
  });
  writer.record(input());
  return { lease, writer, journal: writer.journal, stored };
}

const json = fc.jsonValue({ maxDepth: 2 }).map((value) => JSON.parse(JSON.stringify(value)));
const action = fc.record({
  kind: fc.constantFrom(...'reply reply result result tree rewrite forget state memo input usage commit'.split(' ')),
  thread: fc.constantFrom(undefined, 'a', 'b'),
  n: fc.nat(3),
  name: fc.constantFrom('x', 'y', '__proto__'),
  value: fc.option(json, { nil: undefined, freq: 2 }),
});

test(`the stored records replay to the live journal (seed ${SEED})`, async () => {
  const property = fc.asyncProperty(fc.array(action, { maxLength: 60, size: 'max' }), async (actions) => {
    const { writer, journal, stored } = open();
    for (const [at, { kind, thread, n, name, value }] of actions.entries()) {
      const history = journal.historyOf(thread);
      const call = unansweredCalls(history).at(-n);
      if (kind === 'reply')
        writer.record(recordOf(thread, reply(Array.from({ length: n }, (_, nth) => `${at}.${nth}`))));
      if (kind === 'result' && call) writer.record(recordOf(thread, resultOf(call)));
      if (kind === 'tree' && call)
        await writer.commitWithTree({ to: n % 2 ? 'moved' : '' } as never, undefined, recordOf(thread, resultOf(call)));
      if (kind === 'rewrite') writer.rewrite(() => journal.rewrite(thread, [note('Summary'), ...history.slice(n)]));
      if (kind === 'forget' && thread) writer.record({ role: 'thread', id: thread, entry: null });
      if (kind === 'state') writer.record({ role: 'state', name, value: value ?? null });
      if (kind === 'memo') writer.record({ role: 'memo', key: name, value });
      if (kind === 'input') writer.record(input({ input: { initialData: value, resultSchema: value } }));
      if (kind === 'usage') writer.record({ role: 'usage', usage: { ...NO_USAGE, inputTokens: at } });
      if (kind === 'commit') await writer.commit(() => {});
    }
    await writer.finish(() => []);

    const replayed = new Journal();
    for (const body of stored) replayed.apply(JSON.parse(body), body.length);
    expect(replayed).toEqual(journal);
    for (const id of ['a', 'b']) expect(replayed.historyOf(id)).toEqual(journal.historyOf(id));
  });
  await fc.assert(property, { seed: SEED, numRuns: 150 });
});

test('what a server has to load stays bounded, however many large messages came', async () => {
  const { writer, journal, stored } = open();
  const content = [{ type: 'text', text: 'Look' }, image(14 * MB), image(14 * MB)];
  for (let sent = 0; sent < 4; sent++) {
    writer.record(input({ content }));
    keepSmall(writer, undefined);
    await writer.commit(() => {});
    expect(stored.reduce((sum, body) => sum + body.length, 0)).toBeLessThan(80 * MB);
  }
  expect(journal.history).toHaveLength(5);
});

test('the threads of subagents cannot add up without bound', () => {
  const { writer, journal } = open();
  writer.record(recordOf('a', input({ content: [image(12 * MB)] })));
  journal.noteCheckpoint(120 * MB);
  expect(isOverfull(journal)).toBe(true);
  keepSmall(writer, 'a');
  expect(journal.length).toBeLessThan(MB);
});

/** Answers one reply of many calls, each of which visits the workspace and gives `output`. */
async function runCalls(count: number, readOnly: boolean, output: (controller: AbortController) => unknown) {
  const { lease, writer, journal } = open();
  const controller = new AbortController();
  const { signal } = controller;
  let visits = 0;
  const visit = async () => {
    visits++;
    return { row: { transactional: 1 }, secrets: [], commit: async () => false, [Symbol.dispose]: () => visits-- };
  };
  const workspace = { visit, secrets: [], recordLossSeen() {} };
  const around = {
    services,
    lease,
    writer,
    signal,
    workspace,
    transcript: new Transcript(writer, 'sub_1', false),
  } as never;
  const read = {
    name: 'read',
    readOnly,
    parse() {},
    run: async (_, context) => (await context.sandbox(), output(controller)),
  };
  writer.record(reply(Array.from({ length: count }, (_, nth) => `c${nth}`)));
  const [end] = await Promise.allSettled([
    runLoop({
      render: async () => ({ model: async () => reply([]), instructions: '', tools: [read as never] }),
      history: journal.history,
      cacheKey: '',
      signal,
      sink: {
        onModelEvent() {},
        onReply: (entry) => writer.record(entry),
        openCall: (call) => new RecordedCall(around, call, { thread: undefined, readOnly, signal }),
      },
    }),
  ]);
  return { end, visits, journal };
}

test.each([true, false])('300 large results of one reply stay bounded (read-only: %s)', async (readOnly) => {
  const content = [image(4.5 * MB)];
  const { end, journal } = await runCalls(300, readOnly, () => content);
  expect(end.status).toBe('fulfilled');
  expect(journal.length).toBeLessThan(80 * MB);
  const text = expect.stringContaining('too large');
  expect(journal.history.at(-2)).toMatchObject({ callId: 'c299', isError: readOnly, content: [{ text }] });
});

test('a lease that is lost during parallel reads leaves no visit open, and records no result', async () => {
  const { end, visits, journal } = await runCalls(12, true, (controller) => (controller.abort(leaseLost()), 'Read'));
  expect(end).toMatchObject({ reason: { type: 'lease_lost' } });
  expect([visits, unansweredCalls(journal.history).length]).toEqual([0, 12]);
});

test.each([
  ['the database', 'moved', { isError: false, tree: 'moved' }],
  ['the database', 'elsewhere', { isError: true }],
  ['its sandbox', 'moved', { isError: true }],
  ['its sandbox', undefined, { isError: true }],
])('a call that still waits for %s when its run ends gets one result (tree: %s)', async (slow, to, result) => {
  const { promise: late, resolve: arrive } = Promise.withResolvers<void>();
  const { lease, writer, journal, stored } = open(slow === 'the database' ? late : undefined);
  const controller = new AbortController();
  const { signal } = controller;
  async function commit(write) {
    if (slow === 'its sandbox') await late;
    return to !== undefined && ((await write({ to })) || write({ to: 'moved' }));
  }
  const workspace = {
    visit: async () => ({ row: { transactional: 1 }, secrets: [], commit, [Symbol.dispose]() {} }),
    secrets: [],
    recordLossSeen() {},
  };
  const around = {
    services,
    lease,
    writer,
    signal,
    workspace,
    transcript: new Transcript(writer, 'sub_1', false),
  } as never;
  const asked = reply(['c']);
  writer.record(asked);
  const scope = new RecordedCall(around, asked.content[0] as ToolCall, { thread: undefined, readOnly: false, signal });
  await scope.context.sandbox();
  const finishing = scope.finish({ content: [], isError: false, durationMs: 0 });
  await nextTurn();

  controller.abort(abortedError());
  const answering = answerOpenCalls(around, signal.reason);
  await nextTurn();
  arrive();
  await Promise.all([finishing, answering]);
  await writer.commit(() => {});
  expect(stored.map((body) => JSON.parse(body)).filter(({ role }) => role === 'result')).toMatchObject([result]);
  expect(journal.history.filter(({ role }) => role === 'result')).toHaveLength(1);
});
