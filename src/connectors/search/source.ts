import type { FileInfo } from '../sandbox.ts';

/**
 * What glob and grep need from a sandbox's files. Paths are as `workspacePath` returns them. A method that has its
 * answer at hand may return it without a promise.
 */
export interface FileSource {
  /** Follows links while they stay inside the workspace. Throws the errors of `file-errors.ts`. */
  stat(path: string): Pick<FileInfo, 'kind'> | Promise<Pick<FileInfo, 'kind'>>;
  /**
   * A folder's entries, in any order. Links among them are not followed, but `folder` itself may lead through links,
   * as for `stat`. Empty for a folder that has vanished or may not be read.
   */
  list(folder: string): readonly SourceEntry[] | Promise<readonly SourceEntry[]>;
  /**
   * One content for each path, in the same order. Search asks for up to a few hundred files at a time and often stops
   * early, so read lazily, or fetch in groups of bounded size. Paths may lead through links, as for `stat`.
   */
  read(paths: readonly string[]): Iterable<FileContent> | AsyncIterable<FileContent>;
  /** What `sketchOf` made of a file that `list` gave, if it has been read before. */
  sketch?(file: SourceEntry): Uint8Array | undefined;
}

export interface SourceEntry {
  name: string;
  kind: FileInfo['kind'];
}

/**
 * A small file whole, a large one (over a megabyte or so) in pieces cut anywhere, or undefined for one that has
 * vanished or may not be read. Search is done with each buffer before it asks for the next, so one can be reused.
 */
export type FileContent = Uint8Array | Iterable<Uint8Array> | AsyncIterable<Uint8Array> | undefined;
