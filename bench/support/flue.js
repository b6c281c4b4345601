import { execFile } from 'node:child_process';
import { mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { timed } from './figures.js';

const agent = (baseUrl) => `'use agent';
import { createProvider, envApiKeyAuth } from '@earendil-works/pi-ai';
import { openAICompletionsApi } from '@earendil-works/pi-ai/api/openai-completions.lazy';
import { setProvider, useModel, useSandbox } from '@flue/runtime';
import { local } from '@flue/runtime/node';

const model = {
  id: 'scripted',
  name: 'Scripted',
  api: 'openai-completions',
  provider: 'bench',
  baseUrl: ${JSON.stringify(baseUrl)},
  reasoning: false,
  input: ['text'],
  cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
  contextWindow: 128000,
  maxTokens: 8192,
};
const auth = { apiKey: envApiKeyAuth('Scripted', ['OPENAI_COMPATIBLE_API_KEY']) };
setProvider(createProvider({ id: 'bench', auth, models: [model], api: openAICompletionsApi() }));

export function Coder() {
  useModel('bench/scripted');
  useSandbox(local());
  return 'Follow the script.';
}
`;

/**
 * Makes a Flue project in `project`, from the packages in `installed`, a folder where `npm install @flue/cli` has run.
 * Returns a timed `flue run` on its `local()` sandbox, with a new database each time.
 */
export function flueRun(installed, project, env) {
  const packages = join(project, 'node_modules');
  mkdirSync(packages);
  for (const scope of ['@flue', '@earendil-works'])
    symlinkSync(join(installed, 'node_modules', scope), join(packages, scope));
  writeFileSync(join(project, 'package.json'), '{"type": "module"}');
  writeFileSync(join(project, 'coder.ts'), agent(env.OPENAI_COMPATIBLE_BASE_URL));
  const args = [join(packages, '@flue/cli/bin/flue.mjs'), 'run', 'coder.ts', '-m'];
  const options = { cwd: project, env: { PATH: process.env.PATH, ...env } };
  return (message) => {
    for (const suffix of ['', '-wal', '-shm']) rmSync(join(packages, `.cache/flue/run.db${suffix}`), { force: true });
    return timed(() => promisify(execFile)(process.execPath, [...args, message], options));
  };
}
