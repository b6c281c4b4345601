import assert from 'node:assert/strict';
import { copyId, fill } from '../test/scale/fill.ts';
import { lister, LISTS } from '../test/scale/lists.ts';
import { openWatchedServer } from '../test/scale/statements.ts';
import { call, type TestTenant } from '../test/support/server.ts';
import { inTurns, ratio, timed } from './support/figures.js';

/** The few are just enough to fill each page. */
const SIZES = { few: 200, many: 100_000 };
const ROUNDS = 50;

async function complete(tenant: TestTenant, steps) {
  const chat = tenant.chat();
  const sent = await timed(() => chat.send(steps, { idempotencyKey: 'k', owner: 'new', labels: { kind: 'new' } }));
  assert.equal((await chat.settled(sent.result)).outcome, 'completed');
  return sent;
}

const STEPS: Record<string, (tenant: TestTenant) => Promise<{ ms: number }>> = {
  History: (tenant) => timed(() => tenant.chat('coder', copyId('id', 11)).history()),
  Admission: (tenant) => complete(tenant, []),
  'A run that writes a file': (tenant) => timed(() => complete(tenant, [call('write', { path: 'a', content: 'b' })])),
  /** From the abort that frees the tenant's one slot to the end of the run that waited for it. */
  async 'Claim from the line'(tenant) {
    const [holder, next] = [tenant.chat(), tenant.chat()];
    await holder.send([{ text: holder.params.id, faults: ['hang'] }]);
    const receipt = await next.send([]);
    return timed(async () =>
      assert.equal((await Promise.all([next.settled(receipt), holder.abort()]))[0].outcome, 'completed'),
    );
  },
};

/** The same requests to a nearly empty database, and to one with 100,000 conversations and a million log rows. */
export async function* scale() {
  for (const kind of ['sqlite', 'postgres'] as const) {
    await using cleanUp = new AsyncDisposableStack();
    async function open(conversations: number) {
      const { server, database } = cleanUp.use(await openWatchedServer(kind));
      const tenant = await server.tenant({ limits: { concurrentRuns: 1, workspaces: null, requestsPerMinute: null } });
      await fill(tenant, database, conversations);
      return tenant;
    }
    const [few, many] = [await open(SIZES.few), await open(SIZES.many)];
    async function compare(Step: string, cases: Record<keyof typeof SIZES, () => Promise<{ ms: number }>>) {
      const { few: before, many: after } = await inTurns(ROUNDS, cases);
      return {
        Database: kind,
        Step,
        'Few, ms': before.median,
        'Many, ms': after.median,
        Ratio: ratio(after.median, before.median),
      };
    }

    const lists = [];
    for (const list of LISTS) {
      const [route, query, , narrowing] = list;
      const [inFew, inMany] = [await lister(few, list), await lister(many, list)];
      const name = `${route} ${JSON.stringify({ ...query, token: narrowing })}`;
      lists.push(await compare(name, { few: () => timed(inFew), many: () => timed(inMany) }));
    }
    lists.sort((a, b) => parseFloat(a.Ratio) - parseFloat(b.Ratio));
    yield { ...lists[lists.length >> 1], Step: `The middle one of ${lists.length} lists` };
    yield { ...lists.at(-1), Step: `The worst: ${lists.at(-1)!.Step}` };
    for (const [name, step] of Object.entries(STEPS))
      yield compare(name, { few: () => step(few), many: () => step(many) });
  }
}
