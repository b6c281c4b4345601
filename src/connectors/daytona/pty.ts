import { once } from 'node:events';
import { WebSocket } from 'ws';
import { DaytonaError } from '@daytonaio/sdk';
import { DriverError, type Conversation } from '../remote/driver.ts';
import { shellWords } from '../shell-words.ts';

/** The daemon sends pieces of 32 KiB, and takes 64. */
const PIECE_BYTES = 32 * 1024;
const MAX_MESSAGE_BYTES = 256 * 1024;

/**
 * Daytona's commands take no live input, and their output has to be polled for. Its own terminal does both over one
 * WebSocket, so the program takes the place of that terminal's shell, with the terminal set to pass bytes unchanged.
 */
export async function converseOverPty(
  url: string,
  headers: Record<string, string>,
  { argv, input, onOutput }: Conversation,
  signal: AbortSignal,
): Promise<void> {
  // In a variable, since the login shell may be zsh, bash or sh, and echoes what is typed.
  const envs = { BULKHEAD_PROGRAM: `stty raw -echo && exec ${shellWords(argv)}` };
  const protocol = `X-Daytona-Pty-Envs~${Buffer.from(JSON.stringify(envs)).toString('base64url')}`;
  const ws = new WebSocket(url.replace(/^http/, 'ws'), [protocol, 'X-Daytona-Pty-Exit-Control'], {
    headers,
    maxPayload: MAX_MESSAGE_BYTES,
  });
  const { promise: closed, resolve, reject } = Promise.withResolvers<void>();
  closed.catch(() => {});
  ws.on('close', () => resolve());
  ws.on('error', (cause) => reject(new DriverError('transient', cause.message, { cause })));
  ws.on('unexpected-response', (_request, { statusCode }) =>
    reject(new DaytonaError(`The terminal was refused with status ${statusCode}.`, statusCode)),
  );
  // Its control messages are text, and no line of ours.
  ws.on('message', (bytes: Buffer, isBinary) => isBinary && onOutput(bytes.toString('latin1')));
  signal.addEventListener('abort', () => ws.terminate());

  const send = (bytes: Uint8Array) => new Promise((sent) => ws.send(bytes, sent));
  async function feed(): Promise<void> {
    await once(ws, 'message');
    await send(Buffer.from(' exec sh -c "$BULKHEAD_PROGRAM"\n'));
    for await (const bytes of input) {
      for (let at = 0; at < bytes.length; at += PIECE_BYTES) await send(bytes.subarray(at, at + PIECE_BYTES));
    }
  }
  feed().catch(reject);
  await closed.finally(() => ws.terminate());
}
