import { relative, sep } from 'node:path';

/** A module, and all that is loaded before it runs. */
function closureOf(id, graph) {
  const found = new Set([id]);
  for (const each of found) for (const next of graph.getModuleInfo(each)?.importedIds ?? []) found.add(next);
  return [...found];
}

const isZod = (id) => id.includes('/node_modules/zod/');

/**
 * A plugin that names a module's chunk after those of `starts` that load it. Left alone, the bundler splits wherever
 * two `import()`s differ, into hundreds of files.
 *
 * The commands that only call a server are not to load a server's code, so what they share with `starts` is kept apart:
 * by folder, and by whether it needs zod.
 */
export function chunksByStart(dist, starts) {
  const names = new Map();
  return {
    name: 'chunks-by-start',
    buildEnd() {
      const loadedBy = (path) => closureOf(`${dist}/${path}.js`, this);
      for (const [name, path] of Object.entries(starts))
        for (const id of loadedBy(path)) names.set(id, `${names.get(id) ?? 'for'}-${name}`);

      const light = [...this.getModuleIds()]
        .filter((id) => id.startsWith(`${dist}/cli/`))
        .map((id) => closureOf(id, this))
        .filter((ids) => !ids.some((id) => id.startsWith(`${dist}/control-plane/`)));
      const ofRun = new Set(loadedBy(starts.run));
      for (const id of new Set(light.flat())) {
        const [folder] = relative(dist, id).split(sep);
        if (!ofRun.has(id)) names.delete(id);
        else if (isZod(id)) names.set(id, 'zod');
        else names.set(id, `light-${folder}${closureOf(id, this).some(isZod) ? '-schemas' : ''}`);
      }
      // The entry itself waits for the command to end, so nothing may be imported from its file.
      const [, ...program] = loadedBy('cli/main');
      // The library loads some of what `serve` does, and is not to get commander with it.
      const ofServe = new Set(loadedBy(starts.serve));
      for (const id of program) names.set(id, ofServe.has(id) ? 'program-shared' : 'program');
    },
    outputOptions: (options) => ({
      ...options,
      codeSplitting: {
        includeDependenciesRecursively: false,
        groups: [{ debugName: 'starts', name: (id) => names.get(id) }],
      },
    }),
  };
}
