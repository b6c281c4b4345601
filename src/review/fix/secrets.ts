import { valuesToMask } from '../../connectors/masking.ts';
import { GitExitError, runGit, type GitOptions } from '../../platform/git.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import { asInput } from '../git/repository.ts';

/** A shorter value is in many a file by chance. */
const MIN_LENGTH = 8;

/** Each value that a tree holds, with the path of one file that has it. */
async function findValues(tree: string, values: string[], git: GitOptions): Promise<Map<string, string>> {
  if (values.length === 0) return new Map();
  const args = ['grep', '--fixed-strings', '--text', '--only-matching', '-z', '-f', '-', tree];
  const output = await runGit(args, { ...git, stdin: asInput(values) }).catch((error: unknown) =>
    error instanceof GitExitError && error.exitCode === 1 ? '' : Promise.reject(error),
  );
  return new Map(output.matchAll(/\w+:([^\0]*)\0([^\n]*)\n/g).map(([, path, value]) => [value!, path!]));
}

/** Rejects if `tree` has the value of a secret in a file, unless `parent` has published it already. */
export async function checkForSecrets(
  secrets: ReadonlyMap<string, string>,
  { tree, parent }: { tree: string; parent: string },
  git: GitOptions,
): Promise<void> {
  const names = new Map([...secrets].flatMap(([name, secret]) => valuesToMask([secret]).map((value) => [value, name])));
  const sought = [...names.keys()].filter((value) => value.length >= MIN_LENGTH && !/[\r\n\0]/.test(value));
  const found = await findValues(tree, sought, git);
  const known = await findValues(parent, [...found.keys()], git);
  for (const [value, path] of found) {
    if (known.has(value)) continue;
    const message = `${JSON.stringify(path)} holds the value of ${names.get(value)}, so nothing was pushed.`;
    throw new BulkheadError('invalid_request', message, { details: 'Take it out, or put the file in .gitignore.' });
  }
}
