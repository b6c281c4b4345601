import { expect, test } from 'vitest';
import { z } from 'zod';
import { routes } from './index.ts';
import type { Route } from './route.ts';

/** Under these, a route does a tenant's everyday work unless it deletes. Any other scope is taken to matter. */
const EVERYDAY = /^(conversations|workspaces|reviews):|^signed$/;
const HOLDS_SECRETS = /^(value|token|key|ticket|password|env|headers|sandbox|mcp)$/i;

const all = Object.entries<Route>(routes);

const fieldsOf = (schema?: z.ZodType): string[] =>
  schema instanceof z.ZodObject
    ? Object.keys(schema.shape)
    : schema instanceof z.ZodUnion
      ? schema.options.flatMap((option) => fieldsOf(option as z.ZodType))
      : [];

test('every route that deletes, or changes more than everyday work, says what the audit log keeps of it', () => {
  const matters = ({ method, access }: Route) =>
    method === 'DELETE' || !(/GET|HEAD/.test(method) || EVERYDAY.test(access));
  expect(all.filter(([, route]) => matters(route) && route.audit === undefined).map(([name]) => name)).toEqual([]);
});

test('a declaration names fields that exist, and none that can hold a secret', () => {
  for (const [name, route] of all) {
    for (const part of ['body', 'query', 'reply'] as const) {
      const allowed = fieldsOf(route[part]).filter((field) => !HOLDS_SECRETS.test(field));
      expect(allowed, `${name}'s ${part}`).toEqual(
        expect.arrayContaining([...((route.audit && route.audit[part]) || [])]),
      );
    }
  }
});
