import { expect, test } from 'vitest';
import { Journal } from '../../agent/journal.ts';
import { newConversation } from './admission.ts';
import { Journals } from './journals.ts';

test("drops a deleted tenant's histories, and keeps the others", async () => {
  const journals = new Journals();
  const rows = ['gone', 'here'].map((tenant) => newConversation({ tenant, agent: 'a', id: 'c' }));
  const kept = new Journal();
  for (const row of rows) journals.keep(row, kept);
  journals.forget(new Set(['gone']));
  const taken = await Promise.all(rows.map((row) => journals.take({ records: async () => [] } as never, row)));
  expect(taken.map(({ journal }) => journal === kept)).toEqual([false, true]);
});
