import { z } from 'zod';
import { Id, Name, textWithoutNul, VariableName } from './common.ts';
import { HOUR_MS } from './durations.ts';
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

export const MAX_SERVICES = 16;

const shellCommand = textWithoutNul(16_384).min(1);
const shellCommands = z.array(shellCommand).min(1).max(32);

const SetupSteps = z
  .strictObject({
    commands: shellCommands.optional().describe('They see only manifests, lock files and `files`, and are cached'),
    files: z.array(textWithoutNul(256).min(1)).max(32).optional().describe('Globs of further files that they need'),
    after: shellCommands.optional().describe('These see all files, and run in every new workspace'),
    env: Environment.optional().describe('Variables for set-up alone'),
    timeoutMs: z
      .int()
      .min(1)
      .max(6 * HOUR_MS)
      .optional()
      .describe('For all of it. Default: 30 minutes'),
  })
  .refine(({ commands, after }) => commands ?? after, 'must have commands or after');
export type SetupSteps = z.infer<typeof SetupSteps>;

export const Setup = z
  .union([shellCommands, SetupSteps], { error: 'must be a list of commands, or {commands, files?, after?, env?}' })
  .describe('What readies a new workspace. A list stands for `commands`');
export type Setup = z.infer<typeof Setup>;

export const ServiceSpec = z
  .strictObject({
    command: shellCommand.describe('Has to stay in the foreground'),
    cwd: z.string().max(4096).optional(),
    env: Environment.optional(),
    port: z.int().min(1).max(65_535).optional().describe('It is ready once this port takes connections'),
    ready: z
      .strictObject({
        path: z
          .string()
          .regex(/^\/[!-~]{0,1023}$/, 'must be the path of a URL, starting with "/"')
          .optional()
          .describe('Once a GET of this from `port` gives a status below 400'),
        command: shellCommand.optional().describe('Once this exits with 0'),
        timeoutMs: z.int().min(1).max(HOUR_MS).optional().describe('It fails if that takes longer. Default: 2 minutes'),
      })
      .optional(),
    restart: z.enum(['on-failure', 'always', 'never']).optional().describe('Default: on-failure'),
  })
  .refine(({ port, ready }) => port ?? !ready?.path, 'ready.path needs a port');
export type ServiceSpec = z.infer<typeof ServiceSpec>;

/** What happens in a sandbox before it is used. */
export const Startup = z.object({
  setup: Setup.optional(),
  services: z
    .record(Name, ServiceSpec)
    .refine((services) => Object.keys(services).length <= MAX_SERVICES, `can be at most ${MAX_SERVICES}`)
    .optional()
    .describe('By name, the commands that run whenever the sandbox is awake'),
});
export type Startup = z.infer<typeof Startup>;

export const stepsOf = (setup: Setup): SetupSteps => (Array.isArray(setup) ? { commands: setup } : setup);

/** Every set of variables that these settings hold. */
export const environmentsIn = ({ env, setup, services = {} }: Startup & { env?: Environment }): Environment[] =>
  [env, setup && stepsOf(setup).env, ...Object.values(services).map((service) => service.env)].filter(
    (found) => found !== undefined,
  );

export const settingFields = {
  provider: Provider.default('virtual'),
  env: Environment.optional(),
  ...SandboxOptions.shape,
  ...Startup.shape,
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
    (choice) =>
      !choice.workspace ||
      Object.keys({ ...SandboxOptions.shape, ...Startup.shape }).every((name) => !(name in choice)),
    'an existing workspace keeps the options, set-up and services that it was created with',
  );
export type SandboxChoice = z.infer<typeof SandboxChoice>;
