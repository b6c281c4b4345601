import { sql, type RawBuilder } from 'kysely';

/** Selects the ids of the conversations or workspaces that fit a filter, which is NAME or NAME=VALUE. */
export function labelled(kind: 'conversation' | 'workspace', tenant: string, filter: string): RawBuilder<string> {
  const [name = '', value] = filter.split(/=(.*)/s);
  return sql`(
    select ${sql.ref(kind)} from ${sql.table(`${kind}_labels`)}
    where tenant = ${tenant} and name = ${name} ${value === undefined ? sql`` : sql`and value = ${value}`})`;
}
