import { z } from 'zod';
import { Id, IdempotencyKey, Label, Time } from './common.ts';
import { DAY_MS } from './durations.ts';
import { Labels, Owner } from './owners.ts';
import {
  Environment,
  filesFields,
  GitSource,
  oneSource,
  Provider,
  SandboxOptions,
  settingFields,
  Startup,
} from './sandboxes.ts';
import { SetupStatus } from './setup.ts';

const duration = z
  .int()
  .min(1)
  .max(3650 * DAY_MS);
const ttlMs = duration.describe('The workspace is deleted this long from now');

const ownFields = {
  owner: Owner.optional(),
  labels: Labels.optional(),
  ttlMs: ttlMs.optional(),
  idleMs: duration.optional().describe('Its sandbox sleeps after this long without use'),
  idempotencyKey: IdempotencyKey.optional().describe('A repeat with this key returns the first workspace'),
  wait: z.boolean().optional().describe('False: answer without waiting for its set-up and services'),
};

export const NewWorkspace = z.strictObject({ ...settingFields, ...filesFields, ...ownFields }).check(oneSource);
export type NewWorkspace = z.infer<typeof NewWorkspace>;

export const WorkspaceFork = z
  .strictObject({ ...settingFields, provider: Provider.optional(), ...ownFields })
  .describe("The provider, its options, `owner`, `env`, `setup`, `services` and `idleMs` default to the original's");
export type WorkspaceFork = z.infer<typeof WorkspaceFork>;

export const WorkspaceUpdate = z.strictObject({ labels: Labels.optional(), ttlMs: ttlMs.nullish() });
export type WorkspaceUpdate = z.infer<typeof WorkspaceUpdate>;

export const WorkspaceState = z
  .enum(['ready', 'asleep', 'lost'])
  .describe('`asleep`: nothing runs in it, and using it wakes it. `lost`: its provider no longer has its files');
export type WorkspaceState = z.infer<typeof WorkspaceState>;

/** What is kept of the request that made a workspace. */
export const WorkspaceSpec = z.object({
  ...SandboxOptions.shape,
  ...Startup.shape,
  env: Environment.optional(),
  idleMs: z.number().optional(),
  snapshot: Id.optional(),
  git: GitSource.extend({ commit: z.string() }).optional(),
  forkOf: Id.optional(),
  conversation: z
    .object({ agent: z.string(), id: Label })
    .optional()
    .describe("The conversation that created it. A run's agent is `workflow:NAME`"),
});
export type WorkspaceSpec = z.infer<typeof WorkspaceSpec>;

export const Loss = z
  .object({ at: Time, filesFrom: Time })
  .describe('Its provider lost the sandbox, and the files went back to how they were at `filesFrom`');
export type Loss = z.infer<typeof Loss>;

export const Workspace = z.object({
  id: Id,
  provider: z.string(),
  state: WorkspaceState,
  owner: Owner.nullable(),
  labels: Labels,
  ...WorkspaceSpec.shape,
  setupStatus: SetupStatus.optional(),
  lastLoss: Loss.optional(),
  createdAt: Time,
  expiresAt: Time.nullable(),
});
export type Workspace = z.infer<typeof Workspace>;

export const FolderEntry = z.object({
  name: z.string(),
  kind: z.enum(['file', 'folder', 'link', 'other']),
  size: z.number(),
  mode: z.number(),
});

export const NewSnapshot = z.strictObject({ name: Label.optional() });

export const Snapshot = z.object({
  id: Id,
  name: z.string().nullable(),
  owner: Owner.nullable().describe("Its workspace's"),
  workspaceId: Id.describe('Where it was taken. A snapshot outlives its workspace'),
  tree: z.string().describe('A hash that is equal for equal files'),
  bytes: z.number(),
  entries: z.number().describe('Files, folders and links'),
  createdAt: Time,
});
export type Snapshot = z.infer<typeof Snapshot>;

export const Strays = z.object({
  held: z.boolean().describe('Whether the database seems to have been restored, so that strays are only reported'),
  sweptAt: Time.nullable().describe('When a sweep last reached every provider'),
  items: z.array(
    z.object({ provider: z.string(), tenant: z.string(), workspaceId: Id, instanceId: z.string(), createdAt: Time }),
  ),
});
export type Strays = z.infer<typeof Strays>;
