import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { TestServer, TestTenant } from '../support/server.ts';

/** A value for each name that a path can hold, such as `workspace`. */
export type Ids = Record<string, string>;

export interface Input {
  /** In place of the ids of the same names. */
  params?: Ids;
  query?: Record<string, string | number>;
  body?: unknown;
}

/** What `routes.test.ts` has to know of one part of the API. Each file in `areas/` exports one as its default. */
export interface Area {
  /** Variables for the server. Whatever it starts for them goes on `cleanUp`. */
  env?(server: TestServer, cleanUp: AsyncDisposableStack): Ids | Promise<Ids>;
  /**
   * Makes one of each thing that this area's paths can name, for `owner` where it can have one. Each holds the word
   * "private", which a stranger must never see. It is called for several tenants, and must leave them at rest.
   */
  populate?(tenant: TestTenant, owner: string): Promise<Ids>;
  /** A valid request, by operation, where an empty body and query are not one. */
  inputs?: Record<string, (ids: Ids) => Input>;
  /** Requests that name `theirs` in a body or a query. Each must fail, just as it does for ids that do not exist. */
  smuggle?(theirs: Ids, own: Ids): [operation: string, input: Input][];
  /** Reads whose reply differs from one time to the next, though nothing was changed. */
  unsteady?: string[];
  /** Operations that would spoil the rest of the walk if they were let in. They are only tried with what is refused. */
  disruptive?: string[];
}

const folder = join(import.meta.dirname, 'areas');

export const areas: Area[] = await Promise.all(
  readdirSync(folder).map(async (file) => (await import(join(folder, file))).default),
);
