import { describeCall, visible } from './approver.ts';
import { connect } from './connect.ts';
import type { ServerOptions } from './options.ts';
import { everyItem } from './pages.ts';

export interface ListOptions extends ServerOptions {
  agent?: string;
  id?: string;
  json?: boolean;
}

export async function listRequests(options: ListOptions): Promise<void> {
  const client = connect(options);
  const filter = { agent: options.agent, conversationId: options.id };
  let isEmpty = true;
  for await (const request of everyItem((page) => client.call('listRequests', { query: { ...page, ...filter } }))) {
    isEmpty = false;
    const { id, kind, agent, conversationId, expiresAt } = request;
    const heading = `${id}  ${kind}  ${agent}/${conversationId}  expires ${new Date(expiresAt).toISOString()}`;
    const call = describeCall(request).replaceAll(/^/gm, '  │ ');
    console.log(visible(options.json ? JSON.stringify(request) : `${heading}\n${call}`));
  }
  if (isEmpty && !options.json) console.error('Nothing is waiting.');
}

export async function decide(request: string, approved: boolean, options: ServerOptions & { reason?: string }) {
  await connect(options).call('decideRequest', { params: { request }, body: { approved, reason: options.reason } });
  console.error(approved ? 'Approved.' : 'Denied.');
}
