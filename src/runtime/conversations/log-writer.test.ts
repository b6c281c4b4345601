import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import type { ChunkBody } from '../../protocol/chunks.ts';
import { LogWriter, type WriterOptions } from './log-writer.ts';

beforeEach(() => {
  vi.useFakeTimers();
  // Unlike Node's timers, the fake ones cannot be disposed of.
  const start = setTimeout;
  function disposable(work: () => void, ms = 0): Disposable {
    const timer = start(work, ms);
    return { [Symbol.dispose]: () => clearTimeout(timer) };
  }
  vi.stubGlobal('setTimeout', disposable).stubGlobal('setImmediate', disposable);
});
afterEach(() => void vi.unstubAllGlobals().useRealTimers());

/** A writer whose commits take `commitMs`. `batches` has when each began, and its texts or else its types. */
function open(commitMs = 0) {
  const began = performance.now();
  const batches: [atMs: number, ...shown: string[]][] = [];
  const lease = { uid: 'c', epoch: 1, runner: 'r', settled: 0 };
  const append = (chunks: ChunkBody[]) =>
    batches.push([performance.now() - began, ...chunks.map((chunk) => ('delta' in chunk ? chunk.delta : chunk.type))]);
  async function write(_key: unknown, apply: (change: object) => unknown) {
    apply({ conversation: { ...lease }, append });
    if (commitMs > 0) await new Promise((resolve) => setTimeout(resolve, commitMs));
  }
  const writer = new LogWriter({ commits: { write }, lease, tail: { parts: [] } } as unknown as WriterOptions);
  const push = async (chunk: object, thenMs: number) => {
    writer.push(chunk as ChunkBody);
    await vi.advanceTimersByTimeAsync(thenMs);
  };
  const text = (delta: string, thenMs: number) => push({ type: 'message-delta', kind: 'text', delta }, thenMs);
  return { batches, push, text };
}

test('text goes at once after a pause, and otherwise 25 ms after the text before it', async () => {
  const { batches, text } = open();
  await text('a', 10);
  await text('b', 10);
  await text('c', 80);
  await text('d', 100);
  expect(batches).toEqual([
    [0, 'a'],
    [25, 'bc'],
    [100, 'd'],
  ]);
});

test("a quick tool's call and result share a commit, and text takes along what waits", async () => {
  const { batches, push, text } = open();
  await push({ type: 'tool-input', toolCallId: '1' }, 20);
  await push({ type: 'tool-output', toolCallId: '1' }, 80);
  await push({ type: 'message-completed' }, 5);
  await text('a', 100);
  expect(batches).toEqual([
    [100, 'tool-input', 'tool-output'],
    [105, 'message-completed', 'a'],
  ]);
});

test('all that comes during a slow commit joins the next one', async () => {
  const { batches, text } = open(100);
  for (const delta of 'abc') await text(delta, 40);
  await vi.advanceTimersByTimeAsync(500);
  expect(batches).toEqual([
    [0, 'a'],
    [100, 'bc'],
  ]);
});
