import { expect, test } from 'vitest';
import { parseTime } from './time.ts';

test.each(['2027-01-04', '2027-01-04T00:00Z', '2027-01-04T00:00:00.000Z', '2027-01-04T01:00+01:00'])(
  '%s is a time',
  (text) => expect(parseTime(text, '--before')).toBe(Date.UTC(2027, 0, 4)),
);

test.each(['2027-01-04 12:00', '2027-01-04T12:00', '2027-02-30', 'soon'])('%s is not', (text) =>
  expect(() => parseTime(text, '--before')).toThrow('--before must be such as'),
);
