import { BulkheadError, followSubmission, type Client } from '../../client/index.ts';
import { ChannelDefinition, type Channel } from '../../protocol/channels.ts';
import { isErrorOf } from '../../protocol/errors.ts';
import { report } from '../activity.ts';
import { budgetOf, type BudgetOptions } from '../budget.ts';
import { parseDuration } from '../duration.ts';
import { readMessage } from '../message.ts';
import { note, print, printJson } from '../output.ts';
import type { CommonOptions } from '../perform.ts';
import { pairsOf, printItem, printList, timeOf, type Columns } from '../table.ts';
import { commaList, parsePair } from '../values.ts';

type One = CommonOptions & { name: string };

interface DefinitionOptions extends One, BudgetOptions {
  agent?: string;
  setting?: string[];
  secret?: string[];
  allow?: string;
  approvers?: string;
  progress?: string;
}

const COLUMNS: Columns<Channel> = {
  NAME: ({ name }) => name,
  SERVICE: ({ service }) => service,
  AGENT: ({ agent }) => agent,
  ALLOW: ({ allow }) => allow.join(),
  'LAST FAILURE': ({ lastFailure }) => timeOf(lastFailure?.at),
};

const printChannel = (channel: Channel, options: CommonOptions): Promise<void> =>
  printItem(
    channel,
    {
      Name: ({ name }) => name,
      Service: ({ service }) => service,
      Agent: ({ agent }) => agent,
      URL: ({ eventsPath }) => options.url.replace(/\/+$/, '') + eventsPath,
      Secrets: ({ secrets }) => pairsOf(secrets),
      Settings: ({ settings }) => JSON.stringify(settings),
      Allow: ({ allow }) => allow.join() || 'nobody',
      Approvers: ({ approvers }) => (approvers ? approvers.join() || 'nobody' : 'as Allow, without *'),
      Budget: ({ budget }) => budget && JSON.stringify(budget),
      Progress: ({ progressMs }) => (progressMs === null ? 'never' : `after ${progressMs / 1000}s`),
      'Last failure': ({ lastFailure: last }) =>
        last && `${timeOf(last.at)} ${last.error.message} ${last.error.details}`,
    },
    options,
  );

/** A pair with no value takes its name out. */
function withPairs<Value>(before: Record<string, Value>, pairs: string[] = [], option: string) {
  const all = { ...before, ...Object.fromEntries(pairs.map((pair) => parsePair(pair, option))) };
  return Object.fromEntries(Object.entries(all).filter(([, value]) => value !== ''));
}

async function put(client: Client, before: ChannelDefinition, options: DefinitionOptions): Promise<void> {
  const { name, agent = before.agent, progress } = options;
  const caps = Object.entries(budgetOf(options)?.submission ?? {}).filter(([, cap]) => cap !== undefined);
  const submission = { ...before.budget?.submission, ...Object.fromEntries(caps) };
  const body = {
    service: before.service,
    agent,
    secrets: withPairs(before.secrets, options.secret, '--secret'),
    settings: withPairs(before.settings, options.setting, '--setting'),
    allow: commaList(options.allow) ?? before.allow,
    approvers: commaList(options.approvers) ?? before.approvers,
    budget: caps.length > 0 ? { ...before.budget, submission } : before.budget,
    progressMs: progress === 'never' ? null : progress ? parseDuration(progress, '--progress') : before.progressMs,
  };
  await printChannel(await client.call('putChannel', { params: { channel: name }, body }), options);
}

const get = (client: Client, channel: string) => client.call('getChannel', { params: { channel } });

export async function create(client: Client, options: DefinitionOptions & { service: string }): Promise<void> {
  const { name, service } = options;
  const existing = await get(client, name).catch((error: unknown) => {
    if (!isErrorOf(error, 'channel_not_found')) throw error;
  });
  if (existing) {
    const details = `\`bulkhead channel set ${name}\` changes it.`;
    throw new BulkheadError('invalid_request', `The channel ${name} exists already.`, { details });
  }
  await put(client, { ...ChannelDefinition.parse({ service: 'webhook', agent: 'coder' }), service }, options);
  if (!options.json)
    note(
      `Set those secrets, give the service that URL at your public address, and run \`bulkhead channel test ${name}\`.`,
    );
}

export const set = async (client: Client, options: DefinitionOptions): Promise<void> =>
  put(client, await get(client, options.name), options);

export const list = async (client: Client, options: CommonOptions): Promise<void> =>
  printList(await Array.fromAsync(client.items('listChannels')), COLUMNS, options);

export const show = async (client: Client, options: One): Promise<void> =>
  printChannel(await get(client, options.name), options);

export async function test(client: Client, options: One & { message?: string; to?: string }): Promise<void> {
  const { name, message, to, json } = options;
  const body = { text: message === undefined ? undefined : await readMessage(message), to };
  const receipt = await client.call('testChannel', { params: { channel: name }, body });
  if (receipt.account) note(`The credentials are those of ${receipt.account}.`);
  const params = { name: receipt.agent, id: receipt.conversationId };
  await report(params.id, followSubmission(client, params, receipt), {
    json,
    unattended: 'wait',
    decide: (request, decision) => client.call('decideRequest', { params: { request }, body: decision }),
  });
  if (to) note(`If that does not appear at ${to}, \`bulkhead channel show ${name}\` says why.`);
}

export async function remove(client: Client, { name, json }: One): Promise<void> {
  await client.call('deleteChannel', { params: { channel: name } });
  await (json ? printJson({ name, deleted: true }) : print([name]));
}
