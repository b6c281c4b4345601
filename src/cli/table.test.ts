import { expect, test } from 'vitest';
import { aligned } from './table.ts';

test('a cell cannot drive the terminal, add a row or shift its neighbours', () => {
  const rows = [
    ['NAME', 'SIZE'],
    ['\x1b[2J\x1b]0;title\x07a\r\x9b1Ab', 0],
    ['two\nlines\u202e', null],
  ];
  expect(aligned(rows)).toEqual(['NAME       SIZE', 'ab         0', 'two lines  -']);
});
