// A thread that plays a tenant who floods, and that tenant's model, so that neither delays the benchmark's own timing.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { finished } from 'node:stream/promises';
import { parentPort } from 'node:worker_threads';
import { Agent } from 'undici';
import { script, startScriptedModel } from '../../test/support/scripted-model.ts';

const CLIENTS = { runs: 300, commands: 30, streams: 300 };
const COMMAND = 'seq 2000 | sort -r > out; tail -1 out';
const STEPS = [
  { calls: [{ name: 'bash', input: { command: 'echo $RANDOM > file' } }] },
  { text: 'word '.repeat(40), pieces: 40, gapMs: 10 },
];
const WATCHED_STEPS = [{ text: 'word '.repeat(200), pieces: 200, gapMs: 10 }];

const model = await startScriptedModel();
setInterval(() => (model.requests.length = 0), 1000);
parentPort.postMessage(model.env.OPENAI_COMPATIBLE_BASE_URL);
const [{ url, token }] = await once(parentPort, 'message');

const agent = new Agent();
const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
const done = { runs: 0, commands: 0, streams: 0, refusals: 0 };
parentPort.on('message', () => parentPort.postMessage(done));

/** Resolves with the reply's body. A refusal is tried again at once, whatever its `Retry-After` says. */
async function insist(method, path, json) {
  for (;;) {
    const { statusCode, body } = await agent.request({
      origin: url,
      method,
      path: `/v1${path}`,
      headers,
      body: JSON.stringify(json),
    });
    if (statusCode < 300) return body;
    const reason = await body.text();
    if (statusCode !== 429 && statusCode !== 503) throw new Error(reason);
    done.refusals++;
  }
}

const follow = (id, offset) => insist('GET', `/agents/coder/${id}?view=updates&live=sse&offset=${offset}`);
const send = async (id, steps) =>
  (await insist('POST', `/agents/coder/${id}`, { kind: 'user', body: script(steps) })).json();

async function untilSettled(events) {
  for await (const piece of events) if (piece.includes('submission-settled')) return;
}

async function run(steps, id = randomUUID()) {
  await untilSettled(await follow(id, (await send(id, steps)).offset));
  done.runs++;
}

async function keepRunning(steps, id) {
  for (;;) await run(steps, id);
}

async function keepExecuting() {
  const { id } = await (await insist('POST', '/workspaces', { provider: 'virtual' })).json();
  for (; ; done.commands++)
    await finished((await insist('POST', `/workspaces/${id}/exec`, { command: COMMAND })).resume());
}

/** Each stream replays the busiest conversation from its start, and follows it for a second. */
async function keepStreaming() {
  for (; ; done.streams++) {
    const events = (await follow('watched', '-1')).on('error', () => {}).resume();
    await new Promise((resolve) => setTimeout(resolve, 500 + Math.random() * 1000));
    events.destroy();
  }
}

await send('watched', []);
const times = (count, start) => Array.from({ length: count }, () => start());
await Promise.all([
  keepRunning(WATCHED_STEPS, 'watched'),
  ...times(CLIENTS.runs, () => keepRunning(STEPS)),
  ...times(CLIENTS.commands, keepExecuting),
  ...times(CLIENTS.streams, keepStreaming),
]);
