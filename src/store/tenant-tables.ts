import { sql } from 'kysely';
import type { Database } from './dialects.ts';
import { CONVERSATION_TABLES } from './schema.ts';

export interface TenantTable {
  name: string;
  /** The columns that name one row, joined by commas. */
  key: string;
}

const CATALOG = {
  sqlite: sql<TenantTable>`
    select t.name, coalesce((select group_concat(name) from pragma_table_info(t.name) where pk > 0), 'rowid') as key
    from sqlite_schema t
    where t.type = 'table' and exists (select 1 from pragma_table_info(t.name) where name = 'tenant')`,
  postgres: sql<TenantTable>`
    select relname as name, 'ctid' as key from pg_class join pg_attribute on attrelid = pg_class.oid
    where relkind = 'r' and attname = 'tenant' and pg_table_is_visible(pg_class.oid)`,
};

const TABLE_MADE = /\b(?:create table(?: if not exists)?|rename to)\s+"?(\w+)/gi;
const REFUSAL = `'This tenant has been deleted'`;
const IS_SEALED = 'exists (select 1 from deleted_tenants where id = new.tenant and sealed = 1)';

/** The tables that `statements` make. One that the operator has put beside them is never secured or emptied. */
export const tablesMadeBy = (statements: string[]): string[] =>
  Array.from(statements.join(';').matchAll(TABLE_MADE), ([, name]) => name!);

/** Those of `ours` that have a `tenant` column. */
export async function findTenantTables({ db, kind }: Database, ours: string[]): Promise<TenantTable[]> {
  return (await CATALOG[kind].execute(db)).rows.filter(({ name }) => ours.includes(name));
}

/** Waits for the transactions that have added rows for the tenant, and keeps later ones waiting until this one ends. */
export const awaitWriters = ({ kind }: Database, tenant: string) =>
  kind === 'postgres' ? sql`select pg_advisory_xact_lock(hashtext('bulkhead inserts ' || ${tenant}))` : sql`select 1`;

/** Makes the tables refuse rows for a tenant that has been deleted, so that no work in flight can write any back. */
export async function refuseDeletedTenants({ db, kind }: Database, tables: TenantTable[]): Promise<void> {
  // These get rows only together with an insert or upsert of the conversation, which is refused for them.
  const names = tables.map(({ name }) => name).filter((name) => !CONVERSATION_TABLES.some((other) => other === name));
  const run = (statement: string) => sql.raw(statement).execute(db);
  if (kind === 'sqlite') {
    for (const name of names) {
      await run(`create trigger if not exists ${name}_refuses_deleted before insert on ${name}
        when ${IS_SEALED} begin select raise(abort, ${REFUSAL}); end`);
    }
    return;
  }

  // Only where it is missing, since adding a trigger makes the servers that are running wait.
  const { rows: done } = await sql<{ name: string }>`
    select relname as name from pg_trigger join pg_class on pg_class.oid = tgrelid
    where tgname = 'refuses_deleted' and pg_table_is_visible(tgrelid)`.execute(db);
  if (done.length === 0) {
    await run(`create or replace function refuse_deleted() returns trigger language plpgsql as $$ begin
      perform pg_advisory_xact_lock_shared(hashtext('bulkhead inserts ' || new.tenant));
      if ${IS_SEALED} then raise exception ${REFUSAL}; end if;
      return new;
    end $$`);
  }
  for (const name of new Set(names).difference(new Set(done.map((row) => row.name))))
    await run(`create trigger refuses_deleted before insert on ${name} for each row execute function refuse_deleted()`);
}
