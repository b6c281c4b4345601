import type { Client } from '../../client/index.ts';
import type { EventType } from '../../protocol/events.ts';
import type { DeliveryState, Webhook, WebhookDelivery } from '../../protocol/webhooks.ts';
import { parseDuration } from '../duration.ts';
import { parseTime } from '../time.ts';
import { note, print, printJson } from '../output.ts';
import type { CommonOptions } from '../perform.ts';
import { withProgress } from '../progress.ts';
import { printItem, printList, timeOf, type Columns } from '../table.ts';
import { parseNumber } from '../values.ts';

type One = CommonOptions & { name: string };

const COLUMNS: Columns<Webhook> = {
  NAME: ({ name }) => name,
  STATE: ({ disabled, failingSince }) =>
    disabled ? `disabled (${disabled})` : failingSince ? `failing since ${timeOf(failingSince)}` : 'enabled',
  URL: ({ url }) => url,
  EVENTS: ({ events }) => events.join(),
};

const DELIVERY_COLUMNS: Columns<WebhookDelivery> = {
  ID: ({ id }) => id,
  TIME: ({ createdAt }) => timeOf(createdAt),
  TYPE: ({ type }) => type,
  STATE: ({ state }) => state,
  ATTEMPTS: ({ attempts }) => attempts.length,
  NEXT: ({ nextAttemptAt }) => timeOf(nextAttemptAt),
  ERROR: ({ attempts }) => attempts.at(-1)?.error,
};

const paramsOf = ({ name }: One) => ({ params: { webhook: name } });

const report = ({ json }: One, reply: object, line: string): Promise<void> => (json ? printJson(reply) : print([line]));

function printSecret(options: One, reply: { secret: string }): Promise<void> {
  note('Keep the secret now: it is not shown again.');
  return report(options, reply, reply.secret);
}

export async function set(client: Client, options: One & { endpoint: string; event?: EventType[] }): Promise<void> {
  const body = { url: options.endpoint, events: options.event };
  const { secret, ...webhook } = await client.call('putWebhook', { ...paramsOf(options), body });
  if (secret) return printSecret(options, { ...webhook, secret });
  // Nothing on stdout, where a script would take it for the secret.
  note(`Changed ${webhook.name}. Its secret stays the same.`);
  if (options.json) await printJson(webhook);
}

export async function list(client: Client, options: CommonOptions): Promise<void> {
  await printList(await Array.fromAsync(client.items('listWebhooks', {})), COLUMNS, options);
}

export async function show(client: Client, options: One): Promise<void> {
  await printItem(await client.call('getWebhook', paramsOf(options)), COLUMNS, options);
}

export async function test(client: Client, options: One): Promise<void> {
  const result = await withProgress('Sending a test event', client.call('testWebhook', paramsOf(options)));
  if (!result.delivered) process.exitCode = 1;
  await report(options, result, result.error ?? `The endpoint took ${result.id}.`);
}

export async function log(client: Client, options: One & { state?: DeliveryState; limit: string }): Promise<void> {
  const query = { state: options.state, limit: parseNumber(options.limit, '--limit') };
  const { items } = await client.call('listWebhookDeliveries', { ...paramsOf(options), query });
  await printList(items, DELIVERY_COLUMNS, options);
}

export async function replay(client: Client, options: One & { id?: string; since?: string }): Promise<void> {
  const body = { id: options.id, since: parseTime(options.since, '--since') };
  const reply = await client.call('replayWebhookDeliveries', { ...paramsOf(options), body });
  await report(options, reply, `Sending ${reply.replayed} again.`);
}

export async function rotate(client: Client, options: One & { grace?: string }): Promise<void> {
  const { grace } = options;
  const graceMs = grace === '0' ? 0 : parseDuration(grace, '--grace');
  await printSecret(options, await client.call('rotateWebhookSecret', { ...paramsOf(options), body: { graceMs } }));
}

export async function disable(client: Client, options: One): Promise<void> {
  await report(options, await client.call('disableWebhook', paramsOf(options)), `Disabled ${options.name}.`);
}

export async function enable(client: Client, options: One): Promise<void> {
  await report(options, await client.call('enableWebhook', paramsOf(options)), `Enabled ${options.name}.`);
}

export async function remove(client: Client, options: One): Promise<void> {
  await client.call('deleteWebhook', paramsOf(options));
  await report(options, { name: options.name, deleted: true }, options.name);
}
