import { describe, test } from 'vitest';
import { SEED } from '../support/crashes.ts';
import { hasPostgres } from '../support/postgres.ts';
import { failedChecks, judge } from './checker.ts';
import { runChaos } from './run.ts';

describe.runIf(hasPostgres && process.platform === 'linux').concurrent(`seed ${SEED}`, { timeout: 480_000 }, () => {
  test('three replicas keep every promise through one of each fault', async ({ expect }) => {
    const evidence = await runChaos({ seed: SEED, submissions: 40, rounds: 1, clients: 6, realProviders: ['local'] });
    expect(failedChecks(judge(evidence))).toEqual({});
  });

  test('without fencing, the checker catches a frozen replica that wakes', async ({ expect }) => {
    const evidence = await runChaos({
      seed: SEED,
      submissions: 0,
      rounds: 1,
      clients: 0,
      realProviders: [],
      faults: ['freeze'],
      fenced: false,
    });
    expect(judge(evidence)['one replica wrote at a time']).not.toEqual([]);
  });
});
