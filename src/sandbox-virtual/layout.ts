// An instance id is the hash of a tree for `/`. What every sandbox has is not stored, so a new one is the empty tree.
import type { Draft } from '../connectors/sandbox.ts';
import { hashOf } from '../store/blob-store.ts';
import {
  EMPTY_FOLDER,
  EMPTY_HASH,
  encodeListing,
  PROGRAM_MODE,
  type Entry,
  type Listing,
} from '../store/trees/format.ts';
import type { TreeStore } from '../store/trees/tree-store.ts';
import { PROGRAMS } from './shell/programs.ts';

export const WORKSPACE_NAME = 'workspace';
export const WORKSPACE = `/${WORKSPACE_NAME}`;
export const HOME = '/home/user';

const PROGRAM: Entry = { kind: 'file', mode: PROGRAM_MODE, size: 0, hash: EMPTY_HASH };
const PROGRAM_FILES: Listing = new Map(PROGRAMS.map((name) => [name, PROGRAM]));
const folders = (...names: string[]): Listing => new Map(names.map((name) => [name, EMPTY_FOLDER]));

/** The entries that are there even when the tree lacks them, by the path of their folder without the first `/`. */
export const BUILT_IN: ReadonlyMap<string, Listing> = new Map([
  ['', folders('bin', 'dev', 'home', 'tmp', 'usr', WORKSPACE_NAME)],
  ['bin', PROGRAM_FILES],
  ['dev', new Map([['null', { ...PROGRAM, mode: 0o666 }]])],
  ['home', folders('user')],
  ['usr', folders('bin')],
  ['usr/bin', PROGRAM_FILES],
]);

/** Whether an absolute path lies among the built-in programs and devices. */
export const isReadOnly = (path: string): boolean => /^\/(bin|dev|usr\/bin)\//.test(path);

/** The tree of an instance's /workspace. */
export async function workspaceTreeOf(trees: TreeStore, instanceId: string): Promise<string> {
  const entry = (await trees.listing(instanceId)).get(WORKSPACE_NAME);
  return entry?.kind === 'folder' ? entry.hash : EMPTY_HASH;
}

/** A new instance whose /workspace is a stored tree. */
export async function draftWithWorkspace(trees: TreeStore, tree: string): Promise<Draft> {
  if (tree === EMPTY_HASH) return { tree, blobs: new Map() };
  const root = encodeListing(new Map([[WORKSPACE_NAME, await trees.folder(tree)]]));
  const hash = hashOf(root);
  return { tree: hash, blobs: new Map([[hash, root]]) };
}
