// Joins what tsc wrote into a few files, since Node takes longer to find and read a small module than to run it.
// The modules stay in dist/ too, for child processes and the client.
import { renameSync, rmSync, readdirSync, writeFileSync } from 'node:fs';
import { dirname, isAbsolute, join, relative, resolve } from 'node:path';
import { takeFromBuiltins } from './builtins.js';
import { chunksByStart } from './chunks.js';
import { keepImportMeta } from './import-meta.js';
import { listLicenses } from './licenses.js';
import { inlineSqliteSchema } from './sqlite-schema.js';

const DIST = join(import.meta.dirname, '../../dist');
const BUNDLE = join(DIST, 'bundle');

/** Every way into the server's code. One that is left out would get a second copy of each class and of the hooks' state. */
const ENTRIES = ['index', 'cli/main', 'cli/dev-server', 'connectors/index', 'testing/index'];

/** What is loaded at once, and should be few files. */
const STARTS = {
  shells: 'sandbox-virtual/jobs/children',
  library: 'index',
  connectors: 'connectors/index',
  run: 'cli/run',
  serve: 'cli/serve',
  jail: 'sandbox-local/jail/connector',
  review: 'cli/review',
};

/** Every start needs these, and they are many modules. The rest, such as HTTP and tokens, get their fixes through npm. */
const PACKAGES = ['commander', 'kysely', 'pino', 'zod'];

/** What `bulkhead/client` loads. The bundle imports the same files, so that their classes are the same. */
const SHARED = /^(client\/|protocol\/(errors|reducer|reply|retry-after|schema-facts)\.js$)/;

const nameOf = (entry) => entry.replace('/', '-');

const external = (specifier, importer) =>
  importer?.startsWith(DIST) &&
  !isAbsolute(specifier) &&
  !specifier.startsWith('.') &&
  !PACKAGES.includes(specifier.split('/')[0]);

const leaveShared = () => ({
  name: 'leave-shared',
  resolveId(specifier, importer) {
    if (!importer || !specifier.startsWith('.')) return undefined;
    const path = relative(DIST, resolve(dirname(importer), specifier));
    return SHARED.test(path) ? { id: `../${path}`, external: true } : undefined;
  },
});

/** Each entry is replaced in one step, since a server may be starting from that folder. tsc alone puts the original back. */
const takeOver = () => ({
  name: 'take-over',
  writeBundle(_options, files) {
    for (const entry of ENTRIES) {
      const path = join(DIST, `${entry}.js`);
      writeFileSync(`${path}.new`, `export * from '${entry.includes('/') ? '..' : '.'}/bundle/${nameOf(entry)}.js';\n`);
      renameSync(`${path}.new`, path);
    }
    for (const name of readdirSync(BUNDLE)) if (!(name in files)) rmSync(join(BUNDLE, name));
  },
});

export default {
  input: Object.fromEntries(ENTRIES.map((entry) => [nameOf(entry), join(DIST, `${entry}.js`)])),
  cwd: dirname(DIST),
  platform: 'node',
  tsconfig: false,
  external,
  makeAbsoluteExternalsRelative: false,
  preserveEntrySignatures: 'allow-extension',
  plugins: [
    chunksByStart(DIST, STARTS),
    leaveShared(),
    keepImportMeta(DIST, BUNDLE),
    inlineSqliteSchema(DIST),
    takeFromBuiltins(),
    listLicenses(),
    takeOver(),
  ],
  output: {
    dir: BUNDLE,
    chunkFileNames: '[name].js',
    keepNames: true,
    minifyInternalExports: false,
    // So a comment names each module, for whoever reads a stack trace.
    minify: false,
    comments: { jsdoc: false },
  },
};
