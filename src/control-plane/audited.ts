import { actorOf, type Caller } from '../auth/caller.ts';
import type { Request } from '../protocol/requests.ts';
import { routes, type Operation } from '../protocol/routes/index.ts';
import type { Audited, Route } from '../protocol/routes/route.ts';
import type { Deed, Facts } from '../tenants/audit.ts';
import { Reply } from './http/exchange.ts';
import type { Handlers } from './http/handler.ts';
import type { Services } from './services.ts';

type Fields = Record<string, unknown> | undefined;

interface AnyCall {
  caller: Caller;
  params?: Record<string, string>;
  query: Fields;
  body: Fields;
}

const pick = (fields: Fields, names: readonly string[] = []): Fields =>
  Object.fromEntries(names.map((name) => [name, fields?.[name]]));

const textOf = (value: unknown): string | undefined =>
  typeof value === 'string' || typeof value === 'number' ? String(value) : undefined;

function deedOf(declared: Audited, { caller, params = {}, query, body }: AnyCall): Deed {
  const { action } = declared;
  const { tenant: named, ...others } = params;
  const isOfTenant = action.startsWith('tenant.');
  const target = Object.values(others).join('/') || (isOfTenant && named) || textOf(body?.id ?? body?.tokenId);
  return {
    action,
    actor: actorOf(caller),
    tenant: caller.tenant ?? (isOfTenant ? target : (named ?? textOf(body?.tenant))),
    target,
    details: { ...pick(query, declared.query), ...pick(body, declared.body) },
  };
}

function factsOf(declared: Audited, answer: unknown): Facts {
  const isJson = answer instanceof Reply && typeof answer.body === 'string';
  const reply = (isJson ? JSON.parse(answer.body as string) : answer) as Fields;
  return { target: textOf(reply?.id ?? reply?.tokenId), details: pick(reply, declared.reply) };
}

/** Makes the handlers of the routes that declare `audit` record their calls. */
export function audited<Some extends Partial<Handlers>>({ audit, store }: Services, handlers: Some): Some {
  /** A request is deleted once its submission settles, and its id alone would then say nothing. */
  async function whatIsDecided({ caller, params }: AnyCall): Promise<Fields> {
    const row = await store.forTenant(caller.tenant!).requests.get(params!.request!);
    return (
      row && { agent: row.agent, conversationId: row.conversation_id, tool: (JSON.parse(row.body) as Request).tool }
    );
  }

  const wrapped = Object.entries<(call: never) => unknown>(handlers).map(([name, handle]) => {
    const { audit: declared }: Route = routes[name as Operation];
    if (!declared) return [name, handle];
    return [
      name,
      async (call: AnyCall) => {
        const deed = deedOf(declared, call);
        if (name === 'decideRequest') deed.details = { ...deed.details, ...(await whatIsDecided(call)) };
        return audit.record(
          deed,
          () => handle(call as never),
          (answer) => factsOf(declared, answer),
        );
      },
    ];
  });
  return Object.fromEntries(wrapped) as Some;
}
