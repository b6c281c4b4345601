import { isUtf8 } from 'node:buffer';
import { basename } from 'node:path/posix';
import { utf16Encoding } from '../connectors/search/text.ts';
import type { GitOptions } from '../platform/git.ts';
import type { Skipped } from '../protocol/reviews.ts';
import { Pacer } from '../store/trees/archive/pacer.ts';
import { readBlobs } from './git/contents.ts';
import type { Rules } from './rules.ts';
import type { ChangedFile } from './types.ts';

type Reason = Skipped['reason'];

const LOCK_FILES = new Set(
  `package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml bun.lock bun.lockb deno.lock Cargo.lock go.sum
  go.work.sum poetry.lock uv.lock pdm.lock Pipfile.lock pixi.lock Gemfile.lock composer.lock mix.lock pubspec.lock
  Podfile.lock Package.resolved packages.lock.json gradle.lockfile flake.lock MODULE.bazel.lock
  .terraform.lock.hcl`.split(/\s+/),
);
const GENERATED_NAME =
  /(\.min\.(js|css)|\.(js|mjs|cjs|css|d\.ts)\.map|\.pb\.(go|cc|h)|_pb2(_grpc)?\.pyi?|\.(g|freezed)\.dart|\.snap)$/;
const GENERATED_HEADER = /^\s{0,8}(\/\/|#|\/?\*+|--|<!--).{0,80}(@generated\b|\bgenerated\b.{0,200}\bDO NOT EDIT\b)/im;
const HEADER_BYTES = 512;
const SAMPLE_BYTES = 8000;

/** A rename must not carry a file out of sight, so both of its names have to give a reason. */
function byPath(file: ChangedFile, rules: Rules): Reason | 'wanted' | undefined {
  const [reason, before] = [file.path, file.oldPath ?? file.path].map((path) => {
    const ignored = rules.ignore.test(path);
    if (ignored || !(rules.paths?.test(path) ?? rules.paths?.isAllNegated ?? true)) return 'ignored';
    if (ignored === false) return 'wanted';
    if (LOCK_FILES.has(basename(path))) return 'lock_file';
    return GENERATED_NAME.test(path) ? 'generated' : undefined;
  });
  return reason && before && before !== 'wanted' ? reason : reason && 'wanted';
}

/** One NUL in a comment is enough for git to take a program for binary, and to show no diff of it. */
function readsAsText(start: Buffer): boolean {
  const whole = [0, 1, 2, 3].some((cut) => isUtf8(start.subarray(0, start.length - cut)));
  return utf16Encoding(start) !== undefined || (whole && start.filter((byte) => byte < 9).length <= start.length / 10);
}

/** The files that no reviewer gets, and why. */
export async function findSkipped(files: ChangedFile[], rules: Rules, git: GitOptions): Promise<Map<string, Reason>> {
  const skipped = new Map<string, Reason>();
  const suspects: { file: ChangedFile; id: string }[] = [];
  const pacer = new Pacer(git.signal);
  for (const file of files) {
    if (pacer.due) await pacer.pause();
    const reason = byPath(file, rules);
    if (reason && reason !== 'wanted') skipped.set(file.path, reason);
    else if (file.tooLarge) skipped.set(file.path, 'too_large');
    else if (file.kind === 'binary') suspects.push({ file, id: file.status === 'deleted' ? file.oldId : file.newId });
    // Only a header that was there before counts, or any file could be hidden by giving it one.
    else if (!reason && file.oldMode.startsWith('100')) suspects.push({ file, id: file.oldId });
  }

  let at = 0;
  const ids = suspects.map(({ id }) => id);
  for await (const blob of readBlobs(ids, SAMPLE_BYTES, git)) {
    const { path, kind } = suspects[at++]!.file;
    if (!blob) continue;
    if (kind !== 'binary') {
      if (GENERATED_HEADER.test(blob.start.toString('latin1', 0, HEADER_BYTES))) skipped.set(path, 'generated');
    } else if (!readsAsText(blob.start)) skipped.set(path, 'binary');
  }
  return skipped;
}
