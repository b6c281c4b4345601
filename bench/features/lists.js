import { setTimeout as sleep } from 'node:timers/promises';
import { OPERATIONS } from '../../src/protocol/schema-facts.ts';

const PAGE = 10;
const AT_ONCE = 20;

/** Calls `add` for each number below `size`. */
async function fill(size, add) {
  const numbers = Array(size).keys();
  const work = async () => {
    for (const n of numbers) await add(n);
  };
  await Promise.all(Array.from({ length: AT_ONCE }, work));
}

/** The server holds back a tenant that has just flooded it, for half a second. */
const settle = () => sleep(600);

/** The first page, whose cost must not grow with the total. A command with no `-n` prints all pages. */
const list = ({ operation, words, most = 1000, params, first, add }) => ({
  unit: 'in all',
  sizes: [PAGE, most / 10, most],
  async given(input) {
    const made = await first?.(input);
    await fill(input.size, (n) => add(input, n, made));
    return { expected: Math.min(input.size, PAGE) };
  },
  settle,
  async http({ http }) {
    const path = OPERATIONS[operation].path.replace(/\{(\w+)\}/, (_, name) => params[name]);
    return (await (await http('GET', `${path}?limit=${PAGE}`)).json()).items;
  },
  client: async ({ tenant }) => (await tenant.call(operation, { params, query: { limit: PAGE } })).items,
  cli: words && (async ({ command }) => JSON.parse(await command(...words.split(' '), '--json')).slice(0, PAGE)),
  outcome: (_input, items) => items.length,
});

const ask = ({ tenant }, n) => tenant.conversation('coder').ask({ body: 'Hello', owner: `user-${n}` });
const putSecret = ({ tenant }, n) =>
  tenant.call('putSecret', { params: { secret: `S${n}` }, body: { value: 'value' } });

const putWebhook = ({ tenant, endpoints }, webhook) =>
  tenant.call('putWebhook', { params: { webhook }, body: { url: endpoints.add().url } });

export const LISTS = {
  conversations: list({ operation: 'listConversations', words: `conversation ls -n ${PAGE}`, add: ask }),
  workspaces: list({
    operation: 'listWorkspaces',
    words: 'workspace ls',
    add: ({ tenant }) => tenant.createWorkspace(),
  }),
  snapshots: list({
    operation: 'listSnapshots',
    first: ({ tenant }) => tenant.createWorkspace(),
    add: (_input, _n, workspace) => workspace.snapshot(),
  }),
  agents: list({
    operation: 'listAgents',
    words: 'agent ls',
    add: ({ tenant }, n) => tenant.agent(`agent-${n}`),
  }),
  secrets: list({ operation: 'listSecrets', words: 'secret ls', most: 500, add: putSecret }),
  keys: list({
    operation: 'listKeys',
    words: 'key ls',
    most: 500,
    add: ({ tenant }, n) => tenant.call('createKey', { body: { name: `key-${n}` } }),
  }),
  schedules: list({
    operation: 'listSchedules',
    words: 'schedule ls',
    most: 500,
    add: ({ tenant }, n) =>
      tenant.call('putSchedule', {
        params: { schedule: `schedule-${n}` },
        body: { cron: '@yearly', agent: 'coder', message: 'Hello' },
      }),
  }),
  webhooks: {
    ...list({ operation: 'listWebhooks', words: 'webhook ls', add: (input, n) => putWebhook(input, `hook-${n}`) }),
    // A tenant can have 20.
    sizes: [1, 2, 20],
  },
  deliveries: list({
    operation: 'listWebhookDeliveries',
    params: { webhook: 'hook' },
    words: `webhook log hook -n ${PAGE}`,
    most: 500,
    first: (input) => putWebhook(input, 'hook'),
    add: async ({ tenant }) => (await tenant.createWorkspace()).delete(),
  }),
  audit: list({ operation: 'listAudit', words: `audit -n ${PAGE}`, add: (input) => putSecret(input, 0) }),
  usage: {
    unit: 'owners',
    sizes: [3, 30, 300],
    given: (input) => fill(input.size, (n) => ask(input, n)),
    settle,
    http: async ({ http }) => (await http('GET', '/v1/usage?by=owner')).json(),
    client: ({ tenant }) => tenant.call('getUsage', { query: { by: ['owner'] } }),
    cli: async ({ command }) => JSON.parse(await command('usage', '--by', 'owner', '--json')),
    outcome: (_input, { items }) => items.filter(({ turns }) => turns === 1).length,
  },
};
