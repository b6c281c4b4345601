import { createLogger, type Logger } from '../platform/logger.ts';
import { maskingWhatLooksSecret } from '../tenants/policy.ts';
import type { Config } from './config.ts';

/** Anything shorter would be in a line by chance. */
const MIN_SECRET_LENGTH = 12;

/** A logger that keeps the keys in the operator's environment out of its lines. */
export function loggerFor({ logLevel, env }: Pick<Config, 'logLevel' | 'env'>): Logger {
  const values = Object.entries(env).map(([name, value = '']) => [name, value.trim()] as const);
  const long = Object.fromEntries(values.filter(([, value]) => value.length >= MIN_SECRET_LENGTH));
  return createLogger(logLevel, { secrets: maskingWhatLooksSecret({ env: long, secrets: [] }).secrets });
}
