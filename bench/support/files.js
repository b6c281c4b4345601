import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempDisposableSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { GIT_ENV } from '../../test/support/git-server.ts';

const LINES_PER_FILE = 50;

export const scratchFolder = () => mkdtempDisposableSync(join(tmpdir(), 'bulkhead-bench-'));

/** Resolves with stdout. It does not block, since the git server and the model run in this process. */
export const run = async (cwd, program, ...args) =>
  (await promisify(execFile)(program, args, { cwd, env: GIT_ENV, maxBuffer: 2 ** 28 })).stdout;

export const bytesOf = async (body) => Buffer.from(await body.arrayBuffer());

export const pathOfFile = (n) => `package${Math.floor(n / 1000)}/module${Math.floor(n / 25)}/file${n}.ts`;

/** Source files of about 2 KB, no two alike, 25 to a folder. */
export function writeMadeUpTree(folder, count) {
  for (let n = 0; n < count; n++) {
    const path = join(folder, pathOfFile(n));
    const line = (_, at) => `export const value${at} = compute(${n * at}, ${n});\n`;
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, Array.from({ length: LINES_PER_FILE }, line).join(''));
  }
}
