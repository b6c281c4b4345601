import { randomBytes, randomInt, randomUUID } from 'node:crypto';
import { globSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { bytesOf, run } from '../support/files.js';

const SOURCES = globSync(join(import.meta.dirname, '../../src/**/*.ts'));

const pathOf = ({ id }) => `/v1/workspaces/${id}`;
const newPath = ({ scratch }) => join(scratch, randomUUID());

/** Real source files, drawn anew each time. Each gets a line of its own, so that the server has none of them yet. */
async function newTree(input) {
  const folder = newPath(input);
  for (let n = 0; n < input.size; n++) {
    const parent = join(folder, `module${Math.floor(n / 10)}`);
    mkdirSync(parent, { recursive: true });
    const source = readFileSync(SOURCES[randomInt(SOURCES.length)], 'utf8');
    writeFileSync(join(parent, `file${n}.ts`), `${source}// ${randomUUID()}\n`);
  }
  await run(folder, 'tar', '-czf', `${folder}.tgz`, '.');
  return { folder, archive: readFileSync(`${folder}.tgz`) };
}

const empty = async ({ tenant }) => ({ workspace: await tenant.createWorkspace() });

async function filled(input) {
  const { workspace } = await empty(input);
  await workspace.writeArchive((await newTree(input)).archive);
  return { workspace };
}

const withSnapshot = async (input) => ({ snapshot: (await (await filled(input)).workspace.snapshot()).id });
const fromSnapshot = async ({ tenant, snapshot }) => ({ workspace: await tenant.createWorkspace({ snapshot }) });
const countFiles = async (workspace) => Number((await workspace.exec('find . -type f | wc -l')).stdout);
const filesInNew = ({ tenant }, id) => countFiles(tenant.workspace(id.trim()));
const idIn = async (reply) => (await (await reply).json()).id;

/** Of a folder, or of an archive's bytes. */
async function filesIn(input, copy) {
  if (typeof copy === 'string') return globSync('**/*.ts', { cwd: copy }).length;
  const path = newPath(input);
  writeFileSync(path, copy);
  return (await run('.', 'tar', '-tzf', path)).match(/\.ts$/gm).length;
}

async function download({ command, workspace, ...input }, path) {
  const copy = newPath(input);
  await command('workspace', 'cp', `${workspace.id}:${path}`, copy);
  return copy;
}

const TREES = { unit: 'files', sizes: [3, 50, 500] };
const FILES = { unit: 'KB', sizes: [1, 500, 5000] };

export const WORKSPACES = {
  create: {
    ...TREES,
    given: withSnapshot,
    http: ({ http, snapshot }) => idIn(http('POST', '/v1/workspaces', { snapshot })),
    client: async (input) => (await fromSnapshot(input)).workspace.id,
    cli: ({ command, snapshot }) => command('workspace', 'create', '--snapshot', snapshot),
    outcome: filesInNew,
  },
  fork: {
    ...TREES,
    given: filled,
    http: ({ http, workspace }) => idIn(http('POST', `${pathOf(workspace)}/fork`, {})),
    client: async ({ workspace }) => (await workspace.fork()).id,
    cli: ({ command, workspace }) => command('workspace', 'create', '--fork', workspace.id),
    outcome: filesInNew,
  },
  delete: {
    ...TREES,
    given: async (input) => ({ ...(await withSnapshot(input)), expected: 'workspace_not_found' }),
    each: fromSnapshot,
    http: ({ http, workspace }) => http('DELETE', pathOf(workspace)),
    client: ({ workspace }) => workspace.delete(),
    cli: ({ command, workspace }) => command('workspace', 'rm', workspace.id),
    outcome: ({ workspace }) => workspace.info().catch(({ type }) => type),
  },
  exec: {
    unit: 'KB of output',
    sizes: [1, 100, 1000],
    async given(input) {
      const [{ workspace }, expected] = [await empty(input), randomBytes(input.size * 500).toString('hex')];
      await workspace.writeFile('log', expected);
      return { workspace, expected };
    },
    http: async ({ http, workspace }) =>
      (await (await http('POST', `${pathOf(workspace)}/exec`, { command: 'cat log' })).json()).stdout,
    client: async ({ workspace }) => (await workspace.exec('cat log')).stdout,
    cli: ({ command, workspace }) => command('workspace', 'exec', workspace.id, '--', 'cat', 'log'),
  },
  'file-up': {
    ...FILES,
    given: empty,
    each(input, way) {
      const [file, expected] = [newPath(input), randomBytes(input.size * 1000)];
      // The database's next flush would wait for this file too.
      if (way === 'cli') writeFileSync(file, expected);
      return { file, expected };
    },
    http: ({ http, workspace, expected }) => http('PUT', `${pathOf(workspace)}/files/data`, expected),
    client: ({ workspace, expected }) => workspace.writeFile('data', expected),
    cli: ({ command, workspace, file }) => command('workspace', 'cp', file, `${workspace.id}:data`),
    outcome: async ({ workspace }) => Buffer.from(await workspace.readFile('data')),
  },
  'file-down': {
    ...FILES,
    async given(input) {
      const [{ workspace }, expected] = [await empty(input), randomBytes(input.size * 1000)];
      await workspace.writeFile('data', expected);
      return { workspace, expected };
    },
    http: async ({ http, workspace }) => bytesOf(await http('GET', `${pathOf(workspace)}/files/data`)),
    client: ({ workspace }) => workspace.readFile('data'),
    cli: (input) => download(input, 'data'),
    outcome: (_input, copy) => (typeof copy === 'string' ? readFileSync(copy) : Buffer.from(copy)),
  },
  'folder-up': {
    ...TREES,
    each: async (input) => ({ ...(await empty(input)), ...(await newTree(input)) }),
    http: ({ http, workspace, archive }) => http('PUT', `${pathOf(workspace)}/archive`, archive),
    client: ({ workspace, archive }) => workspace.writeArchive(archive),
    cli: ({ command, workspace, folder }) => command('workspace', 'cp', folder, `${workspace.id}:copy`),
    outcome: ({ workspace }) => countFiles(workspace),
  },
  'folder-down': {
    ...TREES,
    given: filled,
    http: async ({ http, workspace }) => bytesOf(await http('GET', `${pathOf(workspace)}/archive`)),
    client: async ({ workspace }) => buffer(await workspace.readArchive()),
    cli: (input) => download(input, '.'),
    outcome: filesIn,
  },
  snapshot: {
    ...TREES,
    given: filled,
    each: ({ workspace }) => workspace.writeFile('module0/file0.ts', randomUUID()),
    http: ({ http, workspace }) => idIn(http('POST', `${pathOf(workspace)}/snapshots`, {})),
    client: async ({ workspace }) => (await workspace.snapshot()).id,
    cli: ({ command, workspace }) => command('workspace', 'snapshot', workspace.id),
    outcome: async ({ tenant }, id) => countFiles(await tenant.createWorkspace({ snapshot: id.trim() })),
  },
  diff: {
    ...TREES,
    unit: 'changed files',
    async given(input) {
      const { workspace } = await fromSnapshot({ ...input, ...(await withSnapshot(input)) });
      await workspace.exec(`sed -i '$s/^/  /' */*.ts`);
      return { workspace };
    },
    http: async ({ http, workspace }) => (await http('GET', `${pathOf(workspace)}/diff`)).text(),
    client: ({ workspace }) => workspace.diff(),
    cli: ({ command, workspace }) => command('workspace', 'diff', workspace.id),
    outcome: (_input, patch) => patch.match(/^diff --git /gm).length,
  },
};
