import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { chmod, readdir, rename, rm, writeFile } from 'node:fs/promises';
import { connect, createServer, type Socket } from 'node:net';
import type { InstanceRef } from '../../../connectors/connector.ts';
import type { BoundSecret } from '../../../connectors/egress/bound-secrets.ts';
import type { Egress } from '../../../connectors/egress/egress.ts';
import { PROXY_LIMITS } from '../../../connectors/egress/limits.ts';
import type { Places } from '../../../connectors/egress/places.ts';
import { ForwardProxy, NO_ORIGIN, type Credentials } from '../../../connectors/egress/proxy.ts';
import type { ExecRequest, ExecResult } from '../../../connectors/sandbox.ts';
import { isExecId } from '../../../connectors/supervisor/request.ts';
import type { Logger } from '../../../platform/logger.ts';
import type { LoopShares } from '../../../platform/loop-shares.ts';
import type { Network } from '../../../protocol/network.ts';
import { errnoOf } from '../../files/errors.ts';
import { Folder } from '../../files/folder.ts';
import { makeProxyFolder, proxyFolderIn } from '../layout.ts';
import { JailKeys, TRUST_FILES, trustedByServer } from './keys.ts';
import { RefusalLog } from './refusals.ts';
import { SOCKET_SUFFIX } from './relay-script.ts';
import { proxyVariables, registryFiles, trusting, USING_REGISTRIES } from './settings.ts';

export interface GateOptions {
  egress: Egress;
  /** Those of these secrets that the tenant still has, and that are still bound to hosts. */
  boundSecrets(tenant: string, names: readonly string[]): Promise<BoundSecret[]>;
  /** Makes a tenant that floods the proxy wait behind the others. */
  loop?: LoopShares;
  logger: Logger;
}

const MAX_SHOWN = 10;

const newName = (): string => randomBytes(8).toString('hex');

/** This server's way out for one jail: a proxy on a socket, in a folder that the jail can read and not change. */
export class Gate {
  readonly #connections = new Set<Socket>();
  readonly #options: GateOptions;
  readonly #tenant: string;
  readonly #network: Network;
  readonly #scratch: string;
  readonly #keys: JailKeys;
  readonly #refusals: RefusalLog;
  readonly #cleanUp = new AsyncDisposableStack();
  #hasSettings = false;

  constructor(options: GateOptions, instance: InstanceRef, scratch: string) {
    this.#options = options;
    this.#tenant = instance.tenant;
    this.#network = instance.options?.network ?? 'none';
    this.#scratch = scratch;
    this.#keys = new JailKeys(scratch);
    this.#refusals = new RefusalLog(scratch);
  }

  /** `places` is for the connections of all jails. */
  async listen(places: Places): Promise<void> {
    const [tenant, network] = [this.#tenant, this.#network];
    const proxy = new ForwardProxy({
      egress: this.#options.egress,
      senderOf: async ({ password }) => {
        await this.#options.loop?.wait('request', tenant);
        const secrets = await this.#options.boundSecrets(tenant, await this.#keys.namesIn(password));
        return { tenant, network, secrets };
      },
      certificateFor: (host) => this.#keys.certificateFor(host),
      report: ({ user }, origin, reason) => this.#record(isExecId(user) ? user : null, origin, reason),
    });
    const { maxPerSandbox, maxPerTenant } = PROXY_LIMITS;
    const server = createServer({ allowHalfOpen: true }, (socket) => {
      const leave = this.#connections.size < maxPerSandbox && places.take(tenant);
      if (!leave) {
        const reason = `A jail can have ${maxPerSandbox} connections open, and a tenant ${maxPerTenant}.`;
        this.#record(null, NO_ORIGIN, reason);
        return socket.destroy();
      }
      this.#connections.add(socket.once('close', () => this.#connections.delete(socket)).once('close', leave));
      return proxy.accept(socket);
    });
    server.on('error', (err) =>
      this.#options.logger.warn({ err, tenant }, "A jail's proxy failed to listen or accept"),
    );

    // The path through a descriptor is short enough for a socket's address. Node removes that path when it closes.
    const folder = this.#cleanUp.use(new Folder(makeProxyFolder(this.#scratch)));
    await removeDeadSockets(folder);
    const path = folder.at(newName());
    await once(server.listen(path).unref(), 'listening');
    this.#cleanUp.defer(async () => {
      server.close();
      for (const socket of this.#connections) socket.destroy();
      await rm(path + SOCKET_SUFFIX, { force: true });
    });
    // The jail's user may be another than ours. To everyone else, the way to this folder is closed.
    await chmod(path, 0o666);
    await rename(path, path + SOCKET_SUFFIX);
  }

  /** Runs a command with the variables that lead to the proxy, and ends its output with what was refused. */
  async exec(request: ExecRequest, run: (request: ExecRequest) => Promise<ExecResult>): Promise<ExecResult> {
    const began = Date.now();
    const result = await run({ ...request, env: { ...(await this.#variablesFor(request)), ...request.env } });
    // A program that leaves out the proxy's credentials could be any command's.
    const refusals = await this.#refusals.read(({ at, command }) => (command ? command === request.id : at >= began));
    const lines = refusals.slice(0, MAX_SHOWN).map(({ origin, reason }) => `[network] ${origin}: ${reason}\n`);
    if (refusals.length > MAX_SHOWN) lines.push(`[network] And ${refusals.length - MAX_SHOWN} more.\n`);
    if (lines.length > 0) request.onOutput('stderr', Buffer.from(`\n${lines.join('')}`));
    return result;
  }

  close(): Promise<void> {
    return this.#cleanUp.disposeAsync();
  }

  async #variablesFor({ id, boundSecrets = [] }: ExecRequest): Promise<Record<string, string>> {
    const { lists } = this.#options.egress;
    const names = [...new Set(boundSecrets.map(({ name }) => name))];
    const credentials: Credentials = { user: id, password: await this.#keys.passFor(names) };
    if (names.length > 0) await this.#keys.shareTrust();
    const registries = await lists.registriesOf(this.#network);
    if (!this.#hasSettings)
      await this.#writeSettings({
        [TRUST_FILES.server]: trustedByServer(),
        ...(registries && registryFiles(registries)),
      });
    return {
      ...proxyVariables(credentials, await lists.expand(this.#network)),
      ...trusting(names.length > 0 ? TRUST_FILES.withProxy : TRUST_FILES.server),
      ...(registries && USING_REGISTRIES),
    };
  }

  async #writeSettings(files: Record<string, string>): Promise<void> {
    using folder = new Folder(proxyFolderIn(this.#scratch));
    for (const [name, text] of Object.entries(files)) {
      const draft = folder.at(newName());
      await writeFile(draft, text);
      await chmod(draft, 0o644);
      await rename(draft, folder.at(name));
    }
    this.#hasSettings = true;
  }

  #record(command: string | null, origin: string, reason: string): void {
    try {
      this.#refusals.add({ at: Date.now(), command, origin, reason });
    } catch (err) {
      this.#options.logger.debug({ err, tenant: this.#tenant }, 'Could not record what a jail was refused');
    }
  }
}

/** Those of servers that were killed. */
async function removeDeadSockets(folder: Folder): Promise<void> {
  for (const name of await readdir(folder.path)) {
    if (!name.endsWith(SOCKET_SUFFIX)) continue;
    const socket = connect(folder.at(name));
    const fault = await once(socket, 'connect').then(() => undefined, errnoOf);
    socket.destroy();
    if (fault === 'ECONNREFUSED') await rm(folder.at(name), { force: true });
  }
}
