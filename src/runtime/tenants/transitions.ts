import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from '../../platform/logger.ts';
import { Tasks } from '../../platform/tasks.ts';
import { toPublicError } from '../../store/storage-error.ts';
import type { Store } from '../../store/store.ts';
import type { DeletedTenant, Transition } from '../../store/transitions.ts';
import { eraseObjects } from '../bucket/sweep.ts';
import type { Runtime } from '../runtime.ts';
import { destroySandboxes, putSandboxesToSleep, type Confirm } from './sandboxes.ts';

const POLL_MS = 100;

export interface TransitionsOptions {
  store: Store;
  runtime: Runtime;
  /** Resolves once this server refuses the tenant, and has told its open requests to end. */
  shutOut(tenant: string): Promise<void>;
  hasRequests(tenant: string): boolean;
  /** Drops what this server has cached of these tenants, in memory and on disk. */
  forget(tenants: DeletedTenant[]): Promise<void>;
  logger: Logger;
}

const superseded = new Error('The tenant has since moved on');

/**
 * Carries out suspensions and deletions. Every server stops its own share of the tenant's work and writes that down.
 * Once all that are alive have, one of them does the rest. Each step can be repeated, so a crash only delays it.
 */
export class Transitions {
  readonly #options: TransitionsOptions;
  readonly #tasks: Tasks;
  readonly #closing = new AbortController();
  #forgottenUpTo = 0;

  constructor(options: TransitionsOptions) {
    this.#options = options;
    this.#tasks = new Tasks(options.logger);
  }

  /** Starts on those that this server is not working on yet. */
  async attend(): Promise<void> {
    const { transitions } = this.#options.store;
    for (const transition of await transitions.underWay()) {
      const { id, created_at, state_serial } = transition;
      this.#tasks.start('suspend or delete a tenant', `${id}/${created_at}/${state_serial}`, () =>
        this.#carryOut(transition).catch(async (error: unknown) => {
          if (error === superseded || this.#closing.signal.aborted) return;
          await transitions.note(transition, { problem: toPublicError(error).message });
          throw error;
        }),
      );
    }
  }

  /** For deletions that this server missed, as when it was down. */
  async forgetDeleted(): Promise<void> {
    const deleted = await this.#options.store.transitions.deletedAfter(this.#forgottenUpTo);
    if (deleted.length === 0) return;
    await this.#options.forget(deleted);
    this.#forgottenUpTo = deleted.at(-1)!.deleted_at;
  }

  /** Leaves the rest to the next server. */
  close(): Promise<void> {
    this.#closing.abort();
    return this.#tasks.idle();
  }

  async #carryOut(transition: Transition): Promise<void> {
    const { store, runtime } = this.#options;
    const { transitions } = store;
    const { signal } = this.#closing;
    const confirm: Confirm = async () => {
      signal.throwIfAborted();
      if (!(await transitions.isWanted(transition))) throw superseded;
    };
    const isSealed = await transitions.isSealed(transition.id);
    if (!isSealed && !(await transitions.hasStopped(transition, runtime.runnerId))) {
      await this.#stopHere(transition, confirm).catch(async (error: unknown) => {
        // A server that has just started was not waited for.
        throw (await transitions.isSealed(transition.id)) ? superseded : error;
      });
    }
    if (!(await transitions.isFirstRunner(runtime.runnerId))) return;

    if (!isSealed) {
      while (!(await transitions.haveAllStopped(transition))) await sleep(POLL_MS).then(confirm);
      if (transition.state === 'suspending') {
        await putSandboxesToSleep(this.#options, transition.id, confirm);
        return transitions.note(transition, { state: 'suspended', problem: null });
      }
      // While the tenant's keys for their providers are still there.
      await destroySandboxes(this.#options, transition, confirm);
      await transitions.seal(transition);
      await transitions.note(transition, { problem: null });
    }
    await this.forgetDeleted();
    const { objects } = store.bucket;
    await transitions.erase(
      transition,
      signal,
      objects && (() => eraseObjects({ store, objects, signal }, transition.id)),
    );
    store.tenants.forget(transition.id);
  }

  async #stopHere(transition: Transition, confirm: Confirm): Promise<void> {
    const { store, runtime } = this.#options;
    const { transitions } = store;
    const { id } = transition;
    await confirm();
    await this.#options.shutOut(id);
    // Nothing is awaited on its own, so that one thing which is slow to stop keeps no other running.
    const jobsStopped = runtime.outbox.stopTenant(id);
    for (;;) {
      const running = await transitions.notAborted(id);
      await confirm();
      await Promise.all(running.map((key) => runtime.conversations.abort(key)));
      const isBusy = runtime.visits.evictTenant(id) || runtime.lifecycle.isBusyFor(id) || this.#options.hasRequests(id);
      if (running.length > 0) continue;
      if (!isBusy && !(await transitions.isRunningOn(id, runtime.runnerId))) break;
      await sleep(POLL_MS);
    }
    await jobsStopped;
    // Written later, it could be billed to the next tenant of this id.
    await runtime.sandboxTime.writeCommands();
    if (transition.state === 'deleting') await this.#options.forget([{ id, deleted_at: Infinity }]);
    await transitions.noteStop(transition, runtime.runnerId);
  }
}
