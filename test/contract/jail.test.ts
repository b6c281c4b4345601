import { spawn } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { findProgram } from '../../src/platform/programs.ts';
import { createJailConnector, probeJail, toolchainFault } from '../../src/sandbox-local/jail/connector.ts';
import { eventually, failure, TestWorkspace } from '../../src/testing/fixture.ts';
import { countNamed } from '../../src/testing/process-cases.ts';
import { describeConnector, describeProcesses } from '../../src/testing/suite.ts';
import { jailWorks } from './host-providers.ts';
import { describeHost, hostFixture, temporaryFolder } from './host.ts';

const MIB = 1024 * 1024;

async function workspace(options = {}) {
  const root = options.root ?? temporaryFolder();
  const connector = createJailConnector({ root, installation: 'test', hidden: [], ...options });
  const box = await TestWorkspace.create({}, connector);
  onTestFinished(() => connector.destroy(box.instance).then(() => connector.close()));
  return box;
}

/** Leaves a process running in the jail, and returns a function that counts it from outside. */
async function leaveRunning(box) {
  const name = crypto.randomUUID();
  await box.sh(`env -i setsid /bin/bash -c 'exec -a ${name} /bin/sleep 100' &`);
  await eventually(() => countNamed(name)).toBe(1);
  return () => countNamed(name);
}

describe.runIf(await jailWorks())('where a jail works', () => {
  describeConnector('jail', () => hostFixture('jail'));
  describeProcesses('jail', () => hostFixture('jail'), { countNamed });
  describeHost('jail');
  describe('isolation', isolationCases);
  describe('limits', limitCases);
  describe('life', lifeCases);

  test('a spare becomes the next workspace, with its own files, and none outlives its server for long', async () => {
    const root = temporaryFolder();
    const open = () => createJailConnector({ root, installation: 'test', hidden: [], keepSpare: true });
    const spares = () =>
      fs
        .globSync('.bulkhead/spare-*/scratch/commands.socket', { cwd: root })
        .map((path) => fs.statSync(join(root, path)).ino);
    const connector = open();
    const boxes: TestWorkspace[] = [];
    onTestFinished(() =>
      Promise.all(boxes.map(({ instance }) => connector.destroy(instance))).then(() => connector.close()),
    );
    await eventually(async () => {
      const [spare] = spares();
      const box = await TestWorkspace.create({}, connector);
      boxes.push(box);
      await box.sh('true');
      const sockets = fs.globSync('.bulkhead/*/scratch/commands.socket', { cwd: root });
      return sockets.some((path) => !path.includes('spare-') && fs.statSync(join(root, path)).ino === spare);
    }).toBe(true);

    const box = boxes.at(-1)!;
    await box.write('given', 'in');
    expect(await box.sh('ls; cat given; echo out > made')).toBe('given\nin');
    expect([await box.read('made'), await boxes[0]!.names()]).toEqual(['out\n', []]);
    await eventually(spares).toHaveLength(1);
    await open().close();
    expect(spares()).toEqual([]);
  });
});

function isolationCases() {
  test('sees its workspace and a read-only system, and nothing else of the host', async () => {
    const root = temporaryFolder();
    const [box, other] = [await workspace({ root }), await workspace({ root })];
    await other.sh('touch theirs ~/theirs /tmp/theirs /dev/shm/theirs');
    expect(await box.sh('pwd; whoami; find /workspace /home /tmp /dev/shm -type f')).toBe('/workspace\nagent\n');

    const present = 'for path in $PATHS; do [[ ! -e $path ]] || echo $path; done';
    const absent = [root, import.meta.filename, '/root', '/sys', '/etc/shadow', '/etc/ssh', '/etc/ssl/private'];
    expect(await box.sh(present, { env: { PATHS: [...absent, '/usr/bin'].join(' ') } })).toBe('/usr/bin\n');
    const writable = 'for path in / /usr /etc /etc/passwd /dev /run /tmp ~ .; do [[ ! -w $path ]] || echo $path; done';
    expect(await box.sh(writable)).toBe('/tmp\n/home/agent\n.\n');
  });

  test("sees its own processes only, and none has the server's variables", async () => {
    vi.stubEnv('SERVER_ONLY', 'not for tenants');
    onTestFinished(() => void vi.unstubAllEnvs());
    const [box, other] = [await workspace(), await workspace()];
    await other.sh('exec -a elsewhere sleep 100 &');
    await box.sh('exec -a here sleep 100 &');
    const seen = async () => (await box.run('cat /proc/[0-9]*/{cmdline,environ}')).stdout;
    await eventually(seen).toContain('here\0');
    expect(await seen()).not.toMatch(/elsewhere|vitest|SERVER_ONLY/);
  });

  test("has a loopback of its own, which its commands share, and cannot reach the host's", async () => {
    const server = createServer((socket) => socket.end('host'));
    onTestFinished(() => void server.close());
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const env = { PORT: String(server.address().port) };
    const box = await workspace();
    const fetch = () => box.run('cat < /dev/tcp/127.0.0.1/$PORT', { env });
    expect((await fetch()).stderr).toContain('Connection refused');
    expect(await box.sh('tail -n +2 /proc/net/route')).toBe('');

    const serve = 'print { IO::Socket::INET->new(LocalPort => $ENV{PORT}, Listen => 1)->accept } "jail"';
    await box.sh(`perl -MIO::Socket::INET -e '${serve}' &`, { env });
    await eventually(fetch).toMatchObject({ stdout: 'jail' });
  });

  test('has no privileges and no way to get any, and is not root on the host', async () => {
    const root = temporaryFolder();
    const box = await workspace({ root });
    const status = await box.sh('cat /proc/self/status; touch made');
    for (const held of ['Inh', 'Prm', 'Eff', 'Amb']) expect(status).toMatch(new RegExp(`^Cap${held}:\\s0+$`, 'm'));
    expect(status).toMatch(/^NoNewPrivs:\s1$/m);
    // Bubblewrap clears only the bounds that its build knew of, and conda-forge's knows 37. NoNewPrivs bars the rest.
    const bounds = BigInt(`0x${/^CapBnd:\s(\w+)$/m.exec(status)[1]}`);
    expect(BigInt.asUintN(37, bounds)).toBe(0n);
    expect(await box.run('unshare --user true')).toMatchObject({ exitCode: 1 });
    expect(fs.statSync(join(root, box.instance.instanceId, 'made')).uid).not.toBe(0);
  });

  test('gets none of the descriptors that the server was started with', async () => {
    const root = temporaryFolder();
    const box = await workspace({ root });
    using log = new DisposableStack();
    const descriptor = log.adopt(fs.openSync(join(root, 'log'), 'w'), fs.closeSync);
    const exec = { id: 'list', command: 'ls /proc/self/fd > open', timeoutMs: 50_000 };
    const job = JSON.stringify({ provider: 'jail', root, instance: box.instance, exec });
    const stdio = [...Array(40).fill('ignore'), descriptor];
    await once(spawn(process.execPath, [join(import.meta.dirname, 'host-server.ts'), job], { stdio }), 'exit');
    expect(await box.read('open')).toBe('0\n1\n2\n3\n');
  });

  test('what the server writes belongs to the commands', async () => {
    const box = await workspace();
    await box.write('a/b/file', 'x');
    expect(await box.sh('find . ! -user agent')).toBe('');
  });

  test('a hidden path under a system folder is empty, under any name', async () => {
    const alias = join(temporaryFolder(), 'alias');
    fs.symlinkSync('/usr/share', alias);
    const box = await workspace({ hidden: [alias, '/usr/share/missing', '/bin/yes', '/etc/ssl'] });
    expect(await box.sh('ls -A /usr/share; [[ ! -e /etc/ssl && ! -s /usr/bin/yes ]]')).toBe('');
  });

  test('a toolchain uncovers nothing that is hidden', async () => {
    const box = await workspace({ hidden: ['/usr/share'], toolchains: ['/usr'] });
    expect(await box.sh('ls -A /usr/share')).toBe('');
    const [data, alias] = [join(temporaryFolder(), 'data'), join(temporaryFolder(), 'alias')];
    fs.mkdirSync(join(data, 'inner'), { recursive: true });
    fs.symlinkSync(join(data, '..'), alias);
    for (const folder of [alias, join(data, 'inner')]) expect(toolchainFault([folder], [data])).toContain('overlaps');
    expect(toolchainFault([join(data, 'missing')], [])).toContain('is not a folder');
  });

  test('a root under a system folder is hidden too', async ({ skip }) => {
    skip(process.geteuid() !== 0, 'only root can write there');
    const parent = temporaryFolder('/usr/local');
    for (const mode of [0o755, 0o700]) {
      fs.chmodSync(parent, mode);
      const root = join(parent, String(mode));
      fs.mkdirSync(join(root, 'another'), { recursive: true });
      const box = await workspace({ root });
      expect(await box.sh(`touch ours; ls; ls -A ${root} 2> /dev/null; true`)).toBe('ours\n');
    }
  });
}

function limitCases() {
  const hold = (mib) => `perl -e 'vec(my $bytes, ${mib * MIB}, 8) = 1; sleep 100'`;

  test('memory is limited for one process, and for all together', async () => {
    const box = await workspace({ limits: { memoryBytes: 64 * MIB } });
    expect((await box.run(hold(80))).stderr).toContain('Out of memory');
    expect(await box.run(`${hold(40)} & ${hold(40)} & wait -n`)).toMatchObject({ exitCode: 137 });
  });

  test('files and the folders in memory are limited', async () => {
    const box = await workspace({ limits: { fileBytes: 2 * MIB, tmpBytes: MIB } });
    await box.run('for path in file /tmp/file /dev/shm/file; do head -c 3M /dev/zero > $path; done');
    expect(await box.sh('stat -c %s file /tmp/file /dev/shm/file')).toBe(`${2 * MIB}\n${MIB}\n${MIB}\n`);
  });

  test('processes are limited, and a command that has used them all is still stopped', async () => {
    const [box, other] = [await workspace({ limits: { processes: 30 } }), await workspace()];
    const name = crypto.randomUUID();
    const fill = `$0 = "${name}"; for (1..100) { (fork // last) or sleep 100, exit } syswrite STDOUT, "full"; sleep 100`;
    const command = box.start(`perl -e '${fill}'`);
    await command.printed('full');
    await eventually(() => countNamed(name)).toBeGreaterThan(10);
    expect(countNamed(name)).toBeLessThan(30);
    await other.sh('true');
    command.abort();
    expect(await command.result).toMatchObject({ end: 'aborted' });
    expect(countNamed(name)).toBe(0);
    await box.sh('true');
  });

  test('a workspace can ask for less memory, and for nothing that a jail cannot give', async () => {
    const box = await workspace();
    for (const options of [{ network: 'all' }, { memoryMb: 2049 }, { memoryMb: 1 }, { cpus: 1 }, { image: 'debian' }]) {
      await expect(box.connector.create({ ...box.instance, options })).rejects.toMatchObject(
        failure('invalid_request'),
      );
    }
    box.instance.options = { network: 'none', memoryMb: 100 };
    box.connector.checkOptions(box.instance.options);
    await box.reconnect();
    expect(await box.sh('ulimit -Hd')).toBe('102400\n');
  });

  test('a limit must be a positive whole number', async () => {
    await expect(workspace({ limits: { processes: 0 } })).rejects.toMatchObject(failure('invalid_request'));
  });
}

function lifeCases() {
  test('commands that race to wake it share one jail', async () => {
    const box = await workspace();
    const namespaces = await Promise.all([1, 2, 3, 4].map(() => box.sh('readlink /proc/self/ns/pid')));
    expect(new Set(namespaces).size).toBe(1);
  });

  test('suspend ends even what the supervisor has lost track of, and the home folder stays', async () => {
    const box = await workspace();
    const running = await leaveRunning(box);
    await box.sh('touch ~/kept /tmp/lost; rm /run/bulkhead/*');
    await box.connector.suspend(box.instance);
    expect(running()).toBe(0);
    expect(await box.sh('ls -A ~; ls -A /tmp')).toBe('kept\n');
  });

  test('a command that kills every process leaves a jail that works', async () => {
    const box = await workspace();
    const result = await box.run('[[ $(< /proc/1/comm) == init && $HOSTNAME == jail ]] && kill -KILL -1; sleep 100');
    expect(result).toMatchObject({ end: 'crashed' });
    await box.sh('true');
  });

  test('a jail whose folders were deleted by hand ends', async () => {
    const root = temporaryFolder();
    const running = await leaveRunning(await workspace({ root }));
    fs.rmSync(root, { recursive: true });
    await eventually(running).toBe(0);
  });

  test("the probe's jail does not outlive a server that is killed while it starts", async () => {
    const folder = temporaryFolder();
    fs.chmodSync(folder, 0o777);
    const [warden, go] = [join(folder, 'warden'), join(folder, 'go')];
    const wait = `echo $PPID >${warden}; until [ -e ${go} ]; do sleep 0.02; done`;
    fs.writeFileSync(join(folder, 'bwrap'), `#!/bin/sh\n${wait}\nexec ${findProgram('bwrap')} "$@"\n`, { mode: 0o755 });
    const probe = `(await import('${import.meta.resolve('../../src/sandbox-local/jail/connector.ts')}')).probeJail()`;
    const env = { PATH: `${folder}:/usr/bin:/bin`, TMPDIR: folder };
    const server = spawn(process.execPath, ['--eval', probe], { env });
    await eventually(() => fs.readFileSync(warden, 'utf8')).toMatch(/^\d+\n$/);
    server.kill('SIGKILL');
    await once(server, 'exit');
    fs.writeFileSync(go, '');
    const descriptors = `/proc/${Number(fs.readFileSync(warden, 'utf8'))}/fd/*`;
    await eventually(() => fs.globSync(descriptors)).toEqual([]);
  });

  test('without bubblewrap, the probe says so and no command runs', async () => {
    vi.stubEnv('PATH', temporaryFolder());
    onTestFinished(() => void vi.unstubAllEnvs());
    expect(await probeJail()).toContain('bwrap is not on the PATH');
    const box = await workspace();
    await expect(box.run('touch ran')).rejects.toMatchObject(failure('provider_unavailable'));
    expect(await box.names()).toEqual([]);
  });
}
