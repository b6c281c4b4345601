import { followSubmission } from '../client/index.ts';
import { newId } from '../platform/ids.ts';
import { report, reportRefusal } from './activity.ts';
import { budgetOf, type BudgetOptions } from './budget.ts';
import { connect } from './connect.ts';
import { readMessage } from './message.ts';
import type { ServerOptions } from './options.ts';
import { describeFailure, interruption } from './terminal.ts';

export interface SendOptions extends ServerOptions, BudgetOptions {
  message: string;
  agent: string;
  id?: string;
  json?: boolean;
}

export async function send(options: SendOptions): Promise<void> {
  const { id = newId('chat'), json } = options;
  await sendTo({ name: options.agent, id }, options).catch((error: unknown) => reportRefusal(id, error, json));
}

async function sendTo(params: { name: string; id: string }, options: SendOptions): Promise<void> {
  const client = connect(options);
  const receipt = await client.call('sendMessage', {
    params,
    body: { kind: 'user', body: await readMessage(options.message), budget: budgetOf(options) },
  });
  interruption().addEventListener('abort', () => {
    client.call('abortConversation', { params }).catch((error: unknown) => console.error(describeFailure(error)));
  });
  // A message waits behind an earlier one that needs an answer.
  const query = { agent: params.name, conversationId: params.id };
  // If the server is away just now, following the message waits for it.
  const { items } = await client.call('listRequests', { query }).catch(() => ({ items: [] }));
  await report(params.id, followSubmission(client, params, receipt), {
    json: options.json,
    unattended: 'wait',
    earlier: items.filter(({ submissionId }) => submissionId !== receipt.submissionId),
    decide: (request, body) => client.call('decideRequest', { params: { request }, body }),
  });
}
