import type { ExecRequest, ExecResult, Sandbox } from './sandbox.ts';
import { Needle } from './search/needle.ts';
import { asBuffer } from './search/text.ts';

const MASK = '***';

/** Masks values in text that comes in pieces. The result does not depend on where the pieces are cut. */
export class Masker {
  readonly #needles: Needle[];
  /** Text that could be the start of a value. The positions below count from its start. */
  #held = '';
  #spans: { start: number; end: number }[] = [];
  /** Where the text ends that the last mask already stands for. */
  #maskedTo = 0;

  constructor(values: string[]) {
    this.#needles = values.map((value) => new Needle(value));
  }

  push(piece: string): string {
    let undecided = 0;
    for (const needle of this.#needles) {
      for (const at of needle.search(piece)) {
        const start = this.#held.length + at;
        this.#spans.push({ start, end: start + needle.text.length });
      }
      undecided = Math.max(undecided, needle.partial);
    }
    this.#held += piece;
    return this.#release(this.#held.length - undecided);
  }

  /** Ends the text. What is pushed next starts another. */
  flush(): string {
    for (const needle of this.#needles) needle.reset();
    return this.#release(this.#held.length);
  }

  /** For a text that stands alone. */
  whole(text: string): string {
    return this.push(text) + this.flush();
  }

  #release(length: number): string {
    let released = '';
    const later = [];
    for (const { start, end } of this.#spans.sort((a, b) => a.start - b.start)) {
      if (start >= length) {
        later.push({ start: start - length, end: end - length });
        continue;
      }
      // Values that overlap share one mask, so that no part of either shows.
      if (start >= this.#maskedTo) released += this.#held.slice(this.#maskedTo, start) + MASK;
      this.#maskedTo = Math.max(this.#maskedTo, end);
    }
    released += this.#held.slice(this.#maskedTo, length);
    this.#held = this.#held.slice(length);
    this.#spans = later;
    this.#maskedTo = Math.max(0, this.#maskedTo - length);
    return released;
  }
}

/** A secret is often stored with a line end that the shell drops, so its trimmed value is masked too. */
const valuesToMask = (secrets: readonly string[]): string[] =>
  [...new Set(secrets.flatMap((secret) => [secret, secret.trim()]))].filter((value) => value !== '');

export const maskText = (text: string, secrets: readonly string[]): string =>
  new Masker(valuesToMask(secrets)).whole(text);

/**
 * Gives every command the variables of `env`, unless its request sets them, and masks the values in `secrets` in its
 * output. That happens on the byte stream, so that no later clipping can leave part of one. Files are not masked.
 */
export function withEnvironment(sandbox: Sandbox, env: Record<string, string>, secrets: readonly string[]): Sandbox {
  // Latin-1 maps each byte to one character and back.
  const values = valuesToMask(secrets).map((value) => Buffer.from(value).toString('latin1'));
  return {
    root: sandbox.root,
    stat: (path) => sandbox.stat(path),
    list: (path) => sandbox.list(path),
    readFile: (path) => sandbox.readFile(path),
    writeFile: (path, content) => sandbox.writeFile(path, content),
    remove: (path) => sandbox.remove(path),
    glob: (query, signal) => sandbox.glob(query, signal),
    grep: (query, signal) => sandbox.grep(query, signal),
    stop: (execId) => sandbox.stop(execId),
    capture: (trees, request) => sandbox.capture(trees, request),
    unpack: (trees, request) => sandbox.unpack(trees, request),
    ...(sandbox.draft && { draft: sandbox.draft.bind(sandbox) }),
    exec(given) {
      const request = { ...given, env: { ...env, ...given.env } };
      return values.length > 0 ? execMasked(sandbox, request, values) : sandbox.exec(request);
    },
  };
}

async function execMasked(sandbox: Sandbox, request: ExecRequest, values: string[]): Promise<ExecResult> {
  const maskers = { stdout: new Masker(values), stderr: new Masker(values) };
  const emit = (stream: keyof typeof maskers, text: string): void => {
    if (text) request.onOutput(stream, Buffer.from(text, 'latin1'));
  };
  try {
    return await sandbox.exec({
      ...request,
      onOutput: (stream, bytes) => emit(stream, maskers[stream].push(asBuffer(bytes).toString('latin1'))),
    });
  } finally {
    emit('stdout', maskers.stdout.flush());
    emit('stderr', maskers.stderr.flush());
  }
}
