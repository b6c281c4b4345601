import { expect, test } from 'vitest';
import { failedChecks, judge, type Verdict } from './checker.ts';
import type { ChatEvidence, Evidence } from './evidence.ts';

/** A submission that was interrupted once and completed, and one behind it that was aborted. */
function soundChat(provider: string): ChatEvidence {
  const settlements = [
    { submissionId: 'one', outcome: 'completed' },
    { submissionId: 'two', outcome: 'aborted' },
  ];
  const log = [
    { type: 'message-appended', message: { role: 'user', submissionId: 'one' } },
    { type: 'message-started', messageId: 'm', submissionId: 'one' },
    { type: 'message-delta', messageId: 'm', delta: '<fir' },
    { type: 'message-appended', message: { role: 'user', submissionId: 'two' } },
    { type: 'message-delta', messageId: 'm', delta: '<first>' },
    { type: 'tool-input', messageId: 'm', toolCallId: 'c', input: { command: 'echo a.0 >> effects; echo ran' } },
    { type: 'tool-output', toolCallId: 'c', output: 'ran\n' },
    { type: 'message-delta', messageId: 'm', delta: '<last>' },
    ...settlements.map((settlement) => ({ type: 'submission-settled', ...settlement })),
  ].map((chunk, batch) => ({ ...chunk, position: { batch } }));
  const parts = [
    { type: 'text', text: '<fir' },
    { type: 'text', text: '<first>' },
    { type: 'dynamic-tool', toolCallId: 'c', state: 'output-available' },
    { type: 'text', text: '<last>' },
  ];
  const steps = [{ text: '<first>', mark: 'a.0' }, { text: '<last>' }];
  // Through JSON, so that no two places share an object.
  return JSON.parse(
    JSON.stringify({
      id: 'chat',
      provider,
      sent: [
        { key: 'a', steps, receipts: ['one', 'one'], mayBeAborted: false },
        { key: 'b', steps: [{ text: '<never>' }], receipts: ['two'], mayBeAborted: true },
      ],
      streams: [log],
      log,
      settlementRows: settlements,
      history: { messages: [{ role: 'assistant', submissionId: 'one', parts }], settlements },
      effects: ['a.0'],
    }),
  );
}

const soundRun = (): Evidence => ({
  wanted: 4,
  chats: [soundChat('virtual'), soundChat('local')],
  strikes: [
    ...['kill', 'freeze', 'terminate'].map((fault) => ({ fault, atMs: 0, held: 1, takenOver: 1 })),
    ...['cut database', 'stall database', 'cut clients', 'crash postgres'].map((fault) => ({
      fault,
      atMs: 0,
      connections: 1,
    })),
  ],
  answers: { 503: 2, none: 1 },
  crashes: [],
  leftovers: [],
});

const cutShort = (chat: ChatEvidence) => {
  for (const chunks of [chat.log, ...chat.streams]) chunks[6]!.type = 'tool-output-error';
  chat.history.messages[0]!.parts[2].state = 'output-error';
};

type Spoil = (chat: ChatEvidence, run: Evidence) => unknown;

/** For each check: what it has to say, and the damage that must make it say so. */
const CASES: Record<keyof Verdict, Record<string, Spoil>> = {
  'each submission settled once': {
    'a was accepted as 2 submissions': ({ sent }) => (sent[0]!.receipts[1] = 'other'),
    'b settled 0 times': ({ log }) => log.pop(),
    'b settled 2 times': ({ log }) => log.push(log.at(-1)!),
    'a ended as failed': ({ log }) => (log[8]!.outcome = 'failed'),
    'b ended as aborted for no reason': ({ sent }) => (sent[1]!.mayBeAborted = false),
    'the log admits one,two,one': ({ log }) => log.push(log[0]!),
    'the log admits one,two, and the receipts name one': ({ sent }) => sent.pop(),
    'in the order of their admission': ({ log }) => log.push(...log.splice(8, 1)),
    "the table's settlements differ": ({ settlementRows }) => settlementRows.pop(),
    "the history's settlements differ": ({ history }) => (history.settlements[0]!.outcome = 'failed'),
  },
  'one replica wrote at a time': {
    'a message-delta of a submission that was not running': ({ log }) => log.push(log[7]!),
    'a tool-output of a submission that was not running': ({ log }) => log.push(...log.splice(6, 1)),
    'never said: <first>st>': ({ log }) => (log[4]!.delta += 'st>'),
    'a.0 has 2 results': ({ log }) => log.splice(6, 0, log[6]!),
    'a.0 has 0 results': ({ log }) => log.splice(6, 1),
    'a completed, but not with each': ({ log }) => log.splice(7, 1),
    'not with each of its steps once': ({ log }) => log.splice(5, 0, log[5]!, log[6]!),
  },
  'no command took effect twice': {
    'on virtual: a.0 took effect 2 times': ({ effects }) => effects.push('a.0'),
    'on local: a.0 took effect 2 times': (_, { chats }) => chats[1]!.effects.push('a.0'),
    'on virtual: a.0 took effect, which the log does not allow for': cutShort,
    'on local: b.0 took effect, which the log does not allow for': (_, { chats }) => chats[1]!.effects.push('b.0'),
    'its effect is lost': ({ effects }) => effects.pop(),
  },
  'streams match the history': {
    'nobody followed it': ({ streams }) => streams.pop(),
    'was shown undefined': ({ streams }) => streams[0]!.pop(),
    'where the log has undefined': ({ log }) => log.pop(),
    'was shown {"type":"message-appended"': ({ streams }) => streams[0]!.splice(1, 0, streams[0]![0]!),
    'the history of a is not': ({ history }) => history.messages[0]!.parts.shift(),
    'is not what a client was shown': ({ history }) => (history.messages[0]!.parts[2].state = 'output-error'),
  },
  'nothing leaked': { 'process 7': (_, { leftovers }) => leftovers.push('process 7') },
  'the replicas stayed up': {
    '3 requests were answered with 500': (_, { answers }) => (answers[500] = 3),
    'only 4 of 5 messages': (_, run) => run.wanted++,
    'ended by itself': (_, { crashes }) => crashes.push('ended by itself'),
  },
  'the faults hit': {
    'from a killed replica': (_, { strikes }) => (strikes[0]!.takenOver = 0),
    'no frozen replica woke': (_, { strikes }) => (strikes[1]!.takenOver = 0),
    'told to stop while it had work': (_, { strikes }) => (strikes[2]!.held = 0),
    '"cut database" broke no connection': (_, { strikes }) => (strikes[3]!.connections = 0),
    '"stall database" broke no connection': (_, { strikes }) => (strikes[4]!.connections = 0),
    '"crash postgres" broke no connection': (_, { strikes }) => strikes.pop(),
    'no client lost an answer': (_, { answers }) => delete answers.none,
    'nothing was aborted': (_, { chats }) => chats.map(({ log }) => log.pop()),
    'no real process': (_, { chats }) => chats.pop(),
  },
};

test('a sound run passes', () => {
  expect(failedChecks(judge(soundRun()))).toEqual({});
});

test.each([[['a.0']], [[]]])('a real command that was cut short may leave %j', (effects) => {
  const run = soundRun();
  cutShort(Object.assign(run.chats[1]!, { effects }));
  expect(judge(run)['no command took effect twice']).toEqual([]);
});

for (const [check, cases] of Object.entries(CASES)) {
  test.each(Object.entries(cases))(`"${check}" finds: %s`, (finding, spoil) => {
    const run = soundRun();
    spoil(run.chats[0]!, run);
    expect(judge(run)[check]).toContainEqual(expect.stringContaining(finding));
  });
}

test.each([
  ['[The command was aborted.]', [], 0],
  ['[The command was aborted.]', ['a.0'], 0],
  ['[The command was aborted. None of its changes to files were kept.]', [], 0],
  ['[The command was aborted. None of its changes to files were kept.]', ['a.0'], 1],
])('a command on virtual that says %s and leaves %j gives %i findings', (output, effects, findings) => {
  const run = soundRun();
  Object.assign(run.chats[0]!, { effects }).log[6]!.output = output;
  expect(judge(run)['no command took effect twice']).toHaveLength(findings);
});
