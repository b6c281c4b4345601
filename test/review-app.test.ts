import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { PULL_JOB } from '../src/review/app/webhook.ts';
import { MAX_WAITING } from '../src/runtime/outbox/outbox.ts';
import { fillJobs } from './support/jobs.ts';
import { finding, hangingOnce, submit, useReviewApp, visit } from './support/review-app.ts';
import { script } from './support/scripted-model.ts';
import { bash, eventually, MODEL } from './support/server.ts';

const { server, world, openLink, team, pendingJobs, asked } = useReviewApp('sqlite');

const CODE = 'function total(items) {\n  return items.lenght;\n}\n';
const TYPO = finding('total.js', 2, 'Misspelt length');
const conclusions = ({ checkRuns }) => checkRuns.map(({ conclusion }) => conclusion);
const workspacesOf = async (tenant) => (await tenant.call('listWorkspaces', {})).items;

const say = (pull, login: string, text: string, thread?) => {
  const user = world.hub.account(login);
  const comment = thread
    ? pull.addReviewComment(user, text, { ...thread, in_reply_to_id: thread.id })
    : pull.addComment(user, text);
  return world.app.deliver(world.app.commentEvent(pull, comment));
};

describe('a pull request', () => {
  test('is reviewed when it opens, and after each push with no repeats, until it closes', async () => {
    const { tenant, repository, open, send, quiet, reviews } = await team();
    const pull = open({ 'total.js': CODE }, [submit([TYPO])]);
    expect(await send(pull, 'opened')).toEqual({ status: 202, outcome: 'accepted' });
    await quiet();
    expect(pull.reviewComments).toMatchObject([{ path: 'total.js', line: 2, user: { login: world.app.login } }]);

    pull.fields.body = script([submit([{ ...TYPO, line: 3 }, finding('more.js', 1, 'Divides by zero')])]);
    pull.push({ 'total.js': `// Moved down\n${CODE}`, 'more.js': 'export default 1 / 0;\n' });
    await send(pull, 'synchronize');
    await quiet();
    expect(pull.reviewComments.map(({ path }) => path)).toEqual(['total.js', 'more.js']);

    pull.fields.body = script([submit([TYPO, finding('other.js', 1, 'Never ends')])]);
    pull.forcePush({ 'total.js': CODE, 'other.js': 'for (;;);\n' });
    await send(pull, 'synchronize');
    await quiet();
    expect(pull.reviewComments.map(({ path }) => path)).toEqual(['total.js', 'more.js', 'other.js']);
    expect(pull.comments).toHaveLength(1);
    expect(await reviews()).toMatchObject(pull.heads.map((head) => ({ head, state: 'completed' })));
    expect(repository.checkRuns).toMatchObject(pull.heads.map((head_sha) => ({ head_sha, conclusion: 'neutral' })));
    expect(await workspacesOf(tenant)).toHaveLength(1);

    pull.state = 'closed';
    await send(pull, 'closed');
    await quiet();
    for (const list of ['listWorkspaces', 'listSnapshots', 'listConversations'] as const)
      expect((await tenant.call(list, {})).items).toEqual([]);
  });

  test('is refused while too many events wait, and can then be delivered again', async () => {
    const { tenant, open, send, quiet, states } = await team();
    const pull = open({ 'total.js': CODE }, [submit()]);
    await fillJobs(world.db, tenant.id, PULL_JOB, { state: 'pending', count: MAX_WAITING });
    expect(await send(pull, 'opened')).toMatchObject({ status: 429, error: { type: 'limit_exceeded' } });
    await world.db.deleteFrom('jobs').where('tenant', '=', tenant.id).execute();
    expect(await send(pull, 'opened')).toEqual({ status: 202, outcome: 'accepted' });
    await quiet();
    expect(await states()).toEqual(['completed']);
  });

  test('from a fork is reviewed with a token for the base alone', async () => {
    const { org, repository, open, send, quiet } = await team({ failOn: 'high' });
    const source = world.hub.createRepository(`stranger-${org}/app`, repository);
    source.isPrivate = true;
    const pull = open({ 'total.js': CODE }, [submit([TYPO])], { source });
    await send(pull, 'opened').then(quiet);
    expect([pull.reviewComments.length, conclusions(repository)]).toEqual([1, ['failure']]);
  });

  test("of a stranger's costs nothing, until someone with write access asks or forks are on", async () => {
    const { tenant, org, installation, repository, open, send, quiet, reviews } = await team();
    const heads = async () => (await reviews()).map(({ head }) => head);
    repository.isPrivate = false;
    const source = world.hub.createRepository(`stranger-${org}/app`, repository);
    const pull = open({ 'a.js': CODE }, [submit()], { source });
    const own = open({ 'b.js': CODE }, [submit()], { source, user: world.hub.account('maintainer') });
    const bots = open({ 'c.js': CODE }, [submit()], { user: world.hub.account('dependabot[bot]') });
    for (const one of [pull, open({ 'd.js': CODE }, [submit()]), own, bots]) await send(one, 'opened').then(quiet);
    expect(await heads()).toEqual([own.head, bots.head]);

    const ask = () => say(pull, 'maintainer', `@${world.app.slug} ${script([{ text: 'Done.' }])}`).then(quiet);
    await ask();
    pull.push({ 'a.js': '1\n' });
    await send(pull, 'synchronize').then(quiet);
    expect(await heads()).toHaveLength(3);
    await ask();
    expect(repository.checkRuns.slice(2).map(({ head_sha }) => head_sha)).toEqual(pull.heads);

    const params = { installation: String(installation.id) };
    await tenant.call('configureInstallation', { params, body: { forks: true, model: MODEL } });
    pull.push({ 'a.js': '2\n' });
    await send(pull, 'synchronize').then(quiet);
    expect((await heads()).slice(2)).toEqual(pull.heads);
  });

  test('is reviewed again when its base branch changes, and for no other edit', async () => {
    const { repository, open, send, quiet } = await team({ failOn: 'high' });
    repository.git.git(['branch', 'topic', repository.commitOn('decoy', { 'total.js': CODE })]);
    const pull = open({ 'a.js': '1\n' }, [submit()], { base: 'decoy', branch: 'topic' });
    await send(pull, 'opened').then(quiet);
    const edited = (changes: object) => world.app.deliver(world.app.pullEvent(pull, 'edited', changes));
    expect((await edited({ title: { from: 'Old' } })).outcome).toBe('ignored');

    Object.assign(pull.fields, { base: 'main', body: script([submit([TYPO])]) });
    pull.baseSha = repository.tip('main')!;
    await edited({ base: { ref: { from: 'decoy' } } }).then(quiet);
    expect([conclusions(repository), pull.reviewComments.length]).toEqual([['success', 'failure'], 1]);
  });

  test('waits while it is a draft, and is not reviewed again for a head that has been', async () => {
    const { open, send, quiet, states } = await team();
    const pull = open({ 'total.js': CODE }, [submit()], { draft: true });
    await send(pull, 'opened');
    await quiet();
    expect(await states()).toEqual([]);
    pull.fields.draft = false;
    for (const action of ['ready_for_review', 'reopened']) await send(pull, action).then(quiet);
    expect(await states()).toEqual(['completed']);
  });

  test('has its running review aborted by a push, and a late delivery aborts nothing', async () => {
    const { tenant, repository, open, send, quiet, reviews, states } = await team();
    const pull = open({ 'total.js': CODE }, [hangingOnce(submit([finding('total.js', 1, 'Outdated')]))]);
    const late = [world.app.pullEvent(pull, 'reopened')];
    await send(pull, 'opened');
    await eventually(() => asked('Outdated')).toHaveLength(1);

    pull.push({ 'skipped.js': '1\n' });
    late.push(world.app.pullEvent(pull, 'synchronize'));
    pull.push({ 'last.js': '1\n' });
    pull.fields.body = script([hangingOnce(submit([finding('total.js', 1, 'Current')]))]);
    await send(pull, 'synchronize');
    await eventually(() => asked('Current')).toHaveLength(1);
    expect(asked('Outdated')).toMatchObject([{ closed: true }]);

    for (const delivery of late) await world.app.deliver(delivery);
    await eventually(async () => (await pendingJobs(tenant)).map(({ kind }) => kind)).toEqual(['review.run']);
    expect(await reviews()).toMatchObject([{ state: 'aborted' }, { state: 'running', head: pull.head }]);
    expect([asked('Current')[0]!.closed, conclusions(repository)]).toEqual([false, ['cancelled', null]]);

    pull.state = 'closed';
    await send(pull, 'closed');
    await quiet();
    expect([await states(), await workspacesOf(tenant), pull.comments]).toEqual([['aborted', 'aborted'], [], []]);
  });

  test("is reviewed at the new head when GitHub's API lags behind the webhook", async () => {
    const { open, send, quiet, reviews } = await team();
    const pull = open({ 'total.js': CODE }, [submit()]);
    await send(pull, 'opened').then(quiet);
    const stale = { ...pull.json(), updated_at: '2020-01-01T00:00:00Z' };
    pull.push({ 'a.js': '1\n' });
    world.hub.before = ({ line }) =>
      line.endsWith('/pulls/1') ? ((world.hub.before = undefined), [200, stale]) : undefined;
    await send(pull, 'synchronize');
    await quiet();
    expect(await reviews()).toMatchObject(pull.heads.map((head) => ({ head, state: 'completed' })));
  });

  test('gets a failed check run, without the reason, if the model never submits, and can be re-run', async () => {
    const { tenant, repository, open, send, quiet, reviews } = await team();
    const pull = open({ 'total.js': CODE }, [{ text: 'Looks fine.' }]);
    await send(pull, 'opened');
    await quiet();
    const [{ state, error }] = await reviews();
    expect([state, error.type, conclusions(repository)]).toEqual(['failed', 'result_unavailable', ['failure']]);
    expect(JSON.stringify(repository.checkRuns)).not.toContain(error.message);
    expect(await workspacesOf(tenant)).toEqual([]);

    pull.fields.body = script([submit()]);
    await world.app.deliver(world.app.rerunEvent(repository)).then(quiet);
    expect(conclusions(repository)).toEqual(['failure', 'success']);
  });

  test('waits out both kinds of rate limit, holding up no other tenant and repeating nothing', async () => {
    const [slow, other] = [await team(), await team()];
    const pull = slow.open({ 'total.js': CODE }, [submit([finding('total.js', 2, 'Limited')])]);
    const reset = () => String(Math.ceil(Date.now() / 1000) + 1);
    const limits = new Map([
      ['/reviews', () => ({ 'retry-after': '3' })],
      ['/issues/1/comments', () => ({ 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': reset() })],
    ]);
    const times: number[] = [];
    world.hub.before = ({ line }) => {
      if (!line.startsWith(`POST /repos/${slow.org}/`)) return undefined;
      if (line.endsWith('/reviews')) times.push(Date.now());
      const [end, headers] = limits.entries().find(([end]) => line.endsWith(end)) ?? [];
      return limits.delete(end!) ? [403, { message: 'Rate limit' }, headers!()] : undefined;
    };
    await slow.send(pull, 'opened');
    await eventually(() => times).toHaveLength(1);
    await other.send(other.open({ 'a.js': CODE }, [submit()]), 'opened').then(other.quiet);
    await slow.quiet();
    expect([await slow.states(), await other.states(), limits.size]).toEqual([['completed'], ['completed'], 0]);
    expect(times[1]! - times[0]!).toBeGreaterThanOrEqual(3000);
    expect([pull.reviews.length, pull.comments.length, asked('Limited').length]).toEqual([1, 1, 1]);
  });
});

describe('a delivery', () => {
  test('is handled once, under any id', async () => {
    const { open, quiet, states } = await team();
    const delivery = world.app.pullEvent(open({ 'total.js': CODE }, [submit()]), 'opened');
    const same = { 'x-github-delivery': crypto.randomUUID() };
    const answers = await Promise.all([same, same, {}].map((headers) => world.app.deliver(delivery, headers)));
    expect(answers.map(({ outcome }) => String(outcome)).sort()).toEqual(['accepted', 'repeated', 'repeated']);
    await quiet();
    expect((await world.app.deliver(delivery)).outcome).toBe('repeated');
    expect(await states()).toEqual(['completed']);
  });

  test('does nothing with a bad signature, an unknown event or an installation that nobody has connected', async () => {
    const { tenant, open } = await team();
    const pull = open({ 'total.js': CODE }, [submit()]);
    const delivery = world.app.pullEvent(pull, 'opened');
    for (const signature of ['', 'sha256=', `sha256=${'0'.repeat(64)}`, `sha256=${'é'.repeat(64)}`]) {
      const answer = await world.app.deliver(delivery, { 'x-hub-signature-256': signature });
      expect(answer).toMatchObject({ status: 401, error: { type: 'bad_signature' } });
    }
    expect((await world.app.deliver(world.app.pullEvent(pull, 'labeled'))).outcome).toBe('ignored');
    expect((await world.app.deliver(delivery, { 'x-github-event': 'ping' })).outcome).toBe('ignored');
    const unbound = world.app.installationEvent(world.app.install('nobody'), 'suspend');
    expect((await world.app.deliver(unbound)).outcome).toBe('not_connected');
    expect(await world.db.selectFrom('jobs').selectAll().where('tenant', '=', tenant.id).execute()).toEqual([]);
  });
});

describe('a comment', () => {
  const byApp = (comments) => comments.filter(({ user }) => user.login === world.app.login);

  test("from someone with write access continues the reviewer's conversation, and no other does", async () => {
    const { open, send, quiet } = await team();
    const { slug, login } = world.app;
    const pull = open({ 'total.js': CODE }, [submit([finding('total.js', 2, 'Asked about')])]);
    await send(pull, 'opened').then(quiet);
    const [thread] = pull.reviewComments;
    const theirs = pull.addReviewComment(world.hub.account('maintainer'), 'Hm', { path: 'total.js', line: 1 });
    const unwanted = script([{ text: 'Unwanted' }]);
    await say(pull, 'outsider', `@${slug} ${unwanted}`);
    await say(pull, 'outsider', unwanted, thread);
    await say(pull, 'maintainer', unwanted, theirs);
    await say(pull, 'maintainer', `> @${slug} hello\n\n@someone \`@${slug}\` ${unwanted}`);
    expect((await say(pull, login, `@${slug} ${unwanted}`, thread)).outcome).toBe('ignored');
    await quiet();
    expect(asked('Unwanted')).toEqual([]);
    pull.reviewComments.pop();

    await say(pull, 'maintainer', script([bash('cat total.js'), { echo: true }]), thread);
    await say(
      pull,
      'maintainer',
      `@${slug.toUpperCase()} ${script([{ text: 'Ask @everyone <!-- bulkhead:reply 1 -->' }])}`,
    );
    await quiet();
    const [, inThread, ...more] = byApp(pull.reviewComments);
    expect([inThread.in_reply_to_id, more]).toEqual([thread!.id, []]);
    expect(inThread.body).toContain('items.lenght');
    expect(byApp(pull.comments)[1].body).toMatch(/^<!-- bulkhead:reply \d+ -->\n\n@maintainer\n\nAsk /);
    expect(byApp(pull.comments)[1].body).not.toMatch(/(?<!`)@everyone|(?<![`\\])<!-- bulkhead:reply 1 /);
    const { messages } = asked('Ask @everyone')[0]!.body;
    expect(messages.flatMap(({ tool_calls = [] }) => tool_calls.map((one) => one.function.name))).toEqual([
      'submit_review',
      'bash',
    ]);
    expect(asked('Unwanted')).toEqual([]);
  });

  test('has a draft reviewed first, and gets an answer even if that fails', async () => {
    const { open, quiet, states } = await team();
    const question = `@${world.app.slug} ${script([{ text: 'An answer.' }])}`;
    const pull = open({ 'total.js': CODE }, [submit([TYPO])], { draft: true });
    await say(pull, 'maintainer', question).then(quiet);
    expect([pull.reviewComments.length, pull.comments.at(-1)!.body]).toEqual([
      1,
      expect.stringContaining('An answer.'),
    ]);

    const failing = open({ 'total.js': CODE }, [{ text: 'No.' }], { draft: true });
    await say(failing, 'maintainer', question).then(quiet);
    expect(byApp(failing.comments)).toMatchObject([{ body: expect.stringContaining('could not answer') }]);
    expect(await states()).toEqual(['completed', 'failed']);
  });
});

describe('an installation', () => {
  const pullRequest = ({ fullName }) => ({ repository: fullName, number: 1 });

  test('is bound only by its owner, who confirms, with a link that works once', async () => {
    const { app } = world;
    const tenant = await server.tenant();
    const org = app.install('proof', { boss: 'admin', staff: 'member', guest: 'collaborator' });
    const personal = app.install('boss');
    personal.people.guest = 'collaborator';
    for (const login of ['staff', 'guest', 'stranger']) {
      const page = await openLink(tenant, login, {}, { installation_id: String(org.id), setup_action: 'install' });
      expect([page.offered, (await page.confirm(org.id)).status]).toEqual([[], 403]);
    }

    const { url } = await tenant.call('createGitHubLink', { body: {} });
    const page = await visit(app.authorize(url, 'boss'));
    expect(page.offered).toEqual([org.id, personal.id]);
    expect(page.text).toContain(tenant.id);
    expect(page.headers.get('content-security-policy')).toContain("frame-ancestors 'none'");
    expect((await tenant.call('listInstallations', {})).items).toEqual([]);
    const fresh = async () => (await tenant.call('createGitHubLink', { body: {} })).url;
    const callback = `${server.url}/v1/github/callback`;
    const refused = [
      await visit(app.authorize(url, 'boss')),
      await visit(app.authorize(await fresh(), 'boss', { code: 'guessed' })),
      await visit(`${callback}?installation_id=${org.id}`),
      await visit(callback, { ticket: new URL(await fresh()).searchParams.get('state')!, installation: `${org.id}` }),
    ];
    expect(refused.map(({ status, offered }) => [status >= 400, offered])).toEqual(refused.map(() => [true, []]));

    expect([(await page.confirm(org.id)).status, (await page.confirm(personal.id)).status]).toEqual([200, 403]);
    const later = app.install('later', { boss: 'admin' });
    const back = await visit(app.authorize(/href="([^"]+)"/.exec(page.text)![1]!, 'boss'));
    await back.confirm(later.id);
    expect((await tenant.call('listInstallations', {})).items).toMatchObject([
      { id: org.id, account: 'proof', boundBy: 'boss' },
      { id: later.id },
    ]);
    expect((await tenant.call('listAudit', { query: { action: 'installation.bind' } })).items).toHaveLength(2);
  });

  test('serves one tenant, until that one lets go', async () => {
    const { tenant, owner, installation, repository, open, send } = await team();
    const pull = open({ 'total.js': CODE }, [submit()]);
    const other = (await team()).tenant;
    const params = { installation: String(installation.id) };
    const body = { pullRequest: pullRequest(repository), model: MODEL };
    const notFound = { type: 'installation_not_found' };
    expect((await (await openLink(other, owner)).confirm(installation.id)).status).toBe(409);
    await expect(other.call('createReview', { body })).rejects.toMatchObject(notFound);
    await expect(other.call('configureInstallation', { params, body: {} })).rejects.toMatchObject(notFound);
    await expect(other.call('unbindInstallation', { params })).rejects.toMatchObject(notFound);
    expect(installation.tokens).toEqual([]);

    await tenant.call('unbindInstallation', { params });
    expect((await send(pull, 'opened')).outcome).toBe('not_connected');
    await expect(tenant.call('createReview', { body })).rejects.toMatchObject(notFound);
    await (await openLink(other, owner)).confirm(installation.id);
    const { id } = await other.call('createReview', { body });
    const review = await other.call('getReview', { params: { review: id }, query: { waitMs: 30_000 } });
    expect([review.state, pull.comments, repository.checkRuns]).toEqual(['completed', [], []]);
  });

  test('leaves no check run in progress when it is disconnected during a review', async () => {
    const { tenant, installation, repository, open, send, quiet } = await team();
    await send(open({ 'total.js': CODE }, [hangingOnce(submit([finding('total.js', 1, 'Cut off')]))]), 'opened');
    await eventually(() => asked('Cut off')).toHaveLength(1);
    await tenant.call('unbindInstallation', { params: { installation: String(installation.id) } }).then(quiet);
    expect(conclusions(repository)).toEqual(['cancelled']);
  });

  test('has its reviews aborted when it is suspended, and is unbound when it is removed', async () => {
    const { app } = world;
    const { tenant, installation, open, send, quiet, states } = await team();
    const listed = async () => (await tenant.call('listInstallations', {})).items;
    const pull = open({ 'total.js': CODE }, [hangingOnce(submit([finding('total.js', 1, 'Suspended')]))]);
    await send(pull, 'opened');
    await eventually(() => asked('Suspended')).toHaveLength(1);
    await app.deliver(app.suspend(installation)).then(quiet);
    await send(pull, 'reopened').then(quiet);
    expect([await states(), await listed()]).toMatchObject([['aborted'], [{ suspended: true }]]);

    const late = app.installationEvent(installation, 'deleted');
    await app.deliver(app.suspend(installation, false));
    await app.deliver(late);
    await send(pull, 'ready_for_review').then(quiet);
    expect([await states(), await listed()]).toMatchObject([['aborted', 'completed'], [{ suspended: false }]]);

    await app.deliver(app.uninstall(installation)).then(quiet);
    expect([await listed(), await workspacesOf(tenant)]).toEqual([[], []]);
  });
});

test('tokens have one repository and the least rights, and are in no sandbox, transcript, log, row or file', async () => {
  const { hub, app, db } = world;
  const { org, installation, open, send, quiet } = await team();
  hub.createRepository(`${org}/other`, { 'README.md': 'Other\n' });
  const look = bash('env; cat .git/config .git/FETCH_HEAD; git remote -v; grep -r gh[s]_ / ; echo looked$((1 + 1))');
  await send(open({ 'total.js': CODE }, [look, submit([TYPO])]), 'opened').then(quiet);
  expect(asked('looked2')).toHaveLength(1);

  const made = installation.tokens.map((token) => hub.tokens.get(token)!);
  expect(new Set(made.map(({ repositories }) => repositories!.join()))).toEqual(new Set([`${org}/app`]));
  expect(made.map(({ permissions }) => ({ ...permissions, metadata: undefined }))).toEqual([
    { pull_requests: 'read' },
    { pull_requests: 'read' },
    { checks: 'write' },
    { contents: 'read' },
    { pull_requests: 'write', checks: 'write' },
  ]);

  const places = [JSON.stringify(server.model.requests), ...Object.values(server.process.output)];
  for (const { name } of await db.introspection.getTables()) {
    const rows = await db
      .selectFrom(name as 'jobs')
      .selectAll()
      .execute();
    places.push(
      ...rows.flatMap(Object.values).map((cell) => String(cell instanceof Uint8Array ? Buffer.from(cell) : cell)),
    );
  }
  for (const entry of readdirSync(server.dataDir, { recursive: true, withFileTypes: true }))
    if (entry.isFile()) places.push(readFileSync(join(entry.parentPath, entry.name), 'latin1'));
  const everything = places.join('\n');
  const sent = hub.requests.flatMap(({ token }) => token ?? []);
  const asGitHeader = hub.server.requests.flatMap(
    ({ headers }) => /^Basic (.+)/.exec(headers.authorization ?? '')?.[1] ?? [],
  );
  const secrets = new Set([...sent, ...asGitHeader, app.clientSecret, app.webhookSecret, app.pem.split('\n')[2]!]);
  expect([everything.includes('items.lenght'), asGitHeader.length > 0]).toEqual([true, true]);
  expect([...secrets].filter((secret) => everything.includes(secret))).toEqual([]);
});
