import { createHash, randomBytes, randomUUID } from 'node:crypto';
import { expect, test, type TestContext } from 'vitest';
import { Attachment } from '../connectors/terminal/attachment.ts';
import { KEPT_BYTES } from '../connectors/terminal/keeper-script.ts';
import { startKeeper, watchKeeper, type KeeperRequest } from '../connectors/terminal/keeper.ts';
import type { TerminalPlace } from '../protocol/terminals.ts';
import { eventually, type Suite, type TestWorkspace } from './fixture.ts';
import { CHILDREN, IGNORES_TERM, living, spawning } from './process-cases.ts';

const NEVER = new AbortController().signal;

/** Starts a terminal, and returns its id. */
export async function startTerminal(box: TestWorkspace, request: Partial<KeeperRequest> = {}) {
  const id = randomUUID();
  const defaults = { cols: 80, rows: 24, idleMs: 100_000, timeoutMs: 100_000, secrets: [], signal: NEVER };
  await startKeeper(box.sandbox, { id, ...defaults, ...request });
  return id;
}

/** A connection to a terminal, with all that it has been shown. */
export function screenOf({ sandbox }: TestWorkspace, id: string, from: Partial<TerminalPlace> = {}) {
  const attachment = new Attachment({ dial: sandbox.dial!.bind(sandbox) }, id, { offset: 0, ...from });
  const screen = {
    attachment,
    text: '',
    start: undefined as number | undefined,
    type: (keys: string) => attachment.write(Buffer.from(keys)),
    shows: (expected: string) => eventually(() => screen.text).toContain(expected),
    [Symbol.asyncDispose]: () => attachment[Symbol.asyncDispose](),
  };
  async function read() {
    for await (const piece of attachment.output(NEVER)) {
      screen.start ??= piece.offset;
      screen.text += piece.bytes.toString('latin1');
    }
  }
  const ended = read();
  ended.catch(() => {});
  return Object.assign(screen, { ended });
}

const endOf = (box: TestWorkspace, id: string) =>
  watchKeeper(box.sandbox, id, { id: randomUUID(), timeoutMs: 100_000, signal: NEVER });

export function terminalCases({ workspace, restarted }: Suite) {
  async function withTerminals({ skip }: TestContext) {
    const box = await workspace();
    skip(!box.sandbox.dial, 'The provider has no terminal.');
    return box;
  }

  test('a shell has a real terminal, with a size, Ctrl-C and an exit code', async (context) => {
    const box = await withTerminals(context);
    const id = await startTerminal(box, { cols: 101, rows: 31, env: { WHO: 'world' } });
    await using screen = screenOf(box, id);
    await screen.type('echo "$WHO $TERM $(stty size) $(tty | cut -c-5)"\r');
    await screen.shows('world xterm-256color 31 101 /dev/');
    await screen.attachment.resize({ cols: 120, rows: 40 });
    await screen.type(`sh -c 'stty size; exec sleep 100'\r`);
    await screen.shows('40 120');
    await screen.type('\x03');
    await screen.shows('^C');
    await screen.type('exit\r');
    await screen.ended;
    expect(await endOf(box, id)).toEqual({ state: 'exited', exitCode: 130 });
  });

  test('a new connector finds the shell and its output, and stops it with every job', async (context) => {
    const box = await withTerminals(context);
    const jobs = [...CHILDREN, IGNORES_TERM, 'nohup CHILD &> /dev/null & disown'];
    await box.write('jobs.sh', spawning(jobs));
    const id = await startTerminal(box);
    const first = screenOf(box, id);
    await first.type('kept=$((6 * 7)); . ./jobs.sh\r');
    await first.shows('ready');
    await first[Symbol.asyncDispose]();

    await box.reconnect(await restarted());
    await using whole = screenOf(box, id);
    await using rest = screenOf(box, id, { offset: first.text.length });
    await rest.type('echo is $kept\r');
    await Promise.all([whole.shows('is 42'), rest.shows('is 42')]);
    await eventually(() => whole.text === first.text + rest.text).toBe(true);

    const pids = await box.read('pids');
    expect(await living(box, pids)).toBe(jobs.length);
    await box.sandbox.stop(id);
    expect(await living(box, pids)).toBe(0);
    await whole.ended;
    expect(await endOf(box, id)).toEqual({ state: 'lost' });
  });

  test('more than is ever held passes unchanged in both directions at once', async (context) => {
    const box = await withTerminals(context);
    const bytes = randomBytes(2 * KEPT_BYTES);
    const command = `stty raw -echo; echo ready; head -c ${bytes.length} | tee copy`;
    // The keeper is Perl, and has the terminal's variables.
    const env = { PERL_UNICODE: 'SDA', PERLIO: ':utf8' };
    await using screen = screenOf(box, await startTerminal(box, { command, env }));
    await screen.shows('ready\n');
    await screen.attachment.write(bytes);
    await screen.ended;
    const digest = (some: Buffer) => createHash('sha256').update(some).digest('hex');
    expect(digest(await box.bytes('copy'))).toBe(digest(bytes));
    expect(digest(Buffer.from(screen.text.slice('ready\n'.length), 'latin1'))).toBe(digest(bytes));
  });
}
