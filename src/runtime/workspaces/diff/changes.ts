import { isSafeName } from '../../../platform/git-names.ts';
import type { Pacer } from '../../../platform/pacer.ts';
import { BulkheadError } from '../../../protocol/errors.ts';
import { compare } from '../../../store/trees/compare.ts';
import type { Entry, Link, StoredFile } from '../../../store/trees/format.ts';
import type { TreeStore } from '../../../store/trees/tree-store.ts';

// The list of changes is held whole, to find renames in it.
export const MAX_CHANGES = 250_000;
const MAX_PATH_CHARACTERS = 64_000_000;

// Beside every spelling of `.git`, git refuses a link that some file system could take for `.gitmodules`.
const GIT_MODULES = /(^|[/\\])(\.gitmodules\/|(\.gitmodules|gitmod~[1-4]|gi7eba~[1-9])[. ]*($|:))/i;

export const LINK_MODE = '120000';

/** A file or link at its path. */
export interface Version {
  path: string;
  /** As git has it, which keeps only whether the owner may execute a file. */
  mode: string;
  entry: StoredFile | Link;
}

/** One section of a patch. It has at least one side, and if it has two they are of one kind. */
export interface FileChange {
  before?: Version;
  after?: Version;
  /** In percent, for a rename. */
  similarity?: number;
  /** A link gives way to a file or folder, or a file to a link. git fails on some renames from or to such a path. */
  changesKind?: boolean;
}

export const contentKey = ({ entry }: Version): string =>
  entry.kind === 'link' ? `link ${entry.target}` : `${entry.size} ${entry.hash}`;

export const sizeOf = (version: Version | undefined): number =>
  version?.entry.kind === 'link' ? Buffer.byteLength(version.entry.target) : (version?.entry.size ?? 0);

function versionOf(path: string, entry: Entry | undefined): Version | undefined {
  if (!entry || entry.kind === 'folder' || !path.split('/').every(isSafeName)) return undefined;
  if (entry.kind === 'link') return GIT_MODULES.test(path) ? undefined : { path, mode: LINK_MODE, entry };
  return { path, mode: entry.mode & 0o100 ? '100755' : '100644', entry };
}

/** The changes that a patch can express, in order of path. */
export async function listChanges(trees: TreeStore, from: string, to: string, pacer: Pacer): Promise<FileChange[]> {
  const changes: FileChange[] = [];
  let characters = 0;
  for await (const change of compare(trees, from, to)) {
    if (pacer.due) await pacer.pause();
    const before = versionOf(change.path, change.before);
    const after = versionOf(change.path, change.after);
    if (!before && !after) continue;
    if (!before || !after) changes.push({ before, after, changesKind: before?.mode === LINK_MODE && !!change.after });
    else if (before.entry.kind !== after.entry.kind) {
      changes.push({ before, changesKind: true }, { after, changesKind: true });
    } else if (before.mode !== after.mode || contentKey(before) !== contentKey(after)) changes.push({ before, after });

    characters += change.path.length;
    if (changes.length > MAX_CHANGES || characters > MAX_PATH_CHARACTERS) {
      const limits = `${MAX_CHANGES} changed files, with ${MAX_PATH_CHARACTERS} characters of paths`;
      throw new BulkheadError('too_large', `A diff can hold at most ${limits}.`, {
        details: 'Compare with a later snapshot, or download the archive.',
      });
    }
  }
  return changes;
}
