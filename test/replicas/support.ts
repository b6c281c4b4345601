import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import pg from 'pg';
import { vi } from 'vitest';
import type { Replica, Replicas } from '../support/replicas.ts';
import type { TestChat, TestTenant } from '../support/server.ts';
import { ApiWorkspace } from '../support/workspace.ts';

/** With wake-ups, polls are a second apart, and a round that follows one waits for most of that. */
export const SOONER_THAN_A_POLL_MS = 400;

export const soon = <Value>(check: () => Value | Promise<Value>) =>
  vi.waitUntil(check, { timeout: 40_000, interval: 5 });

export const chatAt = (replica: Replica, { tenant, params }: TestChat) =>
  replica.as(tenant).chat(params.name, params.id);
export const workspaceAt = (replica: Replica, { tenant, id }: ApiWorkspace) => new ApiWorkspace(replica.as(tenant), id);

export async function timed(work: () => Promise<unknown>) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

/** So that one slow round on a busy machine does not count. */
export async function medianOf(round: () => Promise<number>, rounds = 5) {
  const times: number[] = [];
  while (times.length < rounds) times.push(await round());
  return times.sort((a, b) => a - b)[rounds >> 1]!;
}

/** Starts a model call that never ends. */
export async function hang({ model }: Replicas, chat: TestChat, more?: object) {
  const text = randomUUID();
  const receipt = await chat.send([{ text, faults: ['hang'] }], more);
  const request = await soon(() => model.requests.findLast(({ body }) => JSON.stringify(body).includes(text)));
  return { receipt, request, text };
}

/** How much later a model call is cut by an abort at `other` than by one at its own server. */
export function abortDelay(replicas: Replicas, tenant: TestTenant, other: Replica) {
  async function abortAt(server: Replica) {
    const chat = tenant.chat();
    const { request } = await hang(replicas, chat);
    await chatAt(server, chat).abort();
    return timed(() => soon(() => request.closed));
  }
  return medianOf(async () => (await abortAt(other)) - (await abortAt(tenant.server as Replica)));
}

/** A command for `local` that runs until it is stopped. */
export function endless({ folder }: Replica) {
  const file = join(folder, randomUUID());
  const pids = () => (existsSync(file) ? readFileSync(file, 'utf8').split('\n').filter(Boolean).map(Number) : []);
  function isAlive() {
    try {
      return process.kill(pids()[0]!, 0);
    } catch {
      return false;
    }
  }
  return { command: `echo $$ >> ${file}; exec sleep 90`, starts: () => pids().length, isAlive };
}

/** A connection of the test's own, past every proxy. */
export async function connectTo({ databaseUrl }: Pick<Replicas, 'databaseUrl'>) {
  const client = new pg.Client(databaseUrl);
  await client.connect();
  return {
    rows: async (text: string, ...values: unknown[]) => (await client.query(text, values)).rows,
    [Symbol.asyncDispose]: () => client.end(),
  };
}

export const isReady = async ({ url }: Replica) => (await fetch(`${url}/readyz`)).ok;
