import type { Database } from '../dialects.ts';

export function usage({ types, compactTable }: Database): string[] {
  const text = `${types.text} not null`;
  const integer = `${types.integer} not null`;
  return [
    `alter table conversations add column budget ${types.text}`,
    `alter table conversations add column turns ${integer} default 0`,
    `alter table conversations add column held ${integer} default 0`,
    `alter table conversations add column open_calls ${types.text}`,
    `create index conversations_holding on conversations (tenant, held, runner) where held > 0`,
    `create table usage (
      tenant ${text}, grain ${text}, start ${integer}, key ${text},
      turns ${integer}, input_tokens ${integer}, output_tokens ${integer},
      cache_read_tokens ${integer}, cache_write_tokens ${integer}, cost_nano_usd ${integer},
      sandbox_ms ${integer}, storage_byte_hours ${integer},
      agent ${types.text}, model ${types.text}, provider ${types.text}, payer ${types.text}, basis ${types.text},
      owner ${types.text}, labels ${types.text},
      primary key (tenant, grain, start, key)) ${compactTable}`,
    `create index usage_by_owner on usage (tenant, grain, owner, start, key) where owner is not null`,
    `create table sandbox_clocks (
      tenant ${text}, workspace ${text}, since ${integer}, subject ${text},
      primary key (tenant, workspace))`,
  ];
}
