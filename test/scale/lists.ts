import { Client } from '../../src/client/index.ts';
import type { TestTenant } from '../support/server.ts';
import { copyId, RARE } from './fill.ts';

export const PAGE = 20;

type List = [route: string, query: object, length: number, narrowing?: object];

const byOwnerAndLabel = (route: string): List[] => [
  [route, {}, PAGE],
  [route, { owner: 'common' }, PAGE],
  [route, { owner: 'rare' }, RARE],
  [route, { label: ['team=common'] }, PAGE],
  [route, { label: ['team=rare'] }, RARE],
  [route, { label: ['team'] }, PAGE],
  [route, { label: ['rare'] }, RARE],
  [route, { label: ['team=rare', 'rare'] }, RARE],
  [route, { label: ['team=common'], owner: 'common' }, PAGE],
  [route, { label: ['team'], owner: 'rare' }, RARE],
  [route, {}, PAGE, { owner: 'common' }],
  [route, { label: ['team'] }, RARE, { owner: 'rare' }],
  [route, {}, PAGE, { agent: 'coder' }],
  [route, {}, 1, { agent: 'rare', conversation: copyId('id', 1) }],
];

/** Every list with each of its filters, and the length of its first page in a filled database. */
export const LISTS: List[] = [
  ...byOwnerAndLabel('listConversations'),
  ['listConversations', { after: copyId('conv', 100) }, PAGE],
  ['listConversations', { after: copyId('conv', 100), label: ['team=common'] }, PAGE],
  ['listConversations', { agent: 'coder' }, PAGE],
  ['listConversations', { agent: 'rare' }, RARE],
  ['listConversations', {}, RARE, { agent: 'rare' }],
  ['listRuns', {}, 0],
  ['listRuns', { workflow: 'none' }, 0],
  ['listRequests', {}, 0],
  ['listRequests', { owner: 'common' }, 0],
  ['listRequests', { label: ['team=common'] }, 0],
  ...byOwnerAndLabel('listWorkspaces'),
  ['listWorkspaces', { after: copyId('ws', 100) }, PAGE],
  ['listWorkspaces', { provider: 'virtual' }, PAGE],
  ['listWorkspaces', { provider: 'jail' }, RARE],
  ['listWorkspaces', { state: 'ready' }, PAGE],
  ['listWorkspaces', { state: 'asleep' }, RARE],
  ['listSnapshots', {}, PAGE],
  ['listSnapshots', { workspace: copyId('ws', 1) }, 1],
  ['listSnapshots', { owner: 'rare' }, RARE],
  ['listReviews', {}, PAGE],
  ['listReviews', { state: 'failed' }, RARE],
  ['listAudit', {}, PAGE],
  ['listAudit', { after: copyId('aud', 100) }, PAGE],
];

/** Resolves with a function that asks for the page. With a narrowing, it does so under a delegated token. */
export async function lister(tenant: TestTenant, [route, query, , narrowing]: List) {
  const body = { ...narrowing, scopes: ['conversations:read', 'workspaces:read'] };
  const token = narrowing ? (await tenant.call('createToken', { body } as never)).token : tenant.token;
  const client = new Client({ url: tenant.server.url, token });
  return () => client.call(route as 'listConversations', { query: { ...query, limit: PAGE } });
}
