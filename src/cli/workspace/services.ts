import { BulkheadError, type Client } from '../../client/index.ts';
import type { ServiceSpec } from '../../protocol/sandboxes.ts';
import type { Service } from '../../protocol/services.ts';
import { parseDuration } from '../duration.ts';
import { printJson, warn, write } from '../output.ts';
import type { CommonOptions } from '../perform.ts';
import { withProgress } from '../progress.ts';
import { printList, type Columns } from '../table.ts';
import { parseNumber } from '../values.ts';
import { parseVariables, type VariableOptions } from './variables.ts';

const WAIT_MS = 30_000;

interface Named extends CommonOptions {
  id: string;
  name: string;
}

interface SetOptions extends Named, VariableOptions, Pick<ServiceSpec, 'command' | 'cwd' | 'restart'> {
  port?: string;
  readyPath?: string;
  readyCommand?: string;
  readyTimeout?: string;
}

const COLUMNS: Columns<Service> = {
  NAME: ({ name }) => name,
  STATE: ({ state }) => state,
  PORT: ({ port }) => port,
  RESTARTS: ({ restarts }) => restarts,
  COMMAND: ({ command }) => command,
  ERROR: ({ error }) => error,
};

const paramsOf = ({ id, name }: Pick<Named, 'id' | 'name'>) => ({ workspace: id, service: name });

/** Resolves once it is no longer starting. If it has failed, says why. */
export async function started(client: Client, named: Pick<Named, 'id' | 'name'>): Promise<Service> {
  const service = await withProgress(`Starting ${named.name}`, client.workspace(named.id).service(named.name).wait());
  if (service.state === 'failed') {
    warn(`The service ${named.name} failed. ${service.error}`);
    warn(`See its output with: bulkhead workspace service logs ${named.id} ${named.name}`);
    process.exitCode = 1;
  }
  return service;
}

const show = (service: Service, options: CommonOptions): Promise<void> =>
  options.json ? printJson(service) : printList([service], COLUMNS, {});

export async function set(client: Client, options: SetOptions): Promise<void> {
  const { command, cwd, restart: policy, readyPath, readyCommand, readyTimeout } = options;
  const timeoutMs = parseDuration(readyTimeout, '--ready-timeout');
  const ready = { path: readyPath, command: readyCommand, timeoutMs };
  const port = parseNumber(options.port, '--port');
  const body = { command, cwd, port, ready, restart: policy, env: parseVariables(options) };
  await client.call('putService', { params: paramsOf(options), body });
  await show(await started(client, options), options);
}

export async function restart(client: Client, options: Named): Promise<void> {
  await client.call('restartService', { params: paramsOf(options) });
  await show(await started(client, options), options);
}

export async function stop(client: Client, options: Named): Promise<void> {
  await show(await client.call('stopService', { params: paramsOf(options) }), options);
}

export const remove = (client: Client, options: Named): Promise<void> =>
  client.call('deleteService', { params: paramsOf(options) });

export async function list(client: Client, options: Omit<Named, 'name'>): Promise<void> {
  const { items } = await client.call('listServices', { params: { workspace: options.id } });
  await printList(items, COLUMNS, options);
}

export async function logs(client: Client, options: Named & { follow?: boolean }): Promise<void> {
  const { follow, json } = options;
  if (follow && json) throw new BulkheadError('invalid_request', '--follow cannot be used with --json.');
  const all = [];
  for (let from: { offset?: number; commandId?: string } = {}; ;) {
    const query = { ...from, waitMs: follow ? WAIT_MS : 0 };
    const page = await client.call('readServiceLogs', { params: paramsOf(options), query });
    if (page.truncated) warn('Some earlier output is no longer kept.');
    if (json) all.push(...page.output);
    else for (const { stream, text } of page.output) await write(process[stream], text);
    if (page.done || (!follow && page.output.length === 0)) break;
    from = { offset: page.offset, commandId: page.commandId! };
  }
  if (json) await printJson(all);
}
