import { expect, test } from 'vitest';
import { encodeMessage, messageReader } from './child-pool-channel.ts';

const MESSAGES = ['first', { bytes: Buffer.from('some bytes'), wide: 'é€' }, [3]];

test('messages come whole wherever they are cut, and from a buffer that is used again', () => {
  const stream = Buffer.concat(MESSAGES.map(encodeMessage));
  for (let size = 1; size <= stream.length; size++) {
    const [heard, buffer] = [[] as unknown[], Buffer.alloc(size)];
    const read = messageReader(100, (message) => heard.push(message));
    for (let at = 0; at < stream.length; at += size) read(buffer.subarray(0, stream.copy(buffer, 0, at)));
    buffer.fill(0);
    expect(heard).toEqual(MESSAGES);
  }
});

test('a message that is too long is refused by its header, and a malformed one once it is there', () => {
  expect(() => messageReader(10, () => {})(encodeMessage('x'.repeat(20)).subarray(0, 4))).toThrow('too long');
  expect(() => messageReader(10, () => {})(Buffer.from([0, 0, 0, 1, 7]))).toThrow('deserialize');
});
