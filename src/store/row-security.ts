// On Postgres, the database itself keeps a tenant's handle from other tenants' rows.
import { sql } from 'kysely';
import type { Database } from './dialects.ts';
import type { TenantTable } from './tenant-tables.ts';

/** Holds `=` and the tenant for one transaction, so that even the empty name is told from no tenant at all. */
export const TENANT_SETTING = 'bulkhead.tenant';

const BOUND = `current_setting('${TENANT_SETTING}', true)`;
/** The runtime's own queries name no tenant, and span them all. */
const POLICY = `coalesce(${BOUND}, '') = '' or tenant = substr(${BOUND}, 2)`;

/** Roles belong to the whole cluster. With one for each user, none gains the rights of another installation's. */
const ROLE = `('bulkhead_tenant_' || current_user)::name`;
const IS_EXEMPT = 'exists (select 1 from pg_roles where rolname = current_user and (rolsuper or rolbypassrls))';

/** Selects the role that a tenant's queries have to take on, if no policy holds for the user itself. */
export const FIND_ROLE = `
  select rolname as role, quote_ident(current_schema()) as schema from pg_roles
  where rolname = ${ROLE} and pg_has_role(oid, 'member') and ${IS_EXEMPT}`;

const MAKE_ROLE = `do $$ begin
  if ${IS_EXEMPT} and not exists (select 1 from pg_roles where rolname = ${ROLE}) then
    execute format('create role %I nologin', ${ROLE});
    execute format('grant %I to %I', ${ROLE}, current_user);
  end if;
exception when duplicate_object or unique_violation or insufficient_privilege then null;
end $$`;

export const HOW_TO_SECURE =
  'Each start sets it up. If the database user has BYPASSRLS, give it NOBYPASSRLS or CREATEROLE, and restart.';

/** Changes only what is missing, since each change makes the servers that are running wait. */
export async function secureRows({ db }: Database, tables: TenantTable[], ours: string[]): Promise<void> {
  const names = tables.map(({ name }) => name);
  const { rows: open } = await sql<{ name: string }>`
    select name from unnest(${names}::text[]) name join pg_class on oid = name::regclass
    where not (relrowsecurity and relforcerowsecurity
      and exists (select 1 from pg_policy where polrelid = pg_class.oid and polname = 'own_tenant'))`.execute(db);
  for (const { name } of open) {
    // Without "force", the tables' owner would be exempt.
    await sql`alter table ${sql.table(name)} enable row level security, force row level security`.execute(db);
    await sql`drop policy if exists own_tenant on ${sql.table(name)}`.execute(db);
    await sql`create policy own_tenant on ${sql.table(name)} using (${sql.raw(POLICY)})`.execute(db);
  }

  await sql.raw(MAKE_ROLE).execute(db);
  const [found] = (await sql.raw<{ role: string; schema: string }>(FIND_ROLE).execute(db)).rows;
  if (!found) return;
  const { rows: closed } = await sql<{ name: string }>`
    select name from unnest(${ours}::text[]) name
    where not has_table_privilege(${found.role}, to_regclass(name), 'delete')`.execute(db);
  if (closed.length === 0) return;
  const [role, granted] = [sql.id(found.role), sql.join(closed.map(({ name }) => sql.table(name)))];
  await sql`grant usage on schema ${sql.raw(found.schema)} to ${role}`.execute(db);
  await sql`grant select, insert, update, delete on ${granted} to ${role}`.execute(db);
}

/** The tables in which a tenant's handle could reach other tenants' rows, as Postgres itself says. */
export async function unsecuredTables(database: Database, tables: TenantTable[]): Promise<string[]> {
  const names = tables.map(({ name }) => name);
  const query = sql<{
    name: string;
  }>`select name from unnest(${names}::text[]) name where not row_security_active(name)`;
  return (await query.execute(database.boundTo(''))).rows.map(({ name }) => name);
}
