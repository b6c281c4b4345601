// Bare repositories, one for each tenant and URL, that need no lock. An entry never changes: an import works in a
// folder of its own, made of hard links to an entry's files, and renames it into place when it has succeeded. Git
// replaces these files and never rewrites them, so neither a crash nor another process can damage an entry.
import { hash, randomUUID } from 'node:crypto';
import { link, mkdir, readdir, rename, rm, stat } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { createRepository } from '../../../platform/git.ts';
import type { GitLimits } from './limits.ts';

/** A key ends in `work` while its folder is in use. Anything else in the cache's folder is not ours, and stays. */
const NAME = /^((?:[0-9a-f]{16}-)?(?:work|[0-9a-f]{64}))\.(\d+)\.(\d+)\.[0-9a-f-]{36}$/;
const WORK = 'work';

/** Starts each of a tenant's keys. An entry from before keys had this could not be deleted with its tenant, so it goes. */
const ownerOf = (tenant: string): string => `${hash('sha256', tenant).slice(0, 16)}-`;
const ownerIn = (key: string): string => key.slice(0, key.indexOf('-') + 1);

export const cacheKey = (tenant: string, url: string): string => ownerOf(tenant) + hash('sha256', `${tenant} ${url}`);

interface Entry {
  path: string;
  key: string;
  usedAt: number;
  bytes: number;
}

async function filesIn(folder: string): Promise<string[]> {
  const entries = await readdir(folder, { recursive: true, withFileTypes: true });
  return entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
}

const remove = (path: string): Promise<void> => rm(path, { recursive: true, force: true, maxRetries: 2 });

export class RepositoryCache {
  readonly #folder: string;
  readonly #limits: GitLimits;

  constructor(folder: string, limits: GitLimits) {
    this.#folder = folder;
    this.#limits = limits;
  }

  async has(key: string): Promise<boolean> {
    return (await this.#entries()).some((entry) => entry.key === key);
  }

  /** Gives `work` a repository of its own, which becomes the key's entry if it succeeds. */
  async use<Result>(
    key: string,
    start: 'cached' | 'empty',
    work: (repository: string) => Promise<Result>,
  ): Promise<Result> {
    const repository = this.#newPath(ownerIn(key) + WORK);
    try {
      if (start === 'empty' || !(await this.#linkNewest(key, repository))) await createRepository(repository);
      const result = await work(repository);
      let bytes = 0;
      for (const file of await filesIn(repository)) bytes += (await stat(file)).size;
      if (bytes <= this.#limits.cacheBytes) await rename(repository, this.#newPath(key, bytes));
      return result;
    } finally {
      await remove(repository);
      await this.sweep();
    }
  }

  /** Removes entries that are replaced, old or past the size limit, and what killed imports left behind. */
  async sweep(): Promise<void> {
    const { cacheBytes, cacheAgeMs, timeoutMs } = this.#limits;
    const keys = new Set<string>();
    let total = 0;
    for (const { path, key, usedAt, bytes } of await this.#entries()) {
      const age = Date.now() - usedAt;
      const isCurrent = ownerIn(key) !== '' && !keys.has(key) && age < cacheAgeMs && total + bytes <= cacheBytes;
      const keep = key.endsWith(WORK) ? age < 2 * timeoutMs : isCurrent;
      keys.add(key);
      if (keep) total += bytes;
      else await this.#discard(path);
    }
  }

  /** Removes what each tenant had cached by the time that is given for it. */
  async forget(tenants: { id: string; deleted_at: number }[]): Promise<void> {
    const upTo = new Map(tenants.map(({ id, deleted_at }) => [ownerOf(id), deleted_at]));
    for (const { path, key, usedAt } of await this.#entries()) {
      if (ownerIn(key) === '' ? key !== WORK : usedAt <= (upTo.get(ownerIn(key)) ?? 0)) await this.#discard(path);
    }
  }

  /** Renames first, so that no import finds half an entry. */
  async #discard(path: string): Promise<void> {
    const doomed = this.#newPath(WORK);
    try {
      await rename(path, doomed);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ENOENT') throw error;
    }
    await remove(doomed);
  }

  async #linkNewest(key: string, repository: string): Promise<boolean> {
    const entry = (await this.#entries()).find((candidate) => candidate.key === key);
    if (!entry) return false;
    try {
      await createRepository(repository);
      for (const file of await filesIn(entry.path)) {
        const copy = join(repository, relative(entry.path, file));
        if (copy === join(repository, 'HEAD')) continue;
        await mkdir(dirname(copy), { recursive: true });
        await link(file, copy);
      }
      // Had it been discarded meanwhile, the list of its files might have been short.
      await stat(entry.path);
      return true;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ENOENT') throw error;
      await remove(repository);
      return this.#linkNewest(key, repository);
    }
  }

  /** Newest first. */
  async #entries(): Promise<Entry[]> {
    await mkdir(this.#folder, { recursive: true, mode: 0o700 });
    const entries = (await readdir(this.#folder)).flatMap((name) => {
      const [, key, usedAt, bytes] = NAME.exec(name) ?? [];
      return key ? [{ path: join(this.#folder, name), key, usedAt: Number(usedAt), bytes: Number(bytes) }] : [];
    });
    return entries.sort((a, b) => b.usedAt - a.usedAt);
  }

  #newPath(key: string, bytes = 0): string {
    return join(this.#folder, `${key}.${Date.now()}.${bytes}.${randomUUID()}`);
  }
}
