import type { Db } from './schema.ts';

/** An installation of the GitHub App that a tenant has proved to be theirs. */
export interface InstallationRow {
  tenant: string;
  /** GitHub's. No two tenants have the same. */
  id: number;
  account: string;
  /** The GitHub user who gave the proof. */
  bound_by: string;
  settings: string;
  suspended: 0 | 1;
  created_at: number;
}

/** A webhook names its installation, and so is looked up before its tenant is known. */
export function findInstallation(db: Db, id: number): Promise<InstallationRow | undefined> {
  return db.selectFrom('github_installations').selectAll().where('id', '=', id).executeTakeFirst();
}

export function githubInstallationQueries(db: Db, tenant: string) {
  const installations = () => db.selectFrom('github_installations').selectAll().where('tenant', '=', tenant);

  return {
    get: (id: number): Promise<InstallationRow | undefined> => installations().where('id', '=', id).executeTakeFirst(),

    list: (): Promise<InstallationRow[]> => installations().orderBy('id').execute(),

    /** Does nothing if any tenant has it. */
    async add(row: Omit<InstallationRow, 'tenant'>): Promise<void> {
      const query = db.insertInto('github_installations').values({ ...row, tenant });
      await query.onConflict((conflict) => conflict.doNothing()).execute();
    },

    update(id: number, change: Partial<Pick<InstallationRow, 'account' | 'settings' | 'suspended'>>) {
      const query = db.updateTable('github_installations').set(change).where('tenant', '=', tenant);
      return query.where('id', '=', id).returningAll().executeTakeFirst();
    },

    async delete(id: number): Promise<boolean> {
      const query = db.deleteFrom('github_installations').where('tenant', '=', tenant).where('id', '=', id);
      return (await query.executeTakeFirst()).numDeletedRows > 0;
    },
  };
}
