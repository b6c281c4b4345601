import type { IncomingHttpHeaders } from 'node:http';
import type { Caller } from '../../auth/caller.ts';
import type { Operation, Routes } from '../../protocol/routes/index.ts';
import type { Parsed, Route } from '../../protocol/routes/route.ts';
import type { Reply } from './exchange.ts';
import type { Upgrade } from './upgrade.ts';

type Field<Definition, Name extends keyof Route> = Definition extends Record<Name, infer Value> ? Value : undefined;

/** A request that has been authorised and checked against its route. */
export interface Call<Definition extends Route> {
  caller: Caller;
  /** The caller's own. Empty on an admin's routes. */
  tenant: string;
  params: Parsed<Field<Definition, 'params'>>;
  query: Parsed<Field<Definition, 'query'>>;
  body: Definition extends { bodyType: string } ? AsyncIterable<Uint8Array> : Parsed<Field<Definition, 'body'>>;
  url: string;
  headers: IncomingHttpHeaders;
  signal: AbortSignal;
}

/** A request that nobody has vouched for yet, so it has no tenant. Its body is whole, as it was signed. */
export interface SignedCall<Definition extends Route> extends Omit<Call<Definition>, 'caller' | 'tenant' | 'body'> {
  body: Definition extends { bodyType: string } ? Buffer : Parsed<Field<Definition, 'body'>>;
}

type CallOf<Definition extends Route> = Definition extends { access: 'signed' }
  ? SignedCall<Definition>
  : Call<Definition>;

type Answer<Definition> = Definition extends { status: 101 }
  ? Upgrade
  : Reply | (Definition extends { reply: infer Schema } ? Parsed<Schema> : void);

export type Handlers<Operations extends Operation = Operation> = {
  [Name in Operations]: (call: CallOf<Routes[Name]>) => Answer<Routes[Name]> | Promise<Answer<Routes[Name]>>;
};
