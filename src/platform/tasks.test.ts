import { expect, test } from 'vitest';
import { createLogger } from './logger.ts';
import { Tasks } from './tasks.ts';

test('a failure is logged with its tenant, and the task is not tried again at once', async () => {
  const lines: unknown[] = [];
  const tasks = new Tasks(createLogger('error', { output: { write: (line) => lines.push(JSON.parse(line)) } }));
  for (let tries = 0; tries < 2; tries++) {
    tasks.start('destroy a workspace', 'acme/ws_1', () => Promise.reject(new Error('No.')));
    await tasks.idle();
  }
  expect(lines).toMatchObject([{ tenant: 'acme', msg: 'Could not destroy a workspace' }]);
});
