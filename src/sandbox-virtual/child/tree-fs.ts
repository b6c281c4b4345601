import { posix } from 'node:path';
import type { FileContent, FsStat, IFileSystem } from 'just-bash';
import { MAX_PATH_BYTES } from '../../connectors/paths.ts';
import { EMPTY_FOLDER, EMPTY_HASH, isLinkTarget, isName, MODE_BITS, type Entry } from '../../store/trees/format.ts';
import type { TreeNode, TreePath, WorkingTree } from '../../store/trees/working-tree.ts';
import { isReadOnly } from '../layout.ts';
import { builtInAt, locate, type LastLink, type Place } from '../locate.ts';
import { asFsError, fsError } from './fs-errors.ts';
import { ReadAhead } from './read-ahead.ts';

type Encoding = Parameters<IFileSystem['readFile']>[1];
type Found = Place & { node: TreeNode };

const textOf = (path: TreePath): string => `/${path.join('/')}`;
const isInside = (path: TreePath, folder: TreePath): boolean => folder.every((name, at) => name === path[at]);
const encodingOf = (option: Encoding) => (typeof option === 'string' ? option : option?.encoding) ?? 'utf8';
const kindOf = ({ kind }: TreeNode) => ({
  isFile: kind === 'file',
  isDirectory: kind === 'folder',
  isSymbolicLink: kind === 'link',
});

/** A tree as just-bash's file system, for one command. Modes are kept but bar nothing, as for root. */
export class TreeFs implements IFileSystem {
  readonly #tree: WorkingTree;
  readonly #readAhead: ReadAhead;
  /** Trees hold no times. What this command has not touched dates from just before it. */
  readonly #start = new Date(Date.now() - 1);
  readonly #times = new Map<string, Date>();

  constructor(tree: WorkingTree) {
    this.#tree = tree;
    this.#readAhead = new ReadAhead(tree);
  }

  resolvePath = (base: string, path: string): string => posix.resolve('/', base, path);
  getAllPaths = (): string[] => [];

  async exists(path: string): Promise<boolean> {
    return (await this.#locate(path).catch(() => undefined))?.node !== undefined;
  }

  async stat(path: string): Promise<FsStat> {
    return this.#statOf(await this.#find(path));
  }

  async lstat(path: string): Promise<FsStat> {
    return this.#statOf(await this.#find(path, 'keep'));
  }

  async realpath(path: string): Promise<string> {
    return textOf((await this.#find(path)).path);
  }

  async readlink(path: string): Promise<string> {
    const { node } = await this.#find(path, 'keep');
    if (node.kind !== 'link') throw fsError('EINVAL', path);
    return node.target;
  }

  async readdir(path: string): Promise<string[]> {
    return (await this.readdirWithFileTypes(path)).map((entry) => entry.name);
  }

  async readdirWithFileTypes(path: string) {
    const place = await this.#find(path);
    if (place.node.kind !== 'folder') throw fsError('ENOTDIR', path);
    const entries = new Map([...(builtInAt(place.path) ?? []), ...(await this.#tree.list(place.node))]);
    return [...entries.keys()].sort().map((name) => ({ name, ...kindOf(entries.get(name)!) }));
  }

  async readFile(path: string, encoding?: Encoding): Promise<string> {
    return (await this.readFileBuffer(path)).toString(encodingOf(encoding));
  }

  async readFileBuffer(path: string): Promise<Buffer> {
    const { node, parent } = await this.#find(path);
    if (node.kind !== 'file') throw fsError('EISDIR', path);
    await this.#readAhead.before(node, parent!);
    return this.#tree.readWhole(node);
  }

  writeFile(path: string, content: FileContent, encoding?: Encoding): Promise<void> {
    return this.#write('write', path, content, encoding);
  }

  appendFile(path: string, content: FileContent, encoding?: Encoding): Promise<void> {
    return this.#write('append', path, content, encoding);
  }

  async mkdir(path: string, options?: { recursive?: boolean }): Promise<void> {
    if (!options?.recursive) return this.#create(path, EMPTY_FOLDER);
    const place = await this.#locate(path);
    if (!place.node) await this.#set(place, EMPTY_FOLDER);
    else if (place.node.kind !== 'folder') throw fsError('EEXIST', path);
  }

  createExclusive(path: string, options: { mode: number; directory?: boolean }): Promise<void> {
    const mode = options.mode & MODE_BITS;
    const file = { kind: 'file', mode, size: 0, hash: EMPTY_HASH } as const;
    return this.#create(path, options.directory ? { ...EMPTY_FOLDER, mode } : file);
  }

  async symlink(target: string, path: string): Promise<void> {
    if (!isLinkTarget(target)) throw fsError('EINVAL', target);
    await this.#create(path, { kind: 'link', target });
  }

  /** A tree cannot give one file two names, so this is a copy. */
  async link(existing: string, path: string): Promise<void> {
    const { node } = await this.#find(existing, 'keep');
    if (node.kind === 'folder') throw fsError('EPERM', existing);
    await this.#create(path, await this.#tree.copyOf(node));
  }

  async rm(path: string, options?: { recursive?: boolean; force?: boolean }): Promise<void> {
    const place = await this.#locate(path, 'keep');
    if (!place.node && options?.force) return;
    if (!place.node) throw fsError('ENOENT', path);
    if (!options?.recursive && (await this.#hasEntries(place.node))) throw fsError('ENOTEMPTY', path);
    await this.#tree.remove(writable(place));
  }

  async cp(source: string, target: string, options?: { recursive?: boolean }): Promise<void> {
    const from = await this.#find(source, options?.recursive ? 'keep' : 'follow');
    if (from.node.kind === 'folder' && !options?.recursive) throw fsError('EISDIR', source);
    await this.#copy(await this.#tree.copyOf(from.node), target);
  }

  async mv(source: string, target: string): Promise<void> {
    const from = await this.#find(source, 'keep');
    const to = await this.#slot(target, 'keep');
    if (textOf(from.path) === textOf(to.path)) return;
    if (isInside(to.path, from.path)) throw fsError('EINVAL', target);
    expectReplaceable(to, from.node);
    if (to.node && (await this.#hasEntries(to.node))) throw fsError('ENOTEMPTY', target);
    writable(from);
    await this.#set(to, await this.#tree.copyOf(from.node));
    await this.#tree.remove(from.path);
  }

  async chmod(path: string, mode: number): Promise<void> {
    const place = await this.#find(path);
    if (place.node.kind !== 'link') await this.#tree.set(writable(place), { ...place.node, mode: mode & MODE_BITS });
  }

  async utimes(path: string, _accessed: Date, modified: Date): Promise<void> {
    this.#times.set(await this.realpath(path), modified);
  }

  #locate(path: string, lastLink?: LastLink): Promise<Place> {
    return locate(this.#tree, path, lastLink).catch((error: unknown) => Promise.reject(asFsError(error, path)));
  }

  async #find(path: string, lastLink?: LastLink): Promise<Found> {
    const place = await this.#locate(path, lastLink);
    if (!place.node) throw fsError('ENOENT', path);
    return place as Found;
  }

  /** A place that may be empty, in a folder that exists. */
  async #slot(path: string, lastLink?: LastLink): Promise<Place> {
    const place = await this.#locate(path, lastLink);
    if (!place.node && !place.parent) throw fsError('ENOENT', path);
    return place;
  }

  #statOf({ node, path }: Found): FsStat {
    const identity = textOf(path);
    const size = node.kind === 'link' ? Buffer.byteLength(node.target) : node.kind === 'file' ? node.size : 0;
    const mode = node.kind === 'link' ? 0o777 : node.mode;
    return { ...kindOf(node), size, mode, identity, mtime: this.#times.get(identity) ?? this.#start };
  }

  async #hasEntries(node: TreeNode): Promise<boolean> {
    return node.kind === 'folder' && (await this.#tree.list(node)).size > 0;
  }

  async #write(method: 'write' | 'append', path: string, content: FileContent, encoding: Encoding): Promise<void> {
    const place = await this.#slot(path);
    if (textOf(place.path) === '/dev/null') return;
    if (place.node?.kind === 'folder') throw fsError('EISDIR', path);
    const bytes = typeof content === 'string' ? Buffer.from(content, encodingOf(encoding)) : Buffer.from(content);
    await this.#tree[method](this.#touched(place), bytes);
  }

  async #create(path: string, entry: Entry): Promise<void> {
    const place = await this.#slot(path, 'keep');
    if (place.node) throw fsError('EEXIST', path);
    await this.#set(place, entry);
  }

  /** Copies hashes. Only a folder that is there already is gone through. */
  async #copy(entry: Entry, target: string): Promise<void> {
    const to = await this.#slot(target, entry.kind === 'link' ? 'keep' : 'follow');
    if (textOf(to.path) === '/dev/null') return;
    expectReplaceable(to, entry);
    if (to.node?.kind === 'folder') {
      for (const [name, inner] of await this.#tree.store.listingOf(entry)) await this.#copy(inner, `${target}/${name}`);
    } else {
      await this.#set(to, to.node?.kind === 'file' && entry.kind === 'file' ? { ...entry, mode: to.node.mode } : entry);
    }
  }

  #set(place: Place, entry: Entry): Promise<void> {
    return this.#tree.set(this.#touched(place), entry);
  }

  #touched(place: Place): TreePath {
    const path = writable(place);
    this.#times.set(textOf(path), new Date());
    return path;
  }
}

function writable({ path }: Place): TreePath {
  const text = textOf(path);
  if (path.length === 0 || isReadOnly(text)) throw fsError('EROFS', text);
  if (text.includes('\0') || !text.isWellFormed()) throw fsError('EINVAL', text);
  if (!path.every(isName) || Buffer.byteLength(text) > MAX_PATH_BYTES) throw fsError('ENAMETOOLONG', text);
  return path;
}

function expectReplaceable({ node, path }: Place, by: TreeNode): void {
  if (!node || (node.kind === 'folder') === (by.kind === 'folder')) return;
  throw fsError(node.kind === 'folder' ? 'EISDIR' : 'ENOTDIR', textOf(path));
}
