import { join } from 'node:path';
import { pathToFileURL } from 'node:url';

/** What the migrations in `dist` make of an empty database, as one script. */
async function migratedSchema(dist) {
  const load = (name) => import(pathToFileURL(join(dist, 'store', name)).href);
  const [{ openSqlite }, { migrate }] = await Promise.all([load('dialects.js'), load('migrate.js')]);
  const database = openSqlite(':memory:');
  await using db = database.db;
  await migrate(database);
  const made = db.selectFrom('sqlite_schema').select('sql').where('sql', 'is not', null);
  const rows = await made.where('name', '!=', 'migrations').orderBy('rowid').execute();
  return rows.map(({ sql }) => sql).join(';\n');
}

/** A plugin that fills in src/store/sqlite-schema.ts. */
export const inlineSqliteSchema = (dist) => ({
  name: 'inline-sqlite-schema',
  async load(id) {
    if (id !== join(dist, 'store/sqlite-schema.js')) return undefined;
    return `export const SQLITE_SCHEMA = ${JSON.stringify(await migratedSchema(dist))};`;
  },
});
