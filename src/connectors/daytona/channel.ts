import { randomUUID } from 'node:crypto';
import type { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { Configuration, FileSystemApi, ProcessApi, type ExecuteResponse } from '@daytona/toolbox-api-client';
import { Daytona, DaytonaError } from '@daytonaio/sdk';
import { diskFull } from '../file-errors.ts';
import { DriverError, type Channel, type Conversation, type Program } from '../remote/driver.ts';
import { multipart } from '../remote/multipart.ts';
import { WRAPPER_NAME } from '../remote/wire.ts';
import { shellWords } from '../shell-words.ts';
import { classify } from './failures.ts';
import { converseOverPty } from './pty.ts';
import { parseSpoolReply, SPOOL_PREFIX, SPOOL_SCRIPT, WAIT_SECONDS, type SpoolReply } from './spool.ts';

/** What answers is a program in the sandbox, which its user can replace. */
const MAX_REPLY_BYTES = 2 * 1024 * 1024;
/** Longer than any one call is waited for. Daytona documents a default of 10 s. */
const PROGRAM_SECONDS = 900;
const READ_TIMEOUT_MS = (WAIT_SECONDS + 15) * 1000;
const CLEAN_UP_MS = 5000;
const READ_RETRIES_MS = [100, 500, 2000, 5000];

/** Calls the toolbox client beneath the SDK, whose own methods take neither a signal nor a size limit. */
export class DaytonaChannel implements Channel {
  readonly #process: ProcessApi;
  readonly #files: FileSystemApi;
  readonly #url: string;
  readonly #headers: Record<string, string>;
  /** The spools of commands that are over, for the next start to remove. */
  readonly #stale: string[] = [];

  constructor(toolboxUrl: string, apiKey: string) {
    this.#url = toolboxUrl;
    this.#headers = { Authorization: `Bearer ${apiKey}` };
    const configuration = new Configuration({
      basePath: toolboxUrl,
      // A redirect would let the sandbox send our requests anywhere.
      baseOptions: {
        headers: this.#headers,
        maxRedirects: 0,
        maxContentLength: MAX_REPLY_BYTES,
      },
    });
    const http = Daytona.createAxiosInstance(0) as unknown as ConstructorParameters<typeof ProcessApi>[2];
    this.#process = new ProcessApi(configuration, '', http);
    this.#files = new FileSystemApi(configuration, '', http);
  }

  async run(program: Program, signal: AbortSignal): Promise<void> {
    if (!program.live) return program.onOutput((await this.#execute(program.argv, program.env, signal)).result ?? '');

    const folder = SPOOL_PREFIX + randomUUID();
    let reply: SpoolReply | undefined;
    try {
      const env = { ...program.env, BULKHEAD_STALE: this.#stale.splice(0).join(' ') };
      reply = await this.#spool([folder, '0', ...program.argv], env, signal);
      program.onOutput(reply.output);
      while (!reply.ended) {
        reply = await this.#readOn(folder, reply.next, signal);
        program.onOutput(reply.output);
      }
    } finally {
      this.#stale.push(folder);
      // What still writes would have to wait for a reader. Without its folder, the relay throws the output away.
      if (reply?.ended === false)
        void this.#execute(['rm', '-rf', folder], {}, AbortSignal.timeout(CLEAN_UP_MS)).catch(() => {});
    }
  }

  async converse(program: Conversation, signal: AbortSignal): Promise<void> {
    const id = `bulkhead-${randomUUID()}`;
    const url = `${this.#url}/process/pty/create-connect?id=${id}&cols=80&rows=24`;
    try {
      await converseOverPty(url, this.#headers, program, signal).catch(suspectSandbox);
    } finally {
      // Daytona keeps a terminal for as long as its shell runs, which may never have got to the program.
      void this.#process.deletePtySession(id, { signal: AbortSignal.timeout(CLEAN_UP_MS) }).catch(() => {});
    }
  }

  async upload(path: string, content: AsyncIterable<Uint8Array>, signal: AbortSignal): Promise<void> {
    const { type, body } = multipart({ 'files[0].path': path }, 'files[0].file', content);
    await this.#files.uploadFiles({ data: body, headers: { 'Content-Type': type }, signal }).catch(suspectSandbox);
  }

  /** Not the SDK's multipart download: its boundary is always DAYTONA-FILE-BOUNDARY, and a file that holds it is cut short. */
  async *download(path: string, signal: AbortSignal): AsyncIterable<Uint8Array> {
    // Every status is taken, since the SDK's error for a streamed reply would leave its connection open.
    const options = { responseType: 'stream', maxContentLength: -1, validateStatus: null, signal } as const;
    const { status, data } = await this.#files.downloadFile(path, options);
    const body = data as unknown as Readable;
    if (status === 200) return yield* body as AsyncIterable<Uint8Array>;
    body.destroy();
    suspectSandbox(new DaytonaError(`The download failed with status ${status}.`, status));
  }

  async #readOn(folder: string, first: number, signal: AbortSignal): Promise<SpoolReply> {
    for (let attempt = 0; ; attempt++) {
      try {
        return await this.#spool([folder, String(first)], {}, signal, READ_TIMEOUT_MS);
      } catch (cause) {
        const kind = classify(cause);
        if ((kind !== 'transient' && kind !== 'rate_limit') || attempt === READ_RETRIES_MS.length) {
          // Any other kind would say that the program was not started.
          throw new DriverError('transient', 'The output was cut off.', { cause });
        }
        await sleep(READ_RETRIES_MS[attempt], undefined, { signal });
      }
    }
  }

  async #spool(args: string[], env: Program['env'], signal: AbortSignal, timeout?: number): Promise<SpoolReply> {
    const argv = ['bash', '--norc', '-c', 'eval "$BULKHEAD_SPOOL"', WRAPPER_NAME, ...args];
    const { exitCode, result } = await this.#execute(argv, { ...env, BULKHEAD_SPOOL: SPOOL_SCRIPT }, signal, timeout);
    return parseSpoolReply(exitCode, result ?? '');
  }

  async #execute(
    argv: string[],
    envs: Program['env'],
    signal: AbortSignal,
    timeout?: number,
  ): Promise<ExecuteResponse> {
    // This goes to zsh, bash or sh, which may have left a line unfinished while it started.
    const command = `echo; exec ${shellWords(argv)} < /dev/null 2> /dev/null`;
    const request = { command, envs, timeout: PROGRAM_SECONDS };
    return (await this.#process.executeCommand(request, { signal, timeout }).catch(suspectSandbox)).data;
  }
}

/**
 * Daytona's proxy has no status of its own for a sandbox that does not run: one answer is 400, "no IP address found. Is the
 * Sandbox started?". So after any refusal the control API is asked, which also tells whether the key is still good.
 */
function suspectSandbox(cause: unknown): never {
  const kind = classify(cause);
  if (kind !== 'refused' && kind !== 'auth') throw cause;
  const { message } = cause as Error;
  if (/no space left|quota exceeded/i.test(message)) throw diskFull('the upload');
  throw new DriverError('gone', message, { cause });
}
