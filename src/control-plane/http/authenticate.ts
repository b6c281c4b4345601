import type { IncomingHttpHeaders } from 'node:http';
import type { HonoRequest } from 'hono';
import { unauthorized, type Caller } from '../../auth/caller.ts';
import type { Route } from '../../protocol/routes/route.ts';
import type { Services } from '../services.ts';
import type { Cors } from './cors.ts';
import type { Exchange } from './exchange.ts';
import { readParams } from './input.ts';

/** Finds who sent a request, from its token or ticket, and notes that on the exchange. */
export type Authenticate = (exchange: Exchange, route: Route | undefined, request: HonoRequest) => Promise<Caller>;

export const bearerOf = ({ authorization = '' }: IncomingHttpHeaders): string | undefined =>
  /^Bearer +(\S+)$/i.exec(authorization)?.[1];

export function authenticator({ access, tickets }: Services, cors: Cors): Authenticate {
  return async (exchange, route, request) => {
    if (route?.status === 101) {
      const ticket = request.query('ticket');
      if (ticket !== undefined) {
        const caller = await tickets.redeem(ticket, readParams(route.params!, request));
        await access.check(caller);
        return (exchange.caller = caller);
      }
      cors.checkHandshake(exchange.incoming);
    }
    const token = bearerOf(exchange.incoming.headers);
    if (!token) throw unauthorized('This needs a token.');
    return (exchange.caller = await access.accept(token));
  };
}
