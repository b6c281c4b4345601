import { posix } from 'node:path';
import { MAX_PATH_BYTES } from '../../../connectors/paths.ts';
import { isName, type Entry } from '../../../store/trees/format.ts';
import type { TreeNode, TreePath, WorkingTree } from '../../../store/trees/working-tree.ts';
import { isReadOnly } from '../../layout.ts';
import { builtInAt, locate } from '../../locate.ts';
import { binaryFromText, textFromBinary } from '../../shell/text.ts';
import { fatal } from '../call.ts';

const NOTHING: ReadonlyMap<string, TreeNode> = new Map();

/** A folder of the sandbox, through which no link is followed. Git never reads or writes beyond one. */
export class Folder {
  readonly tree: WorkingTree;
  readonly path: string;

  constructor(tree: WorkingTree, path: string) {
    this.tree = tree;
    this.path = path;
  }

  at(path: string): Folder {
    return new Folder(this.tree, posix.resolve(this.path, path));
  }

  /** With links resolved, if it is a folder. */
  async realFolder(path: string): Promise<Folder | undefined> {
    const place = await locate(this.tree, textFromBinary(this.at(path).path));
    return place.node?.kind === 'folder' ? this.at(`/${binaryFromText(place.path.join('/'))}`) : undefined;
  }

  #namesOf(path: string): TreePath {
    return textFromBinary(posix.join(this.path, path)).split('/').filter(Boolean);
  }

  async node(path: string): Promise<TreeNode | undefined> {
    const names = this.#namesOf(path);
    let node: TreeNode | undefined = this.tree.root;
    for (const [depth, name] of names.entries()) {
      node = (await this.entriesOf(node)).get(name) ?? builtInAt(names.slice(0, depth))?.get(name);
    }
    return node;
  }

  /** Its names are text, not bytes. Empty for anything but a folder. */
  async entriesOf(node: TreeNode | undefined): Promise<ReadonlyMap<string, TreeNode>> {
    return node?.kind === 'folder' ? this.tree.list(node) : NOTHING;
  }

  async names(path: string): Promise<string[]> {
    return Array.from((await this.entriesOf(await this.node(path))).keys(), binaryFromText);
  }

  async bytes(path: string): Promise<Buffer | undefined> {
    const node = await this.node(path);
    return node?.kind === 'file' ? this.tree.readWhole(node) : undefined;
  }

  async text(path: string): Promise<string | undefined> {
    return (await this.bytes(path))?.toString('latin1');
  }

  async write(path: string, content: string | Buffer): Promise<void> {
    await this.tree.write(this.#writable(path), typeof content === 'string' ? Buffer.from(content, 'latin1') : content);
  }

  async set(path: string, entry: Entry): Promise<void> {
    await this.tree.set(this.#writable(path), entry);
  }

  async remove(path: string): Promise<void> {
    if (await this.node(path)) await this.tree.remove(this.#writable(path));
  }

  #writable(path: string): TreePath {
    const names = this.#namesOf(path);
    const isSound = names.every(isName) && Buffer.byteLength(names.join('/')) < MAX_PATH_BYTES;
    if (!isSound || isReadOnly(`/${names.join('/')}`)) throw fatal(`cannot write to '${this.at(path).path}'`);
    return names;
  }
}
