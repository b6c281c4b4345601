import { BulkheadError, type Client } from '../../client/index.ts';
import { isErrorOf } from '../../protocol/errors.ts';
import type { GitSource, ServiceSpec } from '../../protocol/sandboxes.ts';
import type { Workspace } from '../../protocol/workspaces.ts';
import { parseDuration } from '../duration.ts';
import { print, printJson } from '../output.ts';
import type { CommonOptions } from '../perform.ts';
import { withProgress } from '../progress.ts';
import { parseLabels, parseNumber } from '../values.ts';
import { started } from './services.ts';
import { parseVariables, type VariableOptions } from './variables.ts';
import { followSetup } from './setup.ts';

export interface CreateOptions extends CommonOptions, VariableOptions {
  provider?: string;
  snapshot?: string;
  fork?: string;
  git?: string;
  ref?: string;
  gitSecret?: string;
  depth?: string;
  label?: string[];
  ttl?: string;
  idle?: string;
  network?: 'none' | 'all';
  allow?: string[];
  image?: string;
  cpus?: string;
  memoryMb?: string;
  region?: string;
  idempotencyKey?: string;
  setup?: string[];
  setupFile?: string[];
  afterSetup?: string[];
  service?: string[];
}

function parseService(text: string): [name: string, ServiceSpec] {
  const [, name, port, command] = /^([^:=]+)(?::(\d+))?=(.+)$/s.exec(text) ?? [];
  if (name && command) return [name, { command, port: parseNumber(port, '--service') }];
  throw new BulkheadError('invalid_request', '--service must be NAME=COMMAND or NAME:PORT=COMMAND.');
}

/** Shows the log as it comes, which a request that waits cannot. As there, a failed set-up leaves no workspace. */
async function awaitStartup(client: Client, workspace: Workspace, isNew: boolean): Promise<Workspace> {
  const { id, setup, services = {} } = workspace;
  if (setup) {
    await followSetup(client, id, process.stderr).catch(async (error: unknown) => {
      if (isNew && isErrorOf(error, 'setup_failed')) await client.workspace(id).delete();
      throw error;
    });
  }
  for (const name of Object.keys(services)) await started(client, { id, name });
  return setup ? client.workspace(id).info() : workspace;
}

function gitSource({ git: url, ref, gitSecret: secret, depth }: CreateOptions): GitSource | undefined {
  if (url !== undefined) return { url, ref, secret, depth: parseNumber(depth, '--depth') };
  if ((ref ?? secret ?? depth) === undefined) return undefined;
  throw new BulkheadError('invalid_request', '--ref, --git-secret and --depth need --git.');
}

export async function create(client: Client, options: CreateOptions): Promise<void> {
  const { provider, snapshot, fork, label, ttl, idle, allow, image, region, idempotencyKey } = options;
  const { setup: commands, setupFile: files, afterSetup: after, service } = options;
  const body = {
    provider,
    snapshot,
    git: gitSource(options),
    env: parseVariables(options),
    labels: parseLabels(label),
    ttlMs: parseDuration(ttl, '--ttl'),
    idleMs: parseDuration(idle, '--idle'),
    network: allow ? { allow } : options.network,
    image,
    cpus: parseNumber(options.cpus, '--cpus'),
    memoryMb: parseNumber(options.memoryMb, '--memory-mb'),
    region,
    idempotencyKey,
    setup: (commands ?? files ?? after) && { commands, files, after },
    services: service && Object.fromEntries(service.map(parseService)),
    wait: false,
  };
  const made = await withProgress(
    'Creating the workspace',
    fork === undefined
      ? client.call('createWorkspace', { body })
      : client.call('forkWorkspace', { params: { workspace: fork }, body }),
  );
  // A repeat with a key can name a workspace that somebody has worked in since.
  const workspace = await awaitStartup(client, made, idempotencyKey === undefined);
  await (options.json ? printJson(workspace) : print([workspace.id]));
}
