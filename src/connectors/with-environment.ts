import { Masker, valuesToMask } from './masking.ts';
import type { ExecRequest, ExecResult, Sandbox } from './sandbox.ts';
import { asBuffer } from './search/text.ts';

/**
 * Gives every command the variables of `env`, unless its request sets them, and masks the values in `secrets` in its
 * output. That happens on the byte stream, so that no later clipping can leave part of one. Files are not masked.
 */
export function withEnvironment(sandbox: Sandbox, env: Record<string, string>, secrets: readonly string[]): Sandbox {
  // Latin-1 maps each byte to one character and back.
  const values = valuesToMask(secrets).map((value) => Buffer.from(value).toString('latin1'));
  return {
    root: sandbox.root,
    stat: (path) => sandbox.stat(path),
    list: (path) => sandbox.list(path),
    readFile: (path) => sandbox.readFile(path),
    writeFile: (path, content) => sandbox.writeFile(path, content),
    remove: (path) => sandbox.remove(path),
    glob: (query, signal) => sandbox.glob(query, signal),
    grep: (query, signal) => sandbox.grep(query, signal),
    stop: (execId) => sandbox.stop(execId),
    capture: (trees, request) => sandbox.capture(trees, request),
    unpack: (trees, request) => sandbox.unpack(trees, request),
    ...(sandbox.draft && { draft: sandbox.draft.bind(sandbox) }),
    exec(given) {
      const request = { ...given, env: { ...env, ...given.env } };
      return values.length > 0 ? execMasked(sandbox, request, values) : sandbox.exec(request);
    },
  };
}

async function execMasked(sandbox: Sandbox, request: ExecRequest, values: string[]): Promise<ExecResult> {
  const maskers = { stdout: new Masker(values), stderr: new Masker(values) };
  const emit = (stream: keyof typeof maskers, text: string): void => {
    if (text) request.onOutput(stream, Buffer.from(text, 'latin1'));
  };
  let result: ExecResult | undefined;
  try {
    return (result = await sandbox.exec({
      ...request,
      onOutput: (stream, bytes) => emit(stream, maskers[stream].push(asBuffer(bytes).toString('latin1'))),
    }));
  } finally {
    for (const stream of ['stdout', 'stderr'] as const) emit(stream, maskers[stream].flush(result?.end !== 'exited'));
  }
}
