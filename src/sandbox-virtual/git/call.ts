// Throughout this folder a string has one character for each byte, as git itself knows no encodings. So `trim` and
// `\s` are out: they take the byte 0xa0, which is half of `à`, for a space.
import type { Repository } from './repository/repository.ts';

const MAX_OUTPUT_BYTES = 64 * 1024 * 1024;

/** Ends the command with a message, as git's own failures do. */
export class GitFailure extends Error {
  override readonly name = 'GitFailure';
  readonly exitCode: number;

  constructor(message: string, exitCode: number) {
    super(message);
    this.exitCode = exitCode;
  }
}

export const fatal = (message: string): GitFailure => new GitFailure(`fatal: ${message}`, 128);

export const unsupported = (what: string, instead = ''): GitFailure =>
  fatal(`${what} is not supported by this sandbox's git.${instead && ` ${instead}`}`);

export const NO_NETWORK = 'This git has no network.';

export class Output {
  text = '';

  print(text: string): void {
    this.text += text;
    if (this.text.length <= MAX_OUTPUT_BYTES) return;
    throw fatal(`the output is over ${MAX_OUTPUT_BYTES >> 20} MiB; ask for fewer commits or paths`);
  }

  lines(lines: Iterable<string>, end = '\n'): void {
    for (const line of lines) this.print(line + end);
  }
}

export interface Call {
  repository: Repository;
  args: string[];
  env: ReadonlyMap<string, string>;
  stdin: string;
  out: Output;
  err: Output;
}

/** Resolves to the exit code, or to nothing for 0. */
export type Subcommand = (call: Call) => Promise<number | void>;

export const trimEnd = (text: string): string => text.replace(/(?<![ \t\r\n])[ \t\r\n]+$/, '');
export const plural = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;
export const compareText = (a: string, b: string): number => (a < b ? -1 : a > b ? 1 : 0);

/** The columns that text takes in a terminal. */
export function widthOf(text: string): number {
  const characters = Buffer.from(text, 'latin1')
    .toString()
    .replace(/\p{Mn}/gu, '');
  return characters.replace(/[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{EPres}]/gu, '..').length;
}
