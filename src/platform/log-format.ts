interface LoggedError {
  type?: string;
  message: string;
  code?: string;
  stack?: string;
  cause?: LoggedError;
}

export interface LogRecord {
  time: string;
  level: string;
  msg?: string;
  err?: LoggedError;
  [field: string]: unknown;
}

/** What a terminal acts on, or what breaks or reorders a line. JSON escapes only some of these. */
const ACTIVE = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

const escaped = (text: string): string =>
  text.replaceAll(ACTIVE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);

export const asJson = (record: LogRecord): string => escaped(JSON.stringify(record));

/** A stack need not hold the message, which can have been changed since. */
function linesOf({ type, message, stack = '', cause }: LoggedError): string[] {
  const own = stack.includes(message) ? stack : `${type ?? 'Thrown'}: ${message}\n${stack}`;
  return [...own.trimEnd().split('\n'), ...(cause ? ['Caused by:', ...linesOf(cause)] : [])];
}

/** Every line but a record's first is indented, so that no text can pass for a record. */
export function asText({ time, level, msg = '', err, ...fields }: LogRecord): string {
  const pairs = Object.entries(fields).map(
    ([name, value]) => `${name}=${JSON.stringify(value).replace(/^"([\w./:-]+)"$/, '$1')}`,
  );
  const first = [new Date(time).toTimeString().slice(0, 8), level.toUpperCase().padEnd(5), msg, ...pairs].join(' ');
  return [first, ...(err ? linesOf(err) : [])].map(escaped).join('\n    ');
}
