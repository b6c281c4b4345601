import { z } from 'zod';
import { Name, textWithoutNul, Time, VariableName } from './common.ts';
import { Limits } from './limits.ts';
import { Network, SecretHeader, SecretHost } from './network.ts';
import { Provider } from './sandboxes.ts';

const days = z.int().min(1).max(36_500).nullish();

/** After how many days each kind of thing is deleted. What is not named is kept. */
export const Retention = z.strictObject({
  conversationDays: days,
  workspaceDays: days,
  snapshotDays: days,
  commandDays: days,
  reviewDays: days,
  usageDays: days,
  auditDays: days,
});
export type Retention = z.infer<typeof Retention>;

export const TenantState = z.enum(['active', 'suspending', 'suspended', 'deleting']);
export type TenantState = z.infer<typeof TenantState>;

const grants = {
  providers: z.array(Provider).describe('The sandbox providers that the tenant may use'),
  operatorModels: z.boolean().describe("Whether the tenant may use the operator's model keys"),
  operatorProviders: z.array(Provider).describe("The providers at which the tenant may use the operator's account"),
  programs: z
    .array(z.union([Name, z.literal('*')]))
    .describe("The operator's agents and workflows that the tenant may use"),
  network: Network.describe("What the tenant's sandboxes may reach through this server"),
  limits: Limits,
  retention: Retention,
};

export const NewTenant = z.strictObject({
  id: Name,
  providers: grants.providers.default(['virtual']),
  operatorModels: grants.operatorModels.default(false),
  operatorProviders: grants.operatorProviders.default([]),
  programs: grants.programs.default([]),
  network: grants.network.default('none'),
  limits: grants.limits.default({}),
  retention: grants.retention.default({}),
});
export type NewTenant = z.infer<typeof NewTenant>;

export const TenantUpdate = z.strictObject(grants).partial();
export type TenantUpdate = z.infer<typeof TenantUpdate>;

export const Tenant = z.object({
  id: Name,
  ...grants,
  state: TenantState,
  problem: z.string().optional().describe('Why it is still suspending or deleting'),
  createdAt: Time,
  updatedAt: Time,
});
export type Tenant = z.infer<typeof Tenant>;

const binding = {
  hosts: z.array(SecretHost).min(1).max(20),
  header: SecretHeader.optional().describe('The header that carries it to those hosts. Default: authorization'),
};

export const SecretValue = z
  .strictObject({
    value: textWithoutNul(65_536).min(1),
    hosts: binding.hosts
      .nullish()
      .describe('Binds it: the value goes only to these hosts. Left out, a binding stays as it is; null removes it'),
    header: binding.header,
  })
  .refine(({ hosts, header }) => hosts || !header, 'header needs hosts');
export type SecretValue = z.infer<typeof SecretValue>;

export const SecretInfo = z.object({
  name: VariableName,
  ...binding,
  hosts: binding.hosts.optional(),
  updatedAt: Time,
});
export type SecretInfo = z.infer<typeof SecretInfo>;
