import { readdir, readFile } from 'node:fs/promises';
import { join, parse, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { z } from 'zod';
import { decodeText } from '../../agent/tools/bytes.ts';
import { isSafeName } from '../../platform/git-names.ts';
import { createRepository, runGit } from '../../platform/git.ts';
import { validate } from '../../protocol/common.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import { parseYaml } from '../yaml.ts';

export const BUILT_IN_CASES = fileURLToPath(new URL('../../../examples/review-cases', import.meta.url));

const Path = z
  .string()
  .refine((path) => path.split('/').every(isSafeName) && !/["\p{Cc}]/u.test(path), 'must be a plain relative path');

const Defect = z
  .strictObject({ path: Path, line: z.int().min(1), endLine: z.int().min(1).optional(), description: z.string() })
  .refine(({ line, endLine = line }) => line <= endLine, 'must not end before it starts');
export type Defect = z.infer<typeof Defect>;

const common = { title: z.string().optional(), description: z.string().optional(), defects: z.array(Defect) };

const WrittenOut = z
  .strictObject({ ...common, before: z.record(Path, z.string()), after: z.record(Path, z.string().nullable()) })
  .refine(
    ({ before, after, defects }) =>
      defects.every(({ path, line }) => line <= ({ ...before, ...after }[path]?.split('\n').length ?? 0)),
    'each defect must be on a line of a file, as it is after the change',
  );
const InRepository = z.strictObject({ ...common, repository: z.string(), base: z.string(), head: z.string() });

export type Case = { name: string } & (z.infer<typeof WrittenOut> | z.infer<typeof InRepository>);

/** One for each YAML file in the folder. All are checked before any costs money. */
export async function readCases(folder: string): Promise<Case[]> {
  const cases: Case[] = [];
  for (const file of (await readdir(folder)).filter((name) => /^[^.].*\.ya?ml$/i.test(name)).sort()) {
    const what = `case ${file}`;
    const given = await parseYaml(decodeText(await readFile(join(folder, file))), what);
    const found = validate('repository' in Object(given) ? InRepository : WrittenOut, given, what);
    if ('repository' in found) found.repository = resolve(folder, found.repository);
    cases.push({ name: parse(file).name, ...found });
  }
  if (cases.length === 0) throw new BulkheadError('invalid_request', `${folder} has no .yml file with a case.`);
  return cases;
}

function commitOf(files: Record<string, string | null>): string {
  const changes = Object.entries(files).map(([path, text]) =>
    text === null ? `D ${path}\n` : `M 100644 inline ${path}\ndata ${Buffer.byteLength(text)}\n${text}\n`,
  );
  return `commit refs/heads/main\ncommitter Author <author@example.com> 1700000000 +0000\ndata 0\n${changes.join('')}`;
}

/** Where a case's commits are. One that is written out is committed in `scratch`, without its defects. */
export async function commitsOf(given: Case, scratch: string, signal: AbortSignal) {
  if ('repository' in given) return { folder: given.repository, base: given.base, head: given.head };
  await createRepository(scratch);
  const stdin = commitOf(given.before) + commitOf(given.after);
  await runGit(['fast-import', '--quiet'], { repository: scratch, signal, stdin });
  return { folder: scratch, base: 'main~1', head: 'main' };
}
