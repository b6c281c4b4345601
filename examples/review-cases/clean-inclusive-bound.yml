# Model-made and model-labelled.
title: Count the last day of a stay
before:
  src/days.ts: |
    const DAY_MS = 86_400_000;

    /** From `first` to `last`, both included. Both are midnights in UTC. */
    export function daysOf(first: Date, last: Date): Date[] {
      const days: Date[] = [];
      for (let time = first.getTime(); time < last.getTime(); time += DAY_MS) days.push(new Date(time));
      return days;
    }
after:
  src/days.ts: |
    const DAY_MS = 86_400_000;

    /** From `first` to `last`, both included. Both are midnights in UTC. */
    export function daysOf(first: Date, last: Date): Date[] {
      const days: Date[] = [];
      for (let time = first.getTime(); time <= last.getTime(); time += DAY_MS) days.push(new Date(time));
      return days;
    }
  src/days.test.ts: |
    import assert from 'node:assert/strict';
    import { test } from 'node:test';
    import { daysOf } from './days.ts';

    test('a stay of one day has that day', () => {
      const day = new Date('2024-03-31');
      assert.deepEqual(daysOf(day, day), [day]);
    });
defects: []
