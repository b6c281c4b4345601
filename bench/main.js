// `npm run bench -- [NAME…] [--repo PATH] [--flue PATH] [--minutes N] [--feature NAME]…`. docs/performance.md has the method.
import { availableParallelism, cpus, loadavg, totalmem } from 'node:os';
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { probeJail } from '../src/sandbox-local/jail/connector.ts';
import { flood } from './flood.js';
import { database } from './database.ts';
import { failover } from './failover.ts';
import { bucket } from './bucket.js';
import { fork } from './fork.js';
import { history } from './history.js';
import { FEATURES, interfaces } from './interfaces.js';
import { keystroke } from './keystroke.js';
import { repo } from './repo.js';
import { review } from './review.js';
import { roundTrips } from './round-trips.ts';
import { scale } from './scale.ts';
import { search } from './search.js';
import { setup } from './setup.js';
import { soak } from './soak.js';
import { start } from './start.js';
import { startup } from './startup.js';
import { streams } from './streams.js';
import { printTable } from './support/figures.js';
import { gigabyte, transfer } from './transfer.js';
import { schedules, webhooks } from './triggers.ts';
import { usage } from './usage.ts';

const BENCHMARKS = {
  start,
  startup,
  setup,
  fork,
  flood,
  repo,
  search,
  review,
  transfer,
  gigabyte,
  keystroke,
  bucket,
  usage,
  schedules,
  webhooks,
  'round-trips': roundTrips,
  failover,
  scale,
  database,
  streams,
  history,
  interfaces,
  soak,
};

function refuse(problem) {
  console.error(
    `${problem}\nUsage: npm run bench -- [${Object.keys(BENCHMARKS).join('] [')}] [--repo PATH] [--flue PATH] [--minutes N] [--feature NAME]…`,
  );
  process.exit(1);
}

function readArguments() {
  try {
    return parseArgs({
      options: {
        repo: { type: 'string' },
        flue: { type: 'string' },
        minutes: { type: 'string', default: '30' },
        feature: { type: 'string', multiple: true, default: Object.keys(FEATURES) },
      },
      allowPositionals: true,
    });
  } catch (error) {
    return refuse(error.message);
  }
}

const { values, positionals } = readArguments();
for (const name of positionals) if (!Object.hasOwn(BENCHMARKS, name)) refuse(`There is no benchmark "${name}".`);
for (const name of values.feature)
  if (!Object.hasOwn(FEATURES, name))
    refuse(`There is no feature "${name}". There are: ${Object.keys(FEATURES).join(', ')}.`);
const minutes = Number(values.minutes);
if (!Number.isFinite(minutes) || minutes < 1) refuse('--minutes takes a number, of 1 or more.');
if (process.platform !== 'linux') refuse('The benchmarks need Linux, for /proc and for jails.');

const jailFault = await probeJail();
if (jailFault) console.warn(`SKIPPING jail. ${jailFault}`);
// npm runs a script in the package's folder, and says where it was called.
const given = (path) => path && resolve(process.env.INIT_CWD ?? '.', path);
const options = {
  providers: jailFault ? ['virtual'] : ['virtual', 'jail'],
  repoPath: given(values.repo),
  fluePath: given(values.flue),
  minutes,
  features: values.feature,
};

const machine = `${availableParallelism()} × ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GB`;
console.log(`${machine}, Node ${process.versions.node}, load ${loadavg()[0].toFixed(1)}`);
for (const name of positionals.length > 0 ? positionals : Object.keys(BENCHMARKS)) {
  console.log(`\n## ${name}\n`);
  printTable(await Array.fromAsync(BENCHMARKS[name](options)));
}
