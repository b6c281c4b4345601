import { normalize } from 'node:path/posix';
import { buffer } from 'node:stream/consumers';
import type { Finding } from '../protocol/reviews.ts';
import { WORKSPACE } from '../sandbox-virtual/layout.ts';
import { readContent } from '../store/trees/content.ts';
import type { Entry } from '../store/trees/format.ts';
import type { TreeStore } from '../store/trees/tree-store.ts';
import type { SubmittedFinding } from './reviewer.ts';
import type { ChangedFile, Hunk } from './types.ts';

const MAX_FILE_BYTES = 8 * 1024 * 1024;

/** The lines of a file at the head, each with its end. Undefined if there is no such text file. */
export type ReadLines = (path: string) => Promise<string[] | undefined>;

export function linesReader(trees: TreeStore, tree: string): ReadLines {
  return async (path) => {
    let entry: Entry | undefined = await trees.folder(tree);
    for (const name of path.split('/')) entry = (await trees.listingOf(entry)).get(name);
    if (entry?.kind !== 'file' || entry.size > MAX_FILE_BYTES || path.startsWith('.git/')) return undefined;
    const text = new TextDecoder().decode(await buffer(readContent(trees, entry)));
    return text === '' || text.includes('\0') ? undefined : text.split(/(?<=\n)/);
  };
}

/** Models write a path as their tools do, as a diff does, or by its name before a rename. */
async function locate(given: string, files: ChangedFile[], read: ReadLines) {
  const plain = normalize(given.trim().replace(`${WORKSPACE}/`, '/')).replace(/^\//, '');
  const spellings = [given, plain, plain.replace(/^[ab]\//, ''), plain.replaceAll('\\', '/')];
  for (const path of new Set(spellings)) {
    const file = files.find((each) => each.path === path || JSON.stringify(each.path) === path);
    const lines = await read(file?.path ?? path);
    if (file ?? lines) return { path: file?.path ?? path, file, lines };
  }
  const file = files.find(({ path, oldPath }) => oldPath === plain || path.normalize() === plain.normalize());
  return { path: file?.path ?? given, file, lines: file && (await read(file.path)) };
}

const lastLineOf = ({ newStart, newLines }: Hunk): number => newStart + newLines - 1;

function asCodeBlock(code: string): string {
  const fence = '`'.repeat(code.match(/`+/g)?.reduce((most, run) => Math.max(most, run.length + 1), 3) ?? 3);
  return `${fence}\n${code}\n${fence}`;
}

const plainLines = (text: string): string => text.replaceAll('\r\n', '\n').replace(/\n$/, '');

/** Models fill in an empty one when they have none, and put a fence around one that is to go into a program. */
function readSuggestion(given = '', code = ''): string | undefined {
  const text = plainLines(given).toWellFormed();
  const unfenced = code.includes('```') ? undefined : /^```[\w+#-]*\n([^]*)\n```$/.exec(text)?.[1];
  return text.trim() ? (unfenced ?? text) : undefined;
}

/** Gives a finding its place in the diff, if it has one. A range that leaves a hunk is cut down to its first. */
export async function anchor(given: SubmittedFinding, files: ChangedFile[], read: ReadLines): Promise<Finding> {
  const { path, file, lines } = await locate(given.path.toWellFormed(), files, read);
  const askedEnd = given.endLine || given.line;
  const [from, to] = given.line > 0 ? [Math.min(given.line, askedEnd), Math.max(given.line, askedEnd)] : [0, 0];
  const hunk = file?.hunks.find((each) => each.newLines > 0 && each.newStart <= to && from <= lastLineOf(each));
  const line = hunk ? Math.max(from, hunk.newStart) : from;
  const end = Math.max(line, Math.min(to, hunk ? lastLineOf(hunk) : (lines?.length ?? to)));
  const code = lines?.[line - 1] && plainLines(lines.slice(line - 1, end).join(''));

  const suggestion = readSuggestion(given.suggestion, code);
  const lineEnd = lines?.[0]?.endsWith('\r\n') ? '\r\n' : '\n';
  // Applied to other lines than it was written for, a suggestion does damage.
  const applies = code !== undefined && line === given.line && end === askedEnd;
  const aside = suggestion && !applies && `Suggested for lines ${from} to ${to}:\n\n${asCodeBlock(suggestion)}`;
  return {
    path,
    line,
    ...(end > line && { endLine: end }),
    severity: given.severity,
    title: given.title.replaceAll(/\s+/g, ' ').trim().toWellFormed(),
    body: [given.body.trim().toWellFormed(), aside].filter(Boolean).join('\n\n'),
    ...(suggestion && applies && { suggestion: suggestion.replaceAll('\n', lineEnd) }),
    inline: hunk !== undefined,
    ...(code !== undefined && { code }),
  };
}
