import { routes, type Operation } from '../../protocol/routes/index.ts';
import type { Route } from '../../protocol/routes/route.ts';
import type { Call, Handlers } from '../http/handler.ts';
import type { Services } from '../services.ts';
import { notDelegated, Reach } from './reach.ts';
import { delegatedRules, type Rule } from './rules.ts';

type AnyCall = Partial<Pick<Call<Route>, 'caller'>> & { tenant: string; body: unknown };

/** The same handlers, which hold a delegated token to its rules. Requests and WebSocket frames both go through them. */
export function withinReach<Some extends Partial<Handlers>>(services: Services, handlers: Some): Some {
  const rules = delegatedRules(services);

  function guard(name: Operation, handle: (call: AnyCall) => unknown): (call: AnyCall) => unknown {
    const [route, rule] = [routes[name] as Route, rules[name] as Rule<Operation> | undefined];
    async function handleDelegated(call: AnyCall, reach: Reach): Promise<unknown> {
      if (!rule) throw notDelegated('use this route');
      for (const [field, value] of Object.entries(route.body ? (call.body as object) : {}))
        if (value !== undefined && !rule.fields?.includes(field)) throw notDelegated(`set "${field}"`);
      await rule.check?.(call as never, reach);
      return handle(call);
    }
    return (call) => {
      const narrowing = call.caller?.narrowing;
      return narrowing
        ? handleDelegated(call, new Reach(services.store.forTenant(call.tenant), narrowing))
        : handle(call);
    };
  }

  const guarded = Object.entries(handlers).map(([name, handle]) => [name, guard(name as Operation, handle as never)]);
  return Object.fromEntries(guarded) as Some;
}
