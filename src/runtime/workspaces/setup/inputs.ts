import { hash } from 'node:crypto';
import { SKIPPED_BY_GLOB } from '../../../connectors/search/glob.ts';
import { PathPattern } from '../../../connectors/search/path-pattern.ts';
import { Pacer } from '../../../platform/pacer.ts';
import { stepsOf, type SetupSteps } from '../../../protocol/sandboxes.ts';
import type { WorkspaceRow } from '../../../store/schema.ts';
import type { Entry } from '../../../store/trees/format.ts';
import type { TreeStore } from '../../../store/trees/tree-store.ts';
import { specOf } from '../providers.ts';

/** What package managers read. */
const MANIFESTS = [
  'package.json package-lock.json npm-shrinkwrap.json .npmrc .nvmrc .node-version bun.lock bun.lockb bunfig.toml',
  'pnpm-lock.yaml pnpm-workspace.yaml .pnpmfile.cjs yarn.lock .yarnrc .yarnrc.yml deno.json deno.lock',
  '.yarn/releases/* .yarn/plugins/** .yarn/patches/* patches/*.patch',
  'requirements*.txt requirements/*.txt constraints*.txt pyproject.toml uv.lock poetry.lock Pipfile Pipfile.lock',
  '.python-version go.mod go.sum go.work Cargo.toml Cargo.lock rust-toolchain.toml Gemfile Gemfile.lock .ruby-version',
  'composer.json composer.lock pom.xml .tool-versions mise.toml',
].flatMap((names) => names.split(' '));
const ANY_MANIFEST = `**/{${MANIFESTS.join(',')}}`;
/** Changes with what a cached tree means. */
const FORMAT = 1;

export interface Split {
  /** The tree of the files that the cached commands see. */
  inputs: string;
  rest: string;
}

export const checkPatterns = ({ files = [] }: SetupSteps): void => files.forEach((one) => PathPattern.parse(one));

/** Parts a workspace's files in two. A pattern that names a folder takes all that is in it. */
export async function splitInputs(store: TreeStore, tree: string, files: readonly string[] = []): Promise<Split> {
  const pacer = new Pacer();

  async function split(folder: string, patterns: PathPattern[]) {
    const [inputs, rest] = [new Map<string, Entry>(), new Map<string, Entry>()];
    for (const [name, entry] of await store.listing(folder)) {
      if (pacer.due) await pacer.pause();
      const matches = patterns
        .map((pattern) => pattern.match(name, entry.kind))
        .filter(({ named }) => named || !SKIPPED_BY_GLOB.includes(name));
      const deeper = matches.flatMap(({ inside }) => inside ?? []);
      const parts = entry.kind === 'folder' && deeper.length > 0 && (await split(entry.hash, deeper));
      if (matches.some(({ found }) => found)) inputs.set(name, entry);
      else if (entry.kind !== 'folder' || !parts || parts.inputs.size === 0) rest.set(name, entry);
      else {
        inputs.set(name, await store.putFolder(parts.inputs, entry.mode));
        rest.set(name, await store.putFolder(parts.rest, entry.mode));
      }
    }
    return { inputs, rest };
  }

  const own = files.flatMap((pattern) => [pattern, `${pattern}/**`]);
  const { inputs, rest } = await split(
    tree,
    [ANY_MANIFEST, ...own].map((pattern) => PathPattern.parse(pattern)),
  );
  return { inputs: (await store.putFolder(inputs)).hash, rest: (await store.putFolder(rest)).hash };
}

/** Names all that the cached commands can see or reach. A secret counts by its name, so it can be rotated. */
export function cacheKey(row: WorkspaceRow, inputs: string, system: string | undefined): string {
  const { setup, env, image, network, region, cpus, memoryMb } = specOf(row);
  const steps = stepsOf(setup!);
  const variables = Object.entries({ ...env, ...steps.env }).sort(([a], [b]) => (a < b ? -1 : 1));
  const parts = [
    FORMAT,
    row.provider,
    image ?? system,
    region,
    cpus,
    memoryMb,
    network ?? 'none',
    steps.commands,
    variables,
    inputs,
  ];
  return hash('sha256', JSON.stringify(parts)).slice(0, 32);
}
