import { BulkheadError } from '../../protocol/errors.ts';
import { ENV_PREFIX } from './scripts.ts';

// Linux takes 128 KiB for one variable, and macOS 1 MiB for all of them with the arguments.
const MAX_VARIABLE_BYTES = 128_000;
const MAX_ENV_BYTES = 512_000;
const MAX_COMMAND_BYTES = 8 * 1024 * 1024;

const READ_ONLY_IN_BASH = new Set(['BASHOPTS', 'BASH_VERSINFO', 'PPID', 'SHELLOPTS']);
// Bash can inherit these but not assign them. They have no effect on the supervisor.
const INHERITED_ONLY = new Set(['UID', 'EUID']);

const invalid = (message: string): BulkheadError => new BulkheadError('invalid_request', message);

export const isExecId = (id: string): boolean => /^[\w-]{1,200}$/.test(id);

export function checkExecId(id: string): void {
  if (!isExecId(id)) throw invalid('A command id is 1 to 200 letters, digits, "_" and "-".');
}

/** The supervisor's input. The command is part of it because an argument cannot be long enough. */
export function encodeInput(command: string, stdin: Uint8Array = new Uint8Array()): Uint8Array {
  if (command.includes('\0')) throw invalid('A command cannot contain a NUL character.');
  if (Buffer.byteLength(command) > MAX_COMMAND_BYTES) {
    throw new BulkheadError('too_large', `A command can be at most ${MAX_COMMAND_BYTES} bytes long.`);
  }
  return Buffer.concat([Buffer.from(`${command}\0`), stdin]);
}

/** The command's variables, under names that mean nothing to the supervisor's own programs. */
export function encodeEnv(env: Record<string, string>): Record<string, string> {
  const encoded: Record<string, string> = {};
  let total = 0;
  for (const [name, value] of Object.entries(env)) {
    if (!/^[A-Za-z_]\w*$/.test(name)) {
      throw invalid(`${JSON.stringify(name)} is not a variable name: use letters, digits and "_", and no digit first.`);
    }
    if (READ_ONLY_IN_BASH.has(name)) throw invalid(`The variable ${name} belongs to bash and cannot be set.`);
    if (value.includes('\0')) throw invalid(`The variable ${name} cannot contain a NUL character.`);
    const size = ENV_PREFIX.length + name.length + Buffer.byteLength(value);
    total += size;
    if (size > MAX_VARIABLE_BYTES || total > MAX_ENV_BYTES) {
      const limits = `${MAX_VARIABLE_BYTES} bytes each and ${MAX_ENV_BYTES} together`;
      throw new BulkheadError('too_large', `The variable ${name} does not fit: variables can be ${limits}.`);
    }
    encoded[INHERITED_ONLY.has(name) ? name : ENV_PREFIX + name] = value;
  }
  return encoded;
}
