import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { hashOf } from '../src/store/blob-store.ts';
import { obtainObjectStore, startObjectStore } from '../test/support/object-store.ts';
import { call, TestServer } from '../test/support/server.ts';
import { ApiWorkspace, workspaceOf } from '../test/support/workspace.ts';
import { ratio, shown, timed } from './support/figures.js';
import { pathOfFile, run, scratchFolder, writeMadeUpTree } from './support/files.js';

const LARGE_MB = 100;
const FILES = 2000;

async function measure(env, large, archive) {
  await using cleanUp = new AsyncDisposableStack();
  const server = cleanUp.adopt(await new TestServer().open({ env }), (opened) => opened.close());
  const tenant = await server.tenant();
  const [chat, holder] = [tenant.chat(), await ApiWorkspace.create(tenant)];
  await chat.results([call('write', { path: 'first', content: 'first' })]);
  await (await workspaceOf(chat)).unpack(archive);
  const upload = await timed(() => holder.write('large', large));
  const minBytes = Math.max(1, Number(env.BULKHEAD_BLOB_MIN_BYTES ?? Infinity));
  while ((await server.installation.store.movedBlobs.largestKept(1))[0].bytes >= minBytes) await sleep(100);

  // With an empty cache, but with the model's client and a shell process loaded.
  await server.crashAndRestart();
  await tenant.chat().results([call('grep', { pattern: 'nothing' })]);
  const search = () => timed(() => chat.results([call('grep', { pattern: `, ${FILES - 1});`, literal: true })]));
  const [first, second] = [await search(), await search()];
  for (const { result } of [first, second]) assert.ok(result.at(-1).startsWith(pathOfFile(FILES - 1)), result.at(-1));
  const download = await timed(() => holder.bytes('large'));
  assert.equal(hashOf(download.result), hashOf(large));
  return {
    [`Upload of ${LARGE_MB} MB`]: upload.ms,
    [`Download of ${LARGE_MB} MB`]: download.ms,
    [`First search of ${shown(FILES)} files`]: first.ms,
    'Second search': second.ms,
  };
}

/** Blobs in SeaweedFS on loopback, beside blobs in SQLite. A store across a network adds its delay to each request. */
export async function* bucket() {
  await using store = await startObjectStore(await obtainObjectStore());
  using scratch = scratchFolder();
  writeMadeUpTree(join(scratch.path, 'tree'), FILES);
  await run(scratch.path, 'tar', '-czf', 'tree.tgz', '-C', 'tree', '.');
  const content = [randomBytes(LARGE_MB * 2 ** 20), readFileSync(join(scratch.path, 'tree.tgz'))];
  const from = (bytes) => measure({ ...store.env('bench'), BULKHEAD_BLOB_MIN_BYTES: String(bytes) }, ...content);
  const [database, large, all] = [await measure({}, ...content), await from(64 * 1024), await from(0)];
  for (const [Step, ms] of Object.entries(database)) {
    const beside = (other) => `${shown(other[Step])} ms, ${ratio(other[Step], ms)}`;
    yield { Step, Database: `${shown(ms)} ms`, 'Bucket from 64 KiB': beside(large), 'Bucket for all': beside(all) };
  }
}
