import type { Failure } from '../jobs/messages.ts';

/** Ends a transfer with one of curl's exit codes. */
export class CurlFailure extends Error {
  readonly exitCode: number;
  /** Shown in spite of `-s`: what a real curl would not do, the caller could never guess. */
  readonly loud: boolean;

  constructor(exitCode: number, message: string, loud = false) {
    super(message);
    this.exitCode = exitCode;
    this.loud = loud;
  }
}

export const misuse = (message: string): CurlFailure => new CurlFailure(2, message, true);

const EXIT_CODES: Record<string, number> = { invalid_request: 3, timeout: 28, too_large: 63 };

const FAULTS: [code: RegExp, exitCode: number, what: string][] = [
  [/^(ENOTFOUND|EAI_)/, 6, 'Could not resolve the host'],
  [/^(ECONNREFUSED|E(HOST|NET)UNREACH|ETIMEDOUT)/, 7, 'Failed to connect to'],
  [/CERT|UNABLE_TO_VERIFY/, 60, 'SSL certificate problem at'],
  [/^(ERR_SSL|ERR_TLS|EPROTO)/, 35, 'TLS failed with'],
  [/^ERR_INVALID_(CHAR|HTTP_TOKEN)/, 43, 'A header or the method has a character that cannot be sent to'],
  [/^(Z_|ERR__ERROR|ZSTD)/, 61, 'Could not decode the response of'],
  [/^/, 56, 'Failure when receiving data from'],
];

/** What the server reported, in curl's terms. */
export function failureOf({ code, message }: Failure, url: URL): CurlFailure {
  if (message) return new CurlFailure(EXIT_CODES[code] ?? 7, message, true);
  const [, exitCode, what] = FAULTS.find(([pattern]) => pattern.test(code))!;
  return new CurlFailure(exitCode, `${what} ${url.host} (${code})`);
}
