import { setImmediate } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { sketchOf } from '../../connectors/search/trigrams.ts';
import { hashOf, MAX_BLOB_BYTES } from '../../store/blob-store.ts';
import { BlobCache } from './blob-cache.ts';
import { RemoteFiles } from './remote-files.ts';
import { Sketches } from './search-index.ts';

describe("a child's blobs", () => {
  test('count as the whole message that they keep in memory, and go with it', () => {
    const cache = new BlobCache(25_000);
    const add = (...hashes: string[]) => {
      const message = Buffer.alloc(10_000);
      cache.add(hashes, [message.subarray(0, 1), message.subarray(1, 2)]);
    };
    add('a', 'b');
    add('c', 'd');
    cache.get('a');
    add('e', 'f');
    expect(['a', 'b', 'c', 'd', 'e', 'f'].filter((hash) => cache.get(hash))).toEqual(['a', 'b', 'e', 'f']);
  });

  test('are asked for once each, and again where the server sent only the first', async () => {
    const [a, b, c] = ['a', 'b', 'c'].map((text) => Buffer.from(text));
    const asked: string[][] = [];
    const files = new RemoteFiles((message) => message.kind === 'get' && asked.push(message.hashes), 'exec');
    const got = Promise.all([files.get([a, b, a].map(hashOf)), files.get([b, c].map(hashOf))]);
    await setImmediate();
    files.receive([a, b]);
    files.receive([c]);
    expect(await got).toEqual([
      [a, b, a],
      [b, c],
    ]);
    expect(await files.get([hashOf(c)])).toEqual([c]);
    expect(asked).toEqual([[a, b, c].map(hashOf), [hashOf(c)]]);
  });

  test('of a tree that is too large to cache are its first, which the next search finds', async () => {
    const hashes = Array.from({ length: 120 }, (_, at) => `chunk ${at}`);
    async function search(): Promise<string[]> {
      const asked: string[] = [];
      const files = new RemoteFiles((message) => {
        if (message.kind === 'get') asked.push(...message.hashes);
        files.receive([Buffer.alloc(MAX_BLOB_BYTES)]);
      }, 'grep');
      for (const hash of hashes) await files.get([hash]);
      return asked;
    }
    expect(await search()).toEqual(hashes);
    expect(await search()).toEqual(hashes.slice(82));
  });
});

test('a file is sketched only on catching up', () => {
  const [sketches, content] = [new Sketches(), Buffer.from('some text')];
  sketches.add('file', content);
  expect(sketches.get('file')).toBeUndefined();
  sketches.catchUp();
  expect(sketches.get('file')?.sketch).toEqual(sketchOf(content));
});
