import { afterAll, afterEach, expect, test } from 'vitest';
import { inSeconds } from '../../../test/emulators/github/access.ts';
import { READ, startGitHub } from '../../../test/emulators/github/index.ts';
import { createAddressGuard } from '../../platform/address-guard.ts';
import { GitHub, type GitHubOptions } from './client.ts';
import { getPull } from './pulls.ts';

const hub = await startGitHub();
const repository = hub.createRepository('acme/app', { 'a.txt': 'one\n' });
const pull = hub.openPull(repository, { 'a.txt': 'two\n' });
const address = { repository: 'acme/app', number: 1 };
const comments = '/repos/acme/app/issues/1/comments';
const client = (options: Partial<GitHubOptions> = {}) =>
  new GitHub({ apiUrl: hub.apiUrl, token: hub.issueToken(), fetch, ...options });
const statuses = () => hub.requests.map(({ status }) => status);

afterAll(() => hub.close());
afterEach(() => {
  hub.before = hub.after = undefined;
  hub.requests.length = pull.comments.length = 0;
  Object.assign(hub.secondaryLimit, { writes: 80, windowMs: 60_000, sendsRetryAfter: true });
});

test('reads every page of a list', async () => {
  for (let at = 0; at < 250; at++) pull.addComment(hub.account('someone'), `Comment ${at}`);
  expect(await client().list(comments)).toEqual(pull.comments);
  expect(statuses()).toEqual([200, 200, 200]);
});

test('knows the account of a token that may not ask for /user', async () => {
  await expect(client().request('GET', '/user')).rejects.toMatchObject({ status: 403 });
  expect(await client().accountId()).toBe(hub.account('github-actions[bot]').id);
});

test('waits for the primary rate limit, or says how long that would take', async () => {
  const spent = (seconds: number) => hub.issueToken('a', READ, { remaining: 0, resetsAt: inSeconds(seconds) });
  const refused = await getPull(client({ token: spent(3000) }), address).catch((error) => error);
  expect(refused.type).toBe('github_rate_limited');
  expect(refused.retryAfterMs / 1000).toBeCloseTo(3000, -2);
  expect(await getPull(client({ token: spent(1) }), address)).toMatchObject({ head: { sha: pull.head } });
  expect(statuses().length).toBeLessThanOrEqual(3);
});

test('waits for the secondary rate limit, and for a minute if it is not told how long', async () => {
  const github = client({ token: hub.issueToken('b'), maxWaitMs: 5000 });
  Object.assign(hub.secondaryLimit, { writes: 0, windowMs: 1000 });
  hub.after = () => void (hub.secondaryLimit.writes = 1);
  const started = Date.now();
  await github.request('POST', comments, { body: 'One' });
  expect(Date.now() - started).toBeGreaterThanOrEqual(990);
  expect(statuses()).toEqual([403, 201]);
  Object.assign(hub.secondaryLimit, { windowMs: 60_000, sendsRetryAfter: false });
  await expect(github.request('POST', comments, { body: 'Two' })).rejects.toMatchObject({ retryAfterMs: 60_000 });
});

test('an abort ends a wait', async () => {
  const stop = new AbortController();
  const token = hub.issueToken('c', READ, { remaining: 0, resetsAt: inSeconds(200) });
  hub.after = () => void setTimeout(() => stop.abort(new Error('Stopped')), 50);
  await expect(getPull(client({ token, signal: stop.signal }), address)).rejects.toThrow('Stopped');
});

test('repeats a read that fails, but not a POST whose outcome is unknown', async () => {
  hub.before = () => (hub.requests.length === 1 ? [502, 'Bad gateway'] : undefined);
  await getPull(client(), address);
  expect(statuses()).toEqual([502, 200]);
  hub.after = () => 'drop';
  await expect(client().request('POST', comments, { body: 'One' })).rejects.toMatchObject({
    type: 'github_unavailable',
  });
  expect(pull.comments).toHaveLength(1);
});

test('names the permission that is missing', async () => {
  const posted = client({ token: hub.issueToken('d', READ) }).request('POST', comments, { body: 'One' });
  await expect(posted).rejects.toMatchObject({ type: 'github_refused', details: expect.stringContaining('=write') });
});

test('follows a renamed repository with the same method, but not to another origin', async () => {
  const other = await startGitHub();
  let location = hub.apiUrl + comments;
  hub.before = ({ line }) => (line.includes('/old/') ? [301, {}, { location }] : undefined);
  const post = () => client().request('POST', '/repos/acme/old/issues/1/comments', { body: 'One' });
  await post();
  expect(pull.comments).toHaveLength(1);
  location = other.apiUrl + comments;
  await expect(post()).rejects.toMatchObject({ status: 301 });
  expect(other.requests).toEqual([]);
  await other.close();
});

test('works behind the address guard', async () => {
  const guarded = (...allowPrivateHosts: string[]) => {
    const guard = createAddressGuard({ allowPrivateHosts });
    return getPull(client({ fetch: (url, init) => guard.fetch(url, init) }), address);
  };
  await expect(guarded()).rejects.toMatchObject({ type: 'address_refused' });
  expect(await guarded(hub.server.host)).toMatchObject({ number: 1 });
});

test.each(['acme/..', 'acme/app/pulls', 'acme', 'acme/app?x'])('refuses the repository name %s', (name) => {
  expect(() => getPull(client(), { repository: name, number: 1 })).toThrow('owner/name');
});
