import type { ServedRepository, Files } from '../../support/git-server.ts';
import type { Json } from '../../support/scripted-model-dialects.ts';
import { moveComments } from './diff.ts';

export type Permission = 'metadata' | 'contents' | 'pull_requests' | 'issues' | 'checks';
export type Permissions = Partial<Record<Permission, 'read' | 'write'>>;

export interface Account {
  id: number;
  login: string;
  type: 'User' | 'Bot';
}

export interface Token {
  /** A bot's token is an App's or a workflow's. */
  account: Account;
  permissions: Permissions;
  /** Full names. Default: all. */
  repositories?: string[] | undefined;
  expiresAt?: number | undefined;
  /** The primary rate limit, which a test may set. `resetsAt` is in seconds. */
  remaining: number;
  resetsAt: number;
}

export interface Comment {
  id: number;
  user: Account;
  body: string;
  html_url: string;
  [field: string]: Json;
}

let lastId = 1000;
export const nextId = () => ++lastId;

export class Repository {
  readonly id = nextId();
  readonly fullName: string;
  readonly git: ServedRepository;
  readonly pulls: Pull[] = [];
  readonly checkRuns: Record<string, Json>[] = [];
  isPrivate = false;

  constructor(fullName: string, git: ServedRepository) {
    this.fullName = fullName;
    this.git = git;
    git.git(['config', 'http.receivepack', 'true']);
    git.git(['config', 'receive.hideRefs', 'refs/pull']);
    git.git(['config', 'uploadpack.allowAnySHA1InWant', 'true']);
  }

  get htmlUrl() {
    return this.git.url.replace(/\.git$/, '');
  }

  /** The commit of a branch, if there is such a branch. */
  tip(branch: string) {
    return this.git.git(['for-each-ref', '--format=%(objectname)', `refs/heads/${branch}`]) || undefined;
  }

  /** Commits on a branch, which starts from `main` if it is new or `afresh` is set. */
  commitOn(branch: string, files: Files, afresh = false) {
    this.git.git(['checkout', '--quiet', ...(afresh || !this.tip(branch) ? ['-B', branch, 'main'] : [branch])]);
    const commit = this.git.commit(files);
    this.git.git(['checkout', '--quiet', 'main']);
    return commit;
  }

  json() {
    const [login, name] = this.fullName.split('/');
    const urls = { html_url: this.htmlUrl, clone_url: this.git.url };
    const names = { name, full_name: this.fullName, owner: { login } };
    return { id: this.id, ...names, ...urls, private: this.isPrivate, default_branch: 'main' };
  }
}

export interface PullFields {
  user: Account;
  title: string;
  body: string | null;
  draft: boolean;
  base: string;
  branch: string;
  /** Where the branch is. */
  source: Repository;
}

export class Pull {
  readonly repository: Repository;
  readonly number: number;
  readonly fields: PullFields;
  state: 'open' | 'closed' = 'open';
  /** Every head that it has had. */
  readonly heads: string[] = [];
  baseSha = '';
  /** To the second, as on GitHub. */
  updatedAt = '';
  readonly comments: Comment[] = [];
  readonly reviews: Comment[] = [];
  readonly reviewComments: Comment[] = [];

  constructor(repository: Repository, fields: PullFields) {
    this.repository = repository;
    this.fields = fields;
    this.number = repository.pulls.push(this);
    this.sync();
  }

  get head() {
    return this.heads.at(-1)!;
  }

  get htmlUrl() {
    return `${this.repository.htmlUrl}/pull/${this.number}`;
  }

  /** Adds a commit, and returns it. */
  push(files: Files) {
    this.fields.source.commitOn(this.fields.branch, files);
    return this.sync();
  }

  /** Replaces the branch with one commit on `main`, and returns it. */
  forcePush(files: Files) {
    this.fields.source.commitOn(this.fields.branch, files, true);
    return this.sync();
  }

  /** Takes in the branch as it now is. As on GitHub, the commits of earlier heads stay. */
  sync() {
    const { git } = this.repository;
    const { source, branch, base } = this.fields;
    const ref = `refs/pull/${this.number}/head`;
    git.git(['fetch', '--quiet', source.git.folder, `+refs/heads/${branch}:${ref}`]);
    this.heads.push(git.git(['rev-parse', ref]));
    this.baseSha = this.repository.tip(base)!;
    moveComments(this, this.heads.at(-2)!);
    this.updatedAt = new Date().toISOString().replace(/\.\d+/, '');
    return this.head;
  }

  /** What a `pull_request` workflow checks out. Throws on a conflict. */
  makeMergeRef() {
    const { git } = this.repository;
    const tree = git.git(['merge-tree', '--write-tree', this.baseSha, this.head]);
    const commit = git.git(['commit-tree', tree, '-p', this.baseSha, '-p', this.head, '-m', 'Merge']);
    git.git(['update-ref', `refs/pull/${this.number}/merge`, commit]);
    return commit;
  }

  addComment(user: Account, body: string) {
    const id = nextId();
    const comment = { id, user, body, html_url: `${this.htmlUrl}#issuecomment-${id}` };
    this.comments.push(comment);
    return comment;
  }

  addReviewComment(user: Account, body: string, place: Record<string, unknown>) {
    const id = nextId();
    const comment: Comment = { ...place, id, user, body, html_url: `${this.htmlUrl}#discussion_r${id}` };
    this.reviewComments.push(comment);
    return comment;
  }

  json() {
    const { user, title, body, draft, base, branch, source } = this.fields;
    const texts = { title, body, html_url: this.htmlUrl };
    return {
      number: this.number,
      state: this.state,
      draft,
      updated_at: this.updatedAt,
      user,
      ...texts,
      base: { ref: base, sha: this.baseSha, repo: this.repository.json() },
      head: { ref: branch, sha: this.head, repo: source.json() },
    };
  }
}
