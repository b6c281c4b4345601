import type { Database } from '../dialects.ts';

const sizeOf = (table: string, size: string): string => `(
  select coalesce(sum(${size}), 0) from ${table}
  where ${table}.tenant = conversations.tenant and ${table}.conversation = conversations.uid)`;

export function limits({ types, compactTable }: Database): string[] {
  const text = `${types.text} not null`;
  const integer = `${types.integer} not null`;
  return [
    `alter table conversations add column aside ${types.text}`,
    `alter table conversations add column queued_at ${integer} default 0`,
    `alter table conversations add column bytes ${integer} default 0`,
    `alter table conversations add column uncounted_bytes ${integer} default 0`,
    `update conversations set queued_at = updated_at, bytes =
      ${sizeOf('log', 'octet_length(chunks) + octet_length(extras)')} + ${sizeOf('messages', 'octet_length(body)')}
      + ${sizeOf('entries', 'octet_length(body)')} + ${sizeOf('attachments', 'octet_length(data)')}`,
    // It holds all that a tenant's load is counted from.
    `create index conversations_in_line
      on conversations (tenant, queued_at, uid, runner, aside, waiting_until, admitted, settled)
      where admitted > settled`,

    `alter table unnamed_blobs add column bytes ${integer} default 0`,
    `update unnamed_blobs set bytes = coalesce((
      select octet_length(data) from blobs
      where blobs.tenant = unnamed_blobs.tenant and blobs.hash = unnamed_blobs.hash), 0)`,
    `create table tenant_totals (
      tenant ${text}, shard ${integer}, bytes ${integer}, unnamed_bytes ${integer}, workspaces ${integer},
      staged_at ${integer},
      primary key (tenant, shard)) ${compactTable}`,
    `insert into tenant_totals (tenant, shard, bytes, unnamed_bytes, workspaces, staged_at)
      select tenant, 0, sum(bytes), sum(unnamed_bytes), sum(workspaces), 0 from (
        select tenant, bytes, 0 as unnamed_bytes, 0 as workspaces from conversations
        union all select tenant, octet_length(data), 0, 0 from blobs
        union all select tenant, -bytes, bytes, 0 from unnamed_blobs
        union all select tenant, octet_length(pieces), 0, 0 from command_output
        union all select tenant, octet_length(definition), 0, 0 from agents
        union all select tenant, octet_length(request), 0, 0 from reviews
        union all select tenant, 0, 0, 1 from workspaces
      ) parts group by tenant`,

    `create table shares (
      tenant ${text}, kind ${text}, runner ${text},
      held ${integer}, used ${integer}, wanted ${integer}, wanted_since ${integer},
      primary key (tenant, kind, runner)) ${compactTable}`,
    `create index shares_wanted on shares (kind) where wanted > 0`,
    `create table request_windows (
      tenant ${text} primary key, allowed ${integer}, taken ${integer}, ends_at ${integer}) ${compactTable}`,
  ];
}
