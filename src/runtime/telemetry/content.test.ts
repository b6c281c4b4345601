import { expect, test } from 'vitest';
import { NO_USAGE } from '../../protocol/usage.ts';
import { outputOf } from './content.ts';

const SECRET = 'open "sesame" now';

function captured(...inputs: Record<string, unknown>[]) {
  const content = inputs.map((input, at) => ({ type: 'call' as const, id: `call_${at}`, name: 'deploy', input }));
  const attributes = outputOf({ role: 'assistant', content, model: 'm', stop: 'tools', usage: NO_USAGE }, [SECRET]);
  return attributes['gen_ai.output.messages'] as string;
}

test("a secret is masked anywhere in a call's arguments", () => {
  const [{ parts }] = JSON.parse(captured({ type: SECRET, nested: [{ role: SECRET, [SECRET]: 1 }], none: null }));
  expect(parts[0].arguments).toEqual({ type: '***', nested: [{ role: '***', '***': 1 }], none: null });
});

test('arguments of any shape are cut', () => {
  const long = 'x '.repeat(100_000);
  for (const input of [{ type: long }, { [long]: 1 }, { numbers: Array(100_000).fill(1) }])
    expect(captured(input).length).toBeLessThan(17_000);
});

test('calls past the limit of the attribute keep their ids and names', () => {
  const json = captured(...Array.from({ length: 20 }, () => ({ text: 'x '.repeat(10_000) })));
  const [{ parts, finish_reason }] = JSON.parse(json);
  expect(json.length).toBeLessThan(135_000);
  expect(parts.at(-1)).toEqual({ type: 'tool_call', id: 'call_19', name: 'deploy', arguments: '…' });
  expect(finish_reason).toBe('tool_call');
});
