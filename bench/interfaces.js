import assert from 'node:assert/strict';
import { cli } from '../test/support/cli.ts';
import { startEndpoints } from '../test/support/endpoint.ts';
import { CONVERSATIONS, startLibrary } from './features/conversations.js';
import { LISTS } from './features/lists.js';
import { WORKSPACES } from './features/workspaces.js';
import { inTurns, ratio, shown, timed } from './support/figures.js';
import { scratchFolder } from './support/files.js';
import { DATABASES, openServer } from './support/tenant.js';

/**
 * A feature has three `sizes` in some `unit`: small, usual, and ten times that. Off the clock, `given` makes its input
 * once for each size, `settle` follows those, and `each` adds to the input before every try.
 * Each way in that offers it is a function of the input. What that resolves with, or what `outcome` makes of it, has to
 * be the input's `expected`, which is by default the size.
 */
export const FEATURES = { ...CONVERSATIONS, ...WORKSPACES, ...LISTS };

const ROUNDS = 7;
/** Each is a new process, so none needs warming up. */
const COMMAND_ROUNDS = 3;
const NO_LIMITS = { requestsPerMinute: null, openStreams: null, workspaces: null };

async function succeed(args, env) {
  const { code, stdout, stderr } = await cli(args, { env });
  assert.equal(code, 0, stderr);
  return stdout;
}

/** A tenant of its own, with raw HTTP and the command line. Both throw on a failure. */
async function newCaller(server) {
  const tenant = await server.tenant({ limits: NO_LIMITS, providers: ['virtual'] });
  return {
    tenant,
    async http(method, path, body) {
      const response = await tenant.fetch(method, path, body);
      if (!response.ok) assert.fail(await response.text());
      return response;
    },
    command: (...args) => succeed(args, { BULKHEAD_URL: tenant.url, BULKHEAD_TOKEN: tenant.token }),
  };
}

/** By way in, the median at each size. */
async function measure(feature, inputs, ways, rounds, warmUpRounds, beside = {}) {
  const { each = () => ({}), outcome = (_input, result) => result } = feature;
  const attempt = (way, given) => async () => {
    const input = { ...given, ...(await each(given, way)) };
    const time = await timed(() => feature[way](input));
    assert.deepEqual(await outcome(input, time.result), input.expected ?? input.size, `${way} at ${input.size}`);
    input.tenant.server.model.requests.length = 0;
    return time;
  };
  const cases = ways.flatMap((way) => inputs.map((input) => [`${way} ${input.size}`, attempt(way, input)]));
  const times = await inTurns(rounds, { ...Object.fromEntries(cases), ...beside }, warmUpRounds);
  const start = times.start?.median ?? 0;
  return Object.fromEntries(ways.map((way) => [way, inputs.map(({ size }) => times[`${way} ${size}`].median - start)]));
}

async function rowOf(feature, server, shared) {
  using scratch = scratchFolder();
  const inputs = [];
  for (const size of feature.sizes) {
    const input = { ...(await newCaller(server)), ...shared, size, scratch: scratch.path };
    inputs.push({ ...input, ...(await feature.given?.(input)) });
  }
  await feature.settle?.(server);
  const ways = ['http', 'client', ...(shared.library && feature.library ? ['library'] : [])];
  const bareStart = { start: () => timed(() => succeed(['--version'])) };
  const ms = {
    ...(await measure(feature, inputs, ways, ROUNDS, 2)),
    ...(feature.cli && (await measure(feature, inputs, ['cli'], COMMAND_ROUNDS, 0, bareStart))),
  };
  const figures = (way) => ms[way]?.map(shown).join(' / ') ?? '';
  const toHttp = (way) => (ms[way] ? `${figures(way)} (${ratio(ms[way][1], ms.http[1])})` : '');
  return {
    Sizes: `${feature.sizes.map(shown).join(' / ')} ${feature.unit}`,
    'HTTP, ms': figures('http'),
    Tenfold: ratio(ms.http[2], ms.http[1]),
    Client: toHttp('client'),
    'CLI, less its start': toHttp('cli'),
    Library: toHttp('library'),
  };
}

/** Each feature through each way in. HTTP stands beside itself at a tenth of the size, and the rest beside HTTP. */
export async function* interfaces({ features }) {
  for (const Database of DATABASES) {
    await using cleanUp = new AsyncDisposableStack();
    const endpoints = cleanUp.use(await startEndpoints());
    const server = await openServer(cleanUp, Database, { BULKHEAD_ALLOW_PRIVATE_HOSTS: endpoints.host });
    // The library has no other database.
    const library = Database === 'sqlite' && (await startLibrary(cleanUp, server.model.env));
    for (const Feature of features)
      yield { Feature, Database, ...(await rowOf(FEATURES[Feature], server, { library, endpoints })) };
  }
}
