import type { Database } from '../dialects.ts';

export const boundSecrets = ({ types }: Database): string[] => [`alter table secrets add column binding ${types.text}`];
