// Fills a database with copies of rows that the server has really written, so that it needs no word of most columns.
import { sql } from 'kysely';
import type { Database } from '../../src/store/dialects.ts';
import { bash, type TestTenant } from '../support/server.ts';

export const LOG_ROWS_PER_CONVERSATION = 10;
/** The oldest few of each kind have values that no others have, which is the worst case for a list that is newest first. */
export const RARE = 3;

const NUMBER = `cast(n + 10000000 as text)`;
const rareOr = (rare: string, common: string) => `case when n <= ${RARE} then '${rare}' else ${common} end`;
const OWNER = rareOr('rare', `'common'`);
const idOf = (prefix: string) => `'${prefix}_0' || ${NUMBER}`;
/** What the nth copy is called. */
export const copyId = (prefix: string, n: number) => `${prefix}_0${n + 10_000_000}`;

/** Gives the tenant one of everything, and then as many copies as go with this many conversations. */
export async function fill(tenant: TestTenant, { db, kind }: Database, conversations: number) {
  const chat = tenant.chat('coder', 'original');
  const labels = { team: 'common' };
  await chat.run([bash('echo hello > file'), { text: 'It is written.' }], { idempotencyKey: 'k', owner: 'o', labels });
  await tenant.call('createSnapshot', { params: { workspace: (await chat.info()).workspaceId! }, body: {} });
  await addEndedReview(tenant);

  const tables = await db.introspection.getTables();
  const own = `tenant = '${tenant.id}'`;
  const run = (text: string) => sql.raw(text).execute(db);
  /** Copies the tenant's rows of a table, or with `once` its first. */
  async function copy(table: string, times: number, changes: Record<string, string>, once = '') {
    const columns = tables.find(({ name }) => name === table)!.columns.map(({ name }) => name);
    await run(`
      with recursive numbers (n) as (select 1 union all select n + 1 from numbers where n < ${Math.ceil(times)})
      insert into ${table} (${columns.join()})
      select ${columns.map((name) => changes[name] ?? name).join()}
      from numbers cross join (select * from ${table} where ${own} ${once}) original`);
  }
  const first = 'limit 1';
  const [conversation, workspace, id] = [idOf('conv'), idOf('ws'), idOf('id')];

  const head = LOG_ROWS_PER_CONVERSATION;
  const agent = rareOr('rare', `case when n % 10 = 0 then 'other' else 'coder' end`);
  await copy('conversations', conversations, {
    agent,
    id,
    uid: conversation,
    owner: OWNER,
    workspace,
    head: `${head}`,
  });
  for (const table of ['submissions', 'settlements', 'messages', 'entries'])
    await copy(table, conversations, { conversation });
  const batchOf = `'conv_0' || cast((n - 1) / ${head} + 10000001 as text)`;
  await copy(
    'log',
    conversations * head,
    { conversation: batchOf, seq: `(n - 1) % ${head} + 1` },
    `and seq = 2 ${first}`,
  );

  const [provider, state] = [rareOr('jail', 'provider'), rareOr('asleep', 'state')];
  await copy('workspaces', conversations, { id: workspace, conversation, owner: OWNER, provider, state });
  for (const [table, key] of Object.entries({
    conversation_labels: { conversation },
    workspace_labels: { workspace },
  })) {
    await copy(table, conversations, { ...key, value: OWNER });
    await copy(table, RARE, { ...key, name: `'rare'` }, first);
  }
  await copy('blobs', conversations, { hash: id }, first);
  await copy('snapshots', conversations / 2, { id: idOf('snap'), workspace, owner: OWNER });
  await copy(
    'usage',
    conversations,
    { key: id, start: 'start - 3600000 * (n % 500)' },
    `and grain = 'detail' ${first}`,
  );
  await copy('audit', conversations / 2, { id: idOf('aud') }, first);
  await copy('audit_outcomes', conversations / 2, { id: idOf('aud') }, first);
  await copy('jobs', conversations, { key: id });
  await copy('reviews', conversations / 2, { id: idOf('rev'), state: rareOr('failed', 'state') });
  // As autovacuum would have. Nothing ever analyses a SQLite database.
  if (kind === 'postgres') await run('vacuum analyze');

  async function addEndedReview({ id, server }: TestTenant) {
    const now = Date.now();
    const nulls = { subject: null, head: null, idempotency_key: null, fingerprint: null, error: null };
    const request = JSON.stringify({ source: { git: { url: 'https://git.example/repo.git' } } });
    const times = { created_at: now, updated_at: now };
    const review = { tenant: id, id: 'rev_1', state: 'completed', released: 1, request, conversations: '[]' } as const;
    const job = { kind: 'ended', key: 'original', payload: null, lane: 'lane', notBefore: 2 * now };
    await server.installation.store
      .forTenant(id)
      .reviews.insert({ ...review, ...nulls, ...times, report: null, pinned: null }, job);
    await db.updateTable('jobs').set({ state: 'done', ended_at: now, due_at: now }).where('tenant', '=', id).execute();
  }
}
