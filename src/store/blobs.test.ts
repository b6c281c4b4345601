import { expect, test } from 'vitest';
import { hashOf } from './blob-store.ts';
import { BlobCache } from './blobs.ts';

test("forgetting a tenant drops its cached blobs, and no other's", () => {
  const [cache, data] = [new BlobCache(), Buffer.from('shared')];
  const tenants = ['acme', 'big-acme', 'acme-2'];
  for (const tenant of tenants) cache.add({ tenant, hash: hashOf(data), data });
  cache.forget(new Set(['acme']));
  expect(tenants.filter((tenant) => cache.get(tenant, hashOf(data)))).toEqual(['big-acme', 'acme-2']);
});
