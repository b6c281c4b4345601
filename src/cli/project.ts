import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

const ROOT = new URL('../../', import.meta.url);

const AGENT = `'use agent';
import { useModel, usePersistentState, useSandbox, useSkill, useTool, virtual } from 'bulkhead';
import { z } from 'zod';
import commitMessage from './skills/commit-message/SKILL.md';

export function Assistant() {
  // A stand-in that needs no key: it runs your message as a bash command.
  // For a real model, write 'anthropic/claude-sonnet-5-6' here, and put ANTHROPIC_API_KEY in .env.
  useModel('offline/shell');
  useSandbox(virtual());
  useSkill(commitMessage);

  const [notes, setNotes] = usePersistentState<string[]>('notes', []);
  useTool({
    name: 'remember',
    description: 'Keep a note for the rest of this conversation.',
    input: z.object({ note: z.string() }),
    run({ data }) {
      setNotes((earlier) => [...earlier, data.note]);
      return 'Noted.';
    },
  });

  return \`You are a careful coding assistant. Your notes: \${notes.join('; ') || 'none yet'}\`;
}
`;

const SKILL = `---
name: commit-message
description: Write a commit message. Use when asked to describe or commit a change.
---

Start with an imperative subject of at most 60 characters. After a blank line, say why the change was needed.
`;

const TEST = `import { init, start } from 'bulkhead';
import { scriptedModel } from 'bulkhead/testing';
import { expect, test } from 'vitest';

test('a note reaches the instructions', { timeout: 60_000 }, async () => {
  const model = scriptedModel([{ calls: [{ name: 'remember', input: { note: 'use tabs' } }] }, 'I will.']);
  await using _bulkhead = await start({ agents: [new URL('../agents', import.meta.url)], models: { '*': model } });

  const assistant = init('Assistant');
  const reply = await assistant.read(await assistant.dispatch('Remember to use tabs.'));

  expect(reply.text).toBe('I will.');
  expect(model.requests[1]?.instructions).toContain('use tabs');
});
`;

const TSCONFIG = {
  compilerOptions: {
    target: 'es2024',
    lib: ['esnext'],
    module: 'nodenext',
    types: ['node', 'bulkhead/markdown'],
    strict: true,
    noEmit: true,
    allowImportingTsExtensions: true,
    verbatimModuleSyntax: true,
    skipLibCheck: true,
  },
  include: ['agents', 'test'],
};

const json = (value: object): string => `${JSON.stringify(value, null, 2)}\n`;

function manifest(name: string): object {
  const own = JSON.parse(readFileSync(new URL('package.json', ROOT), 'utf8')) as {
    dependencies: Record<string, string>;
    devDependencies: Record<string, string>;
  };
  const tools = ['@types/node', 'typescript', 'vitest'].map((tool) => [tool, own.devDependencies[tool]]);
  return {
    name,
    private: true,
    type: 'module',
    scripts: { dev: 'bulkhead dev', test: 'vitest run', typecheck: 'tsc' },
    // The very installation that wrote the project, whatever a registry has under this name.
    dependencies: { bulkhead: `file:${fileURLToPath(ROOT).replace(/\/$/, '')}`, zod: own.dependencies.zod },
    devDependencies: Object.fromEntries(tools),
  };
}

/** What `bulkhead init` writes, by path. */
export const projectFiles = (name: string): Record<string, string> => ({
  'agents/assistant.ts': AGENT,
  'agents/skills/commit-message/SKILL.md': SKILL,
  'test/assistant.test.ts': TEST,
  'package.json': json(manifest(name)),
  'tsconfig.json': json(TSCONFIG),
  '.gitignore': 'node_modules/\n.bulkhead/data/\n.env\n',
});
