import { BulkheadError } from '../../protocol/errors.ts';
import { chunksOf, readChunks, readContent, writeContent } from './content.ts';
import { FILE_MODE, FOLDER_MODE, type Entry, type StoredFile, type StoredFolder } from './format.ts';
import { merge } from './merge.ts';
import { MAX_STAGED_BYTES } from './staged-blobs.ts';
import type { TreeStore } from './tree-store.ts';

/** A file that is being written: full chunks that are stored, then bytes that have not been hashed yet. */
interface OpenFile {
  kind: 'file';
  mode: number;
  size: number;
  head: string[];
  tail: Buffer[];
}

interface OpenFolder {
  kind: 'folder';
  mode: number;
  children: Map<string, TreeNode>;
}

export type FileNode = StoredFile | OpenFile;
export type FolderNode = StoredFolder | OpenFolder;
export type TreeNode = Entry | OpenFile | OpenFolder;
/** The names from the root down, with no links among the folders. */
export type TreePath = readonly string[];

/**
 * A tree that can be changed. Folders load when first needed, a change copies only the folders above it, and hashing
 * waits for `save`. Changes take turns, so they can be started at the same time. Each creates missing parent folders.
 *
 * @example
 * const tree = await WorkingTree.open(store, root);
 * await tree.append(['notes', 'today.txt'], Buffer.from('done\n'));
 * const newRoot = await tree.save();
 */
export class WorkingTree {
  readonly store: TreeStore;
  #root: FolderNode;
  #unhashedBytes = 0;
  #lastChange: Promise<unknown> = Promise.resolve();

  private constructor(store: TreeStore, root: FolderNode) {
    this.store = store;
    this.#root = root;
  }

  static async open(store: TreeStore, root: string): Promise<WorkingTree> {
    return new WorkingTree(store, await store.folder(root));
  }

  get root(): FolderNode {
    return this.#root;
  }

  /** In no particular order. */
  list(folder: FolderNode): ReadonlyMap<string, TreeNode> | Promise<ReadonlyMap<string, TreeNode>> {
    return 'children' in folder ? folder.children : this.store.listing(folder.hash);
  }

  /** The buffers may be shared: do not change them. */
  async *read(file: FileNode): AsyncGenerator<Buffer> {
    if ('hash' in file) return yield* readContent(this.store, file);
    const tail = Buffer.concat(file.tail);
    yield* readChunks(this.store, file.head);
    yield tail;
  }

  /** In a buffer that is the caller's own. */
  async readWhole(file: FileNode): Promise<Buffer> {
    return Buffer.concat(await Array.fromAsync(this.read(file)));
  }

  /** Replaces whatever is at the path. A node that is also elsewhere in the tree must go through `copyOf` first. */
  set(path: TreePath, node: TreeNode): Promise<void> {
    return this.#change(path, (siblings, name) => void siblings.set(name, node));
  }

  remove(path: TreePath): Promise<void> {
    return this.#change(path, (siblings, name) => void siblings.delete(name));
  }

  /** Replaces a file's content, or creates the file. The tree keeps `bytes`: do not change them. */
  write(path: TreePath, bytes: Buffer): Promise<void> {
    return this.#extend(path, bytes, false);
  }

  append(path: TreePath, bytes: Buffer): Promise<void> {
    return this.#extend(path, bytes, true);
  }

  copyOf(node: TreeNode): Promise<Entry> {
    return this.#inTurn(() => this.#store(node));
  }

  /** Puts what has changed into the store, and returns the root's hash. */
  save(): Promise<string> {
    return this.#inTurn(() => this.#save());
  }

  /** Takes over the changes that led from `base` to `theirs`. On a `write_conflict` the tree stays as it was. */
  merge(base: string, theirs: string): Promise<void> {
    return this.#inTurn(async () => {
      this.#root = await this.store.folder(await merge(this.store, base, await this.#save(), theirs));
    });
  }

  #inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = this.#lastChange.then(work);
    this.#lastChange = result.catch(() => {});
    return result;
  }

  #change(path: TreePath, edit: (siblings: Map<string, TreeNode>, name: string) => unknown): Promise<void> {
    return this.#inTurn(async () => {
      let folder = (this.#root = await this.#openFolder(this.#root));
      for (const name of path.slice(0, -1)) {
        const node = folder.children.get(name) ?? { kind: 'folder', mode: FOLDER_MODE, children: new Map() };
        if (node.kind !== 'folder') throw new BulkheadError('not_a_folder', `${name} is not a folder.`);
        const child = await this.#openFolder(node);
        folder.children.set(name, child);
        folder = child;
      }
      await edit(folder.children, path.at(-1)!);
    });
  }

  #extend(path: TreePath, bytes: Buffer, keepContent: boolean): Promise<void> {
    return this.#change(path, async (siblings, name) => {
      const old = siblings.get(name);
      if (old && old.kind !== 'file') throw new BulkheadError('not_a_file', `${name} is not a regular file.`);
      const file: OpenFile =
        old && keepContent
          ? await this.#openFile(old)
          : { kind: 'file', mode: old?.mode ?? FILE_MODE, size: 0, head: [], tail: [] };
      file.tail.push(bytes);
      file.size += bytes.length;
      siblings.set(name, file);
      this.#unhashedBytes += bytes.length;
      if (this.#unhashedBytes <= MAX_STAGED_BYTES) return;
      await this.#storeFiles(this.#root);
      this.#unhashedBytes = 0;
    });
  }

  async #openFolder(folder: FolderNode): Promise<OpenFolder> {
    if ('children' in folder) return folder;
    return { kind: 'folder', mode: folder.mode, children: new Map(await this.store.listing(folder.hash)) };
  }

  async #openFile(file: FileNode): Promise<OpenFile> {
    if ('tail' in file) return file;
    const head = await chunksOf(this.store, file);
    const tail = await this.store.blobs(head.splice(-1));
    this.#unhashedBytes += tail[0]?.length ?? 0;
    return { kind: 'file', mode: file.mode, size: file.size, head, tail };
  }

  /** Frees the memory of open files. Folders stay open, or a growing one would be hashed again and again. */
  async #storeFiles(folder: TreeNode): Promise<void> {
    if (!('children' in folder)) return;
    for (const [name, node] of folder.children) {
      if ('tail' in node) folder.children.set(name, await this.#store(node));
      else if ('children' in node) await this.#storeFiles(node);
    }
  }

  async #store(node: TreeNode): Promise<Entry> {
    if ('tail' in node) {
      return { kind: 'file', mode: node.mode, ...(await writeContent(this.store, node.tail, node.head)) };
    }
    return 'children' in node ? this.#storeFolder(node) : node;
  }

  async #storeFolder(folder: OpenFolder): Promise<StoredFolder> {
    const listing = new Map<string, Entry>();
    for (const [name, node] of folder.children) {
      listing.set(name, 'tail' in node || 'children' in node ? await this.#store(node) : node);
    }
    return this.store.putFolder(listing, folder.mode);
  }

  async #save(): Promise<string> {
    if ('children' in this.#root) this.#root = await this.#storeFolder(this.#root);
    this.#unhashedBytes = 0;
    return this.#root.hash;
  }
}
