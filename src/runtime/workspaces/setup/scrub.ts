import { encodedForms, valuesToMask } from '../../../connectors/masking.ts';
import type { BlobStore, Blobs } from '../../../store/blob-store.ts';
import { compare } from '../../../store/trees/compare.ts';
import { inBatches, isChunked, readContent } from '../../../store/trees/content.ts';
import { EMPTY_HASH, type StoredFile } from '../../../store/trees/format.ts';
import type { TreeStore } from '../../../store/trees/tree-store.ts';
import { WorkingTree } from '../../../store/trees/working-tree.ts';
import type { Variables } from '../../../tenants/policy.ts';

/** More than a few settings files means that a short value is there by chance, or has gone into a build. */
const MAX_BLANKED = 16;
const BLANK = /\0secret (\w+)\0/g;

/** Says why the result of a set-up may not be cached. */
export class Uncacheable extends Error {}

/** Latin-1 maps each byte to one character and back. */
const asBytes = (text: string): string => Buffer.from(text).toString('latin1');

/** Puts the values of a workspace's own variables where secrets were cut out. */
export const fillBlanks = (blanked: Buffer, { env }: Variables): Buffer =>
  Buffer.from(
    blanked
      .toString('latin1')
      .replace(BLANK, (blank, name: string) => (Object.hasOwn(env, name) ? asBytes(env[name]!.trim()) : blank)),
    'latin1',
  );

/** Keeps secrets, and texts that hold for one sandbox only, out of one cached tree. */
export class Scrubber {
  readonly #secrets: Buffer[];
  readonly #particular: Buffer[];
  /** Longest first, since one value can hold another. */
  readonly #variables: [name: string, value: string][];
  readonly #withheld: Blobs = new Map();

  constructor({ env, secrets, bound = [] }: Variables, particular: readonly string[]) {
    const values = valuesToMask([...secrets, ...bound.map(({ value }) => value)]);
    this.#secrets = [...new Set(values.flatMap(encodedForms))].map((form) => Buffer.from(form));
    this.#particular = particular.map((text) => Buffer.from(text));
    this.#variables = Object.entries(env)
      .filter(([, value]) => secrets.includes(value) && value.trim() !== '')
      .map(([name, value]): [string, string] => [name, asBytes(value.trim())])
      .sort(([, a], [, b]) => b.length - a.length);
  }

  /** A store that keeps the blobs with a secret in memory, so that none is ever written. */
  readonly guard = (store: BlobStore): BlobStore => ({
    get: async (hashes) => {
      const stored = await store.get(hashes.filter((hash) => !this.#withheld.has(hash)));
      let next = 0;
      return hashes.map((hash) => this.#withheld.get(hash) ?? stored[next++]!);
    },
    put: async (blobs) => {
      for (const [hash, bytes] of blobs) if (this.#hasSecret(bytes)) this.#withheld.set(hash, bytes);
      if (this.#withheld.size > MAX_BLANKED) throw tooMany();
      await store.put(new Map([...blobs].filter(([hash]) => !this.#withheld.has(hash))));
    },
  });

  /** For a tree that was stored through `guard`. Resolves with one that has blanks for secrets, and where they are. */
  async scrub(trees: TreeStore, tree: string): Promise<{ tree: string; blanks: string[] }> {
    if (this.#secrets.length + this.#particular.length === 0) return { tree, blanks: [] };
    const files: [path: string, file: StoredFile][] = [];
    for await (const { path, after } of compare(trees, EMPTY_HASH, tree)) {
      if (this.#hasSecret(Buffer.from(path))) throw new Uncacheable('the name of a file holds a secret');
      if (after?.kind === 'link') this.#check(path, Buffer.from(after.target));
      if (after?.kind === 'file') files.push([path, after]);
    }

    const scrubbed = await WorkingTree.open(trees, tree);
    const blanks: string[] = [];
    for (const batch of inBatches(files, ([, file]) => file.size)) {
      const blobs = await trees.blobs(batch.map(([, file]) => file.hash));
      for (const [index, [path, file]] of batch.entries()) {
        if (isChunked(file)) {
          await this.#checkChunks(path, readContent(trees, file));
          continue;
        }
        const hasSecret = this.#hasSecret(blobs[index]!);
        const bytes = hasSecret ? this.#blank(blobs[index]!) : blobs[index]!;
        this.#check(path, bytes);
        if (!hasSecret) continue;
        if (blanks.push(path) > MAX_BLANKED) throw tooMany();
        await scrubbed.write(path.split('/'), bytes);
      }
    }
    const result = await scrubbed.save();
    // A short value can be found in a folder's own record, which was then not stored.
    const blanked = new Set(files.filter(([path]) => blanks.includes(path)).map(([, file]) => file.hash));
    if (this.#withheld.keys().some((hash) => !blanked.has(hash))) throw tooMany();
    return { tree: result, blanks };
  }

  #hasSecret(bytes: Buffer): boolean {
    return this.#secrets.some((secret) => bytes.includes(secret));
  }

  /** Text only: a value of another length would break a binary file. */
  #blank(bytes: Buffer): Buffer {
    if (bytes.includes(0)) return bytes;
    const cut = (text: string, [name, value]: [string, string]) => text.replaceAll(value, `\0secret ${name}\0`);
    return Buffer.from(this.#variables.reduce(cut, bytes.toString('latin1')), 'latin1');
  }

  #check(path: string, bytes: Buffer): void {
    if (this.#hasSecret(bytes)) throw new Uncacheable(`${path} holds a secret in a form that cannot be cut out`);
    if (this.#particular.some((own) => bytes.includes(own)))
      throw new Uncacheable(`${path} holds a path or a placeholder that is this workspace's alone`);
  }

  async #checkChunks(path: string, chunks: AsyncIterable<Buffer>): Promise<void> {
    const overlap = Math.max(...[...this.#secrets, ...this.#particular].map(({ length }) => length));
    let before: Buffer = Buffer.alloc(0);
    for await (const chunk of chunks) {
      this.#check(path, Buffer.concat([before, chunk]));
      before = chunk.subarray(-overlap);
    }
  }
}

const tooMany = () => new Uncacheable('the value of a secret occurs in too many places');
