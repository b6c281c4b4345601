import { Signal } from '../../protocol/deliveries.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import { asStored, check } from '../hooks/check.ts';
import { misuse, thrownBy } from '../hooks/frame.ts';
import type { AgentFinishContext, Metadata, ResponseFinishContext, ResponseSoFar } from '../hooks/types.ts';
import { isObject } from '../schemas/json.ts';
import { Waiting } from '../waiting.ts';
import { actingFor } from './caller.ts';
import { invoke, logOf } from './harness.ts';
import type { Host } from './host.ts';
import type { Session } from './session.ts';

const MAX_CONTINUATIONS = 32;

const responseOf = ({ journal: { progress } }: Host): ResponseSoFar =>
  structuredClone({ toolCalls: progress.toolCalls, usage: progress.usage });

function merged(earlier: Metadata, later: Metadata): Metadata {
  const changes = Object.entries(later).map(([key, value]) => {
    const old = Object.hasOwn(earlier, key) ? earlier[key] : undefined;
    return [key, isObject(old) && isObject(value) ? merged(old, value) : value];
  });
  return { ...earlier, ...Object.fromEntries(changes) };
}

function observe(host: Host, hook: string, callbacks: ((context: ResponseFinishContext) => Metadata | void)[]): void {
  const before = (host.journal.memos.get('metadata') ?? {}) as Metadata;
  let metadata = before;
  for (const callback of callbacks) {
    let added: unknown;
    try {
      const context = { metadata: structuredClone(metadata), response: responseOf(host), log: logOf(host) };
      added = actingFor(host, () => callback(context));
    } catch (error) {
      throw thrownBy(`A ${hook}() callback`, error);
    }
    if (added === undefined) continue;
    if (added instanceof Promise) added.catch(() => {});
    if (!isObject(added) || added instanceof Promise) {
      throw misuse(
        `A ${hook}() callback must return an object or nothing.`,
        'Do async work in useAgentStart() or useAgentFinish().',
      );
    }
    metadata = merged(metadata, asStored(added, 'The metadata'));
  }
  if (metadata === before) return;
  host.record({ role: 'memo', key: 'metadata', value: metadata });
  host.showMetadata(metadata);
}

/** Runs callbacks in order. Their state and signals commit together, with `memo`. Resolves with whether any signalled. */
async function runCallbacks(
  session: Session,
  hook: string,
  callbacks: ((context: AgentFinishContext) => unknown)[],
  memo: { key: string; value: number },
): Promise<boolean> {
  const { host } = session;
  const { invocation, means, end } = invoke(session.main, {
    path: `${memo.key} ${memo.value}`,
    signal: host.signal,
    repeatable: true,
  });
  const signals: Signal[] = [];
  let isOpen = true;
  const append = (message: Signal): void => {
    if (!isOpen) throw misuse('append() was called after its hook had ended.', 'Await all that the hook starts.');
    signals.push(check(Signal, message, 'signal'));
  };
  try {
    await invocation.run(async () => {
      for (const callback of callbacks) await callback({ ...means, append, response: responseOf(host) });
    });
  } catch (error) {
    throw error instanceof Waiting ? error : thrownBy(`A ${hook}() callback`, error);
  } finally {
    isOpen = false;
  }
  end();
  for (const signal of signals) host.appendSignal(signal);
  host.record({ role: 'memo', ...memo });
  return signals.length > 0;
}

export async function startResponse(session: Session): Promise<void> {
  const { memos } = session.host.journal;
  if (memos.has('started')) return;
  const { onResponseStart, onAgentStart } = session.render();
  if (!memos.has('metadata')) observe(session.host, 'useResponseStart', onResponseStart);
  if (onAgentStart.length > 0) await runCallbacks(session, 'useAgentStart', onAgentStart, { key: 'started', value: 1 });
  // Written even with no callbacks, in case a later render has some.
  else session.host.record({ role: 'memo', key: 'started', value: 1 });
}

/** Resolves with whether the response is over. If not, a hook has given the model more to do. */
export async function finishResponse(session: Session): Promise<boolean> {
  const { host } = session;
  const frame = session.render();
  if (frame.onAgentFinish.length === 0) return (observe(host, 'useResponseFinish', frame.onResponseFinish), true);

  const cycle = ((host.journal.memos.get('cycles') as number | undefined) ?? 0) + 1;
  if (!host.journal.memos.has('finished')) {
    if (await runCallbacks(session, 'useAgentFinish', frame.onAgentFinish, { key: 'cycles', value: cycle })) {
      if (cycle <= MAX_CONTINUATIONS) return false;
      throw new BulkheadError(
        'agent_error',
        `useAgentFinish() sent the model back to work over ${MAX_CONTINUATIONS} times.`,
      );
    }
    host.record({ role: 'memo', key: 'finished', value: true });
  }
  observe(host, 'useResponseFinish', session.render().onResponseFinish);
  return true;
}
