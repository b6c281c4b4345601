import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { DEFAULT_LIMITS } from '../src/protocol/limits.ts';
import { SCRIPTED_KEY } from '../test/support/scripted-model.ts';
import { TestServer } from '../test/support/server.ts';
import { timed } from './support/figures.js';

const PROBES = Number(process.env.FLOOD_PROBES ?? 300);
const PROBE_EVERY_MS = 70;
const WARM_UP_PROBES = 50;
const BUILD_UP_MS = 5000;

const FLOODS = {
  'Default limits': {},
  'No `requestsPerMinute`': { requestsPerMinute: null },
  'No limits': Object.fromEntries(Object.keys(DEFAULT_LIMITS).map((name) => [name, null])),
};

/** One tenant's time from a first message to its first text, alone and beside a tenant who floods. */
export async function* flood() {
  for (const [name, limits] of Object.entries(FLOODS)) yield { Flooder: name, ...(await measure(limits)) };
}

async function measure(limits) {
  await using cleanUp = new AsyncDisposableStack();
  const flooder = cleanUp.use(new Worker(new URL('support/flooder.js', import.meta.url)));
  const [modelUrl] = await once(flooder, 'message');
  const server = await new TestServer().open({ env: { BULKHEAD_ALLOW_PRIVATE_HOSTS: new URL(modelUrl).host } });
  cleanUp.defer(async () => (await flooder.terminate(), await server.stop('SIGKILL'), server.close()));
  const [quiet, loud] = [await server.tenant(), await server.tenant({ limits })];
  for (const [secret, value] of Object.entries({
    OPENAI_COMPATIBLE_BASE_URL: modelUrl,
    OPENAI_COMPATIBLE_API_KEY: SCRIPTED_KEY,
  }))
    await loud.call('putSecret', { params: { secret }, body: { value } });
  const progress = async () => (flooder.postMessage('progress'), (await once(flooder, 'message'))[0]);

  await probe(quiet, WARM_UP_PROBES);
  const alone = await probe(quiet, PROBES);
  flooder.postMessage({ url: server.url, token: loud.token });
  await sleep(BUILD_UP_MS);
  const before = await progress();
  const { ms, result: beside } = await timed(() => probe(quiet, PROBES));
  const rates = Object.entries(await progress()).map(([what, count]) => [
    `Its ${what}/s`,
    ((count - before[what]) * 1000) / ms,
  ]);
  const allowed = Math.max(100, 3 * alone.p99);
  return {
    'Quiet median': alone.median,
    'Quiet p99': alone.p99,
    'Flooded median': beside.median,
    'Flooded p99': beside.p99,
    'Allowed p99': allowed,
    Holds: beside.p99 <= allowed ? 'yes' : 'NO',
    ...Object.fromEntries(rates),
  };
}

/** On a fixed schedule, so that a stall delays every probe that falls into it. */
async function probe(tenant, count) {
  const firstText = async (chat) =>
    chat.until(await chat.send([{ text: 'Hello.' }]), ({ type }) => type === 'message-delta');
  const probes = Array.from({ length: count }, async (_, n) => {
    await sleep(n * PROBE_EVERY_MS);
    return (await timed(() => firstText(tenant.chat()))).ms;
  });
  const sorted = (await Promise.all(probes)).sort((a, b) => a - b);
  return { median: sorted[count >> 1], p99: sorted[Math.ceil(count * 0.99) - 1] };
}
