// What the cached commands did to a workspace's files, which is nobody's work and belongs in no patch.
import { Pacer } from '../../../platform/pacer.ts';
import { hashOf } from '../../../store/blob-store.ts';
import type { WorkspaceRow } from '../../../store/schema.ts';
import { namesIn, sameEntry, type Entry, type Link, type Listing } from '../../../store/trees/format.ts';
import type { TreeStore } from '../../../store/trees/tree-store.ts';
import type { Trees } from '../trees.ts';

type Side = Entry | undefined;

const linkTo = (hash: string): Link => ({ kind: 'link', target: `/unstored/${hash}` });

/** Takes the place of a file that holds a secret, which can then be recognised without being stored. */
export const standInFor = (content: Buffer): Link => linkTo(hashOf(content));

const isUntouched = (after: Side, now: Side): boolean =>
  sameEntry(after, now) || (now?.kind === 'file' && sameEntry(after, linkTo(now.hash)));

/** Puts each path of `tree` that is still as a change left it back to what it was before that change. */
export async function undoChange(
  store: TreeStore,
  change: { before: string; after: string },
  tree: string,
  signal: AbortSignal,
): Promise<string> {
  const pacer = new Pacer(signal);

  async function undo(before: Side, after: Side, now: Side): Promise<Side> {
    if (sameEntry(before, after)) return now;
    if (isUntouched(after, now)) return before;
    if (after?.kind !== 'folder' || now?.kind !== 'folder') return now;
    if (pacer.due) await pacer.pause();
    const listings: Listing[] = [];
    for (const side of [before, after, now]) listings.push(await store.listingOf(side));
    const undone = new Map<string, Entry>();
    for (const name of namesIn(...listings)) {
      const [was, left, is] = listings.map((listing) => listing.get(name));
      const entry = await undo(was, left, is);
      if (entry) undone.set(name, entry);
    }
    return store.putFolder(undone, now.mode);
  }

  const [before, after, now] = await Promise.all([change.before, change.after, tree].map((root) => store.folder(root)));
  return ((await undo(before, after, now)) as { hash: string }).hash;
}

export async function withoutSetup(
  trees: Trees,
  { tenant, base: before, setup_tree: after }: WorkspaceRow,
  tree: string,
  signal: AbortSignal,
): Promise<string> {
  if (after === null || after === before) return tree;
  return trees.write(tenant, (store) => undoChange(store, { before, after }, tree, signal), { mayOverdraw: true });
}
