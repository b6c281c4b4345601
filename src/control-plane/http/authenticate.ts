import type { HonoRequest } from 'hono';
import { unauthorized, type Caller } from '../../auth/caller.ts';
import type { Route } from '../../protocol/routes/route.ts';
import type { Services } from '../services.ts';
import type { Exchange } from './exchange.ts';
import { readParams } from './input.ts';

/** Finds who sent a request, from its token or ticket, and notes that on the exchange. */
export type Authenticate = (exchange: Exchange, route: Route | undefined, request: HonoRequest) => Promise<Caller>;

export function authenticator({ tokens, tickets }: Services): Authenticate {
  return async (exchange, route, request) => {
    const ticket = route?.status === 101 ? request.query('ticket') : undefined;
    if (ticket !== undefined)
      return (exchange.caller = await tickets.redeem(ticket, readParams(route!.params!, request)));
    const token = /^Bearer +(\S+)$/i.exec(exchange.incoming.headers.authorization ?? '')?.[1];
    if (!token) throw unauthorized('This needs a token.');
    return (exchange.caller = await tokens.verify(token));
  };
}
