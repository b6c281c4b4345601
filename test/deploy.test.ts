import { execFile, spawn } from 'node:child_process';
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join, matchesGlob, resolve } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { findOnPath } from '../bin/programs.js';
import { readConfig } from '../src/control-plane/config.ts';
import { freePort, isRoot, obtain, obtainProgram } from './support/programs.ts';
import { eventually } from './support/server.ts';

const PROJECT = join(import.meta.dirname, '..');
const run = promisify(execFile);
const read = (path) => readFileSync(join(PROJECT, path), 'utf8');

const tini = await obtainProgram('tini');
// Root's own Node may be in a folder that no other user can read.
const nodeFolder = await obtain('nodejs=24', isRoot ? [] : [process.execPath]);
const compose = await obtainProgram('docker-compose');
const kubectl = await obtainProgram('kubectl', 'kubernetes-client');
const apiServer = await obtainProgram('kube-apiserver', 'kubernetes-server');
const etcd = await obtainProgram('etcd');
const [systemdAnalyze] = findOnPath('systemd-analyze');
if (!systemdAnalyze) console.warn('\nSKIPPING the test that needs systemd-analyze.\n');

const isKeptFromImage = (path) =>
  read('.dockerignore')
    .trim()
    .split('\n')
    .some((pattern) => matchesGlob(path, pattern));

function scratch() {
  const folder = mkdtempSync(join(tmpdir(), 'bulkhead-deploy-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));
  return folder;
}

function start(program, args, options = {}) {
  const child = spawn(program, args, { stdio: 'ignore', detached: true, ...options });
  const exited = once(child, 'exit');
  onTestFinished(async () => {
    if (child.exitCode === null && child.signalCode === null) process.kill(-child.pid!, 'SIGKILL');
    await exited;
  });
  return child;
}

/** Carries out the Dockerfile with `root` in place of `/`, on this machine's programs in place of the base image's. */
async function buildImage(root) {
  const rooted = (text) => text.replaceAll(/(?<=^|[ =])\/(?=source|opt|data|usr\/local)/g, `${root}/`);
  const inContext = (path) => !isKeptFromImage(path.slice(PROJECT.length + 1));
  const PATH = [join(root, 'usr/local/bin'), nodeFolder, join(tini!, '..'), process.env.PATH].join(delimiter);
  mkdirSync(join(root, 'usr/local/bin'), { recursive: true });
  const image = { cwd: root, env: { PATH } };
  const steps = {
    WORKDIR: (path) => mkdirSync((image.cwd = path), { recursive: true }),
    COPY(text) {
      const [to, ...from] = text.replace('--from=build ', '').split(' ').reverse();
      for (const path of from) {
        const target = resolve(image.cwd, to, to.endsWith('/') ? path : '');
        const filter = path.startsWith(root) ? undefined : inContext;
        cpSync(resolve(PROJECT, path), target, { recursive: true, verbatimSymlinks: true, filter });
      }
    },
    async RUN(command) {
      if (command.startsWith('apt-get')) return;
      const asAllowed = isRoot ? command : command.replace(/-o \d+ -g \d+/, '');
      await run('sh', ['-c', asAllowed], { cwd: image.cwd, env: { ...process.env, NODE_ENV: '', ...image.env } });
    },
    ENV: (text) => Object.assign(image.env, Object.fromEntries(text.split(' ').map((pair) => pair.split('=')))),
  };
  for (const line of read('Dockerfile')
    .replaceAll(/ *\\\n */g, ' ')
    .match(/^[A-Z].*/gm)!) {
    const [, name, text] = /^(\w+) (.*)/.exec(line)!;
    if (steps[name]) await steps[name](rooted(text));
    else image[name] = text;
  }
  rmSync(join(root, 'source'), { recursive: true });
  return image;
}

test.skipIf(!tini || !nodeFolder)(
  'the Dockerfile’s steps give a server that works as its user',
  { timeout: 600_000 },
  async () => {
    const root = scratch();
    chmodSync(root, 0o755);
    const image = await buildImage(root);
    expect(existsSync(join(root, 'opt/bulkhead/node_modules/vitest'))).toBe(false);
    const [uid, gid] = image.USER.split(':').map(Number);
    expect(uid).toBeGreaterThan(0);

    const PORT = String(await freePort());
    const env = { ...image.env, PORT, BULKHEAD_HOST: '127.0.0.1', TINI_SUBREAPER: '1' };
    const inside = { cwd: image.cwd, env, ...(isRoot && { uid, gid }) };
    const [checker, ...checkArgs] = JSON.parse(image.HEALTHCHECK.split(' CMD ')[1]);
    const isHealthy = () =>
      run(checker, checkArgs, inside).then(
        () => true,
        () => false,
      );
    expect(await isHealthy()).toBe(false);

    const [init, ...args] = [...JSON.parse(image.ENTRYPOINT), ...JSON.parse(image.CMD)];
    const server = start(init, args, inside);
    await eventually(isHealthy).toBe(true);
    const token = (await run('bulkhead', ['token', '--tenant', 'default'], inside)).stdout.trim();
    const send = ['send', '--url', `http://127.0.0.1:${PORT}`, '-m', 'echo $((6 * 7))'];
    expect((await run('bulkhead', send, { ...inside, env: { ...env, BULKHEAD_TOKEN: token } })).stdout).toContain('42');
    server.kill('SIGTERM');
    expect(await once(server, 'exit')).toEqual([0, null]);
  },
);

test('the secrets and backups that the docs have you make stay out of a build', () => {
  const made = (read('docs/deploying.md') + read('docs/backups.md')).match(/\bbulkhead[\w-]*\.(env|db|dump)\b/g)!;
  expect(made).toContain('bulkhead.env');
  expect([...made, 'deploy/.env', '.env.local'].filter((path) => !isKeptFromImage(path))).toEqual([]);
});

test("the most pods of a rollout fit into Postgres's default connections", () => {
  const { postgres, drainMs } = readConfig({});
  const { spec } = parse(read('deploy/kubernetes/deployment.yaml'));
  const { maxReplicas } = parseAllDocuments(read('deploy/kubernetes/scaling.yaml'))[1].toJS().spec;
  const stopsIn = spec.template.spec.containers[0].lifecycle.preStop.sleep.seconds + drainMs / 1000;
  const stopping = Math.ceil(stopsIn / spec.minReadySeconds);
  // Beside the pool: the group commit, three urgent ones and the listener. Postgres keeps three for superusers.
  const connections = (maxReplicas + spec.strategy.rollingUpdate.maxSurge + stopping) * (postgres.poolSize + 5);
  expect(connections).toBeLessThanOrEqual(97);
});

test('systemd keeps starting a server that fails at once, and does not stop it for a command', () => {
  const unit = Object.fromEntries(
    read('deploy/bulkhead.service')
      .split('\n')
      .map((line) => line.split('=')),
  );
  // It allows five starts in 10 s.
  expect(5 * unit.RestartSec).toBeGreaterThan(10);
  expect(unit.OOMPolicy).toBe('continue');
});

test.skipIf(!compose)('Compose takes the file, and gives the server settings that it reads', async () => {
  const folder = scratch();
  cpSync(join(PROJECT, 'deploy/compose.yaml'), join(folder, 'compose.yaml'));
  const config = () => run(compose!, ['config', '--format', 'json'], { cwd: folder });
  writeFileSync(join(folder, '.env'), 'POSTGRES_PASSWORD=abc123\n');
  await expect(config()).rejects.toThrow('BULKHEAD_MASTER_KEY');

  writeFileSync(join(folder, '.env'), 'POSTGRES_PASSWORD=abc123\nBULKHEAD_MASTER_KEY=a2V5\n');
  const { bulkhead } = JSON.parse((await config()).stdout).services;
  const { databaseUrl, drainMs } = readConfig(bulkhead.environment);
  expect(databaseUrl).toBe('postgres://bulkhead:abc123@postgres/bulkhead');
  expect(parseInt(bulkhead.stop_grace_period) * 1000).toBeGreaterThan(drainMs);
});

/** A real API server, with no nodes. Returns a kubectl for it. */
async function startKubernetes(folder) {
  const [store, peer, port, token] = [await freePort(), await freePort(), await freePort(), randomUUID()];
  const [storeUrl, peerUrl] = [store, peer].map((number) => `http://127.0.0.1:${number}`);
  const flags = (values) => Object.entries<string>(values).map(([name, value]) => `--${name}=${value}`);
  const urls = { 'listen-client-urls': storeUrl, 'advertise-client-urls': storeUrl, 'listen-peer-urls': peerUrl };
  start(etcd, flags(urls), { cwd: folder });
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  writeFileSync(join(folder, 'key'), privateKey.export({ type: 'sec1', format: 'pem' }));
  writeFileSync(join(folder, 'tokens'), `${token},test,test,system:masters\n`);
  const settings = {
    'etcd-servers': storeUrl,
    'bind-address': '127.0.0.1',
    'advertise-address': '127.0.0.1',
    'endpoint-reconciler-type': 'none',
    'secure-port': port,
    'cert-dir': '.',
    'token-auth-file': 'tokens',
    'service-account-issuer': 'test',
    'service-account-key-file': 'key',
    'service-account-signing-key-file': 'key',
  };
  start(apiServer, flags(settings), { cwd: folder });
  const access = flags({ server: `https://127.0.0.1:${port}`, token, 'certificate-authority': 'apiserver.crt' });
  return (...args) => run(kubectl!, [...access, ...args], { cwd: folder, env: { HOME: folder } });
}

test.skipIf(!kubectl || !apiServer || !etcd)(
  'Kubernetes takes the manifests under its strictest policy',
  { timeout: 180_000 },
  async () => {
    const control = await startKubernetes(scratch());
    const label = () => control('label', 'namespace', 'default', 'pod-security.kubernetes.io/warn=restricted');
    await expect.poll(label, { timeout: 120_000, interval: 500 }).toBeTruthy();
    const { stdout } = await control('apply', '--warnings-as-errors', '-k', join(PROJECT, 'deploy/kubernetes'));
    expect(stdout.match(/^\w+(?=.* created$)/gm)!.sort()).toEqual([
      'deployment',
      'horizontalpodautoscaler',
      'poddisruptionbudget',
      'service',
    ]);
  },
);

test.skipIf(!systemdAnalyze && process.env.CI !== 'true')('systemd has nothing to say of the unit', async () => {
  const { stdout, stderr } = await run(systemdAnalyze, ['verify', join(PROJECT, 'deploy/bulkhead.service')]);
  expect((stdout + stderr).split('\n').filter((line) => line.includes('bulkhead'))).toEqual([]);
});
