import { z } from 'zod';
import { Id, Name, textWithoutNul, VariableName } from './common.ts';
import { BulkheadError } from './errors.ts';
import { Network } from './network.ts';

export const Provider = z
  .string()
  .regex(/^[a-z][a-z0-9-]{0,31}$/, 'must be the name of a provider, in lower case')
  .describe("virtual, local, jail, e2b, daytona, modal, vercel, or one of the operator's own");

export const unknownProvider = (name: string, known: readonly string[]): BulkheadError =>
  new BulkheadError('invalid_request', `There is no sandbox provider "${name}". This server has: ${known.join(', ')}.`);

export const Environment = z
  .record(VariableName, z.union([textWithoutNul(65_536), z.strictObject({ secret: VariableName })]))
  .describe("Variables for every command: a string, or one of the tenant's secrets");
export type Environment = z.infer<typeof Environment>;

export const GitSource = z.strictObject({
  url: z
    .string()
    .max(2048)
    .refine((text) => /^https?:$/.test(URL.parse(text)?.protocol ?? ''), 'must start with https:// or http://')
    .refine((text) => {
      const { username, password, search, hash } = URL.parse(text) ?? {};
      return !(username || password || search || hash);
    }, 'cannot hold credentials, a query or a fragment: keep the token in a secret'),
  ref: textWithoutNul(256).min(1).optional().describe("A branch, tag, ref or commit id. Default: the remote's HEAD"),
  secret: VariableName.optional().describe('The secret that holds the access token'),
  depth: z.int().min(0).optional().describe('How many commits of history to bring. Default: 100; 0 is all'),
});
export type GitSource = z.infer<typeof GitSource>;

/** Where a new workspace's files come from. */
export const filesFields = { snapshot: Id.optional(), git: GitSource.optional() };

const sourceFields = { ...filesFields, workspace: Id.optional().describe('An existing workspace to work in') };

/** What a provider is asked for. One that cannot honour an option refuses it. */
export const SandboxOptions = z.strictObject({
  network: Network.optional().describe('Default: none, except on `local`'),
  bindSecrets: z
    .literal(true)
    .optional()
    .describe('Readies the sandbox for secrets that are bound to hosts. Default: if `env` names one'),
  image: z
    .string()
    .regex(/^[\w][\w.:/@+-]{0,255}$/, 'must be the name of an image or a template')
    .optional(),
  cpus: z.number().positive().max(1024).optional(),
  memoryMb: z.int().min(1).max(4_194_304).optional(),
  region: Name.optional(),
});
export type SandboxOptions = z.infer<typeof SandboxOptions>;

export const settingFields = {
  provider: Provider.default('virtual'),
  env: Environment.optional(),
  ...SandboxOptions.shape,
};

export const oneSource = z.refine<{ snapshot?: unknown; git?: unknown; workspace?: unknown }>(
  ({ snapshot, git, workspace }) => [snapshot, git, workspace].filter(Boolean).length <= 1,
  'give only one source of files',
);

export const WorkspaceSource = z.strictObject(sourceFields).check(oneSource);
export type WorkspaceSource = z.infer<typeof WorkspaceSource>;

export const SandboxChoice = z
  .strictObject({ ...settingFields, ...sourceFields })
  .check(oneSource)
  .refine(
    (choice) => !choice.workspace || Object.keys(SandboxOptions.shape).every((option) => !(option in choice)),
    'an existing workspace keeps the options that it was created with',
  );
export type SandboxChoice = z.infer<typeof SandboxChoice>;
