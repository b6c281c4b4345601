import { BulkheadError } from '../protocol/errors.ts';
import { MAX_TERMINAL_FRAME_BYTES } from '../protocol/schema-facts.ts';
import type { Terminal, TerminalClientFrame, TerminalServerFrame, TerminalSize } from '../protocol/terminals.ts';
import type { Client } from './client.ts';
import { brokenOff, toError } from './errors.ts';
import { resuming, SILENCE_MS } from './follow.ts';
import { randomId } from './retries.ts';
import type { CallOptions } from './types.ts';

export interface TerminalListeners {
  /** Takes the terminal's recent output first, and then each byte once. */
  onOutput(bytes: Uint8Array): void;
  onStatus?(status: 'connected' | 'reconnecting'): void;
  /** How long the server may stay away. Default: a minute. */
  giveUpMs?: number;
}

/** A connection to a terminal, which comes back by itself after a break. Needs only the global `WebSocket`. */
export class TerminalConnection {
  readonly id: string;
  /** Resolves once the shell and its jobs are dead, or with undefined after `detach`. Rejects if it cannot connect. */
  readonly ended: Promise<Terminal | undefined>;
  readonly #client: Client;
  readonly #params: { workspace: string; terminal: string };
  readonly #listeners: TerminalListeners;
  readonly #detached = new AbortController();
  readonly #typist = randomId();
  /** Keys that may not have arrived, and so are sent again after a break. `#typed` bytes came before them. */
  readonly #unconfirmed: Uint8Array<ArrayBuffer>[] = [];
  #typed = 0;
  #socket: WebSocket | undefined;
  #size: TerminalSize | undefined;
  #offset = 0;

  constructor(client: Client, workspace: string, id: string, listeners: TerminalListeners) {
    this.id = id;
    this.#client = client;
    this.#params = { workspace, terminal: id };
    this.#listeners = listeners;
    this.ended = this.#follow();
    this.ended.catch(() => {});
  }

  /** Types. Each key arrives once and in order, whatever breaks in between. */
  write(keys: string | Uint8Array): void {
    const bytes = typeof keys === 'string' ? new TextEncoder().encode(keys) : keys;
    for (let at = 0; at < bytes.length; at += MAX_TERMINAL_FRAME_BYTES) {
      const frame = new Uint8Array(bytes.subarray(at, at + MAX_TERMINAL_FRAME_BYTES));
      this.#unconfirmed.push(frame);
      if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(frame);
    }
  }

  resize({ cols, rows }: TerminalSize): void {
    this.#size = { cols, rows };
    this.#socket?.send(JSON.stringify({ type: 'resize', cols, rows } satisfies TerminalClientFrame));
  }

  /** Disconnects. The terminal goes on running until it is idle. */
  detach(): void {
    this.#detached.abort();
  }

  /** Resolves once the shell and its jobs are dead. */
  kill(options?: CallOptions): Promise<Terminal> {
    return this.#client.call('killTerminal', { ...options, params: this.#params });
  }

  #confirm(typed: number): void {
    const frames = this.#unconfirmed;
    while (frames[0] && this.#typed + frames[0].length <= typed) this.#typed += frames.shift()!.length;
  }

  async #follow(): Promise<Terminal | undefined> {
    const { signal } = this.#detached;
    const listeners = this.#listeners;
    const patience = { signal, giveUpMs: listeners.giveUpMs, onBreak: () => listeners.onStatus?.('reconnecting') };
    try {
      for await (const step of resuming(() => this.#connect(signal), patience)) {
        if (step !== 'connected') return step;
        listeners.onStatus?.(step);
      }
    } catch (error) {
      if (!signal.aborted) throw error;
    }
    return undefined;
  }

  async *#connect(signal: AbortSignal): AsyncGenerator<'connected' | Terminal> {
    const params = this.#params;
    const { ticket } = await this.#client.call('createTerminalTicket', { params, signal, retries: 0 });
    signal.throwIfAborted();
    const query = { ticket, offset: this.#offset, typist: this.#typist, typed: this.#typed };
    const url = this.#client.urlOf('openTerminalSocket', { params, query });
    const socket = new WebSocket(url.href.replace(/^http/, 'ws'));
    socket.binaryType = 'arraybuffer';
    const connected = Promise.withResolvers<'connected'>();
    const ended = Promise.withResolvers<Terminal>();
    const breakOff = (): void => ended.reject(brokenOff());
    let silence = setTimeout(breakOff, SILENCE_MS);

    socket.onmessage = ({ data }: MessageEvent) => {
      clearTimeout(silence);
      silence = setTimeout(breakOff, SILENCE_MS);
      if (typeof data !== 'string') {
        this.#offset += (data as ArrayBuffer).byteLength;
        return this.#listeners.onOutput(new Uint8Array(data as ArrayBuffer));
      }
      const frame = JSON.parse(data) as TerminalServerFrame;
      if (frame.type === 'exit') ended.resolve(frame.terminal);
      else if (frame.type === 'error') ended.reject(unlessExpired(toError(frame.error)));
      else if (frame.type === 'position') {
        this.#offset = frame.offset;
        if (this.#socket === socket) return this.#confirm(frame.typed);
        this.#socket = socket;
        if (this.#size) this.resize(this.#size);
        for (const keys of this.#unconfirmed) socket.send(keys);
        connected.resolve('connected');
      }
    };
    socket.onclose = () => ended.reject(notOpened());
    socket.onopen = () => (socket.onclose = breakOff);
    signal.addEventListener('abort', breakOff);
    try {
      yield await Promise.race([connected.promise, ended.promise]);
      yield await ended.promise;
    } finally {
      clearTimeout(silence);
      signal.removeEventListener('abort', breakOff);
      this.#socket = undefined;
      socket.onmessage = null;
      socket.close();
    }
  }
}

/** A WebSocket does not say why its handshake failed. */
const notOpened = (): BulkheadError =>
  new BulkheadError('runtime_unavailable', "The terminal's WebSocket could not be opened.", {
    details: 'A proxy has to pass on the Upgrade and Connection headers, and one of the openStreams has to be free.',
  });

/** The request for the next ticket shows whether there is a newer token. */
const unlessExpired = (error: BulkheadError): BulkheadError =>
  error.type === 'unauthorized' ? brokenOff(error) : error;
