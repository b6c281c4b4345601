import { z } from 'zod';
import { pageOf, PageQuery, VariableName } from '../common.ts';
import { SecretInfo, SecretValue } from '../tenants.ts';
import { defineRoute } from './route.ts';

const one = {
  path: '/v1/secrets/{secret}',
  access: 'secrets:write',
  params: z.object({ secret: VariableName }),
} as const;

export const secretRoutes = {
  putSecret: defineRoute({
    ...one,
    method: 'PUT',
    summary: 'Set a secret. No route returns its value',
    body: SecretValue,
    audit: { action: 'secret.set', body: ['hosts', 'header'] },
    status: 200,
    reply: SecretInfo,
  }),
  listSecrets: defineRoute({
    method: 'GET',
    path: '/v1/secrets',
    summary: 'List the names of secrets',
    access: 'secrets:read',
    query: PageQuery,
    status: 200,
    reply: pageOf(SecretInfo),
  }),
  deleteSecret: defineRoute({
    ...one,
    method: 'DELETE',
    summary: 'Delete a secret',
    audit: { action: 'secret.delete' },
    status: 204,
  }),
};
