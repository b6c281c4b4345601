import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join, relative, sep } from 'node:path';
import { withLock } from '../bin/lock.js';
import { step, userCache } from '../bin/programs.js';
import { writeSchemaFacts } from './schema-facts.js';

const root = dirname(import.meta.dirname);
const at = (...path) => join(root, ...path);
const digest = (text) => createHash('sha256').update(text).digest('hex').slice(0, 16);

/** Spawn options under which the project's tools are found, and run on this Node. */
export const toolOptions = {
  cwd: root,
  env: {
    ...process.env,
    PATH: [at('node_modules', '.bin'), dirname(process.execPath), process.env.PATH].join(delimiter),
  },
};

/** Does `work` unless `isDone`, which is asked again after waiting for anyone else who prepares this checkout. */
async function ensure(isDone, work) {
  if (isDone()) return;
  await withLock(join(userCache(), `checkout-${digest(root)}.lock`), () => isDone() || work());
}

/** Compares the lock file with npm's record of what it installed, so an install by hand counts too. */
function isInstalled() {
  const record = at('node_modules', '.package-lock.json');
  if (!existsSync(record)) return false;
  const [wanted, installed] = [at('package-lock.json'), record].map((path) => JSON.parse(readFileSync(path)).packages);
  return Object.entries(wanted).every(([path, { version, optional }]) =>
    path in installed ? installed[path].version === version : optional || path === '',
  );
}

// Our own `prepare` script would wait for the lock that this holds, and `npm link` passes on that it is global.
const INSTALL = ['ci', '--include=dev', '--ignore-scripts', '--global=false'];

export const install = () => ensure(isInstalled, () => step('Installing packages', 'npm', INSTALL, toolOptions));

const filesIn = (folder) =>
  readdirSync(at(folder), { recursive: true })
    .filter((path) => /(?<!\.test)\.\w+$/.test(path))
    .map((path) => join(folder, path));

const stateOf = (inputs) =>
  digest(
    [...inputs, 'tsconfig.json', 'package-lock.json', 'scripts/prepare.js', 'scripts/schema-facts.js']
      .map((path) => {
        const { size, mtimeMs } = statSync(at(path));
        return `${path} ${size} ${mtimeMs}`;
      })
      .join('\n'),
  );

/** A part of dist/, with a stamp that tells which state of its inputs it was built from. */
function builder({ stamp, inputs, make }) {
  const isBuilt = () => existsSync(stamp) && readFileSync(stamp, 'utf8') === stateOf(inputs());
  async function work() {
    const state = stateOf(inputs());
    rmSync(stamp, { force: true });
    await make();
    writeFileSync(stamp, state);
  }
  return { always: () => ensure(() => false, work), ifStale: () => ensure(isBuilt, work) };
}

const isOfConsole = (path) => path.split(sep)[0] === 'console';

const server = builder({
  stamp: at('dist', '.built-from'),
  inputs: () => [...filesIn('src').filter((path) => !isOfConsole(relative('src', path))), ...filesIn('scripts/bundle')],
  async make() {
    await step('Building', 'tsc', [], toolOptions);
    await writeSchemaFacts(at('dist'));
    // Pruning afterwards, not emptying first, keeps dist whole for a server that is running from it.
    for (const path of readdirSync(at('dist'), { recursive: true })) {
      const source = at('src', path.replace(/\.(js|d\.ts)$/, '.ts'));
      const isBundled = isOfConsole(path) || path.split(sep)[0] === 'bundle';
      if (!isBundled && !existsSync(source)) rmSync(at('dist', path), { recursive: true, force: true });
    }
    await step('Bundling', 'rolldown', ['--config', 'scripts/bundle/config.js', '--logLevel', 'warn'], toolOptions);
  },
});

const webConsole = builder({
  stamp: at('dist', 'console', '.built-from'),
  inputs: () => ['src/console', 'src/client', 'src/protocol'].flatMap(filesIn),
  // A test runner sets NODE_ENV, which would bundle React's build for development.
  make: () =>
    step('Building the console', 'vite', ['build', 'src/console'], {
      ...toolOptions,
      env: { ...toolOptions.env, NODE_ENV: 'production' },
    }),
});

export const build = () => server.always().then(webConsole.always);
/** Leaves out the console, which benchmarks do not need. */
export const buildIfStale = server.ifStale;
export const buildConsoleIfStale = webConsole.ifStale;
