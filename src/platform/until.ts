/** Rejects once the signal fires, whatever becomes of the work. */
export async function until<Result>(work: Promise<Result>, signal: AbortSignal | undefined): Promise<Result> {
  const { promise, resolve, reject } = Promise.withResolvers<Result>();
  const onAbort = (): void => reject(signal?.reason);
  work.then(resolve, reject);
  if (signal?.aborted) onAbort();
  signal?.addEventListener('abort', onAbort);
  return promise.finally(() => signal?.removeEventListener('abort', onAbort));
}
