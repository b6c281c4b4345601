import { BulkheadError, type Client } from '../../client/index.ts';
import type { GitSource } from '../../protocol/sandboxes.ts';
import { parseDuration } from '../duration.ts';
import { print, printJson } from '../output.ts';
import type { CommonOptions } from '../perform.ts';
import { parseNumber, parsePair, parseVariables, type VariableOptions } from './settings.ts';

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
}

function gitSource({ git: url, ref, gitSecret: secret, depth }: CreateOptions): GitSource | undefined {
  if (url !== undefined) return { url, ref, secret, depth: parseNumber(depth, '--depth') };
  if ((ref ?? secret ?? depth) === undefined) return undefined;
  throw new BulkheadError('invalid_request', '--ref, --git-secret and --depth need --git.');
}

export async function create(client: Client, options: CreateOptions): Promise<void> {
  const { provider, snapshot, fork, label, ttl, idle, allow, image, region, idempotencyKey } = options;
  const body = {
    provider,
    snapshot,
    git: gitSource(options),
    env: parseVariables(options),
    labels: label && Object.fromEntries(label.map((text) => parsePair(text, '--label'))),
    ttlMs: ttl === undefined ? undefined : parseDuration(ttl, '--ttl'),
    idleMs: idle === undefined ? undefined : parseDuration(idle, '--idle'),
    network: allow ? { allow } : options.network,
    image,
    cpus: parseNumber(options.cpus, '--cpus'),
    memoryMb: parseNumber(options.memoryMb, '--memory-mb'),
    region,
    idempotencyKey,
  };
  const workspace = await (fork === undefined
    ? client.call('createWorkspace', { body })
    : client.call('forkWorkspace', { params: { workspace: fork }, body }));
  await (options.json ? printJson(workspace) : print([workspace.id]));
}
