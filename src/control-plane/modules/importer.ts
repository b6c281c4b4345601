import { readFileSync } from 'node:fs';
import { realpath } from 'node:fs/promises';
import { registerHooks, setSourceMapsSupport, type LoadHookSync, type ResolveHookSync } from 'node:module';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { decodeText } from '../../agent/tools/bytes.ts';
import { explain, placeInStack, placeOfSyntaxError, type Place } from './failure.ts';
import { readSkillFolder } from './skill-folder.ts';
import { ownModule, relativeModule } from './specifiers.ts';
import { compile } from './typescript.ts';

type Exports = Record<string, unknown>;

// Node's hooks and its module cache belong to the process, and so does this state.

const entryPoints = new Set<string>();
/** The entry points and all that they import. The hooks leave every other module alone. */
const reached = new Set<string>();
/** Where each import that failed was written, which Node's errors do not tell. */
const failedImports = new WeakMap<object, Place>();
/** Node compiles each module as soon as it is loaded, so a syntax error is in the last one. */
let lastLoaded: { url: string; source: string | undefined } | undefined;
let importing: Promise<(url: string) => Promise<Exports>> | undefined;

/** The exports of modules that have no source. Their generated code fetches them from here. */
const handedOver = new Map<string, Exports>();
const HANDOVER_KEY = `bulkhead.modules ${import.meta.url}`;
const LIBRARY_URL = ownModule('bulkhead');

const textOf = (url: string): string => decodeText(readFileSync(new URL(url)));

function handOver(url: string, exports: Exports): string {
  handedOver.set(url, exports);
  const names = Object.keys(exports).map((name) => JSON.stringify(name));
  return [
    `const all = globalThis[Symbol.for(${JSON.stringify(HANDOVER_KEY)})].get(${JSON.stringify(url)});`,
    ...names.map((name, at) => `const _${at} = all[${name}]; export { _${at} as ${name} };`),
  ].join('\n');
}

const resolveImport: ResolveHookSync = (specifier, context, next) => {
  const isRelative = /^\.\.?(\/|$)/.test(specifier);
  try {
    return next((isRelative && relativeModule(specifier, context.parentURL!)) || specifier, context);
  } catch (error) {
    const missing = (error as NodeJS.ErrnoException).code === 'ERR_MODULE_NOT_FOUND';
    if (!missing || !/^(zod|valibot)(\/|$)/.test(specifier)) throw error;
    return next(specifier, { ...context, parentURL: import.meta.url });
  }
};

const resolve: ResolveHookSync = (specifier, context, next) => {
  const { parentURL = '', conditions } = context;
  if (!reached.has(parentURL)) return next(specifier, context);
  try {
    if (specifier === 'bulkhead') return { url: LIBRARY_URL, format: 'module', shortCircuit: true };
    if (specifier.startsWith('bulkhead/')) return { url: ownModule(specifier), shortCircuit: true };
    const isImport = [...conditions].includes('import');
    const found = isImport ? resolveImport(specifier, context, next) : next(specifier, context);
    if (found.url.startsWith('file:')) reached.add(found.url);
    return isImport && found.format === 'json' ? { ...found, importAttributes: { type: 'json' } } : found;
  } catch (error) {
    const lines = textOf(parentURL).split('\n');
    const line = lines.findIndex((text) => text.includes(`'${specifier}'`) || text.includes(`"${specifier}"`)) + 1;
    failedImports.set(error as object, { file: fileURLToPath(parentURL), line });
    throw error;
  }
};

function sourceOf(url: string): string | undefined {
  if (handedOver.has(url)) return handOver(url, handedOver.get(url)!);
  if (!reached.has(url)) return undefined;
  const path = fileURLToPath(url);
  if (/[\\/]SKILL\.md$/.test(path)) return handOver(url, { default: readSkillFolder(path) });
  if (/\.md$/i.test(path)) return `export default ${JSON.stringify(textOf(url))};`;
  if (/\.m?ts$/.test(path)) return compile(textOf(url), url);
  // Whatever package.json says: `npm init` writes "commonjs" there.
  return entryPoints.has(url) && path.endsWith('.js') ? textOf(url) : undefined;
}

const load: LoadHookSync = (url, context, next) => {
  const source = sourceOf(url);
  if (reached.has(url)) lastLoaded = { url, source };
  return source === undefined ? next(url, context) : { format: 'module', source, shortCircuit: true };
};

/**
 * A test runner replaces `import()` in the files that it loads, and keeps its own copy of them. So Node's `import()`
 * is taken from a data URL, and `bulkhead` is handed over as this file sees it: hooks work in one copy only.
 */
async function setUp(): Promise<(url: string) => Promise<Exports>> {
  handedOver.set(LIBRARY_URL, (await import(ownModule('bulkhead'))) as Exports);
  Object.assign(globalThis, { [Symbol.for(HANDOVER_KEY)]: handedOver });
  setSourceMapsSupport(true, { nodeModules: process.sourceMapsEnabled, generatedCode: process.sourceMapsEnabled });
  registerHooks({ resolve, load });
  const nativeImport = 'data:text/javascript,export default (url) => import(url)';
  return ((await import(nativeImport)) as { default: (url: string) => Promise<Exports> }).default;
}

/** Imports an operator's module. Like any import, it is run once in a process, however often it is asked for. */
export async function importModule(file: string): Promise<Exports> {
  const nativeImport = await (importing ??= setUp());
  try {
    const url = pathToFileURL(await realpath(file)).href;
    entryPoints.add(url);
    reached.add(url);
    return await nativeImport(url);
  } catch (error) {
    throw explain(error, placeOf(error) ?? { file });
  }
}

/** The operator's files that have been imported so far, or that failed to be. */
export const importedFiles = (): string[] => [...reached].map((url) => fileURLToPath(url));

function placeOf(error: unknown): Place | undefined {
  const place = failedImports.get(error as object) ?? placeInStack(error, reached);
  if (place || !(error instanceof SyntaxError) || !lastLoaded) return place;
  const { url, source = textOf(url) } = lastLoaded;
  return url.endsWith('.json') ? { file: fileURLToPath(url) } : placeOfSyntaxError(url, source);
}
