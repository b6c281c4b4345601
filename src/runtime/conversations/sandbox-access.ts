import type { SandboxAccess } from '../../agent/hooks/types.ts';
import { workspacePath } from '../../connectors/paths.ts';
import type { Sandbox } from '../../connectors/sandbox.ts';
import { NewCommand } from '../../protocol/commands.ts';
import { validate } from '../../protocol/common.ts';
import { isErrorOf } from '../../protocol/errors.ts';
import { bufferedCommand } from '../workspaces/exec.ts';
import type { RunWorkspace } from './run-workspace.ts';

const DEFAULT_TIMEOUT_MS = 120_000;

/** Each operation is a visit of its own, so that code never holds the workspace while a model works in it. */
export function sandboxAccess(
  workspace: RunWorkspace,
  signal: AbortSignal,
  prepare: () => Promise<void>,
): SandboxAccess {
  async function withFile<Result>(
    writes: boolean,
    path: string,
    work: (sandbox: Sandbox, path: string) => Promise<Result>,
  ) {
    await prepare();
    using visit = await workspace.visit(writes, signal);
    const result = await work(visit.sandbox, workspacePath(visit.sandbox.root, path));
    await visit.commit();
    return result;
  }

  const readFileBuffer = (path: string) =>
    withFile(false, path, async (sandbox, file) => Buffer.concat(await Array.fromAsync(sandbox.readFile(file))));
  const stat: SandboxAccess['stat'] = async (path) => {
    const { kind, size } = await withFile(false, path, (sandbox, file) => sandbox.stat(file));
    return { isFile: kind === 'file', isDirectory: kind === 'folder', size };
  };

  return {
    readFileBuffer,
    stat,
    readFile: async (path) => new TextDecoder().decode(await readFileBuffer(path)),
    writeFile: (path, content) =>
      withFile(true, path, (sandbox, file) => sandbox.writeFile(file, Buffer.from(content))),
    readdir: (path) =>
      withFile(false, path, async (sandbox, folder) => (await sandbox.list(folder)).map(({ name }) => name)),
    rm: (path) => withFile(true, path, (sandbox, file) => sandbox.remove(file)),
    exists: (path) =>
      stat(path).then(
        () => true,
        (error: unknown) =>
          isErrorOf(error, 'file_not_found') || isErrorOf(error, 'not_a_folder') ? false : Promise.reject(error),
      ),
    async exec(command, { signal: own, env, timeoutMs = DEFAULT_TIMEOUT_MS, ...options } = {}) {
      const request = validate(NewCommand, { command, env, timeoutMs, ...options }, 'command');
      const either = own ? AbortSignal.any([signal, own]) : signal;
      await prepare();
      using _slot = await workspace.commandSlot(either);
      using visit = await workspace.visit(true, either, env);
      return await bufferedCommand(visit, request, either);
    },
  };
}
