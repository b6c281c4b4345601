// Channels as a tenant's resource: rights, limits, the commands, and an operator's own service.
import { createHmac } from 'node:crypto';
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { Client } from '../src/client/index.ts';
import { conversationIdOf, digest, EVENT_JOB } from '../src/control-plane/triggers/channels/parts.ts';
import { loadChannelServices } from '../src/control-plane/triggers/channels/registry.ts';
import { documented } from './emulators/channels/chat.ts';
import { TestChannel, until, useChannels } from './support/channels.ts';
import { cli } from './support/cli.ts';
import { script } from './support/scripted-model.ts';
import { call } from './support/server.ts';
import { startWebServer } from './support/web-server.ts';

const project = mkdtempSync(join(tmpdir(), 'bulkhead-channel-'));
const helpdesk = join(project, 'helpdesk.mjs');
mkdirSync(join(project, 'node_modules'));
symlinkSync(join(import.meta.dirname, '..'), join(project, 'node_modules/bulkhead'));
writeFileSync(helpdesk, documented('custom', 'js'));
const site = await startWebServer();
afterAll(() => (site.close(), rmSync(project, { recursive: true })));

const { server, services, open } = useChannels({
  env: { BULKHEAD_CHANNELS: helpdesk, BULKHEAD_ALLOW_PRIVATE_HOSTS: site.host },
});
const { slack, webhook } = services;
const threadBegunIn = (place: string): string => slack.messages.find(({ channel }) => channel === place)!.ts;

test('a token needs the scope for each thing that a channel does', async () => {
  const { tenant, params } = await open(webhook);
  const needed = [
    'channels:write',
    'conversations:write',
    'conversations:read',
    'approvals:write',
    'agents:write',
  ] as const;
  const body = { agent: 'coder', ...webhook.definition };
  const holding = async (scopes) =>
    new Client({ url: server.url, token: await server.mint({ tenant: tenant.id, scopes }) });
  for (const missing of needed) {
    const client = await holding(needed.filter((scope) => scope !== missing));
    await expect(client.call('putChannel', { params, body })).rejects.toThrow(missing);
    await expect(client.call('testChannel', { params, body: {} })).rejects.toThrow(missing);
  }
  expect(await (await holding(needed)).call('putChannel', { params, body })).toMatchObject({ name: 'main' });
});

test("a token that may only set secrets cannot put in a channel's", async () => {
  const { tenant } = await open(webhook);
  const client = new Client({
    url: server.url,
    token: await server.mint({ tenant: tenant.id, scopes: ['secrets:write'] }),
  });
  const put = (secret: string) => client.call('putSecret', { params: { secret }, body: { value: 'mine' } });
  await expect(put('CHANNEL_SIGNING_SECRET')).rejects.toMatchObject({ type: 'forbidden' });
  expect(await put('OTHER')).toMatchObject({ name: 'OTHER' });
});

test.each(['github', 'slack', 'webhook'] as const)('no sandbox or host gets the signing secret of %s', async (name) => {
  const channel = await open(services[name]);
  const { tenant, params } = channel;
  const secret = (await channel.define()).secrets.signingSecret!;
  const { id: workspace } = await tenant.call('createWorkspace', { body: { provider: 'virtual' } });
  const body = { command: 'echo -n $KEY | base64 -w0', env: { KEY: { secret } } };
  const read = () => tenant.call('exec', { params: { workspace }, body });
  const clone = () => tenant.call('createWorkspace', { body: { provider: 'virtual', git: { url: site.url, secret } } });
  for (const use of [read, clone]) await expect(use()).rejects.toThrow("signs a channel's events");

  await tenant.call('deleteChannel', { params });
  expect(await read()).toMatchObject({ stdout: btoa(services[name].secrets[secret]) });
});

test('a faulty definition is refused with its cause, and a good one keeps the URL', async () => {
  const channel = await open(slack);
  const before = await channel.define();
  const faults = [
    [{ agent: 'nobody' }, '"nobody" does not exist'],
    [{ secrets: { token: 'A' } }, 'no credential "token"'],
    [{ settings: { apiURL: 'https://example.com' } }, 'apiURL'],
    [{ settings: { apiUrl: 'https://me:secret@example.com' } }, 'no user name or password'],
    [{ service: 'teams' }, 'is for slack'],
  ] as const;
  for (const [fault, words] of faults) await expect(channel.define(fault)).rejects.toThrow(words);
  const unknown = { params: { channel: 'other' }, body: { service: 'irc', agent: 'coder' } };
  await expect(channel.tenant.call('putChannel', unknown)).rejects.toMatchObject({
    details: expect.stringContaining('helpdesk'),
  });
  expect(await channel.define({ allow: [] })).toMatchObject({ eventsPath: before.eventsPath, allow: [] });
});

test("a channel gets neither the server's keys nor a private address", async () => {
  const channel = await open(slack, { secrets: { botToken: 'ANTHROPIC_API_KEY' } });
  await channel.setSecret('ANTHROPIC_API_KEY', 'sk-own');
  const tried = () => channel.tenant.call('testChannel', { params: channel.params, body: {} });
  await expect(tried()).rejects.toThrow('never leaves');
  await channel.define({ settings: { apiUrl: server.model.url } });
  await expect(tried()).rejects.toMatchObject({ type: 'address_refused' });
});

test("an end user who takes a thread's conversation id beforehand gets none of its messages", async () => {
  const channel = await open(webhook);
  const thread = webhook.newThread();
  const chat = channel.tenant.chat('coder', conversationIdOf({ channel: (await channel.define()).id, thread }));
  await chat.run([], { owner: 'mallory' });
  await channel.ask([{ text: 'Private' }], thread);
  expect(await channel.posts(thread)).toMatchObject([{ text: 'I could not do this (`agent_instance_exists`).' }]);
  expect(await chat.info()).toMatchObject({ messageCount: 2 });
});

test("budgets and the tenant's limits hold, and a stop gets through them", async () => {
  const channel = await open(webhook, { budget: { submission: { turns: 1 } } });
  const thread = await channel.ask([call('glob', { pattern: '*' })]);
  expect((await channel.posts(thread))[0]!.text).toContain('budget_exceeded');

  const params = { tenant: channel.tenant.id };
  await server.admin.call('updateTenant', { params, body: { limits: { requestsPerMinute: 1 } } });
  await until(async () => (await channel.say({ thread: 'flood', text: 'Hi' })).status === 429);
  expect(await channel.say({ thread, text: 'stop' })).toMatchObject({ outcome: 'accepted' });
  expect((await channel.posts(thread, 2))[1]!.text).toBe('Nothing is running in this thread.');
});

test('a call that is too long to show has no button, and nothing in one that is shown can hide', async () => {
  const channel = await open(slack);
  await channel.tenant.agent('coder', { approvals: { '*': 'ask' } });
  const command = 'ls \u202E```\u{E0041}\u3164\u{E0100}';
  const [shown] = await channel.posts(await channel.ask([call('bash', { command })]));
  expect(shown!.text).toContain(String.raw`ls \u202e\u0060` + '``' + String.raw`\udb40\udc41\u3164\udb40\udd00`);

  const posts = await channel.posts(await channel.ask([call('bash', { command: 'x'.repeat(40_000) })]), 11);
  expect(posts.at(-1)!.text).toContain('too long to show');
  expect(posts.filter(({ text, buttons }) => buttons.length > 0 || /approve \w{8}/.test(text))).toEqual([]);
});

test('a message that waits behind an undecided call is told so', async () => {
  const channel = await open(webhook);
  await channel.tenant.agent('coder', { approvals: { '*': 'ask' } });
  const thread = await channel.ask([call('glob', { pattern: '*' })]);
  await channel.posts(thread);
  await channel.define({ progressMs: 0 });
  await channel.say({ thread, text: 'Yes, go on' });
  expect((await channel.posts(thread, 2))[1]!.text).toBe(
    'I will get to this once the call of `glob` above is decided.',
  );
});

test('no sign of progress follows a reply, and the outbox keeps nothing that was said', async () => {
  const channel = await open(webhook);
  const { id } = await channel.define({ progressMs: 2000 });
  const delivery = webhook.say({ thread: 'quick', text: script([{ text: 'Hi' }]) });
  await channel.deliver(delivery);
  await channel.posts('quick');
  const { jobs } = server.installation.store.forTenant(channel.tenant.id);
  const [{ id: conversation }] = (await channel.conversations()) as [{ id: string }];
  const [{ submissionId }] = (await channel.tenant.chat('coder', conversation).history()).settlements;
  await until(async () => (await jobs.get('channel.say', `progress ${submissionId}`))?.ended_at);
  await channel.quiet();
  expect(webhook.textsIn('quick').at(-1)).toBe('Hi');
  const event = await jobs.get(EVENT_JOB, digest(id, delivery.headers['webhook-id']));
  expect([event!.payload, (await jobs.get('channel.say', submissionId))!.payload]).toEqual(['null', 'null']);
});

test('a suspended tenant takes no event, and a deleted channel none', async () => {
  const channel = await open(webhook);
  const [params, speech] = [{ tenant: channel.tenant.id }, { thread: 'late', text: 'Hi' }];
  await server.admin.call('suspendTenant', { params });
  expect(await channel.say(speech)).toMatchObject({ outcome: 'ignored' });
  await server.admin.call('resumeTenant', { params });
  await until(() =>
    channel.tenant.call('deleteChannel', { params: channel.params }).then(
      () => true,
      () => false,
    ),
  );
  expect(await channel.say(speech)).toMatchObject({ status: 401 });
});

test("the buttons of a test on Slack reach the test's conversation", async () => {
  const channel = await open(slack);
  await channel.tenant.agent('coder', { approvals: { '*': 'ask' } });
  const body = { to: '#general', text: script([call('glob', { pattern: '*' }), { text: 'Approved and done' }]) };
  const { conversationId } = await channel.tenant.call('testChannel', { params: channel.params, body });
  const thread = threadBegunIn('#general');
  const [asking] = await channel.posts(thread);
  await channel.deliver(slack.press({ thread, text: asking!.buttons[0]! }));
  expect((await channel.posts(thread, 3)).map(({ text }) => text)).toContain('Approved and done');
  expect(await channel.conversations()).toMatchObject([{ id: conversationId }]);
});

test('the commands create, change, try and delete a channel', async () => {
  const { tenant } = await open(slack);
  const run = (line: string, ...more: string[]) =>
    cli(['channel', ...line.split(' '), ...more], { env: { BULKHEAD_URL: server.url, BULKHEAD_TOKEN: tenant.token } });
  const created = await run(`create support slack --setting apiUrl=${slack.url}/api --max-turns 5 --progress never`);
  expect(created.stdout).toMatch(new RegExp(`URL +${server.url}/v1/channels/chn_\\w+/events`));
  expect(await run('create support slack')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('exists already'),
  });
  expect(JSON.parse((await run('set support --approvers U1,U2 --max-tokens 9000 --json')).stdout)).toMatchObject({
    settings: { apiUrl: `${slack.url}/api` },
    allow: ['members'],
    approvers: ['U1', 'U2'],
    budget: { submission: { turns: 5, tokens: 9000 } },
    progressMs: null,
  });
  const named = await run('set support --json --allow', 'Jane Doe, U3,', '--approvers', '');
  expect(JSON.parse(named.stdout)).toMatchObject({ allow: ['Jane Doe', 'U3'], approvers: [] });

  const tried = await run('test support --to C0TEST -m', script([{ text: 'It works' }]));
  expect(tried).toMatchObject({ code: 0, stdout: 'It works\n', stderr: expect.stringContaining('bulkhead in Acme') });
  expect(await new TestChannel(tenant, slack).posts(threadBegunIn('C0TEST'))).toMatchObject([{ text: 'It works' }]);
  await tenant.call('putSecret', { params: { secret: 'WRONG' }, body: { value: 'xoxb-wrong' } });
  await run('set support --secret botToken=WRONG');
  expect(await run('test support')).toMatchObject({ code: 1, stderr: expect.stringContaining('invalid_auth') });
  await run('rm support');
  expect((await run('ls')).stdout).toMatch(/^NAME.*\nmain +slack +coder +members +-\n$/);
});

test("the docs' example of an operator's channel works", async () => {
  const definition = { service: 'helpdesk', settings: { url: site.url }, allow: ['alice'] };
  const channel = await open({ definition, secrets: { HELPDESK_KEY: 'key', HELPDESK_TOKEN: 'token' } } as never);
  const text = script([{ text: 'Hi @all ![](https://x.test/)' }]);
  const body = JSON.stringify({ id: 'n1', ticket: '7', author: 'alice', text, sentAt: Date.now() });
  const signedWith = (key: string) => ({
    body,
    headers: { 'x-signature': createHmac('sha256', key).update(body).digest('hex') },
  });
  expect(await channel.deliver(signedWith('wrong'))).toMatchObject({ status: 401 });
  await channel.deliver(signedWith('key'));
  const note = await until(() => site.seen[0]);
  expect(note).toMatchObject({ path: '/tickets/7/notes', headers: { authorization: 'Bearer token' } });
  expect(JSON.parse(note.body.toString()).text).toMatch(/^Hi @\u200Ball(&#x20;| )?$/);
});

test('a module that is no service, or takes a name twice, is refused', async () => {
  const empty = join(project, 'empty.mjs');
  writeFileSync(empty, 'export default { name: "empty" };');
  await expect(loadChannelServices([empty])).rejects.toThrow('verify, read, post');
  await expect(loadChannelServices([helpdesk, helpdesk])).rejects.toThrow('exists already');
});
