import type { Environment } from '../../protocol/sandboxes.ts';
import { parsePair } from '../values.ts';

export interface VariableOptions {
  env?: string[];
  secret?: string[];
}

/** Undefined without any, so that a fork keeps the original's. */
export function parseVariables({ env = [], secret = [] }: VariableOptions): Environment | undefined {
  const secrets = secret.map((text) => (text.includes('=') ? parsePair(text, '--secret') : [text, text]));
  const variables = [
    ...env.map((text) => parsePair(text, '--env')),
    ...secrets.map(([name, secret]) => [name, { secret }]),
  ];
  return variables.length > 0 ? Object.fromEntries(variables) : undefined;
}
