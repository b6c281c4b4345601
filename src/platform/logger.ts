import { inspect } from 'node:util';
import { destination, pino, stdTimeFunctions, type Logger } from 'pino';
import { withoutCredentials } from './credentials.ts';
import { asJson, asText, type LogRecord } from './log-format.ts';
import { telemetry } from './telemetry/index.ts';

export type { Logger };

const MAX_CAUSES = 8;

/** Only these fields, since libraries hang whole requests on their errors, with headers and bodies. */
function describeError(error: unknown, depth = 0): LogRecord['err'] {
  if (error === undefined) return undefined;
  if (!(error instanceof Error)) return { message: inspect(error, { depth: 0 }) };
  const { name: type, message, stack, code } = error as NodeJS.ErrnoException;
  const inner: unknown = error.cause ?? (error as AggregateError).errors?.[0] ?? (error as SuppressedError).error;
  return { type, message, code, stack, cause: depth < MAX_CAUSES ? describeError(inner, depth + 1) : undefined };
}

export interface LoggerOptions {
  /** Values that no line may hold. */
  secrets?: readonly string[];
  /** Default: stderr, which leaves stdout to what a command prints. */
  output?: { write(text: string): unknown; isTTY?: boolean };
}

/** JSON lines, or plain text on a terminal. */
export function createLogger(level: string, { secrets = [], output }: LoggerOptions = {}): Logger {
  const stream = output ?? destination(2);
  const format = (output ?? process.stderr).isTTY ? asText : asJson;
  const mask = (_key: string, value: unknown): unknown =>
    typeof value === 'string'
      ? withoutCredentials(secrets.reduce((text, secret) => text.replaceAll(secret, '***'), value))
      : value;
  return pino(
    {
      level,
      base: undefined,
      timestamp: stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
      serializers: { err: describeError },
      mixin: () => telemetry?.ids() ?? {},
    },
    { write: (line) => void stream.write(`${format(JSON.parse(line, mask) as LogRecord)}\n`) },
  );
}
