import type { GitOptions } from '../../platform/git.ts';
import type { GitLimits } from '../../runtime/workspaces/git/limits.ts';
import type { Remote } from '../../runtime/workspaces/git/fetch.ts';

/** A bare repository of our own, so that no hook, attribute or setting of the one under review has a say. */
export interface Repository {
  git: GitOptions;
  limits: GitLimits;
  remote: Remote | undefined;
  /** How much history a fetch brings at first. 0 is all of it. */
  depth: number;
  /** The commit of a name that needs no fetch. Without a name, that of the default branch. */
  find(name: string | undefined): Promise<string | undefined>;
  /** Brings the files of these commits that a partial clone has left out. */
  complete(commits: string[]): Promise<void>;
  /** A commit's files and folders. Refuses one with too many, which a few small objects are enough to describe. */
  pathsOf(this: void, commit: string): Promise<string[]>;
}

/** Enough to reach the merge base of most pull requests at the first try. */
export const FIRST_DEPTH = 50;

export const linesOf = (output: string): string[] => output.split('\n').filter(Boolean);
export const asInput = (lines: string[]): string => lines.map((line) => `${line}\n`).join('');
