import assert from 'node:assert/strict';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { bash, type TestTenant } from '../test/support/server.ts';
import { timed } from './support/figures.js';
import { startReplicas } from './support/replicas.ts';

const KILLS = 5;
const ABORTS = 20;

async function until(check: () => unknown) {
  const signal = AbortSignal.timeout(60_000);
  while (!check()) await sleep(1, undefined, { signal });
}

async function row(Step: string, goalMs: number, rounds: number, measure: () => Promise<number>) {
  const times: number[] = [];
  for (let round = 0; round < rounds; round++) times.push(await measure());
  times.sort((a, b) => a - b);
  return { Step, Rounds: rounds, 'Median ms': times[rounds >> 1], 'Slowest ms': times.at(-1), 'Goal ms': goalMs };
}

/** So that no round keeps step with a timer of the server's. */
const anyMoment = () => sleep(Math.random() * 1000);

/** How soon a dead replica's work goes on, and how soon an abort reaches work that another replica runs. */
export async function* failover() {
  await using replicas = await startReplicas();
  const { model, here, there } = replicas;
  const runner = here.server;

  /** A run on the first replica, whose model call gets no answer until it is made again. */
  async function startHanging() {
    const chat = here.chat();
    const seen = model.requests.length;
    const receipt = await chat.send([{ text: chat.params.id, faults: ['hang'] }]);
    await until(() => model.requests[seen]);
    await anyMoment();
    return { id: chat.params.id, receipt, seen };
  }

  async function takeover() {
    const { id, receipt, seen } = await startHanging();
    const { ms } = await timed(() => Promise.all([runner.stop('SIGKILL'), until(() => model.requests[seen + 1])]));
    assert.equal((await there.chat('coder', id).settled(receipt)).text, id);
    await runner.start();
    return ms;
  }

  async function abortCall(at: TestTenant) {
    const { id, receipt, seen } = await startHanging();
    const chat = at.chat('coder', id);
    const [{ ms }] = await Promise.all([timed(() => until(() => model.requests[seen]!.closed)), chat.abort()]);
    assert.equal((await chat.settled(receipt)).outcome, 'aborted');
    return ms;
  }

  async function abortCommand(at: TestTenant) {
    const file = join(runner.folder, 'signalled');
    rmSync(file, { force: true });
    const script = `trap 'echo $EPOCHREALTIME > ${file}; exit' TERM; : > ${file}; sleep 60 & wait`;
    const receipt = await here.chat('host', 'one').send([bash(script)]);
    await until(() => existsSync(file));
    await anyMoment();
    const chat = at.chat('host', 'one');
    const sentAt = Date.now();
    await chat.abort();
    assert.equal((await chat.settled(receipt)).outcome, 'aborted');
    const signalledAt = 1000 * Number(readFileSync(file, 'utf8'));
    assert.ok(signalledAt >= sentAt, 'The command got no TERM');
    return signalledAt - sentAt;
  }

  for (const [name, at] of Object.entries({ 'the same': here, another: there })) {
    yield row(`Abort at ${name} replica, to the end of a model call`, 250, ABORTS, () => abortCall(at));
    yield row(`Abort at ${name} replica, to TERM in a command`, 250, ABORTS, () => abortCommand(at));
  }
  yield row("SIGKILL, to the other replica's model call", 10_000, KILLS, takeover);
}
