import type { Page, PageQuery } from '../protocol/common.ts';
import type { ApiKey } from '../protocol/identity.ts';
import { countOf, toPage } from './paging.ts';
import type { Db, Schema } from './schema.ts';

const toKey = (row: Schema['api_keys']): ApiKey => ({
  id: row.id,
  name: row.name,
  hint: row.hint,
  scopes: JSON.parse(row.scopes) as ApiKey['scopes'],
  createdBy: JSON.parse(row.created_by) as ApiKey['createdBy'],
  createdAt: row.created_at,
  expiresAt: row.expires_at,
  lastUsedAt: row.last_used_at,
});

/** A key is looked up before its tenant is known. */
export async function findApiKey(db: Db, hash: string): Promise<(ApiKey & { tenant: string }) | undefined> {
  const row = await db.selectFrom('api_keys').selectAll().where('hash', '=', hash).executeTakeFirst();
  return row && { ...toKey(row), tenant: row.tenant };
}

export function apiKeyQueries(db: Db, tenant: string) {
  const keys = () => db.selectFrom('api_keys').where('tenant', '=', tenant);

  return {
    async insert({ id, name, hint, scopes, createdBy, createdAt, expiresAt }: ApiKey, hash: string): Promise<void> {
      const json = { scopes: JSON.stringify(scopes), created_by: JSON.stringify(createdBy) };
      const row = { tenant, id, name, hash, hint, ...json, created_at: createdAt, expires_at: expiresAt };
      await db.insertInto('api_keys').values(row).execute();
    },

    async list({ after, limit }: PageQuery): Promise<Page<ApiKey>> {
      let query = keys().selectAll().orderBy('id', 'desc');
      if (after !== undefined) query = query.where('id', '<', after);
      return toPage((await query.limit(limit + 1).execute()).map(toKey), limit, (key) => key.id);
    },

    async idsUpTo(createdAt: number): Promise<string[]> {
      return (await keys().select('id').where('created_at', '<=', createdAt).execute()).map(({ id }) => id);
    },

    count: () => countOf(db, 'api_keys', tenant),

    async noteUse(id: string): Promise<void> {
      await db
        .updateTable('api_keys')
        .set({ last_used_at: Date.now() })
        .where('tenant', '=', tenant)
        .where('id', '=', id)
        .execute();
    },
  };
}
