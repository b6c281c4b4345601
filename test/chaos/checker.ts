// Judges a run from its evidence alone. It imports nothing from the server, and folds the chunks by itself.
import { isDeepStrictEqual as same } from 'node:util';
import type { ChatEvidence, Evidence, WireObject } from './evidence.ts';

type Findings = Iterable<string>;

const ofType = (chunks: WireObject[], ...types: string[]) => chunks.filter(({ type }) => types.includes(type));
const endings = (settlements: WireObject[]) =>
  settlements.map(({ submissionId, outcome }) => `${submissionId} ${outcome}`);
const count = <Item>(items: Item[], item: Item) => items.filter((other) => other === item).length;
const markOf = (call: WireObject) => /^echo (\S+) >> effects/.exec(call.input.command)?.[1] ?? '';
const admissions = (log: WireObject[]): string[] =>
  ofType(log, 'message-appended').flatMap(({ message }) => (message.role === 'user' ? message.submissionId : []));

interface Reply {
  text: string;
  calls: { id: string; mark: string; results: string[]; output?: string }[];
}

/** What a reader of these chunks would show as the reply to each submission. */
function repliesIn(chunks: WireObject[]): Map<string, Reply> {
  const replies = new Map<string, Reply>();
  const byMessage = new Map<string, Reply>();
  const byCall = new Map<string, Reply['calls'][number]>();
  for (const chunk of chunks) {
    if (chunk.type === 'message-started') {
      if (!replies.has(chunk.submissionId)) replies.set(chunk.submissionId, { text: '', calls: [] });
      byMessage.set(chunk.messageId, replies.get(chunk.submissionId)!);
    }
    const reply = byMessage.get(chunk.messageId);
    if (reply && chunk.type === 'message-delta') reply.text += chunk.delta;
    if (reply && chunk.type === 'tool-input') {
      reply.calls.push({ id: chunk.toolCallId, mark: markOf(chunk), results: [] });
      byCall.set(chunk.toolCallId, reply.calls.at(-1)!);
    }
    const answered = chunk.type === 'tool-output' && byCall.get(chunk.toolCallId);
    if (answered) Object.assign(answered, { output: chunk.output }).results.push('output-available');
    if (chunk.type === 'tool-output-error') byCall.get(chunk.toolCallId)?.results.push('output-error');
  }
  return replies;
}

function* settledOnce({ sent, log, settlementRows, history }: ChatEvidence): Findings {
  const settlements = ofType(log, 'submission-settled');
  const admitted = admissions(log);
  for (const { key, receipts, mayBeAborted } of sent) {
    if (new Set(receipts).size !== 1) yield `${key} was accepted as ${new Set(receipts).size} submissions`;
    const own = settlements.filter(({ submissionId }) => submissionId === receipts[0]);
    if (own.length !== 1) yield `${key} settled ${own.length} times`;
    for (const { outcome, error } of own) {
      if (outcome !== 'completed' && !(outcome === 'aborted' && mayBeAborted))
        yield `${key} ended as ${outcome} for no reason: ${JSON.stringify(error)}`;
    }
  }
  const accepted = sent.map(({ receipts }) => receipts[0]);
  if (!same(admitted, accepted)) yield `the log admits ${admitted.join()}, and the receipts name ${accepted.join()}`;
  const order = settlements.map(({ submissionId }) => submissionId);
  if (!same(order, admitted)) yield 'the submissions did not settle in the order of their admission';
  if (!same(endings(settlementRows), endings(settlements))) yield "the table's settlements differ from the log's";
  if (!same(endings(history.settlements), endings(settlements)))
    yield "the history's settlements differ from the log's";
}

/** Only the oldest unsettled submission writes, and what it writes is what the model said, each try from its start. */
function* oneWriter({ sent, log }: ChatEvidence): Findings {
  const unsettled: string[] = [];
  const owners = new Map<string, string>();
  for (const chunk of log) {
    unsettled.push(...admissions([chunk]));
    if (chunk.type === 'message-started') owners.set(chunk.messageId, chunk.submissionId);
    if (chunk.type === 'tool-input') owners.set(chunk.toolCallId, owners.get(chunk.messageId)!);
    const subject = chunk.messageId ?? chunk.toolCallId;
    if (subject && owners.get(subject) !== unsettled[0])
      yield `batch ${chunk.position.batch} has a ${chunk.type} of a submission that was not running`;
    if (chunk.type === 'submission-settled' && chunk.submissionId === unsettled[0]) unsettled.shift();
  }

  const replies = repliesIn(log);
  for (const { key, steps, receipts } of sent) {
    const { text = '', calls = [] } = replies.get(receipts[0]!) ?? {};
    const tries = text.split(/(?=<)/);
    for (const said of tries) {
      if (!steps.some((step) => step.text.startsWith(said)))
        yield `${key} shows text that the model never said: ${said}`;
    }
    for (const { mark, results } of calls) if (results.length !== 1) yield `${mark} has ${results.length} results`;
    if (!endings(ofType(log, 'submission-settled')).includes(`${receipts[0]} completed`)) continue;
    const marks = steps.flatMap(({ mark }) => mark ?? []);
    const called = calls.map(({ mark }) => mark);
    if (!steps.every((step) => tries.includes(step.text)) || !same(called, marks))
      yield `${key} completed, but not with each of its steps once`;
  }
}

/**
 * A command has had its effect unless it says that it was aborted, which can be before or after. On `virtual`, one that
 * failed or was rolled back has had none. Elsewhere it may have.
 */
function* effectsOnce({ provider, log, effects }: ChatEvidence): Findings {
  const calls = [...repliesIn(log).values()].flatMap((reply) => reply.calls);
  const answeredWithout = (words: string) =>
    calls.flatMap(({ mark, output }) => (output === undefined || output.includes(words) ? [] : mark));
  const succeeded = answeredWithout('The command was aborted');
  const allowed = provider === 'virtual' ? answeredWithout('None of its changes') : calls.map(({ mark }) => mark);
  for (const mark of new Set(effects)) {
    if (count(effects, mark) > 1) yield `${mark} took effect ${count(effects, mark)} times`;
    if (!allowed.includes(mark)) yield `${mark} took effect, which the log does not allow for`;
  }
  for (const mark of succeeded) if (!effects.includes(mark)) yield `${mark} succeeded, and its effect is lost`;
}

function* streamsMatch({ sent, streams, log, history }: ChatEvidence): Findings {
  if (streams.length === 0) yield 'nobody followed it';
  for (const stream of streams) {
    const at = [...stream, undefined].findIndex((chunk, index) => !same(chunk, log[index]));
    if (at >= 0) yield `a client was shown ${JSON.stringify(stream[at])} where the log has ${JSON.stringify(log[at])}`;

    const replies = repliesIn(stream);
    for (const { key, receipts } of sent) {
      const { text = '', calls = [] } = replies.get(receipts[0]!) ?? {};
      const parts = history.messages
        .filter(({ role, submissionId }) => role === 'assistant' && submissionId === receipts[0])
        .flatMap((message) => message.parts);
      const storedText = ofType(parts, 'text').map((part) => part.text);
      const storedCalls = ofType(parts, 'dynamic-tool').map(({ toolCallId, state }) => [toolCallId, state]);
      const shownCalls = calls.map(({ id, results }) => [id, ...results]);
      if (storedText.join('') !== text || !same(storedCalls, shownCalls))
        yield `the history of ${key} is not what a client was shown`;
    }
  }
}

const EXPECTED_ANSWERS = /^(429|503|none)$/;

function* stayedUp({ answers, crashes, chats, wanted }: Evidence): Findings {
  const accepted = chats.flatMap(({ sent }) => sent).length;
  if (accepted < wanted) yield `they accepted only ${accepted} of ${wanted} messages`;
  for (const [status, times] of Object.entries(answers)) {
    if (!EXPECTED_ANSWERS.test(status)) yield `${times} requests were answered with ${status}`;
  }
  yield* crashes;
}

/** A run in which nothing went wrong proves nothing. */
function* faultsHit({ strikes, answers, chats }: Evidence): Findings {
  const hit = (fault: string, figure: 'held' | 'takenOver' | 'connections') =>
    strikes.some((strike) => strike.fault === fault && strike[figure]! > 0);
  if (!hit('kill', 'takenOver')) yield 'no run was taken over from a killed replica';
  if (!hit('freeze', 'takenOver')) yield 'no frozen replica woke with a run that another had taken';
  if (!hit('terminate', 'held')) yield 'no replica was told to stop while it had work';
  for (const fault of ['cut database', 'stall database', 'cut clients', 'crash postgres'])
    if (!hit(fault, 'connections')) yield `"${fault}" broke no connection`;
  if (!answers.none) yield 'no client lost an answer';
  if (!chats.some(({ log }) => log.some(({ outcome }) => outcome === 'aborted'))) yield 'nothing was aborted';
  if (!chats.some(({ provider, effects }) => provider !== 'virtual' && effects.length > 0))
    yield 'no real process had an effect';
}

const ofEachChat = (check: (chat: ChatEvidence) => Findings) => (evidence: Evidence) =>
  evidence.chats.flatMap((chat) => Array.from(check(chat), (finding) => `${chat.id} on ${chat.provider}: ${finding}`));

const CHECKS = {
  'each submission settled once': ofEachChat(settledOnce),
  'one replica wrote at a time': ofEachChat(oneWriter),
  'no command took effect twice': ofEachChat(effectsOnce),
  'streams match the history': ofEachChat(streamsMatch),
  'nothing leaked': ({ leftovers }: Evidence) => leftovers,
  'the replicas stayed up': stayedUp,
  'the faults hit': faultsHit,
};

export type Verdict = Record<keyof typeof CHECKS, string[]>;

/** What each check found wrong. */
export const judge = (evidence: Evidence) =>
  Object.fromEntries(Object.entries(CHECKS).map(([name, check]) => [name, [...check(evidence)]])) as Verdict;

export const failedChecks = (verdict: Verdict) =>
  Object.fromEntries(Object.entries(verdict).filter(([, findings]) => findings.length > 0));
