import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempDisposableSync, mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { cli, startCli } from '../test/support/cli.ts';
import { script, startScriptedModel } from '../test/support/scripted-model.ts';
import { bash, MODEL } from '../test/support/server.ts';
import { inTurns, ratio, timed } from './support/figures.js';
import { flueRun } from './support/flue.js';

const ROUNDS = 15;
/** Enough to fill Node's compile cache. */
const WARM_UP_ROUNDS = 2;
const BARE = '`node -e 0`';
const FLUE = '`flue run` on `local()`, to its exit';

async function timedCommand(args, options, expected) {
  const run = await timed(() => cli(args, options));
  assert.equal(run.result.code, 0, run.result.stderr);
  assert.match(run.result.stdout, expected);
  return run;
}

async function timedServer(dataDir, env) {
  let server;
  try {
    return await timed(async () => {
      server = startCli(['serve', '--port', '0', '--data-dir', dataDir], { env });
      await Promise.race([once(server.child.stdout, 'data'), server.result]);
      const url = /listening on (\S+)/.exec(server.output.stdout)?.[1];
      assert.ok(url, server.output.stderr);
      assert.equal((await fetch(`${url}/readyz`)).status, 200);
    });
  } finally {
    server.child.kill();
    await server.result;
  }
}

/** Each case is a new process. A run is one message with one command and two model calls, on a new database. */
export async function* startup({ fluePath }) {
  using folder = mkdtempDisposableSync(join(tmpdir(), 'bulkhead-bench-'));
  await using cleanUp = new AsyncDisposableStack();
  const model = cleanUp.adopt(await startScriptedModel(), (started) => started.close());
  const env = { ...model.env, XDG_STATE_HOME: join(folder.path, 'state') };
  const newFolder = () => mkdtempSync(join(folder.path, 'case-'));
  const message = script([bash('echo $((6 * 7))'), { echo: true }]);
  const run = (sandbox) => () =>
    timedCommand(['run', '--model', MODEL, '--sandbox', sandbox, '-m', message], { env, cwd: newFolder() }, /42/);
  const kept = newFolder();
  const flue = fluePath && flueRun(fluePath, newFolder(), env);
  async function runFlue() {
    const ran = await flue(message);
    assert.match(ran.result.stdout, /42/);
    return ran;
  }
  const cases = {
    [BARE]: () => timed(() => promisify(execFile)(process.execPath, ['-e', '0'], { env: {} })),
    '`--help`': () => timedCommand(['--help'], {}, /^Usage: bulkhead/),
    '`run` on `virtual`, to its exit': run('virtual'),
    '`run` on `local`, to its exit': run('local'),
    ...(flue && { [FLUE]: runFlue }),
    '`serve` on a new database, to `/readyz`': () => timedServer(newFolder(), env),
    '`serve` again, to `/readyz`': () => timedServer(kept, env),
  };
  const times = await inTurns(ROUNDS, cases, WARM_UP_ROUNDS);
  for (const [Case, { median, p90 }] of Object.entries(times)) {
    const lead = flue && { 'Lead over Flue': Case.startsWith('`run`') ? ratio(times[FLUE].median, median) : '' };
    const toBare = ratio(median, times[BARE].median);
    yield { Case, 'Median ms': median, '90th percentile': p90, 'To bare Node': toBare, ...lead };
  }
}
