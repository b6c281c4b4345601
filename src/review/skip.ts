import { basename, extname } from 'node:path/posix';
import type { GitOptions } from '../platform/git.ts';
import { Pacer } from '../platform/pacer.ts';
import type { Skipped } from '../protocol/reviews.ts';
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
const BINARY_EXTENSIONS = new Set(
  `png jpg jpeg gif webp avif heic bmp tif tiff icns ico psd pdf doc docx xls xlsx ppt pptx woff woff2 otf ttf eot mp3 mp4
  m4a wav ogg flac webm mov avi zip tar gz tgz bz2 xz zst 7z jar war whl class pyc wasm exe dll so dylib a o bin dat db
  sqlite parquet`.split(/\s+/),
);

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

/** One NUL in a comment is enough for git to take a program for binary, so the names have to agree. */
const isPlainlyBinary = ({ kind, path, oldPath = path }: ChangedFile): boolean =>
  kind === 'binary' && [path, oldPath].every((name) => BINARY_EXTENSIONS.has(extname(name).slice(1).toLowerCase()));

/** The files that no reviewer gets, and why. */
export async function findSkipped(files: ChangedFile[], rules: Rules, git: GitOptions): Promise<Map<string, Reason>> {
  const skipped = new Map<string, Reason>();
  const edited: ChangedFile[] = [];
  const pacer = new Pacer(git.signal);
  for (const file of files) {
    if (pacer.due) await pacer.pause();
    const reason = byPath(file, rules);
    if (reason && reason !== 'wanted') skipped.set(file.path, reason);
    else if (isPlainlyBinary(file)) skipped.set(file.path, 'binary');
    else if (file.tooLarge && file.status !== 'deleted') skipped.set(file.path, 'too_large');
    if (!reason && file.kind === 'text' && file.oldMode.startsWith('100')) edited.push(file);
  }

  // Only a header that was there before counts, or any file could be hidden by giving it one.
  const wereGenerated = await withHeader(edited, ({ oldId }) => oldId, git);
  const lastId = ({ status, oldId, newId }: ChangedFile) => (status === 'deleted' ? oldId : newId);
  for (const { path } of await withHeader(wereGenerated, lastId, git)) skipped.set(path, 'generated');
  return skipped;
}

async function withHeader(files: ChangedFile[], idOf: (file: ChangedFile) => string, git: GitOptions) {
  const hasHeader = await Array.fromAsync(readBlobs(files.map(idOf), HEADER_BYTES, git), (blob) =>
    GENERATED_HEADER.test(blob?.start.toString('latin1') ?? ''),
  );
  return files.filter((_, at) => hasHeader[at]);
}
