import type { Duplex } from 'node:stream';
import type { Blobs } from '../store/blob-store.ts';
import type { TreeStore } from '../store/trees/tree-store.ts';
import type { BoundSecret } from './egress/bound-secrets.ts';

/**
 * A handle on one workspace's files and shell.
 *
 * Paths are as `workspacePath` returns them: relative, normalised, and '' for the workspace itself. Links are followed
 * while they stay inside the workspace; one that leads out is `invalid_path`. The errors of `file-errors.ts` are used
 * by every provider, so that a fault reads the same on each.
 */
export interface Sandbox {
  /** The workspace's absolute path, as commands see it. */
  readonly root: string;

  stat(path: string): Promise<FileInfo>;
  /** A folder's entries, sorted by name. Links among them are not followed. */
  list(path: string): Promise<FolderEntry[]>;
  readFile(path: string): AsyncIterable<Uint8Array>;
  /** Creates parent folders, and replaces the content all at once. An existing file keeps its mode. */
  writeFile(path: string, content: Uint8Array | AsyncIterable<Uint8Array>): Promise<void>;
  /** Removes a file, a link (not its target), or a folder with all that is in it. */
  remove(path: string): Promise<void>;

  glob(query: GlobQuery, signal: AbortSignal): Promise<Found<string>>;
  grep(query: GrepQuery, signal: AbortSignal): Promise<Found<GrepLine>>;

  /** Resolves when the shell has exited, or when it has been stopped together with its descendants. */
  exec(request: ExecRequest): Promise<ExecResult>;
  /**
   * Kills an unfinished command and its descendants, also one that an earlier server started, and resolves once they
   * are dead. A command with this id that has not started yet never will. A finished command is left alone.
   */
  stop(execId: string): Promise<void>;
  /**
   * For the capability `terminal`: connects to the socket that a running command keeps beside the supervisor's records.
   * Resolves when the command has closed it, or if there is none.
   */
  dial?(execId: string, line: Line): Promise<void>;

  /**
   * Stores the files as a tree, with their modes, links and empty folders, and returns its hash. Sockets, pipes and
   * devices are left out. Every blob of the tree is in `trees` once this resolves.
   */
  capture(trees: TreeStore, request: CaptureRequest): Promise<string>;
  /** Writes a stored tree into the workspace. An entry takes the place of whatever has its path; folders merge. */
  unpack(trees: TreeStore, request: UnpackRequest): Promise<void>;

  /**
   * With the capability `previews`: a TCP connection to a port on the sandbox's loopback, IPv4 or IPv6. Rejects with
   * `port_unreachable` if nothing listens there. The signal counts only until it resolves.
   */
  connectPort?(port: number, signal: AbortSignal): Promise<Duplex>;

  /** On a transactional connector: what this handle has changed since `connect`, if anything. */
  draft?(): Promise<Draft | undefined>;
}

/** A live exchange of ASCII lines of under 4 KiB, in pieces of any size. Other lines may come among them. */
export interface Line {
  input: AsyncIterable<Uint8Array>;
  /** Never throws. */
  onOutput: (text: string) => void;
  /** Stops listening. */
  signal: AbortSignal;
}

export interface CaptureRequest {
  /** A tree that is still stored, such as the last capture. Only its blobs may be reused without being put again. */
  previous?: string;
  signal: AbortSignal;
}

export interface UnpackRequest {
  tree: string;
  /** Whether to remove what the tree does not hold. */
  replace: boolean;
  signal: AbortSignal;
}

export interface Draft {
  /** The new tree's hash: the instance id once committed. */
  tree: string;
  /** The blobs that the tree needs and the store may still lack. A few megabytes at most. */
  blobs: Blobs;
}

export interface FileInfo {
  kind: 'file' | 'folder' | 'link' | 'other';
  /** Bytes of a file; 0 for anything else. */
  size: number;
  /** Permission bits. */
  mode: number;
}

export interface FolderEntry extends FileInfo {
  name: string;
}

export interface GlobQuery {
  pattern: string;
  /** The folder that the pattern starts from. */
  path: string;
  limit: number;
}

export interface GrepQuery {
  pattern: string;
  /** A folder or one file. */
  path: string;
  include?: string;
  literal: boolean;
  ignoreCase: boolean;
  context: number;
  /** The most matching lines to return. */
  limit: number;
  maxLineLength: number;
}

export interface GrepLine {
  path: string;
  line: number;
  text: string;
  /** False for a line of context. */
  matches: boolean;
}

/** Search results in path order, with paths relative to the workspace. */
export interface Found<Item> {
  items: Item[];
  /** Whether the limit left some out. */
  more: boolean;
}

export type OutputStream = 'stdout' | 'stderr';

export interface ExecRequest {
  /** Letters, digits, `_` and `-`; unique within the workspace. */
  id: string;
  command: string;
  cwd?: string;
  /** With a few harmless defaults such as PATH and HOME, the command's whole environment. */
  env?: Record<string, string>;
  /** The secrets whose placeholders are in `env`. Their values must never enter the sandbox. */
  boundSecrets?: readonly BoundSecret[];
  /** Followed by end of file, which is all that a command reads without it. */
  stdin?: Uint8Array;
  timeoutMs: number;
  signal: AbortSignal;
  /** Once this fires, the call resolves as if with exit code 0. The command runs on, until its timeout or a `stop`. */
  detach?: AbortSignal;
  onOutput(stream: OutputStream, bytes: Uint8Array): void;
  /** A transactional sandbox awaits this before the first effect that its draft does not hold, such as a request. */
  beforeEffect?: () => Promise<void>;
}

export interface ExecResult {
  /** `crashed`: the shell itself died, for one by running out of memory. */
  end: 'exited' | 'timeout' | 'aborted' | 'crashed';
  /** Null unless it exited. 128 + n after signal n. */
  exitCode: number | null;
  /** Set when the command had to be killed and none of its changes to files were kept. */
  rolledBack?: boolean;
}
