import { z } from 'zod';
import { Id, Label, Name, Time } from './common.ts';
import { DAY_MS, HOUR_MS } from './durations.ts';
import { Owner } from './owners.ts';
import { SCOPES, type Scope } from './scopes.ts';

export const API_KEY_PREFIX = 'bhk_';
export const MAX_EXCHANGED_MS = DAY_MS;

/** The scopes that can be held to part of a tenant. */
export const DELEGABLE_SCOPES: readonly Scope[] = [
  'approvals:write',
  'conversations:read',
  'conversations:write',
  'usage:read',
  'workspaces:read',
  'workspaces:write',
];

export const Scopes = z
  .array(z.enum(SCOPES))
  .min(1)
  .transform((scopes) => [...new Set(scopes)]);

/** A token's expiry is a whole second. */
const lifetime = (max: number, fallback: number) => z.int().min(1000).max(max).default(fallback);

const narrowingFields = {
  owner: Owner.optional().describe('Only what has this owner'),
  agent: Name.optional().describe('Only the conversations of this agent, or the runs of this workflow'),
  conversation: Label.optional().describe('With `agent`: only this conversation, or this run'),
  workspace: Id.optional().describe('Only this workspace'),
};

/** What a delegated token is held to. Every field that is set has to fit. */
export const Narrowing = z.object(narrowingFields);
export type Narrowing = z.infer<typeof Narrowing>;

/** Who is acting. It holds nothing with which to act. */
export const Actor = z.object({
  tokenId: z.string(),
  admin: z.literal(true).optional(),
  parentId: z.string().optional().describe('Of a delegated token: the token that made it'),
  keyId: Id.optional().describe('The API key that the token, or its parent, was exchanged for'),
  issuer: Name.optional().describe('The outside issuer of the token, or of its parent'),
  subject: z.string().optional().describe('Whom that issuer named'),
  narrowing: Narrowing.optional(),
});
export type Actor = z.infer<typeof Actor>;

export const TokenInfo = Actor.extend({
  tenant: Name.nullable().describe('Null for an admin'),
  scopes: z.array(z.string()),
  issuedAt: Time,
  expiresAt: Time,
});

export const IssuedToken = z.object({
  token: z.string(),
  tokenId: z.string(),
  scopes: z.array(z.enum(SCOPES)),
  expiresAt: Time,
});
export type IssuedToken = z.infer<typeof IssuedToken>;

export const NewToken = z
  .strictObject({
    ...narrowingFields,
    scopes: Scopes.optional().describe('Default: to read and write conversations, and a workspace if one is named'),
    ttlMs: lifetime(365 * DAY_MS, HOUR_MS).describe('It ends with its parent at the latest'),
  })
  .refine(({ owner, agent, workspace }) => owner ?? agent ?? workspace, 'name an owner, an agent or a workspace')
  .refine(({ agent, conversation }) => agent ?? conversation === undefined, 'a conversation needs its agent');
export type NewToken = z.infer<typeof NewToken>;

/** One that is given in place of its id would revoke nothing, and end up in the audit log. */
const isNoCredential = (text: string): boolean => !new RegExp(`\\b(eyJ[\\w-]*\\.|${API_KEY_PREFIX})`).test(text);

export const KeyId = Id.refine(isNoCredential, 'must be the id of a key, not the key');

export const Revocation = z
  .strictObject({
    tokenId: Label.refine(isNoCredential, 'must be the id of a token, not a token or a key')
      .refine(
        (id) => !/^key_[0-9a-z]{29}$/.test(id),
        'is the id of an API key, which is revoked with DELETE /v1/keys/ID',
      )
      .refine((id) => !/^["'\s]|["'\s]$/.test(id), 'must have no quotes or space around it')
      .optional()
      .describe("One token's `jti`"),
    owner: Owner.optional().describe('The tokens that are narrowed to this owner'),
    all: z.literal(true).optional().describe('Every token, and every API key'),
    keepKeys: z.literal(true).optional().describe('With `all`: the API keys stay, and can get new tokens'),
    before: z.int().min(0).optional().describe('With `owner` or `all`: those issued up to this time. Default: now'),
  })
  .refine(
    ({ tokenId, owner, all }) => [tokenId, owner, all].filter(Boolean).length === 1,
    'give one of tokenId, owner and all',
  )
  .refine(({ tokenId, before }) => tokenId === undefined || before === undefined, 'before is for owner or all')
  .refine(({ all, keepKeys }) => all ?? !keepKeys, 'keepKeys is for all');
export type Revocation = z.infer<typeof Revocation>;

export const NewKey = z.strictObject({
  name: Label,
  scopes: Scopes.optional().describe("Default: the token's own, except keys:write"),
  ttlMs: lifetime(3650 * DAY_MS, 90 * DAY_MS),
});
export type NewKey = z.infer<typeof NewKey>;

export const ApiKey = z.object({
  id: Id,
  name: Label,
  hint: z.string().describe('The last characters of the key'),
  scopes: z.array(z.enum(SCOPES)),
  createdBy: Actor,
  createdAt: Time,
  expiresAt: Time,
  lastUsedAt: Time.nullable().describe('When it was last exchanged, to the minute'),
});
export type ApiKey = z.infer<typeof ApiKey>;

export const CreatedKey = ApiKey.extend({ key: z.string().describe('Shown only this once') });
export type CreatedKey = z.infer<typeof CreatedKey>;

export const KeyExchange = z.strictObject({
  scopes: Scopes.optional().describe("Default: the key's"),
  ttlMs: lifetime(MAX_EXCHANGED_MS, HOUR_MS).describe('It ends with the key at the latest'),
});
export type KeyExchange = z.infer<typeof KeyExchange>;

export const SigningKey = z.object({ id: Id, current: z.boolean(), createdAt: Time });
export type SigningKey = z.infer<typeof SigningKey>;

export const MasterKeyRotation = z.object({
  fingerprint: z.string().describe('Of the new key'),
  resealed: z.number().describe('How many values were sealed again'),
  unreadable: z.number().describe('Damaged values, which neither key opens'),
  oldKeyFile: z.string().optional().describe('Where the old key is kept for older backups, if it was in a file'),
});
export type MasterKeyRotation = z.infer<typeof MasterKeyRotation>;
