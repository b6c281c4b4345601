import type { Duplex } from 'node:stream';
import type { ExecRequest, ExecResult, Sandbox } from '../../connectors/sandbox.ts';
import { withEnvironment } from '../../connectors/with-environment.ts';
import { BulkheadError, isErrorOf } from '../../protocol/errors.ts';
import type { WorkspaceRow } from '../../store/schema.ts';
import type { Store } from '../../store/store.ts';
import { merge } from '../../store/trees/merge.ts';
import type { TreeMove } from '../../store/workspaces.ts';
import type { Variables } from '../../tenants/policy.ts';
import type { Presence } from '../presence.ts';
import type { CapturePurpose, Captures } from './captures.ts';
import type { Connection, Lifecycle } from './lifecycle.ts';
import type { SandboxTime } from './sandbox-time.ts';
import type { Stopper } from './stopper.ts';
import type { Trees } from './trees.ts';

export interface VisitServices {
  store: Store;
  presence: Presence;
  trees: Trees;
  captures: Captures;
  lifecycle: Lifecycle;
  stopper: Stopper;
  sandboxTime: SandboxTime;
}

export interface VisitOptions extends Connection {
  variables: Variables;
  /** Fires when the workspace is deleted or put to sleep, or this server's leases have run out. */
  evicted: AbortSignal;
  /** Records that the sandbox is gone, and returns the error that says what became of the files. */
  onGone(): Promise<unknown>;
  /** If services have only just been started: resolves once they are ready, have failed, or take long. */
  servicesStarted: ((signal: AbortSignal) => Promise<void>) | undefined;
  endTurn(): void;
  onEnd(): void;
}

/** One use of a workspace: a tool call, a request or a background command. The workspace stays awake until its end. */
export class Visit implements Disposable {
  readonly row: WorkspaceRow;
  readonly sandbox: Sandbox;
  /** The values to mask in anything that is shown from this workspace. */
  readonly secrets: readonly string[];
  /** The values of bound secrets. A vendor's sandbox can get one from a host that repeats it. */
  readonly boundValues: readonly string[];
  readonly #services: VisitServices;
  readonly #options: VisitOptions;

  constructor(services: VisitServices, options: VisitOptions) {
    const { env, secrets, bound = [] } = options.variables;
    const masked = withEnvironment(options.sandbox, env, secrets);
    this.#services = services;
    this.#options = options;
    this.row = options.row;
    this.secrets = secrets;
    this.boundValues = bound.map(({ value }) => value);
    const sandbox: Sandbox = {
      ...masked,
      exec: (request) => this.#exec(masked, request).then((result) => this.#unlessInterrupted(result)),
    };
    this.sandbox = options.row.transactional ? sandbox : onFailure(sandbox, this.#fail);
  }

  /**
   * On a transactional provider, makes this visit's changes last, joined with any that others have made meanwhile.
   * `write` returns false if the tree is no longer where the move starts. Resolves with whether `write` succeeded.
   */
  async commit(write?: (move: TreeMove) => Promise<boolean>): Promise<boolean> {
    const draft = await this.sandbox.draft?.();
    if (!draft) return false;
    const { store, presence, trees, lifecycle } = this.#services;
    // Another server may have reported this work as interrupted.
    presence.verify();
    this.#throwIfCutOff();
    const { tenant, id: workspaceId } = this.row;
    const base = this.row.instance!;
    let move: TreeMove = { workspaceId, from: base, to: draft.tree, blobs: draft.blobs };
    const make = write ?? ((move) => store.forTenant(tenant).workspaces.moveTree(move));
    // Deleting a file stores new folders, and has to work for a tenant that has no room left.
    const makeOrShrink = (move: TreeMove) =>
      make(move).catch(async (error: unknown) => {
        if (!isErrorOf(error, 'limit_exceeded') || !(await trees.shrinks(tenant, move))) throw error;
        return make({ ...move, shrinks: true });
      });
    while (!(await makeOrShrink(move))) {
      const theirs = (await lifecycle.get(tenant, workspaceId)).instance!;
      const merged = await trees.stage(tenant, (staged) => merge(staged, base, draft.tree, theirs), draft.blobs);
      move = { workspaceId, from: theirs, to: merged.result, blobs: merged.blobs };
    }
    return true;
  }

  /** Fires when the workspace is deleted or put to sleep. Whoever holds a connection into it has to leave then. */
  get evicted(): AbortSignal {
    return this.#options.evicted;
  }

  get variables(): Variables {
    return this.#options.variables;
  }

  /** So that the use which wakes a sandbox finds its services running. */
  async servicesStarted(signal: AbortSignal): Promise<void> {
    await this.#options.servicesStarted?.(signal);
  }

  /** For a provider with the capability `previews`. */
  async connectPort(port: number, signal: AbortSignal): Promise<Duplex> {
    await this.servicesStarted(signal);
    return this.#options.sandbox.connectPort!(port, signal).catch(this.#fail);
  }

  /** For a terminal, whose keeper masks secrets itself. A mask here could fall on the words that it answers with. */
  get unmasked(): Required<Pick<Sandbox, 'exec' | 'dial'>> {
    const { sandbox, variables } = this.#options;
    const plain = withEnvironment(sandbox, variables.env, []);
    return {
      exec: (request) => this.#exec(plain, request).then((result) => this.#unlessInterrupted(result), this.#fail),
      dial: (execId, line) => sandbox.dial!(execId, line).catch(this.#fail),
    };
  }

  /** Stores the files as a tree. */
  capture(signal: AbortSignal, purpose: CapturePurpose): Promise<string> {
    return this.#services.captures.take(this.row, this.sandbox, signal, purpose);
  }

  [Symbol.dispose](): void {
    this.#options.endTurn();
    this.#options.onEnd();
  }

  readonly #fail = async (error: unknown): Promise<never> => {
    throw isErrorOf(error, 'sandbox_gone') ? await this.#options.onGone() : error;
  };

  #unlessInterrupted(result: ExecResult): ExecResult {
    if (result.end === 'aborted') this.#throwIfCutOff();
    return result;
  }

  #throwIfCutOff(): void {
    const reason: unknown = this.#options.evicted.reason;
    if (reason instanceof BulkheadError) throw reason;
  }

  async #exec(sandbox: Sandbox, given: ExecRequest): Promise<ExecResult> {
    const { evicted, variables } = this.#options;
    const request = { ...given, boundSecrets: variables.bound, signal: AbortSignal.any([given.signal, evicted]) };
    if (this.row.transactional) return this.#services.sandboxTime.ofCommand(this.row, sandbox.exec(request));
    // Real processes share their files as they run, so a command need not keep others waiting.
    this.#options.endTurn();
    // An abort is the command's to report.
    await this.servicesStarted(request.signal).catch(() => {});
    return this.#services.stopper.exec(this.row, sandbox, request);
  }
}

function onFailure(sandbox: Sandbox, fail: (error: unknown) => Promise<never>): Sandbox {
  return {
    root: sandbox.root,
    stat: (path) => sandbox.stat(path).catch(fail),
    list: (path) => sandbox.list(path).catch(fail),
    async *readFile(path) {
      try {
        yield* sandbox.readFile(path);
      } catch (error) {
        await fail(error);
      }
    },
    writeFile: (path, content) => sandbox.writeFile(path, content).catch(fail),
    remove: (path) => sandbox.remove(path).catch(fail),
    glob: (query, signal) => sandbox.glob(query, signal).catch(fail),
    grep: (query, signal) => sandbox.grep(query, signal).catch(fail),
    exec: (request) => sandbox.exec(request).catch(fail),
    stop: (execId) => sandbox.stop(execId).catch(fail),
    capture: (trees, request) => sandbox.capture(trees, request).catch(fail),
    unpack: (trees, request) => sandbox.unpack(trees, request).catch(fail),
  };
}
