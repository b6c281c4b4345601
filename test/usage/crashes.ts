import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { addUsage, NO_USAGE } from '../../src/protocol/usage.ts';
import { rowOf } from '../harness/support.ts';
import { crashAfterEach, SEED } from '../support/crashes.ts';
import { sendSurely, type Database, type TestChat, type TestServer } from '../support/server.ts';
import { look, RATES, requestsOf, tenantWith, totalOf, USUAL } from './support.ts';

const sum = (numbers: number[]) => numbers.reduce((a, b) => a + b, 0);

export function crashTests(server: TestServer, database: Database) {
  test(`through SIGKILLs, the meter has each reply once, and each cut-off call that anyone saw (seed ${SEED})`, async () => {
    const tenants = [
      await tenantWith(server, { model: USUAL }),
      await tenantWith(server, { model: USUAL }, { limits: { monthlyCostUsd: 1000 } }),
    ];
    const chats = tenants.map((tenant) => Array.from({ length: 4 }, () => tenant.chat()));
    const pauses = await fc.sample(fc.noBias(fc.integer({ min: 0, max: 600 })), {
      seed: SEED,
      numRuns: database === 'sqlite' ? 5 : 2,
    });
    let killing = true;

    // Each letter is a token.
    const saying = (text: string) => ({ text, pieces: text.length, gapMs: 8 });
    const stepsOf = ({ params }: TestChat, n: number, more = {}) => [
      { ...saying(`${params.id} ${n} looks`), ...look, ...more },
      saying(`${params.id} ${n} ends`),
    ];
    async function work(chat: TestChat) {
      for (let n = 1; n === 1 || killing; n++)
        expect((await chat.settled(await sendSurely(chat, stepsOf(chat, n), `key ${n}`))).error).toBeUndefined();
    }
    // So that each tenant has a call cut off, wherever the kills fall.
    for (const [chat] of chats)
      await chat!.until(
        await chat!.send(stepsOf(chat!, 0, { faults: ['stall'] })),
        ({ type }) => type === 'message-delta',
      );
    const workers = Promise.all(chats.flat().map(work));
    await crashAfterEach(server, pauses, workers);
    killing = false;
    await workers;

    for (const [at, tenant] of tenants.entries()) {
      const tries = requestsOf(tenant).map(({ served }) => served!);
      const replies = [...new Map(tries.map((served) => [served.key, served])).values()];
      const [input, output, cached] = ['input', 'output', 'cached'].map((kind) =>
        sum(replies.map((reply) => reply[kind])),
      );
      const reported = await totalOf(tenant, { basis: 'reported' });
      expect(reported).toMatchObject({
        turns: replies.length,
        inputTokens: input,
        outputTokens: output,
        cacheReadTokens: cached,
        costUsd: Number(((input! * RATES.input + output! * RATES.output + cached! * RATES.cacheRead) / 1e6).toFixed(9)),
      });

      // The text of each try that reached the disk is a part of its own.
      const histories = await Promise.all(chats[at]!.map((chat) => chat.history()));
      const parts = histories.flatMap(({ messages }) =>
        messages.flatMap(({ role, parts }) => (role === 'assistant' ? parts : [])),
      );
      const texts = parts.flatMap((part) => (part.type === 'text' ? part.text : []));
      const estimated = await totalOf(tenant, { basis: 'estimated' });
      expect(estimated.turns).toBeGreaterThan(0);
      expect(estimated.turns).toBe(texts.length - replies.length);
      expect(estimated.turns).toBeLessThanOrEqual(tries.length - replies.length);
      // A call's arguments are one token to this model, and come in two pieces.
      const cutOffLetters = texts.join('').length - (output! - replies.length / 2);
      expect(estimated.outputTokens).toBeGreaterThanOrEqual(cutOffLetters);
      expect(estimated.outputTokens).toBeLessThanOrEqual(cutOffLetters + 2 * estimated.turns);
      expect(estimated.inputTokens).toBeGreaterThan(
        (Math.min(...tries.map((served) => served.input)) / 2) * estimated.turns,
      );

      const infos = await Promise.all(chats[at]!.map((chat) => chat.info()));
      const ofConversations = infos.map(({ usage }) => usage).reduce(addUsage, NO_USAGE);
      expect(await totalOf(tenant)).toMatchObject({ ...ofConversations, turns: sum(infos.map(({ turns }) => turns)) });
      expect(await server.installation.store.forTenant(tenant.id).usage.monthCostUsd()).toBe(ofConversations.costUsd);
      for (const { params } of chats[at]!)
        expect(await rowOf(tenant, params)).toMatchObject({ held: 0, open_calls: null });
    }
  }, 180_000);
}
