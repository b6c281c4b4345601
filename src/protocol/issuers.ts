import { z } from 'zod';
import { Label, Name, Time } from './common.ts';
import { DELEGABLE_SCOPES, Scopes } from './identity.ts';
import { SCOPES } from './scopes.ts';

const MAX_TENANTS = 5000;

const Url = z
  .url({ protocol: /^https?$/, error: 'must be an https URL' })
  .max(2048)
  .refine((text) => !/[\p{Cc}\p{Cs}]|^\w+:\/\/[^/]*@/u.test(text), 'cannot hold credentials or control characters');

const ClaimName = Label.describe('A claim, or a path to one such as "org.id"');
const ClaimValue = z.union([z.string().max(1024), z.number(), z.boolean()]);

const Binding = z.strictObject({
  id: Name,
  claim: Label.describe('The value of `tenantClaim` that means this tenant'),
});
export type Binding = z.infer<typeof Binding>;

const trust = {
  issuer: Label.describe("Exactly the tokens' `iss`"),
  jwksUrl: Url.optional().describe('Default: found by OIDC discovery under `issuer`'),
  audience: Label.describe("What the tokens' `aud` must hold"),
  require: z
    .record(ClaimName, z.union([ClaimValue, z.array(ClaimValue).min(1)]))
    .optional()
    .describe('Claims, each with the value or values that it may have'),
  tenantClaim: ClaimName.optional().describe('Needed when there are several tenants'),
  scopes: z.array(z.enum(SCOPES)).describe('The most that its tokens get'),
  scopeClaim: ClaimName.optional().describe('If set, a token gets only those of `scopes` that this claim lists'),
  ownerClaim: ClaimName.optional().describe('If set, every token is narrowed to the owner that this claim names'),
};

const allDiffer = (values: string[]): boolean => new Set(values).size === values.length;

export const IssuerBody = z
  .strictObject({
    ...trust,
    scopes: Scopes,
    tenants: z
      .array(z.union([Name.transform((id) => ({ id, claim: id })), Binding]))
      .max(MAX_TENANTS)
      .refine(
        (all) => allDiffer(all.map(({ id }) => id)) && allDiffer(all.map(({ claim }) => claim)),
        'must not repeat a tenant or a claim',
      )
      .describe('Those for which it may speak'),
    // Ignored, so that what was read can be put again.
    name: z.unknown().optional(),
    updatedAt: z.unknown().optional(),
  })
  .superRefine(({ issuer, jwksUrl, tenants, tenantClaim, scopes, ownerClaim }, context) => {
    if (!jwksUrl && !Url.safeParse(issuer).success) context.addIssue('give jwksUrl, or an issuer that is a URL');
    if (tenants.length > 1 && !tenantClaim) context.addIssue('several tenants need a tenantClaim');
    if (ownerClaim && !scopes.every((scope) => DELEGABLE_SCOPES.includes(scope)))
      context.addIssue(`with ownerClaim, the scopes can be only ${DELEGABLE_SCOPES.join(', ')}`);
  });
export type IssuerBody = z.infer<typeof IssuerBody>;

export const Issuer = z.object({ name: Name, ...trust, tenants: z.array(Binding), updatedAt: Time });
export type Issuer = z.infer<typeof Issuer>;

/** How an issuer's tokens are checked and read. */
export type Trust = Omit<Issuer, 'name' | 'tenants' | 'updatedAt'>;
