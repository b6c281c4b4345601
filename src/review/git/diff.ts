import { streamGit } from '../../platform/git.ts';
import { Pacer } from '../../platform/pacer.ts';
import type { ChangedFile, Hunk } from '../types.ts';
import type { Repository } from './repository.ts';

const MIB = 1024 * 1024;
/** Past these, a file keeps its counts and the places of its hunks, but not its lines. */
const MAX_FILE_BYTES = MIB;
const MAX_CHANGE_BYTES = 64 * MIB;

const STATUS: Record<string, ChangedFile['status']> = { A: 'added', D: 'deleted', R: 'renamed' };
const KIND: Record<string, ChangedFile['kind']> = { '120000': 'link', '160000': 'submodule' };
const HUNK_HEADER = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/;

const FLAGS = ['-r', '-z', '--no-abbrev', '--find-renames', '--ignore-submodules=none'];
const PATCH_FLAGS = ['--raw', '--patch', '--unified=3', '--no-ext-diff', '--no-textconv'];

/**
 * Reads git's list of files, whose fields end in NUL, and then its patch. Names come from the list alone, where none
 * is quoted, and the patch has the files in the same order.
 */
class DiffParser {
  readonly files: ChangedFile[] = [];
  /** What ends the next piece. */
  separator = 0;
  /** The file of each section of the patch. One whose type changed has two. */
  readonly #sections: ChangedFile[] = [];
  #fields: string[] = [];
  #section = -1;
  #hunk: Hunk | undefined;
  #fileBytes = 0;
  #keptBytes = 0;

  add(text: string): void {
    if (this.separator !== 0) this.#addLine(text);
    else if (text === '') this.separator = 0x0a;
    else this.#addField(text);
  }

  finish(): ChangedFile[] {
    if (this.#section + 1 !== this.#sections.length) throw new Error("Git's patch does not fit its list of files.");
    return this.files;
  }

  #addField(field: string): void {
    this.#fields.push(field);
    const [oldMode = '', newMode = '', oldId = '', newId = '', score = ''] = this.#fields[0]!.slice(1).split(' ');
    const status = STATUS[score[0]!] ?? 'modified';
    if (this.#fields.length < (status === 'renamed' ? 3 : 2)) return;
    const file: ChangedFile = {
      path: field,
      ...(status === 'renamed' && { oldPath: this.#fields[1] }),
      status,
      kind: KIND[status === 'deleted' ? oldMode : newMode] ?? 'text',
      additions: 0,
      deletions: 0,
      oldMode,
      newMode,
      oldId,
      newId,
      hunks: [],
      tooLarge: false,
    };
    this.files.push(file);
    this.#sections.push(...(score === 'T' ? [file, file] : [file]));
    this.#fields = [];
  }

  #addLine(line: string): void {
    if (line.startsWith('diff --git ')) {
      this.#section++;
      this.#hunk = undefined;
      this.#fileBytes = 0;
      return;
    }
    const file = this.#sections[this.#section]!;
    const header = line[0] === '@' && HUNK_HEADER.exec(line);
    if (header) {
      const [oldStart, oldLines, newStart, newLines] = header.slice(1).map((digits) => Number(digits ?? 1));
      this.#hunk = { oldStart: oldStart!, oldLines: oldLines!, newStart: newStart!, newLines: newLines!, lines: [] };
      file.hunks.push(this.#hunk);
    } else if (this.#hunk) {
      if (line[0] === '+') file.additions++;
      if (line[0] === '-') file.deletions++;
      if (!file.tooLarge) this.#keep(file, this.#hunk, line);
    } else if (line.startsWith('Binary files ') && file.kind === 'text') file.kind = 'binary';
  }

  #keep(file: ChangedFile, hunk: Hunk, line: string): void {
    // A short line costs more to keep than its length.
    const bytes = line.length + 16;
    hunk.lines.push(line);
    this.#fileBytes += bytes;
    this.#keptBytes += bytes;
    if (this.#fileBytes <= MAX_FILE_BYTES && this.#keptBytes <= MAX_CHANGE_BYTES) return;
    file.tooLarge = true;
    for (const each of file.hunks) each.lines = [];
    this.#keptBytes -= this.#fileBytes;
  }
}

export async function diffCommits({ git, pathsOf }: Repository, from: string, to: string): Promise<ChangedFile[]> {
  // Git would hold all of a diff's paths in memory before it printed one.
  await Promise.all([pathsOf(from), pathsOf(to)]);
  const parser = new DiffParser();
  const pacer = new Pacer(git.signal);
  let unfinished = Buffer.alloc(0);
  for await (const piece of streamGit(['diff-tree', ...FLAGS, ...PATCH_FLAGS, from, to], git)) {
    let start = 0;
    for (let end; (end = piece.indexOf(parser.separator, start)) >= 0; start = end + 1) {
      if (start > 0 || unfinished.length === 0) parser.add(piece.toString('utf8', start, end));
      else parser.add(Buffer.concat([unfinished, piece.subarray(0, end)]).toString());
    }
    if (start > 0) unfinished = Buffer.alloc(0);
    // Of a longer line, it is enough to know that it is too long. A character has up to four bytes.
    if (unfinished.length <= 4 * MAX_FILE_BYTES) unfinished = Buffer.concat([unfinished, piece.subarray(start)]);
    if (pacer.due) await pacer.pause();
  }
  return parser.finish();
}
