import { newId } from '../platform/ids.ts';
import type { Page, PageQuery } from '../protocol/common.ts';
import type { Binding, Issuer, Trust } from '../protocol/issuers.ts';
import { postNotice, topicOf } from './notices.ts';
import { toPage } from './paging.ts';
import type { Db, Schema } from './schema.ts';

export const issuerTopic = (name: string): string => topicOf('', `issuer:${name}`);

/** Outside issuers are the admin's, and are looked up before a tenant is known. */
export function issuerQueries(db: Db) {
  const issuers = () => db.selectFrom('issuers').selectAll();
  const bindingsOf = (issuer: string) => db.selectFrom('issuer_bindings').where('issuer', '=', issuer);

  async function toIssuer({ name, trust, updated_at }: Schema['issuers']): Promise<Issuer> {
    const tenants = await bindingsOf(name).select(['tenant as id', 'claim']).orderBy('tenant').execute();
    return { name, ...(JSON.parse(trust) as Trust), tenants, updatedAt: updated_at };
  }

  return {
    /** A tenant keeps its binding's id if neither the trust nor its own claim has changed. */
    put(name: string, given: Trust, tenants: readonly Binding[]): Promise<void> {
      const [trust, updated_at] = [JSON.stringify(given), Date.now()];
      return db.transaction().execute(async (trx) => {
        // Locks the row, and returns the trust that it had.
        const earlier = await trx
          .insertInto('issuers')
          .values({ name, iss: given.issuer, trust, updated_at })
          .onConflict((conflict) => conflict.column('name').doUpdateSet({ updated_at }))
          .returning('trust')
          .executeTakeFirstOrThrow();
        await trx.updateTable('issuers').set({ iss: given.issuer, trust }).where('name', '=', name).execute();
        const old = await trx.deleteFrom('issuer_bindings').where('issuer', '=', name).returningAll().execute();
        const kept = new Map(earlier.trust === trust ? old.map((row) => [`${row.tenant}/${row.claim}`, row.id]) : []);
        const rows = tenants.map(({ id: tenant, claim }) => ({
          tenant,
          issuer: name,
          claim,
          id: kept.get(`${tenant}/${claim}`) ?? newId('bind'),
        }));
        if (rows.length > 0) await trx.insertInto('issuer_bindings').values(rows).execute();
        await postNotice(trx, issuerTopic(name));
      });
    },

    async get(name: string): Promise<Issuer | undefined> {
      const row = await issuers().where('name', '=', name).executeTakeFirst();
      return row && toIssuer(row);
    },

    async list({ after = '', limit }: PageQuery): Promise<Page<Issuer>> {
      const rows = await issuers()
        .where('name', '>', after)
        .orderBy('name')
        .limit(limit + 1)
        .execute();
      return toPage(await Promise.all(rows.map(toIssuer)), limit, (issuer) => issuer.name);
    },

    delete(name: string): Promise<boolean> {
      return db.transaction().execute(async (trx) => {
        if (!(await trx.deleteFrom('issuers').where('name', '=', name).executeTakeFirst()).numDeletedRows) return false;
        await trx.deleteFrom('issuer_bindings').where('issuer', '=', name).execute();
        await postNotice(trx, issuerTopic(name));
        return true;
      });
    },

    async withIss(iss: string): Promise<{ name: string; trust: Trust }[]> {
      const rows = await issuers().where('iss', '=', iss).orderBy('name').execute();
      return rows.map(({ name, trust }) => ({ name, trust: JSON.parse(trust) as Trust }));
    },

    /** Without a claim, the issuer's only binding. None if the trust has changed since it was read. */
    findBinding(
      name: string,
      trust: Trust,
      claim: string | undefined,
    ): Promise<{ tenant: string; id: string } | undefined> {
      let query = bindingsOf(name).innerJoin('issuers', 'name', 'issuer').where('trust', '=', JSON.stringify(trust));
      if (claim !== undefined) query = query.where('claim', '=', claim);
      return query.select(['tenant', 'id']).executeTakeFirst();
    },

    async bindingIds(tenant: string): Promise<string[]> {
      const rows = await db.selectFrom('issuer_bindings').select('id').where('tenant', '=', tenant).execute();
      return rows.map(({ id }) => id);
    },
  };
}
