import { createHash } from 'node:crypto';
import { Pacer } from '../../../platform/pacer.ts';
import { coalesce } from '../../../store/trees/archive/streams.ts';
import { inBatches } from '../../../store/trees/content.ts';
import type { TreeStore } from '../../../store/trees/tree-store.ts';
import { binaryPatch } from './binary-patch.ts';
import { contentKey, listChanges, sizeOf, type FileChange } from './changes.ts';
import { fetchContents, linesOf, type Content } from './contents.ts';
import { findEdits } from './edits.ts';
import { changeHeader, hunksHeader, indexLine } from './headers.ts';
import { withoutIgnored } from './ignored.ts';
import { findRenames } from './renames.ts';
import { textPatch } from './text-patch.ts';

const NO_OBJECT = '0'.repeat(40);

/**
 * A patch in the form of `git diff --binary --full-index`, with no bytes at all if the trees do not differ for git.
 * A refusal (`too_large`) comes before the first piece, so wait for that piece before sending a status.
 */
export function diffTrees(
  trees: TreeStore,
  before: string,
  after: string,
  signal: AbortSignal,
  { skipsIgnored = false } = {},
): AsyncIterable<Uint8Array> {
  const pacer = new Pacer(signal);
  async function* pieces() {
    const all = await listChanges(trees, before, after, pacer);
    yield* patchPieces(trees, skipsIgnored ? await withoutIgnored(all, trees, after, signal) : all, pacer);
  }
  return coalesce(pieces());
}

async function* patchPieces(trees: TreeStore, listed: FileChange[], pacer: Pacer): AsyncGenerator<Buffer> {
  const changes = await findRenames(trees, listed, pacer);
  for (const batch of inBatches(changes, ({ before, after }) => sizeOf(before) + sizeOf(after))) {
    const edited = new Set(batch.filter(changesContent));
    const contentOf = await fetchContents(
      trees,
      [...edited].flatMap(({ before, after }) => [before, after]),
    );
    for (const change of batch) {
      if (pacer.due) await pacer.pause();
      yield Buffer.from(changeHeader(change));
      if (!edited.has(change)) continue;
      for await (const piece of contentPatch(change, contentOf(change.before), contentOf(change.after), pacer)) {
        if (pacer.due) await pacer.pause();
        yield piece;
      }
    }
  }
}

const changesContent = ({ before, after }: FileChange): boolean =>
  !before || !after || contentKey(before) !== contentKey(after);

async function* contentPatch(change: FileChange, before: Content, after: Content, pacer: Pacer) {
  const oldId = change.before ? await objectId(before, pacer) : NO_OBJECT;
  const newId = change.after ? await objectId(after, pacer) : NO_OBJECT;
  yield Buffer.from(indexLine(change, oldId, newId));
  if (before.size + after.size === 0) return;
  const oldLines = await linesOf(before, pacer);
  const newLines = oldLines && (await linesOf(after, pacer));
  if (!oldLines || !newLines) return yield* binaryPatch(before, after);
  yield Buffer.from(hunksHeader(change));
  yield* textPatch(oldLines, newLines, await findEdits(oldLines, newLines, pacer));
}

/** git's name for the content. It checks a binary patch against these, and finds the base of a 3-way merge by them. */
async function objectId(content: Content, pacer: Pacer): Promise<string> {
  const hash = createHash('sha1').update(`blob ${content.size}\0`);
  for await (const piece of content.read()) {
    if (pacer.due) await pacer.pause();
    hash.update(piece);
  }
  return hash.digest('hex');
}
