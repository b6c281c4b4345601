import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { Secrets } from '../src/tenants/secrets.ts';
import { cli, type CliOptions } from './support/cli.ts';
import { MODEL, useServer } from './support/server.ts';
import { scratchFolder } from './support/tree-fixtures.ts';
import { ApiWorkspace, layoutOf } from './support/workspace.ts';

const server = useServer();
const as =
  (token: string) =>
  (line: string, options: CliOptions = {}) =>
    cli(line.split(' '), { ...options, env: { BULKHEAD_URL: server.url, BULKHEAD_TOKEN: token } });
const jsonOf = async (running: ReturnType<typeof cli>) => JSON.parse((await running).stdout);
let admin: ReturnType<typeof as>;
beforeAll(async () => void (admin = as(await server.mint({ admin: true }))));

test('tenant: from creation to deletion', async () => {
  const grants = '--providers virtual,jail --operator-models --allow example.com';
  const created = await jsonOf(
    admin(`tenant create acme ${grants} --limit storage-bytes=1.5Gi --retention auditDays=400 --json`),
  );
  expect(created).toMatchObject({
    providers: ['virtual', 'jail'],
    operatorModels: true,
    network: { allow: ['example.com'] },
  });
  const changed = await jsonOf(
    admin('tenant set acme --limit workspaces=none,monthlyCostUsd=$5 --retention snapshotDays=7d --json'),
  );
  expect(changed).toMatchObject({
    operatorModels: true,
    limits: { storageBytes: 1.5 * 2 ** 30, monthlyCostUsd: 5 },
    retention: { auditDays: 400, snapshotDays: 7 },
  });
  expect(changed.limits.workspaces ?? null).toBeNull();
  expect((await admin('tenant set acme --limit runs=1')).stderr).toContain('It has concurrentRuns');

  expect((await admin('tenant suspend acme')).stdout).toMatch(/STATE +suspended/);
  expect((await admin('tenant ls')).stdout).toMatch(/^ID +STATE.*\nacme +suspended .*virtual,jail\ndefault +active/);
  expect(await jsonOf(admin('tenant resume acme --json'))).toMatchObject({ state: 'active' });

  expect(await admin('tenant delete acme', { stdin: 'acme\n' })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('--yes'),
  });
  expect(await admin('tenant delete acme --yes')).toMatchObject({ code: 0, stdout: 'acme\n' });
  expect(await jsonOf(admin('tenant show acme --json'))).toMatchObject({ error: { type: 'tenant_not_found' } });
  expect((await admin('audit --admin --tenant acme --since 1h -n 2')).stdout).toMatch(
    /^TIME.*\n\S+ +acme +tenant.delete +acme +succeeded +admin .*\n.*tenant.resume.*\n$/,
  );
});

test('tenant export: writes a private file, overwrites none, and fails if the archive lacks something', async () => {
  const [tenant, cwd] = [await server.tenant(), scratchFolder()];
  const workspace = await ApiWorkspace.create(tenant, { provider: 'local' });
  await workspace.write('file', 'kept');
  expect(await admin(`tenant export ${tenant.id} -o all.tgz`, { cwd })).toMatchObject({ code: 0, stdout: 'all.tgz\n' });
  expect(layoutOf(readFileSync(join(cwd, 'all.tgz')))[`workspaces/${workspace.id}/files/file`].bytes.toString()).toBe(
    'kept',
  );
  expect(statSync(join(cwd, 'all.tgz')).mode & 0o777).toBe(0o600);
  expect((await admin(`tenant export ${tenant.id} -o all.tgz`, { cwd })).stderr).toContain('exists');
  await workspace.sh('rm -r "$PWD"');
  expect(await admin(`tenant export ${tenant.id}`, { cwd })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(workspace.id),
  });
  expect(readdirSync(cwd)).toEqual(['all.tgz', `${tenant.id}.tar.gz`]);
});

test('secret: takes a value from stdin or a file, and never shows it', async () => {
  const [tenant, cwd] = [await server.tenant({ providers: [] }), scratchFolder()];
  const own = as(tenant.token);
  const key = '-----BEGIN KEY-----\nbWFya2Vy\n-----END KEY-----\n';
  writeFileSync(join(cwd, 'key.pem'), key);
  const results = [
    await own('secret set TOKEN --host api.example.com --header x-api-key', { stdin: '\uFEFFmarker one\r\n' }),
    await own('secret set KEY --file key.pem', { cwd }),
    await own('secret ls'),
  ];
  expect(results[2]!.stdout).toMatch(/\nKEY .*\nTOKEN .* api.example.com +x-api-key\n$/);
  expect(JSON.stringify(results)).not.toMatch(/marker|bWFya2Vy/);
  const { store, vault } = server.installation;
  const stored = await new Secrets(store, vault).open(tenant.id, ['TOKEN', 'KEY']);
  expect(Object.fromEntries(stored)).toMatchObject({ TOKEN: { value: 'marker one' }, KEY: { value: key } });
  expect((await own('secret set TOKEN', { stdin: '\n' })).stderr).toContain('empty');
  await own('secret rm TOKEN');
  expect(await jsonOf(own('audit --target TOKEN --json'))).toMatchObject([
    { action: 'secret.delete' },
    { action: 'secret.set' },
  ]);
});

test('agent: takes JSON and YAML as people save them, and what it shows', async () => {
  const tenant = await server.tenant({ providers: ['virtual'] });
  const own = as(tenant.token);
  const definition = { model: MODEL, instructions: 'Be brief.\nSay: "no".\n', approvals: { bash: 'ask' } };
  const files = [
    `\uFEFF${JSON.stringify(definition, null, '\t')
      .replaceAll('\n', '\r\n')
      .replace(/\r\n}$/, ',\r\n}')}`,
    `\uFEFF---\r\n# Ours\r\nmodel: ${MODEL}\r\ninstructions: |\r\n  Be brief.\r\n  Say: "no".\r\napprovals: {bash: ask}\r\n`,
  ];
  for (const stdin of files)
    expect(await jsonOf(own('agent set helper - --json', { stdin }))).toMatchObject(definition);
  const shown = (await own('agent show helper')).stdout;
  expect(await jsonOf(own('agent set copy - --json', { stdin: shown }))).toMatchObject(definition);
  expect((await own('agent set bad -', { stdin: 'model: a\nmodel: b\n' })).stderr).toMatch(
    /unique at line 2, column 1\.\n$/,
  );
  await own('agent rm helper');
  expect((await own('agent ls')).stdout).toMatch(
    /^NAME .*\ncoder .*\ncopy +openai-compatible\/scripted +virtual .*\n$/,
  );
});
