import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import { BulkheadError } from '../../protocol/errors.ts';
import { errnoOf, ignoring } from '../files/errors.ts';
import { Folder } from '../files/folder.ts';
import type { InstanceFolders } from '../registry.ts';
import { bubblewrapOptions, JAIL_PATH } from './layout.ts';
import { ALREADY_KEPT, COMMAND_SOCKET, initScript, WARDEN_SOCKET, wardenScript, type SystemCalls } from './scripts.ts';

export interface JailLimits {
  /** For each process at all times, and for their sum once a second. */
  memoryBytes: number;
  /** Threads count too. */
  processes: number;
  fileBytes: number;
  /** For each of /tmp and /dev/shm, which are held in memory. */
  tmpBytes: number;
}

export interface JailSettings {
  calls: SystemCalls;
  hidden: string[];
  toolchains: string[];
  limits: JailLimits;
  /** The user and group that the jail runs as on the host, if not the server's. */
  user: number | undefined;
  endsWithServer: boolean;
}

export const PERL = '/usr/bin/perl';
const PATIENCE_MS = 15_000;
const RETRY_MS = 10;

/**
 * The processes of one workspace, which share their namespaces and outlive the server. All that is known of them lies in
 * the sandbox's folders, so any number of these objects, in any server, can stand for one jail.
 */
export class Jail {
  readonly #folders: InstanceFolders;
  readonly #settings: JailSettings;

  constructor(folders: InstanceFolders, settings: JailSettings) {
    this.#folders = folders;
    this.#settings = settings;
  }

  /** A connection to the first process. Undefined if the jail is not running. */
  dial(): Promise<Socket | undefined> {
    return this.#dial(COMMAND_SOCKET);
  }

  async isRunning(): Promise<boolean> {
    try {
      return (await this.dial())?.destroy() !== undefined;
    } catch (error) {
      // The jail is behind with its connections.
      ignoring('EAGAIN')(error);
      return true;
    }
  }

  async wake(): Promise<void> {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    try {
      // Another warden may be starting the jail, or ending it.
      while (!(await this.isRunning()) && !(await this.#start(signal))) await setTimeout(RETRY_MS, null, { signal });
    } catch (cause) {
      throw new BulkheadError('provider_unavailable', 'The jail could not be started on this host.', { cause });
    }
  }

  /** Resolves once every process is dead. */
  async kill(): Promise<void> {
    let socket;
    try {
      socket = await this.#dial(WARDEN_SOCKET);
      if (!socket) return;
      await once(socket.resume(), 'close', { signal: AbortSignal.timeout(PATIENCE_MS) });
    } catch (cause) {
      if (errnoOf(cause) === 'ECONNRESET') return;
      throw new BulkheadError('sandbox_error', 'Could not verify that the jail has ended.', { cause });
    } finally {
      socket?.destroy();
    }
  }

  async #dial(name: string): Promise<Socket | undefined> {
    try {
      // The path through a descriptor is short enough for a socket's address, wherever the folder lies.
      using scratch = new Folder(this.#folders.scratch);
      const socket = connect(scratch.at(name)).on('error', () => {});
      await once(socket, 'connect');
      return socket;
    } catch (error) {
      return ignoring('ENOENT', 'ECONNREFUSED')(error);
    }
  }

  /** False if the jail has a warden already. */
  async #start(signal: AbortSignal): Promise<boolean> {
    const { calls, limits, user, endsWithServer } = this.#settings;
    const options = bubblewrapOptions(this.#folders, this.#settings, limits.tmpBytes);
    const init = [
      PERL,
      '-e',
      initScript(calls),
      ...[limits.memoryBytes, limits.processes, limits.fileBytes].map(String),
    ];
    const parent = endsWithServer ? String(process.pid) : '';
    const args = [this.#folders.scratch, String(user ?? ''), parent, 'bwrap', ...options, '--', ...init];
    const warden = spawn(PERL, ['-e', wardenScript(calls), '--', ...args], {
      cwd: '/',
      env: { PATH: process.env.PATH ?? JAIL_PATH },
      detached: true,
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    await once(warden, 'spawn');
    const closed = once(warden, 'close', { signal });
    let complaint = '';
    warden.stderr.on('data', (bytes: Buffer) => (complaint += bytes.toString()));
    try {
      if (await Promise.race([closed.then(() => false), once(warden.stdout, 'data')])) return true;
      if (warden.exitCode === ALREADY_KEPT) return false;
      throw new Error(complaint.trim() || `The warden ended with ${warden.exitCode ?? warden.signalCode}.`);
    } catch (error) {
      warden.kill('SIGKILL');
      throw error;
    } finally {
      for (const stream of warden.stdio) stream?.destroy();
      warden.unref();
    }
  }
}
