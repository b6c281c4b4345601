import { LRUCache } from 'lru-cache';
import { AlreadyExistsError, type Image, type ModalClient, type Sandbox } from 'modal';
import {
  DriverError,
  type Account,
  type Channel,
  type Driver,
  type SandboxRecord,
  type SandboxSpec,
  type Tags,
  type Target,
} from '../remote/driver.ts';
import { ModalChannel } from './channel.ts';
import { createClient, withSignal } from './client.ts';
import { classify, unlessRefused } from './errors.ts';
import {
  cachedImage,
  cachedRef,
  deleteImage,
  discard,
  entries,
  exitSnapshotId,
  filesAtRest,
  finalRef,
  finalsIn,
  forget,
  keep,
  listResting,
  retract,
  type Entry,
} from './images.ts';
import { latest, LIFETIME_MS, listRunning, runningRecord, start, type Latest } from './sandboxes.ts';

/** The SDK's 55 s can be too short. The rest of a suspend has to fit into the caller's time as well. */
const SNAPSHOT_TIMEOUT_MS = 120_000;
const MAX_REMEMBERED = 2000;

const gone = (): DriverError => new DriverError('gone', 'The sandbox has ended, and Modal has no snapshot of its end.');

/**
 * A Modal sandbox cannot sleep: it ends, and another starts from a snapshot of its files. They all have the workspace's
 * name, which is the instance id, so no crash can leave the caller with the id of an earlier one.
 */
export class ModalDriver implements Driver {
  readonly #client: ModalClient;
  /** By sandbox id. They never change. */
  readonly #tags = new LRUCache<string, Tags>({ max: MAX_REMEMBERED });
  readonly classify = classify;

  constructor(account: Account) {
    this.#client = createClient(account);
  }

  async create(spec: SandboxSpec, signal: AbortSignal): Promise<string> {
    await withSignal(signal, async () => {
      const image = spec.from === undefined ? undefined : await cachedImage(this.#client, spec.from);
      await start(this.#client, spec, image);
    });
    return spec.name;
  }

  find({ name, tags }: SandboxSpec, signal: AbortSignal): Promise<SandboxRecord[]> {
    return withSignal(signal, async () => {
      const last = await latest(this.#client, name);
      if (last?.running) return [runningRecord(name, await this.#tagsOf(last.sandbox))];
      const known = await this.#entries(name);
      const createdAt = known[0]?.createdAt ?? Date.now();
      const image = await filesAtRest(this.#client, last?.sandbox.sandboxId, known);
      return image ? [{ id: name, tags, awake: false, createdAt }] : [];
    });
  }

  async inspect(target: Target, signal: AbortSignal): Promise<SandboxRecord | undefined> {
    return (await this.find(target, signal)).find(({ id }) => id === target.id);
  }

  async *list({ key, value }: { key: string; value: string }, signal: AbortSignal): AsyncIterable<SandboxRecord> {
    // In this order, one that is being suspended is found either way.
    const running = await withSignal(signal, () => listRunning(this.#client, key, value));
    const resting = await withSignal(signal, () => listResting(this.#client, key, value));
    yield* new Map([...resting, ...running].map((record) => [record.id, record])).values();
  }

  connect(target: Target, signal: AbortSignal): Promise<Channel> {
    return withSignal(signal, async () => {
      const last = await latest(this.#client, target.name);
      const sandbox = last?.running ? last.sandbox : await this.#wake(target, last);
      try {
        await sandbox.waitUntilReady();
        // Its files are about to change, so no earlier snapshot may ever stand in for them.
        for (const final of finalsIn(await this.#entries(target.name))) {
          if (final.subject !== sandbox.sandboxId) await retract(this.#client, final);
        }
        const channel = new ModalChannel(sandbox);
        // To block a sandbox's network blocks what comes in, too.
        if (target.options.network === 'none') return channel;
        return Object.assign<Channel, Pick<Channel, 'portUrl'>>(channel, {
          async portUrl(port) {
            const { url, token } = await sandbox.createConnectToken({ port });
            return { url, headers: { authorization: `Bearer ${token}` } };
          },
        });
      } catch (error) {
        sandbox.detach();
        throw error;
      }
    });
  }

  suspend(target: Target, signal: AbortSignal): Promise<void> {
    return withSignal(signal, async () => {
      const last = await latest(this.#client, target.name);
      if (last?.running && (await this.#retire(target, last.sandbox).finally(() => last.sandbox.detach()))) return;
      await this.#keepFilesAtRest(target, last);
    });
  }

  async keepAlive(target: Target, signal: AbortSignal): Promise<{ endsAt?: number }> {
    const record = await this.inspect(target, signal);
    if (!record) throw gone();
    return record.awake ? { endsAt: record.createdAt + LIFETIME_MS } : {};
  }

  destroy({ name }: SandboxSpec, signal: AbortSignal): Promise<void> {
    return withSignal(signal, async () => {
      const last = await latest(this.#client, name);
      if (last?.running) await last.sandbox.terminate({ wait: true });
      const exitId = last && (await exitSnapshotId(this.#client, last.sandbox.sandboxId));
      const isDiscarded = await discard(this.#client, await this.#entries(name), exitId);
      if (!isDiscarded) throw new Error('Modal refused to delete a snapshot of the workspace.');
    });
  }

  async destroyRemains(target: Target, signal: AbortSignal): Promise<void> {
    if (target.id === target.name && !(await this.inspect(target, signal))) await this.destroy(target, signal);
  }

  saveImage(target: Target, name: string, signal: AbortSignal): Promise<void> {
    return withSignal(signal, async () => {
      const last = await latest(this.#client, target.name);
      if (!last?.running) throw new DriverError('asleep', 'The sandbox is not running.');
      const saving = last.sandbox.snapshotFilesystem({ ttlMs: null, timeoutMs: SNAPSHOT_TIMEOUT_MS });
      const image = await saving.finally(() => last.sandbox.detach());
      await image.publish(cachedRef(name)).catch(async (error: unknown) => {
        await deleteImage(this.#client, image.imageId);
        throw error;
      });
    });
  }

  /** The name goes last, so that a repeat finds the image. One that is refused is tried again without it. */
  deleteImage(name: string, signal: AbortSignal): Promise<void> {
    return withSignal(signal, async () => {
      const imageId = (await cachedImage(this.#client, name))?.imageId;
      const isDeleted = await deleteImage(this.#client, imageId);
      await forget(this.#client, cachedRef(name));
      if (!isDeleted && !(await deleteImage(this.#client, imageId)))
        throw new Error('Modal refused to delete an image.');
    });
  }

  close(): void {
    this.#client.close();
  }

  async #tagsOf(sandbox: Sandbox): Promise<Tags> {
    const tags = this.#tags.get(sandbox.sandboxId) ?? (await sandbox.getTags());
    this.#tags.set(sandbox.sandboxId, tags);
    return tags;
  }

  #entries(name: string): Promise<Entry[]> {
    return Array.fromAsync(entries(this.#client, name));
  }

  /** An exit snapshot that stands alone is written down too, or it would be neither listed nor deleted. */
  async #keepFilesAtRest(target: Target, last: Latest | undefined): Promise<Image> {
    const sandboxId = last?.sandbox.sandboxId;
    const known = await this.#entries(target.name);
    const image = await filesAtRest(this.#client, sandboxId, known);
    if (!image) throw gone();
    const covers = (entry: Entry): boolean =>
      entry.imageId === image.imageId || (entry.kind === 'final' && entry.subject === sandboxId);
    if (sandboxId && !known.some(covers)) {
      await keep(target, sandboxId, image).catch(unlessRefused);
      await this.#prune(target, sandboxId);
    }
    return image;
  }

  async #wake(target: Target, last: Latest | undefined): Promise<Sandbox> {
    try {
      return await start(this.#client, target, await this.#keepFilesAtRest(target, last));
    } catch (error) {
      const rival = error instanceof AlreadyExistsError ? await latest(this.#client, target.name) : undefined;
      if (rival?.running) return rival.sandbox;
      throw error;
    }
  }

  /** Ends a sandbox, with a snapshot that does not expire if one can be had. Returns whether it could. */
  async #retire(target: Target, sandbox: Sandbox): Promise<boolean> {
    const image = await this.#snapshot(target, sandbox);
    await sandbox.terminate({ wait: true });
    if (!image) return false;
    // Only now: a sandbox that outlived a crash of ours would have moved on from this snapshot.
    await image.publish(finalRef(target, sandbox.sandboxId));
    await this.#prune(target, sandbox.sandboxId);
    return true;
  }

  /** Deletes the snapshots of the sandboxes before this one, which has ended and has a snapshot of its own. */
  async #prune(target: Target, sandboxId: string): Promise<void> {
    const known = await this.#entries(target.name);
    const others = known.filter(({ kind, subject }) => kind !== 'tag' && subject !== sandboxId);
    // Asked second, to be sure that none of those is newer.
    const last = await latest(this.#client, target.name);
    const own = finalsIn(known).find(({ subject }) => subject === sandboxId);
    if (!last || last.sandbox.sandboxId === sandboxId) await discard(this.#client, others);
    // Another server has woken the workspace meanwhile, perhaps too early to see this name and remove it.
    else if (own) await retract(this.#client, own);
  }

  /** Never fails, since the processes must end even if the sandbox no longer answers. The exit snapshot then stands in. */
  #snapshot(target: Target, sandbox: Sandbox): Promise<Image | undefined> {
    // Not until the caller gives up: an image that comes late must still be written down.
    return withSignal(AbortSignal.timeout(2 * SNAPSHOT_TIMEOUT_MS), async () => {
      let image: Image | undefined;
      try {
        image = await sandbox.snapshotFilesystem({ ttlMs: null, timeoutMs: SNAPSHOT_TIMEOUT_MS });
        await keep(target, sandbox.sandboxId, image);
        return image;
      } catch {
        await deleteImage(this.#client, image?.imageId).catch(() => {});
        return undefined;
      }
    });
  }
}
