import { sql, type SelectQueryBuilder } from 'kysely';
import type { Page, PageQuery } from '../protocol/common.ts';
import type { Db, Schema } from './schema.ts';

/** Makes a page from the rows of a query that asked for one more than `limit`. */
export function toPage<Item>(rows: Item[], limit: number, cursorOf: (item: Item) => string): Page<Item> {
  const items = rows.slice(0, limit);
  return { items, next: rows.length > limit ? cursorOf(items.at(-1)!) : null };
}

/** A page of a table's rows in the order of their names. */
export async function pageByName<Table extends keyof Schema, Row extends { name: string }, Item>(
  query: SelectQueryBuilder<Schema, Table, Row>,
  { after = '', limit }: PageQuery,
  toItem: (row: Row) => Item,
): Promise<Page<Item>> {
  const name = sql<string>`name`;
  const rows = await query
    .where(name, '>', after)
    .orderBy(name)
    .limit(limit + 1)
    .execute();
  const { items, next } = toPage(rows, limit, (row) => row.name);
  return { items: items.map(toItem), next };
}

export async function countOf(db: Db, table: keyof Schema, tenant: string): Promise<number> {
  const query = sql<{ count: number }>`select count(*) as count from ${sql.table(table)} where tenant = ${tenant}`;
  return (await query.execute(db)).rows[0]!.count;
}

/** The items of every page of a list. */
export async function* allItems<Item>(
  limit: number,
  read: (page: PageQuery) => Promise<Page<Item>>,
): AsyncGenerator<Item> {
  let after: string | undefined;
  do {
    const { items, next } = await read({ limit, after });
    yield* items;
    after = next ?? undefined;
  } while (after !== undefined);
}
