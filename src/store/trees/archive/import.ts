import { posix } from 'node:path';
import { Pacer } from '../../../platform/pacer.ts';
import { chunksOf, writeContent } from '../content.ts';
import { isLinkTarget, MODE_BITS } from '../format.ts';
import type { TreeStore } from '../tree-store.ts';
import { ByteReader } from './byte-reader.ts';
import { quoted, refusal } from './errors.ts';
import { gunzipped } from './gzip.ts';
import { TarReader, type TarEntry } from './tar-reader.ts';
import { SKIPPED, TreeBuilder, type Leaf } from './tree-builder.ts';

const APPLE_DOUBLE_MAGIC = '00051607';

/** Entries that are repeated or left out count too, since they cost the same work. */
export interface ArchiveLimits {
  /** Of all files once unpacked, with the holes of sparse files and a copy for each hard link. */
  bytes: number;
  /** Files, links and folders, with `./` and folders that a path only implies. */
  entries: number;
}

/** The most that moves into or out of a sandbox with a real disk. */
export const ARCHIVE_LIMITS: ArchiveLimits = { bytes: 4 * 1024 ** 3, entries: 500_000 };

export interface TarOptions {
  limits: ArchiveLimits;
  signal: AbortSignal;
  /** For a tar of a sandbox's own files: leaves devices and pipes out, and keeps every `._` file. */
  snapshot?: boolean;
}

/**
 * Stores a tar, gzipped or plain, and returns its tree's hash. Rejects with `invalid_archive` or `too_large`, and what
 * was stored until then is garbage that no tree names.
 */
export async function importArchive(
  trees: TreeStore,
  archive: AsyncIterable<Uint8Array>,
  limits: ArchiveLimits,
  signal: AbortSignal,
): Promise<string> {
  return importTar(trees, gunzipped(archive, signal), { limits, signal });
}

export async function importTar(
  trees: TreeStore,
  tar: AsyncIterable<Uint8Array>,
  options: TarOptions,
): Promise<string> {
  const bytes = new ByteReader(tar, options.signal);
  const reader = new TarReader(bytes);
  const unpacking = new Unpacking(trees, options);
  try {
    for (let entry = await reader.next(); entry; entry = await reader.next()) await unpacking.add(entry);
  } catch (error) {
    throw reader.located(error);
  } finally {
    bytes.close();
  }
  return unpacking.save();
}

class Unpacking {
  readonly #trees: TreeStore;
  readonly #options: TarOptions;
  readonly #pacer: Pacer;
  readonly #builder = new TreeBuilder();
  #entries = 0;
  #bytes = 0;

  constructor(trees: TreeStore, options: TarOptions) {
    this.#trees = trees;
    this.#options = options;
    this.#pacer = new Pacer(options.signal);
  }

  async add(entry: TarEntry): Promise<void> {
    const { kind, name } = entry;
    this.#entries++;
    if (kind === 'folder') this.#builder.addFolder(name, entry.mode & MODE_BITS);
    const put = kind === 'folder' || kind === 'label' ? undefined : this.#builder.reserve(name);
    this.#charge(name, entry.size);
    if (kind === 'file') return put?.(await this.#file(entry));
    put?.(this.#withoutContent(entry));
    for await (const _ of this.#paced(entry.content));
  }

  save(): Promise<string> {
    return this.#builder.save(this.#trees, this.#pacer);
  }

  #charge(name: string, size: number): void {
    const { bytes, entries } = this.#options.limits;
    if ((this.#bytes += size) > bytes) throw refusal(name, `takes it past the limit of ${bytes} bytes`, 'too_large');
    if (this.#entries + this.#builder.impliedFolders > entries) {
      throw refusal(name, `takes it past the limit of ${entries} entries`, 'too_large');
    }
  }

  async #file({ name, mode, content, commented }: TarEntry): Promise<Leaf> {
    const stored = await writeContent(this.#trees, this.#paced(content));
    const file = { kind: 'file', mode: mode & MODE_BITS, ...stored } as const;
    // macOS's tar writes no pax comment. git's archives and ours have one, and their `._` files are real ones.
    if (this.#options.snapshot || commented || !posix.basename(name).startsWith('._')) return file;
    const [head] = await this.#trees.blobs((await chunksOf(this.#trees, file)).slice(0, 1));
    return head?.toString('hex', 0, 4) === APPLE_DOUBLE_MAGIC ? SKIPPED : file;
  }

  #withoutContent({ kind, name, link }: TarEntry): Leaf {
    if (kind === 'link') {
      if (!isLinkTarget(link)) throw refusal(name, 'is a link whose target is empty, too long or holds NUL');
      return { kind, target: link };
    }
    if (kind === 'hard link') {
      const target = this.#builder.find(link);
      if (!target) throw refusal(name, `is a hard link to ${quoted(link)}, which is no earlier file of the archive`);
      if (target.kind === 'file') this.#charge(name, target.size);
      return target;
    }
    if (!this.#options.snapshot) throw refusal(name, `is a ${kind}`);
    return SKIPPED;
  }

  /** The holes of a sparse file come without any reading, and so without a pause. */
  async *#paced(content: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    for await (const piece of content) {
      if (this.#pacer.due) await this.#pacer.pause();
      yield piece;
    }
  }
}
