import { spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { BulkheadError } from '../protocol/errors.ts';

const DEFAULT_TIMEOUT_MS = 10 * 60_000;
const MAX_BUFFERED_BYTES = 32 * 1024 * 1024;
const STDERR_KEPT = 16_384;
const COMMAND_NOT_FOUND = 127;

// The shell kills its whole group when descriptor 3 closes, which also happens when the server itself is killed.
const GUARD = `
ulimit -c 0
[ -z "$0" ] || ulimit -f "$0"
trap '' XFSZ
{ read -r _ <&3; kill -9 0; } >/dev/null 2>&1 &
git "$@" 3<&-
status=$?
kill $!
wait 2>/dev/null
exit $status`;

const ISOLATED = {
  // Keeps git from ~/.gitconfig, and curl from ~/.netrc.
  HOME: '/dev/null',
  GIT_ALLOW_PROTOCOL: 'http:https',
  GIT_CONFIG_NOSYSTEM: '1',
};

/** These would lead git back to the user's own repository. A hook is started with some of them. */
const LOCATING_VARIABLE = /^GIT_(.*_(DIR|DIRECTORY|DIRECTORIES|FILE)|WORK_TREE|CONFIG|NAMESPACE|QUARANTINE_PATH)$/;

const ENVIRONMENT = {
  LC_ALL: 'C',
  GIT_ATTR_NOSYSTEM: '1',
  GIT_NO_REPLACE_OBJECTS: '1',
  GIT_TERMINAL_PROMPT: '0',
};

const CONFIG = {
  'core.hooksPath': '/dev/null',
  'fetch.recurseSubmodules': 'no',
  'gc.auto': '0',
  'maintenance.auto': 'false',
};

export interface GitOptions {
  /** A folder from `createRepository`. */
  repository: string;
  signal: AbortSignal;
  timeoutMs?: number;
  /** Travels in the environment, never on a command line. */
  config?: Record<string, string>;
  /** The environment of a user at a command line, whose own settings and credentials then apply. Never a tenant's. */
  asUser?: NodeJS.ProcessEnv;
  stdin?: string;
  /** Masked in errors. */
  secrets?: readonly string[];
  /** The most that git may write to one file, such as a pack that it downloads. */
  maxFileBytes?: number;
  /** The most that git may allocate at once, and so the largest object that it unpacks. */
  maxObjectBytes?: number;
}

/** Git ran and failed. Its words are for the operator, since they may hold the server's paths. */
export class GitExitError extends Error {
  override readonly name = 'GitExitError';
  readonly exitCode: number | null;

  constructor(exitCode: number | null, stderr: string) {
    super(`git failed: ${stderr.trim()}`);
    this.exitCode = exitCode;
  }
}

/** Makes a bare repository with no config, no hooks and no attributes. */
export async function createRepository(folder: string): Promise<void> {
  for (const name of ['objects/pack', 'refs']) await mkdir(join(folder, name), { recursive: true, mode: 0o700 });
  await writeFile(join(folder, 'HEAD'), 'ref: refs/heads/main\n');
}

const userEnvironment = (env: NodeJS.ProcessEnv): NodeJS.ProcessEnv => ({
  ...Object.fromEntries(Object.entries(env).filter(([name]) => !LOCATING_VARIABLE.test(name))),
  GIT_ALLOW_PROTOCOL: 'http:https:ssh:git:file',
});

function environmentFor({ repository, config, asUser, maxObjectBytes }: GitOptions): NodeJS.ProcessEnv {
  // Git cannot be told to skip a repository's own config, which can name programs to run.
  if (['config', 'commondir'].some((name) => existsSync(join(repository, name)))) {
    throw new Error(`${repository} has a config of its own, so git will not be run in it.`);
  }
  const settings = Object.entries({ ...config, ...CONFIG, ...(!asUser && { 'http.followRedirects': 'false' }) });
  // The user's environment may have settings of its own.
  const first = Number(asUser?.GIT_CONFIG_COUNT ?? 0);
  return {
    ...(asUser ? userEnvironment(asUser) : ISOLATED),
    ...ENVIRONMENT,
    PATH: process.env.PATH,
    GIT_DIR: resolve(repository),
    GIT_ALLOC_LIMIT: String(maxObjectBytes ?? 0),
    GIT_CONFIG_COUNT: String(first + settings.length),
    ...Object.fromEntries(settings.map(([key], at) => [`GIT_CONFIG_KEY_${first + at}`, key])),
    ...Object.fromEntries(settings.map(([, value], at) => [`GIT_CONFIG_VALUE_${first + at}`, value])),
  };
}

/** Runs git and yields its output. However the loop over it ends, git and its helpers are dead by then. */
export async function* streamGit(args: readonly string[], options: GitOptions): AsyncGenerator<Buffer, void> {
  const { signal, timeoutMs = DEFAULT_TIMEOUT_MS, maxFileBytes, secrets = [] } = options;
  signal.throwIfAborted();
  const blocks = maxFileBytes ? String(Math.ceil(maxFileBytes / 512)) : '';
  const child = spawn('/bin/sh', ['-c', GUARD, blocks, '--bare', ...args], {
    cwd: '/',
    env: environmentFor(options),
    detached: true,
    stdio: ['pipe', 'pipe', 'pipe', 'pipe'],
  });
  if (child.pid === undefined) throw await new Promise<Error>((done) => child.on('error', done));

  const closed = new Promise<number | null>((done) => child.on('close', done));
  const kill = (): void => {
    child.stdio[3]?.destroy();
    child.stdout.resume();
  };
  let timedOut = false;
  const timer = setTimeout(() => {
    timedOut = true;
    kill();
  }, timeoutMs);
  signal.addEventListener('abort', kill);

  let stderr = '';
  child.stderr.setEncoding('utf8').on('data', (text: string) => {
    stderr = secrets.reduce((masked, secret) => masked.replaceAll(secret, '***'), stderr + text).slice(-STDERR_KEPT);
  });
  // Git need not read all of its input.
  child.stdin.on('error', () => {}).end(options.stdin);

  try {
    yield* child.stdout;
    const exitCode = await closed;
    signal.throwIfAborted();
    if (timedOut) throw new BulkheadError('git_timeout', `git ${args[0]} took over ${timeoutMs / 1000} seconds.`);
    if (exitCode === COMMAND_NOT_FOUND)
      throw new BulkheadError('git_unavailable', 'The server has no git on its PATH.');
    if (exitCode !== 0) throw new GitExitError(exitCode, stderr);
  } finally {
    clearTimeout(timer);
    signal.removeEventListener('abort', kill);
    kill();
    await closed;
  }
}

/**
 * Runs git and returns its output as text.
 *
 * @example const commit = (await runGit(['rev-parse', 'FETCH_HEAD'], { repository, signal })).trim();
 */
export async function runGit(args: readonly string[], options: GitOptions): Promise<string> {
  const pieces: Buffer[] = [];
  let size = 0;
  for await (const piece of streamGit(args, options)) {
    size += piece.length;
    if (size > MAX_BUFFERED_BYTES) throw new BulkheadError('too_large', `The output of git ${args[0]} is too large.`);
    pieces.push(piece);
  }
  return Buffer.concat(pieces).toString();
}
