import { randomBytes } from 'node:crypto';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { readConfig } from '../src/control-plane/config.ts';
import { openServices } from '../src/control-plane/services.ts';
import { createLogger } from '../src/platform/logger.ts';
import { NewTenant } from '../src/protocol/tenants.ts';
import { collectBlobs } from '../src/runtime/workspaces/collect.ts';
import { hashOf } from '../src/store/blob-store.ts';
import { reachableBlobs } from '../src/store/trees/reachable.ts';
import { TreeStore } from '../src/store/trees/tree-store.ts';
import { createDatabase } from './support/postgres.ts';
import { describeDatabases, type Database } from './support/server.ts';
import { file, folder, scratchFolder } from './support/tree-fixtures.ts';
import { layoutOf, tarOf } from './support/workspace.ts';

const tenant = 'acme';
const { signal } = new AbortController();

async function open(database: Database, cleanUp: AsyncDisposableStack) {
  const env = {
    BULKHEAD_ALLOW_LOCAL: '1',
    ...(database === 'postgres' && { BULKHEAD_DATABASE_URL: await createDatabase() }),
  };
  const config = readConfig(env, { dataDir: scratchFolder() });
  const { store, tenants, runtime } = await openServices(config, createLogger('silent'), cleanUp);
  await tenants.create(NewTenant.parse({ id: tenant, providers: ['virtual', 'local'] }));
  const { garbage, blobs } = store.forTenant(tenant);
  return {
    ...runtime,
    blobs,
    collect: (graceMs: number) => collectBlobs(store, { graceMs, treesInUse: () => [], signal }),
    stored: async () => new Set((await garbage.blobsAfter('', 100_000)).map(({ hash }) => hash)),
    marked: async () => (await garbage.blobsAfter('', 100_000)).filter(({ unnamedSince }) => unnamedSince !== null),
    needed: async () => reachableBlobs(new TreeStore(blobs), await garbage.roots()),
    create: async (provider: string, snapshot?: string) => {
      const { id } = await runtime.workspaces.create(tenant, { provider, snapshot }, signal);
      const target = { tenant, workspace: id, signal };
      return {
        target,
        write: (path: string, bytes: Buffer) => runtime.files.write({ ...target, path }, ReadableStream.from([bytes])),
        layout: async () => layoutOf(Buffer.concat(await Array.fromAsync(runtime.snapshots.exportArchive(target, '')))),
      };
    },
  };
}

describeDatabases('collecting blobs', (database) => {
  test('a blob goes when nothing has named it for the grace period', async () => {
    await using cleanUp = new AsyncDisposableStack();
    const { create, collect, stored, blobs, snapshots, workspaces } = await open(database, cleanUp);
    const [saved, overwritten, current] = [randomBytes(9), randomBytes(9), randomBytes(9)];
    const left = async () => {
      const hashes = await stored();
      return [saved, overwritten, current].filter((bytes) => hashes.has(hashOf(bytes)));
    };
    const collectTwice = async (graceMs: number) => (await collect(graceMs), await collect(graceMs), left());
    const { target, write } = await create('virtual');
    await write('a', saved);
    const snapshot = await snapshots.take(target, undefined);
    await write('a', overwritten);
    await write('a', current);

    expect(await collectTwice(60_000)).toEqual([saved, overwritten, current]);
    // As a write does that has yet to name it.
    await blobs.put(new Map([[hashOf(overwritten), overwritten]]));
    await collect(0);
    expect(await left()).toEqual([saved, overwritten, current]);
    expect(await collectTwice(0)).toEqual([saved, current]);
    const started = await create('local', snapshot.id);
    await snapshots.delete(tenant, snapshot.id);
    await workspaces.delete(tenant, target.workspace);
    expect(await collectTwice(0)).toEqual([saved]);
    await workspaces.delete(tenant, started.target.workspace);
    await collectTwice(0);
    expect(await stored()).toEqual(new Set());
  });

  test.each([
    ['marked', 1],
    ['removed', 2],
  ])("a snapshot after an upload holds and counts the archive's blobs, which were %s", async (_, collections) => {
    await using cleanUp = new AsyncDisposableStack();
    const { create, collect, stored, marked, needed, snapshots } = await open(database, cleanUp);
    const files = Array.from({ length: 300 }, (_, n) => [`a/${n}`, file(randomBytes(9))]);
    const layout = { a: folder(), ...Object.fromEntries(files) };
    const workspace = await create('local');
    await snapshots.importArchive(workspace.target, ReadableStream.from([tarOf(layout)]), false);
    expect(await needed()).toEqual(new Set());
    for (let n = 0; n < collections; n++) await collect(0);

    await snapshots.take(workspace.target, undefined);
    expect(await stored()).toEqual(await needed());
    expect(await marked()).toEqual([]);
    expect(await workspace.layout()).toEqual(layout);
  });

  test('writers that keep bringing garbage back lose nothing to a collection beside them', async () => {
    await using cleanUp = new AsyncDisposableStack();
    const { create, collect, stored, needed, snapshots, foreground } = await open(database, cleanUp);
    // The last is stored in several writes before the root that names it.
    const contents = [...Array.from({ length: 5 }, () => randomBytes(50)), randomBytes(4.5 * 1024 * 1024)];
    const archives = contents.slice(0, -1).map((bytes) => tarOf({ b: file(bytes) }));
    const steps = fc.tuple(fc.constantFrom('write', 'write', 'unpack', 'exec', 'save', 'restore'), fc.nat(20));
    const underWay = new Map<object, number>();

    async function work(provider: string, seed: number) {
      const { target, write, layout } = await create(provider);
      let files = {};
      let saved = { files, id: (await snapshots.take(target, undefined)).id };
      for (const [step, pick] of await fc.sample(steps, { seed, numRuns: provider === 'local' ? 10 : 35 })) {
        underWay.set(target, Date.now());
        const small = pick % archives.length;
        if (step === 'write') {
          const bytes = contents[pick === 0 ? archives.length : small]!;
          await write('a', bytes);
          files = { ...files, a: file(bytes) };
        } else if (step === 'unpack') {
          await snapshots.importArchive(target, ReadableStream.from([archives[small]!]), true);
          files = { b: file(contents[small]) };
        } else if (step === 'exec') {
          await foreground.buffered({ ...target, request: { command: `printf ${small} > c`, timeoutMs: 30_000 } });
          files = { ...files, c: file(String(small)) };
        } else if (step === 'save') {
          await snapshots.delete(tenant, saved.id);
          saved = { files, id: (await snapshots.take(target, undefined)).id };
        } else {
          await snapshots.restore(target, saved.id);
          files = saved.files;
        }
        underWay.delete(target);
      }
      return { layout, files };
    }

    let [working, removed] = [true, 0];
    const writers = Promise.all([work('virtual', 1), work('virtual', 2), work('local', 3)]);
    writers.finally(() => (working = false)).catch(() => {});
    // The shortest grace that is allowed: just longer than the oldest write under way has taken.
    while (working) removed += await collect(Date.now() - Math.min(Date.now(), ...underWay.values()) + 5);
    const results = await writers;
    expect(removed).toBeGreaterThan(0);
    await collect(0);
    await collect(0);
    expect(await stored()).toEqual(await needed());
    const digest = (layout: object) => Object.entries(layout).map(([name, { bytes }]) => `${name} ${hashOf(bytes)}`);
    for (const { layout, files } of results) expect(digest(await layout()).sort()).toEqual(digest(files).sort());
  });
});
