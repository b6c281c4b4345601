import type { Database } from '../dialects.ts';

const DAY_MS = 86_400_000;
const AUDIT_TABLES = ['audit', 'audit_outcomes'];
const REFUSAL = `'The audit log is append-only'`;

/** An entry can go only with its tenant, or once it is older than the tenant's retention. */
const mayGo = (now: string, days: string) => `(
  exists (select 1 from deleted_tenants where id = old.tenant and sealed = 1)
  or exists (select 1 from tenants where id = old.tenant and old.at < ${now} - ${days} * ${DAY_MS}))`;

function appendOnlyOnSqlite(): string[] {
  const refuse = `begin select raise(abort, ${REFUSAL}); end`;
  const expired = mayGo(`unixepoch() * 1000`, `json_extract(grants, '$.retention.auditDays')`);
  return AUDIT_TABLES.flatMap((table) => [
    `create trigger ${table}_never_changes before update on ${table} ${refuse}`,
    `create trigger ${table}_stays before delete on ${table} when not ${expired} ${refuse}`,
    // "insert or replace" would fire neither of those.
    `create trigger ${table}_is_not_replaced before insert on ${table}
      when exists (select 1 from ${table} where tenant = new.tenant and id = new.id) ${refuse}`,
  ]);
}

function appendOnlyOnPostgres(): string[] {
  const expired = mayGo(`extract(epoch from now()) * 1000`, `(grants::json #>> '{retention,auditDays}')::bigint`);
  return [
    `create function keep_audit() returns trigger language plpgsql as $$ begin
      if tg_op = 'DELETE' then if ${expired} then return old; end if; end if;
      raise exception ${REFUSAL};
    end $$`,
    ...AUDIT_TABLES.flatMap((table) => [
      `create trigger stays before update or delete on ${table} for each row execute function keep_audit()`,
      `create trigger stays_whole before truncate on ${table} execute function keep_audit()`,
    ]),
  ];
}

export function tenantLifecycle({ kind, types, compactTable }: Database): string[] {
  const text = `${types.text} not null`;
  const integer = `${types.integer} not null`;
  return [
    `alter table tenants add column state ${text} default 'active'`,
    `alter table tenants add column state_serial ${integer} default 0`,
    `alter table tenants add column problem ${types.text}`,
    `alter table tenants add column abandon_sandboxes ${integer} default 0`,
    `create index tenants_in_transit on tenants (id) where state in ('suspending', 'deleting')`,
    `create table tenant_stops (
      tenant ${text}, runner ${text}, state_serial ${integer},
      primary key (tenant, runner)) ${compactTable}`,
    `create table deleted_tenants (id ${text} primary key, sealed ${integer}, deleted_at ${integer}) ${compactTable}`,

    `alter table workspaces add column used_at ${types.integer}`,
    // Nothing says when these were last used, so their age counts from now.
    `update workspaces set used_at = ${Date.now()}`,

    `create table audit (
      tenant ${text}, id ${text}, at ${integer}, action ${text}, actor ${text},
      about ${types.text}, target ${types.text}, details ${text},
      primary key (tenant, id))`,
    `create table audit_outcomes (
      tenant ${text}, id ${text}, at ${integer}, error ${types.text}, target ${types.text}, details ${text},
      primary key (tenant, id))`,
    ...(kind === 'postgres' ? appendOnlyOnPostgres() : appendOnlyOnSqlite()),
  ];
}
