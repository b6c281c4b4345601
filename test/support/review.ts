import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { GIT_ENV } from './git-server.ts';
import type { SeenRequest, Step } from './scripted-model.ts';

/** Does not block, since the git server runs in this process. */
export const git = async (cwd: string, ...args: string[]) =>
  (await promisify(execFile)('git', args, { cwd, env: GIT_ENV })).stdout.trim();

/** `line 1` to `line N`, with some replaced. */
export const numberedLines = (count: number, replaced: Record<number, string> = {}) =>
  Array.from({ length: count }, (_, at) => `${replaced[at + 1] ?? `line ${at + 1}`}\n`).join('');

export const finding = (path: string, line: unknown, more: object = {}) => ({
  path,
  line,
  severity: 'medium',
  title: `Fault at ${path}:${String(line)}`,
  body: 'It fails.',
  ...more,
});

export const submit = (findings: object[] = [], more: object = {}): Step => ({
  calls: [{ name: 'submit_review', input: { summary: 'Looked.', findings, ...more } }],
});

/** What a request in the Chat Completions format says in one role. */
export const said = ({ body }: SeenRequest, role: string): string[] =>
  body.messages
    .filter((message: { role: string }) => message.role === role)
    .map(({ content }: { content: string | { text: string }[] }) =>
      typeof content === 'string' ? content : content.map(({ text }) => text).join(''),
    );

/** Every file under a folder, with a hash of its bytes. */
export function fingerprint(folder: string) {
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const paths = files.map(({ parentPath, name }) => join(parentPath, name)).sort();
  return paths.map((path) => `${path} ${createHash('sha256').update(readFileSync(path)).digest('hex')}`);
}
