import type { Caps } from '../protocol/budgets.ts';
import type { FileSummary, Finding, ReviewReport } from '../protocol/reviews.ts';
import type { Runtime } from '../runtime/runtime.ts';
import type { ConversationKey } from '../store/schema.ts';
import type { Store } from '../store/store.ts';

/** With three lines of context. A comment can go on the `newLines` lines from `newStart` on. */
export interface Hunk {
  oldStart: number;
  oldLines: number;
  newStart: number;
  newLines: number;
  /** Each starts with a space, `+`, `-` or `\`. Empty if the file's diff is too large to keep. */
  lines: string[];
}

export interface ChangedFile extends FileSummary {
  /** Git's modes and object ids, which are zeros on a side where the file does not exist. */
  oldMode: string;
  newMode: string;
  oldId: string;
  newId: string;
  hunks: Hunk[];
  tooLarge: boolean;
}

/** From the merge base to the head. */
export interface Change {
  base: string;
  mergeBase: string;
  head: string;
  files: ChangedFile[];
}

/** A repository on this machine. It is only read: whatever it lacks is fetched into a scratch folder. */
export interface CheckoutSource {
  folder: string;
  /** The user's own, for their credentials, proxies and certificates. */
  env: NodeJS.ProcessEnv;
  /** Sent only to a remote under `url`, and only if the checkout has no credentials for it. */
  credentials?: { url: string; token: string } | undefined;
}

/** A tenant's repository, reached through the address guard and kept in the tenant's cache. */
export interface RemoteSource {
  url: string;
  token?: string | undefined;
}

export interface EarlierFinding
  extends Pick<Finding, 'path' | 'title'>, Partial<Pick<Finding, 'line' | 'body' | 'code'>> {
  /** Short, since the model has to repeat it. */
  id: string;
}

export interface EarlierReview {
  /** Without one, or if it is no longer to be had, the whole change is reviewed. */
  head?: string | undefined;
  /** Those that are still open. */
  findings: EarlierFinding[];
  /** Files that it missed for their size, its budget or a failure. They count as new. */
  unreviewed?: string[] | undefined;
}

export interface ReviewRequest {
  tenant: string;
  /** Names its conversations. With the same id and commits, a review re-attaches to them and pays for nothing twice. */
  id: string;
  source: CheckoutSource | RemoteSource;
  /** A commit id or a ref. Default: the repository's default branch. */
  base?: string | undefined;
  /** The branch that a pull request had for its base. With another, the same commits are another change. */
  baseBranch?: string | undefined;
  head: string;
  /** Where to find `head` if the remote does not give it by its id, such as `refs/pull/1/head`. */
  headRef?: string | undefined;
  /** The pull request's own, and so untrusted. */
  title?: string | undefined;
  description?: string | undefined;
  /** From whoever asks for the review, and so trusted. */
  message?: string | undefined;
  /** In place of the rules' model, which is in place of `defaultModel`. */
  model?: string | undefined;
  defaultModel?: string | undefined;
  /** In place of the rules' choice. */
  secondPass?: boolean | undefined;
  /** Default: `virtual`. */
  sandbox?: string | undefined;
  /** For the whole review. A second pass gets a quarter, and each reviewer an equal part of the rest. */
  caps?: Caps | undefined;
  earlier?: EarlierReview | undefined;
  /** Aborts the reviewers. */
  signal: AbortSignal;
  /** Ends the wait and leaves the reviewers at work, as when a server stops. */
  detach?: AbortSignal | undefined;
}

/** A runtime whose agents include `REVIEWER`. */
export interface Engine {
  store: Store;
  runtime: Runtime;
}

export interface Review {
  report: ReviewReport;
  change: Change;
  /** One for each reviewer, with the files that it was given. An ordinary message continues one. */
  conversations: { key: ConversationKey; paths: string[] }[];
}
