import { isUtf8 } from 'node:buffer';
import { MAX_NAME_BYTES, MAX_PATH_BYTES } from '../../../connectors/paths.ts';
import { GIT_MODE, type IndexEntry } from '../../../platform/git-index.ts';
import { isSafeName } from '../../../platform/git-names.ts';
import { streamGit, type GitOptions } from '../../../platform/git.ts';
import { Pacer } from '../../../platform/pacer.ts';
import { inMib, refused, tooLarge, type GitLimits } from './limits.ts';

const PATH_SHOWN = 200;

export const textOfPath = (path: string): string => Buffer.from(path, 'latin1').toString();
export const showPath = (path: string): string => JSON.stringify(textOfPath(path).slice(0, PATH_SHOWN));

function parseEntry(record: Buffer): IndexEntry {
  const tab = record.indexOf('\t');
  const [mode = '', , id = '', size] = record.toString('latin1', 0, tab).split(/ +/);
  const path = record.toString('latin1', tab + 1);
  return { path, mode: parseInt(mode, 8), id, size: Number(size) || 0, stamp: undefined };
}

/** Why no workspace can have this entry. */
function faultOf({ path, mode, size }: IndexEntry, limits: GitLimits): Error | undefined {
  const name = Buffer.from(path.slice(path.lastIndexOf('/') + 1), 'latin1');
  if (!isUtf8(name)) return refused(`the name of ${showPath(path)} is not UTF-8`);
  if (!isSafeName(name.toString())) return refused(`it has the unsafe path ${showPath(path)}`);
  if (name.length > MAX_NAME_BYTES || path.length > MAX_PATH_BYTES)
    return refused(`the path ${showPath(path)} is too long`);
  if (size > limits.fileBytes) return tooLarge(`${showPath(path)} is over ${inMib(limits.fileBytes)}`);
  return mode === GIT_MODE.link && size >= MAX_PATH_BYTES
    ? refused(`the link ${showPath(path)} is too long`)
    : undefined;
}

/**
 * A commit's files, links and submodules, in the index's order. It stops at the first limit passed and reads no
 * content, since a few small objects can describe billions of files.
 */
export async function listCommit(
  commit: string,
  git: GitOptions,
  limits: GitLimits,
  { leaveOutUnfit = false } = {},
): Promise<IndexEntry[]> {
  const entries: IndexEntry[] = [];
  let leftOut: string | undefined;
  const totals = { entries: 0, pathBytes: 0, bytes: 0 };
  const pacer = new Pacer();
  let rest: Buffer = Buffer.alloc(0);
  // With -t each folder is an entry, so every name is checked once and empty folders count too.
  for await (const piece of streamGit(['ls-tree', '-r', '-t', '-l', '-z', commit], git)) {
    rest = Buffer.concat([rest, piece]);
    for (let end; (end = rest.indexOf(0)) >= 0; rest = rest.subarray(end + 1)) {
      if (pacer.due) await pacer.pause();
      const entry = parseEntry(rest.subarray(0, end));
      if (++totals.entries > limits.entries) throw tooLarge(`it has over ${limits.entries} files and folders`);
      if ((totals.pathBytes += entry.path.length) > limits.pathBytes)
        throw tooLarge(`its paths take over ${inMib(limits.pathBytes)}`);
      if (leftOut && entry.path.startsWith(leftOut)) continue;
      const fault = faultOf(entry, limits);
      if (fault && !leaveOutUnfit) throw fault;
      if (fault) {
        leftOut = `${entry.path}/`;
        continue;
      }
      if ((totals.bytes += entry.size) > limits.checkoutBytes)
        throw tooLarge(`its files take over ${inMib(limits.checkoutBytes)}`);
      if (entry.mode !== GIT_MODE.folder) entries.push(entry);
    }
    if (rest.length > 2 * MAX_PATH_BYTES) throw refused('it has a path that is too long');
  }
  return entries;
}
