import { setImmediate } from 'node:timers/promises';
import type { FolderEntry, Sandbox } from '../../connectors/sandbox.ts';
import { isBinary } from '../../connectors/search/text.ts';
import { BulkheadError, isErrorOf, type ErrorType } from '../../protocol/errors.ts';
import { MAX_SKILL_CHARACTERS } from '../../protocol/skills.ts';
import { characterStart, decodeText } from '../tools/bytes.ts';
import { KB, withNote } from '../tools/output.ts';
import { parseSkill, type Skill } from './skill.ts';

const MAX_INSTRUCTION_BYTES = 64 * KB;
const MAX_SKILL_BYTES = MAX_SKILL_CHARACTERS;
const MAX_WORKSPACE_SKILLS = 100;
const READS_AT_ONCE = 10;

/** What the workspace's content can cause. Any other error is a fault of the sandbox. */
const FILE_FAULTS: ErrorType[] = [
  'file_not_found',
  'not_a_file',
  'not_a_folder',
  'invalid_path',
  'permission_denied',
  'too_large',
];

type Files = Pick<Sandbox, 'stat' | 'list' | 'readFile'>;

export interface WorkspaceContext {
  instructions: string | undefined;
  skills: Skill[];
  /** What was left out, and how to fix it. */
  problems: string[];
}

/** Reads AGENTS.md and .agents/skills/NAME/SKILL.md, in any letter case. */
export async function discoverContext(sandbox: Files): Promise<WorkspaceContext> {
  const found: WorkspaceContext = { instructions: undefined, skills: [], problems: [] };
  const note = (error: unknown): undefined => void found.problems.push(problemOf(error));
  const top = (await sandbox.list('').catch(note)) ?? [];
  const [instructionFile, agentsFolder] = [named(top, 'AGENTS.md'), named(top.filter(mayBeFolder), '.agents')];
  const [instructions, folders = []] = await Promise.all([
    instructionFile && readInstructions(sandbox, instructionFile, found.problems).catch(note),
    agentsFolder === undefined ? [] : skillFolders(sandbox, agentsFolder).catch(note),
  ]);
  found.instructions = instructions || undefined;
  if (folders.length > MAX_WORKSPACE_SKILLS) {
    const [first] = folders.splice(MAX_WORKSPACE_SKILLS);
    found.problems.push(`A workspace can have ${MAX_WORKSPACE_SKILLS} skills. Those from ${first} on are left out.`);
  }
  while (folders.length > 0) {
    const batch = folders.splice(0, READS_AT_ONCE);
    for (const read of await Promise.allSettled(batch.map((folder) => readSkillFile(sandbox, folder)))) {
      if (read.status === 'rejected') note(read.reason);
      else addSkill(found, read.value);
      await setImmediate();
    }
  }
  return found;
}

function problemOf(error: unknown): string {
  if (error instanceof BulkheadError && FILE_FAULTS.includes(error.type)) return error.message;
  throw error;
}

const mayBeFolder = ({ kind }: FolderEntry): boolean => kind === 'folder' || kind === 'link';

function named(entries: FolderEntry[], wanted: string): string | undefined {
  const names = entries.map(({ name }) => name).filter((name) => name.toLowerCase() === wanted.toLowerCase());
  return names.includes(wanted) ? wanted : names[0];
}

/** Uses `folder/name`, and looks for another spelling only if that is missing. Undefined if there is none. */
async function inAnyCase<Result>(
  sandbox: Files,
  folder: string,
  name: string,
  use: (path: string) => Promise<Result>,
): Promise<Result | undefined> {
  try {
    return await use(`${folder}/${name}`);
  } catch (error) {
    if (!isErrorOf(error, 'file_not_found')) throw error;
    const spelling = named(await sandbox.list(folder), name);
    if (spelling === name) throw error;
    return spelling === undefined ? undefined : use(`${folder}/${spelling}`);
  }
}

function skillFolders(sandbox: Files, agentsFolder: string): Promise<string[] | undefined> {
  return inAnyCase(sandbox, agentsFolder, 'skills', async (path) => {
    const entries = await sandbox.list(path);
    return entries.filter((entry) => mayBeFolder(entry) && entry.name[0] !== '.').map(({ name }) => `${path}/${name}`);
  });
}

async function readStart(sandbox: Files, path: string, maxBytes: number): Promise<{ text: string; whole: boolean }> {
  const pieces: Uint8Array[] = [];
  let size = 0;
  for await (const piece of sandbox.readFile(path)) {
    pieces.push(piece);
    if ((size += piece.length) > maxBytes) break;
  }
  const bytes = Buffer.concat(pieces, Math.min(size, maxBytes + 1));
  if (isBinary(bytes)) throw new BulkheadError('not_a_file', `${path} is not text. Save it as UTF-8.`);
  return { text: decodeText(bytes.subarray(0, characterStart(bytes, maxBytes))), whole: size <= maxBytes };
}

async function readInstructions(sandbox: Files, path: string, problems: string[]): Promise<string> {
  const { text, whole } = await readStart(sandbox, path, MAX_INSTRUCTION_BYTES);
  const instructions = text.replace(/\r\n?/g, '\n').trim();
  if (whole) return instructions;
  problems.push(`${path} is over ${MAX_INSTRUCTION_BYTES / KB} KB, so only its start is used. Move parts into skills.`);
  return withNote(instructions, `${path} goes on. Read the file for the rest.`);
}

interface SkillFile {
  folder: string;
  path: string;
  text: string;
}

async function readSkillFile(sandbox: Files, folder: string): Promise<SkillFile> {
  const file = await inAnyCase(sandbox, folder, 'SKILL.md', async (path) => {
    const { text, whole } = await readStart(sandbox, path, MAX_SKILL_BYTES);
    if (whole) return { folder, path, text };
    throw new BulkheadError('too_large', `${path} is over ${MAX_SKILL_BYTES / KB} KB. Move parts to files beside it.`);
  });
  if (!file) throw new BulkheadError('file_not_found', `${folder} has no SKILL.md. Add one, or move the folder.`);
  return file;
}

function addSkill({ skills, problems }: WorkspaceContext, { folder, path, text }: SkillFile): void {
  try {
    const skill = parseSkill(text, path);
    const twin = skills.find(({ name }) => name === skill.name);
    if (twin) problems.push(`${path} has the name "${skill.name}", as ${twin.folder} does. Rename one of them.`);
    else skills.push({ ...skill, folder });
  } catch (error) {
    if (!isErrorOf(error, 'invalid_request')) throw error;
    problems.push(error.message);
  }
}
