import type { Pacer } from '../../../platform/pacer.ts';
import { FOLDER_MODE, isName, type Entry, type Link, type StoredFile, type StoredFolder } from '../format.ts';
import type { TreeStore } from '../tree-store.ts';
import { quoted, refusal } from './errors.ts';

/** Linux's own limit, so that the tree can move to a real file system. */
const MAX_PATH_BYTES = 4095;

/** Stands for an entry that is left out, so that hard links to it can be left out too. */
export const SKIPPED = { kind: 'skipped' } as const;

export type Leaf = StoredFile | Link | typeof SKIPPED;

interface Folder {
  kind: 'folder';
  mode: number;
  children: Map<string, Folder | Leaf>;
}

const newFolder = (): Folder => ({ kind: 'folder', mode: FOLDER_MODE, children: new Map() });

const isPathText = (text: string): boolean =>
  text !== '' && !text.includes('\0') && Buffer.byteLength(text) <= MAX_PATH_BYTES;

const partsOf = (path: string): string[] => path.split('/').filter((part) => part !== '' && part !== '.');

/** Gathers an archive's entries by name. It follows no link, and of two entries with one name the later counts. */
export class TreeBuilder {
  readonly #root = newFolder();
  /** How many folders were made only because something lies in them. */
  impliedFolders = 0;

  addFolder(path: string, mode: number): void {
    const { siblings, name } = this.#placeOf(path);
    if (name === undefined) return;
    const old = siblings.get(name);
    siblings.set(name, { ...(old?.kind === 'folder' ? old : newFolder()), mode });
  }

  /** Checks the path at once, and returns the function that puts the entry there once its content has been read. */
  reserve(path: string): (leaf: Leaf) => void {
    const { siblings, name } = this.#placeOf(path);
    if (name === undefined) throw refusal(path, 'takes the place of the top folder');
    const old = siblings.get(name);
    if (old?.kind === 'folder' && old.children.size > 0)
      throw refusal(path, 'takes the place of a folder with content');
    return (leaf) => void siblings.set(name, leaf);
  }

  find(path: string): Leaf | undefined {
    if (!isPathText(path) || path.startsWith('/')) return undefined;
    let node: Folder | Leaf | undefined = this.#root;
    for (const part of partsOf(path)) node = node?.kind === 'folder' ? node.children.get(part) : undefined;
    return node?.kind === 'folder' ? undefined : node;
  }

  async save(trees: TreeStore, pacer: Pacer): Promise<string> {
    async function store({ children, mode }: Folder): Promise<StoredFolder> {
      const listing = new Map<string, Entry>();
      for (const [name, node] of children) {
        if (pacer.due) await pacer.pause();
        if (node.kind !== 'skipped') listing.set(name, node.kind === 'folder' ? await store(node) : node);
      }
      return trees.putFolder(listing, mode);
    }
    return (await store(this.#root)).hash;
  }

  #placeOf(path: string): { siblings: Folder['children']; name: string | undefined } {
    if (!isPathText(path))
      throw refusal(path, `has a path that is empty, holds NUL or is over ${MAX_PATH_BYTES} bytes`);
    if (path.startsWith('/')) throw refusal(path, 'is an absolute path');
    const parts = partsOf(path);
    if (parts.includes('..')) throw refusal(path, 'has ".." in its path');
    if (!parts.every(isName)) throw refusal(path, 'has too long a name in its path');
    const name = parts.pop();
    let siblings = this.#root.children;
    for (const part of parts) {
      let node = siblings.get(part);
      if (!node) {
        siblings.set(part, (node = newFolder()));
        this.impliedFolders++;
      }
      if (node.kind === 'link') throw refusal(path, `would be written through the link ${quoted(part)}`);
      if (node.kind !== 'folder') throw refusal(path, `lies under ${quoted(part)}, which is not a folder`);
      siblings = node.children;
    }
    return { siblings, name };
  }
}
