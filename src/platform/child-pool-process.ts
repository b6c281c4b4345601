import { spawn, type ChildProcess } from 'node:child_process';
import { readFile, writeFile } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { encodeMessage, messageReader, TO_CHILD_FD, TO_PARENT_FD } from './child-pool-channel.ts';

const MAX_MESSAGE_BYTES = 32 * 1024 * 1024;
const MAX_UNREAD_BYTES = 128 * 1024 * 1024;
const SESSION_NICENESS = 10;
const STDERR_KEPT = 2000;
// Node maps about this much writable memory at start, and leaves nearly all of it untouched.
const RESERVED_MB = 600;

// A shell stands between parent and child, and kills the child when its own stdin closes. That also happens when the
// parent is killed, and needs no help from a child that may be spinning. `ulimit -d` bounds what the heap limit does
// not count, such as buffers. If the host runs out of memory all the same, Linux is to pick a child before the parent.
const GUARD = `
ulimit -c 0
ulimit -d "$0"
echo 1000 2>/dev/null >/proc/self/oom_score_adj
/usr/bin/env -i "$@" &
exec ${TO_CHILD_FD}>&- ${TO_PARENT_FD}>&-
read -r _
kill -9 $! 2>/dev/null
wait`;

export interface ChildProgram {
  /** A module that calls `connectToParent`. */
  entry: string;
  nodeFlags?: string[];
  /** A command that runs the arguments which follow it, and takes them along when it is killed. */
  wrapper?: string[];
  /** The JavaScript heap's limit. On Linux, all of a child's memory is limited to about twice this. */
  heapMb: number;
}

const heapFlags = (heapMb: number): string[] => [
  `--max-old-space-size=${heapMb}`,
  // V8's own choice would add tens of megabytes to each child.
  '--max-semi-space-size=4',
  // Spares a new child the full collections by which its heap would grow to this.
  `--initial-old-space-size=${Math.ceil(heapMb / 8)}`,
  // On so small a heap, helper threads only add to the CPU that a job takes.
  '--single-threaded-gc',
];

/** The child died or was killed. The message is for the operator, and ends with what the child last wrote to stderr. */
export class ChildDiedError extends Error {
  override readonly name = 'ChildDiedError';
}

/** What a job can do with its child. Messages are copied as by `structuredClone`. */
export interface Child {
  send(message: unknown): void;
  /** The next message. Once the child is dead and all that it sent has been read, rejects with `ChildDiedError`. */
  receive(): Promise<unknown>;
  /** Sends SIGKILL. */
  kill(): void;
}

/** Where Linux shares the CPU out by session, a process's own niceness ranks it only within its session. */
async function lowerSessions(pid: number | string): Promise<void> {
  const children = (await readFile(`/proc/${pid}/task/${pid}/children`, 'utf8')).match(/\d+/g);
  if (children) await Promise.all(children.map(lowerSessions));
  else await writeFile(`/proc/${pid}/autogroup`, String(SESSION_NICENESS));
}

export class GuardedChild implements Child {
  /** Resolves when the process is gone. */
  readonly closed: Promise<void>;
  readonly #guard: ChildProcess;
  readonly #input: Socket;
  readonly #output: Socket;
  readonly #inbox: unknown[] = [];
  #wake: (() => void) | undefined;
  #killed = false;
  #death: ChildDiedError | undefined;

  constructor({ entry, nodeFlags = [], wrapper = [], heapMb }: ChildProgram) {
    const dataKb = String((RESERVED_MB + 2 * heapMb) * 1024);
    const node = [process.execPath, ...heapFlags(heapMb), ...nodeFlags, entry];
    // Detached, so that Ctrl-C in a terminal reaches the parent alone, which decides what to stop.
    const guard = spawn('/bin/sh', ['-c', GUARD, dataKb, ...wrapper, ...node], {
      cwd: '/',
      env: {},
      detached: true,
      stdio: ['pipe', 'ignore', 'pipe', 'pipe', 'pipe'],
    });
    this.#guard = guard;
    let lastWords = '';
    const note = (text: unknown): void => {
      lastWords = (lastWords + String(text)).slice(-STDERR_KEPT);
    };
    guard.on('error', note);
    this.#input = guard.stdio[TO_CHILD_FD] as Socket;
    this.#output = guard.stdio[TO_PARENT_FD] as Socket;
    for (const pipe of guard.stdio) pipe?.on('error', note);
    guard.stderr?.on('data', note);

    const read = messageReader(MAX_MESSAGE_BYTES, (message) => {
      this.#inbox.push(message);
      if (this.#wake) this.#wake();
      else if (!this.#killed) this.#output.pause();
    });
    this.#output.on('data', (bytes: Buffer) => {
      try {
        read(bytes);
      } catch (error) {
        this.#output.destroy(error as Error);
      }
    });
    // Only once it speaks is it in its own session. Other systems have nothing to lower.
    this.#output.once('data', () => void lowerSessions(guard.pid!).catch(() => {}));
    this.#output.on('close', () => this.kill());
    this.closed = new Promise((resolve) => {
      guard.on('close', () => {
        this.#death = new ChildDiedError(`A child process died. ${lastWords}`.trim());
        this.#wake?.();
        resolve();
      });
    });
  }

  get killed(): boolean {
    return this.#killed;
  }

  /** Whether it can take another job. */
  get usable(): boolean {
    return !this.#killed && this.#inbox.length === 0;
  }

  send(message: unknown): void {
    if (this.#input.writableLength > MAX_UNREAD_BYTES) this.kill();
    if (!this.#killed) this.#input.write(encodeMessage(message));
  }

  async receive(): Promise<unknown> {
    while (this.#inbox.length === 0) {
      if (this.#death) throw this.#death;
      this.#output.resume();
      await new Promise<void>((resolve) => (this.#wake = resolve));
      this.#wake = undefined;
    }
    if (this.#inbox.length === 1) this.#output.resume();
    return this.#inbox.shift();
  }

  kill(): void {
    this.#killed = true;
    this.#guard.stdin?.destroy();
    this.#input.destroy();
    this.#output.resume();
  }

  keepParentAlive(keep: boolean): void {
    for (const handle of [this.#guard, ...(this.#guard.stdio as (Socket | null)[])]) {
      if (keep) handle?.ref();
      else handle?.unref();
    }
  }
}
