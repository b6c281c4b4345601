import { createReadStream } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { decodeIndex, encodeIndex, GIT_MODE, type IndexEntry } from '../../../platform/git-index.ts';
import { quoteConfig } from '../../../platform/git-names.ts';
import { Pacer } from '../../../platform/pacer.ts';
import { readContent, writeContent } from '../../../store/trees/content.ts';
import { EMPTY_FOLDER, EMPTY_HASH, FILE_MODE, type StoredFolder } from '../../../store/trees/format.ts';
import type { TreeStore } from '../../../store/trees/tree-store.ts';
import { WorkingTree } from '../../../store/trees/working-tree.ts';
import type { KnownFiles } from './checkout.ts';
import { TOLERATED_FLAWS, type Fetched } from './fetch.ts';
import type { PackedHistory } from './history.ts';

// The files are as they were committed. This outranks .gitattributes, so that real git converts nothing either.
const ATTRIBUTES = '* -text -eol -filter -ident -working-tree-encoding\n';

function configFor(url: string | undefined, { branch }: Fetched): string {
  const section = (name: string, lines: string[]): string =>
    `[${name}]\n${lines.map((line) => `\t${line}\n`).join('')}`;
  return [
    section('core', ['repositoryformatversion = 0', 'filemode = true', 'bare = false']),
    url ? section('remote "origin"', [`url = ${quoteConfig(url)}`, 'fetch = +refs/heads/*:refs/remotes/origin/*']) : '',
    branch
      ? section(`branch ${quoteConfig(branch)}`, ['remote = origin', `merge = ${quoteConfig(`refs/heads/${branch}`)}`])
      : '',
    section(
      'fsck',
      TOLERATED_FLAWS.map((flaw) => `${flaw} = ignore`),
    ),
  ].join('');
}

function refsFor({ object, branch, tag }: Fetched): string {
  const names = branch ? [`heads/${branch}`, `remotes/origin/${branch}`] : tag ? [`tags/${tag}`] : [];
  return names.map((name) => `${object} refs/${name}\n`).join('');
}

interface DotGit {
  url: string | undefined;
  fetched: Fetched;
  /** Stamped by `storeCheckout`. */
  entries: IndexEntry[];
  history: PackedHistory;
}

/** Stores a `.git` folder, and removes the packed history from the disk. */
export async function storeDotGit(
  { url, fetched, entries, history }: DotGit,
  trees: TreeStore,
  signal: AbortSignal,
): Promise<StoredFolder> {
  const tree = await WorkingTree.open(trees, EMPTY_HASH);
  const put = async (path: string, pieces: Iterable<Buffer> | AsyncIterable<Buffer>): Promise<void> =>
    tree.set(path.split('/'), { kind: 'file', mode: FILE_MODE, ...(await writeContent(trees, pieces)) });
  const putText = (path: string, text: string): Promise<void> => put(path, [Buffer.from(text)]);

  const { folder, name: pack, ends } = history;
  for (const name of [`${pack}.pack`, `${pack}.idx`]) {
    await put(`objects/pack/${name}`, createReadStream(join(folder, name), { signal }));
  }
  await rm(folder, { recursive: true });

  if (ends.length > 0) await putText('shallow', `${ends.sort().join('\n')}\n`);
  await putText('HEAD', fetched.branch ? `ref: refs/heads/${fetched.branch}\n` : `${fetched.commit}\n`);
  await putText('config', configFor(url, fetched));
  await putText('packed-refs', refsFor(fetched));
  await putText('info/attributes', ATTRIBUTES);
  await put('index', pacedIndex(entries));
  for (const name of ['heads', 'tags']) await tree.set(['refs', name], EMPTY_FOLDER);
  return trees.folder(await tree.save());
}

async function* pacedIndex(entries: IndexEntry[]): AsyncGenerator<Buffer> {
  const pacer = new Pacer();
  for (const piece of encodeIndex(entries)) {
    if (pacer.due) await pacer.pause();
    yield piece;
  }
}

/** The files of an earlier import, which its index lists by both kinds of hash. */
export async function filesOfImport(tree: string, trees: TreeStore): Promise<KnownFiles> {
  const index = (await trees.listingOf((await trees.listing(tree)).get('.git'))).get('index');
  if (index?.kind !== 'file') throw new Error(`${tree} is not an imported tree.`);
  const known: KnownFiles = new Map();
  const pacer = new Pacer();
  for (const { id, mode, stamp } of decodeIndex(await buffer(readContent(trees, index)))) {
    if (pacer.due) await pacer.pause();
    if (mode === GIT_MODE.file || mode === GIT_MODE.program) known.set(id, stamp!);
  }
  return known;
}
