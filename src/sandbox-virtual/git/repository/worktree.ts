import { GIT_MODE, type IndexEntry } from '../../../platform/git-index.ts';
import { isSafeName } from '../../../platform/git-names.ts';
import { inBatches, writeContent } from '../../../store/trees/content.ts';
import { EMPTY_FOLDER, FILE_MODE, isLinkTarget, isName, PROGRAM_MODE } from '../../../store/trees/format.ts';
import type { TreeNode } from '../../../store/trees/working-tree.ts';
import { stopAtDeadline } from '../../shell/interpreter.ts';
import { textFromBinary } from '../../shell/text.ts';
import { fatal } from '../call.ts';
import type { Folder } from './folder.ts';
import { idOf, startHash } from './objects.ts';
import { foldersAbove, type Repository } from './repository.ts';

/** A file as a commit, the index or the working tree has it. */
export interface Version {
  path: string;
  mode: number;
  id: string;
  /** Set if the content is in the working tree, and perhaps in no object. */
  node?: TreeNode;
}

export const isRegular = (mode: number): boolean => mode === GIT_MODE.file || mode === GIT_MODE.program;

export async function contentOf({ objects, files }: Repository, version: Version | undefined): Promise<Buffer> {
  if (!version) return Buffer.alloc(0);
  const { mode, id, node } = version;
  if (mode === GIT_MODE.submodule) return Buffer.from(`Subproject commit ${id}\n`);
  if (node?.kind === 'link') return Buffer.from(node.target);
  return node?.kind === 'file' ? files.tree.readWhole(node) : (await objects.read(id)).bytes;
}

async function hashNode({ files }: Repository, node: TreeNode): Promise<string> {
  if (node.kind !== 'file') return idOf('blob', Buffer.from(node.kind === 'link' ? node.target : ''));
  const hash = startHash('blob', node.size);
  for await (const piece of files.tree.read(node)) hash.update(piece);
  return hash.digest('hex');
}

type Listing = ReadonlyMap<string, TreeNode>;

/** With `/` at its end, or empty for the top. */
const folderOf = (path: string): string => path.slice(0, path.lastIndexOf('/') + 1);

/** All at once, so that the server is asked for a whole level of folders in one trip. */
async function listFolders(files: Folder, paths: Set<string>): Promise<Map<string, Listing>> {
  const started = new Map([['', files.entriesOf(await files.node(''))]]);
  const list = (path: string): Promise<Listing> => {
    if (!started.has(path)) {
      const parent = folderOf(path.slice(0, -1));
      const name = textFromBinary(path.slice(parent.length, -1));
      started.set(
        path,
        list(parent).then((siblings) => files.entriesOf(siblings.get(name))),
      );
    }
    return started.get(path)!;
  };
  return new Map(await Promise.all(Array.from(paths, async (path) => [path, await list(path)] as const)));
}

/** What the working tree has at these paths, leaving out those with nothing. Reads only files whose stamp is stale. */
export async function workingVersions(
  repository: Repository,
  entries: readonly (Pick<IndexEntry, 'path'> & Partial<IndexEntry>)[],
): Promise<Version[]> {
  const { files, config } = repository;
  const ignoresModes = config.isOff('core.fileMode');
  const folders = await listFolders(files, new Set(entries.map(({ path }) => folderOf(path))));
  const versions: Version[] = [];
  for (const { path, mode: staged, id = '', size, stamp } of entries) {
    const folder = folderOf(path);
    const node = folders.get(folder)!.get(textFromBinary(path.slice(folder.length)));
    if (node?.kind === 'folder' && staged === GIT_MODE.submodule) versions.push({ path, mode: staged, id });
    else if (node?.kind === 'link') versions.push({ path, mode: GIT_MODE.link, id: '', node });
    else if (node?.kind === 'file') {
      const isProgram = ignoresModes ? staged === GIT_MODE.program : node.mode & 0o100;
      const isKnown = 'hash' in node && node.hash === stamp && node.size === size;
      versions.push({ path, mode: isProgram ? GIT_MODE.program : GIT_MODE.file, id: isKnown ? id : '', node });
    }
  }
  const unknown = versions.filter(({ id }) => !id);
  for (const batch of inBatches(unknown, ({ node }) => (node?.kind === 'file' ? node.size : 0))) {
    stopAtDeadline();
    await Promise.all(batch.map(async (version) => (version.id = await hashNode(repository, version.node!))));
  }
  return versions;
}

/** Throws for a path that a hand-made repository could use to reach `.git`, or that no tree can hold. */
export function checkPath(path: string): void {
  if (
    !textFromBinary(path)
      .split('/')
      .every((name) => isName(name) && isSafeName(name))
  )
    throw fatal(`invalid path '${path}'`);
}

/** Stores a version from the working tree as an object, and returns its entry for the index. */
export async function stage(repository: Repository, version: Version): Promise<IndexEntry> {
  const { path, mode, node } = version;
  checkPath(path);
  const bytes = await contentOf(repository, version);
  const stored = node && (await repository.files.tree.copyOf(node));
  const id = await repository.objects.write('blob', bytes);
  return { path, mode, id, size: bytes.length, stamp: stored?.kind === 'file' ? stored.hash : undefined };
}

/** Puts a version into the working tree in place of whatever is in its way, and returns its entry for the index. */
export async function checkOut(repository: Repository, version: Version): Promise<IndexEntry> {
  const { files } = repository;
  const { path, mode, id } = version;
  checkPath(path);
  const bytes = await contentOf(repository, version);
  for (const folder of foldersAbove(path))
    if ((await files.node(folder))?.kind !== 'folder') await files.remove(folder);
  if (isRegular(mode)) {
    const content = await writeContent(files.tree.store, [bytes]);
    await files.set(path, { kind: 'file', mode: mode === GIT_MODE.program ? PROGRAM_MODE : FILE_MODE, ...content });
    return { path, mode, id, size: content.size, stamp: content.hash };
  }
  if (mode === GIT_MODE.link) {
    const target = textFromBinary(bytes.toString('latin1'));
    if (!isLinkTarget(target)) throw fatal(`invalid target for the link '${path}'`);
    await files.set(path, { kind: 'link', target });
  } else if ((await files.node(path))?.kind !== 'folder') await files.set(path, EMPTY_FOLDER);
  return { path, mode, id, size: 0 };
}

/** Removes a tracked file, and the folders that this leaves empty, except the current one. */
export async function removeFile({ files, prefix }: Repository, path: string): Promise<void> {
  checkPath(path);
  for (const doomed of [path, ...foldersAbove(path).reverse()]) {
    const node = await files.node(doomed);
    const stays =
      node?.kind === 'folder' ? (await files.entriesOf(node)).size > 0 || `${doomed}/` === prefix : doomed !== path;
    if (stays) return;
    await files.remove(doomed);
  }
}
