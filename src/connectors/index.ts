// `bulkhead/connectors`: what a provider of the operator's own is written with. See docs/connectors.md.

export { BulkheadError, type ErrorType } from '../protocol/errors.ts';
export type { Binding, Network } from '../protocol/network.ts';
export type { SandboxOptions } from '../protocol/sandboxes.ts';
export type { BoundSecret } from './egress/bound-secrets.ts';

// For a `RemoteProvider`.
export { createRemoteConnector, type Accounts, type RemoteOptions } from './remote/connector.ts';
export { headersByDomain } from './remote/bindings.ts';
export * from './remote/driver.ts';
export { NAME_TAG } from './remote/identity.ts';
export { splitAllowList } from './remote/network.ts';
export { shellWords } from './shell-words.ts';

// For a `ConnectorProvider`.
export { exportArchive } from '../store/trees/archive/export.ts';
export { importArchive, type ArchiveLimits } from '../store/trees/archive/import.ts';
export type { TreeStore } from '../store/trees/tree-store.ts';
export type * from './connector.ts';
export * from './file-errors.ts';
export { refuseOptions } from './options.ts';
export type * from './sandbox.ts';
export { glob } from './search/glob.ts';
export { grep } from './search/grep.ts';
export type * from './search/source.ts';
export { probeMachine, type Machine } from './supervisor/machine.ts';
export type { RawExec, RawExecRequest } from './supervisor/raw-exec.ts';
export { Supervisor, type SupervisorOptions } from './supervisor/supervisor.ts';
