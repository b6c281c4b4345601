import { telemetry, type OpenSpan, type Recorder } from '../platform/telemetry/index.ts';
import type { Connector, WorkspaceRef } from './connector.ts';
import type { Sandbox } from './sandbox.ts';

/** `original` with some members replaced. It may be an instance of an operator's class, with private fields. */
function overriding<Original extends object>(original: Original, members: Partial<Original>): Original {
  return new Proxy(Object.create(original) as Original, {
    get(_, name) {
      const value: unknown = Object.hasOwn(members, name) ? Reflect.get(members, name) : Reflect.get(original, name);
      return typeof value === 'function' ? (value.bind(original) as unknown) : value;
    },
  });
}

/** Gives a span to whatever a provider can take long over. Without telemetry, returns the connector itself. */
export function traceConnector(connector: Connector): Connector {
  return telemetry ? traced(telemetry, connector) : connector;
}

function traced(recorder: Recorder, connector: Connector): Connector {
  const provider = { 'bulkhead.sandbox.provider': connector.provider };
  const step = <Result>(operation: string, ref: WorkspaceRef, work: (span: OpenSpan) => Promise<Result>) =>
    recorder.span(
      {
        name: `sandbox ${operation}`,
        duration: 'bulkhead.sandbox.operation.duration',
        labels: { ...provider, 'bulkhead.sandbox.operation': operation },
        attributes: { 'bulkhead.tenant': ref.tenant, 'bulkhead.workspace.id': ref.workspaceId },
      },
      work,
    );
  const countKill = (reason: string): void =>
    recorder.add('bulkhead.command.kills', 1, { ...provider, 'bulkhead.kill.reason': reason });

  const traceSandbox = (ref: WorkspaceRef, sandbox: Sandbox): Sandbox =>
    overriding(sandbox, {
      exec: (request) =>
        step('exec', ref, async (span) => {
          const result = await sandbox.exec(request);
          span.setAttributes({ 'process.exit.code': result.exitCode ?? undefined });
          if (result.end !== 'exited') span.fail(result.end);
          if (result.end === 'timeout' || result.end === 'aborted') countKill(result.end);
          return result;
        }),
      stop: (execId) => step('stop', ref, () => sandbox.stop(execId).then(() => countKill('abandoned'))),
      capture: (trees, request) => step('capture', ref, () => sandbox.capture(trees, request)),
      unpack: (trees, request) => step('unpack', ref, () => sandbox.unpack(trees, request)),
    });

  // It has no machine to make, reach or stop.
  if (connector.transactional)
    return overriding(connector, { connect: async (ref) => traceSandbox(ref, await connector.connect(ref)) });
  return overriding(connector, {
    create: (ref) => step('create', ref, () => connector.create(ref)),
    connect: async (ref) => traceSandbox(ref, await step('connect', ref, () => connector.connect(ref))),
    ...(connector.wake && { wake: (ref) => step('wake', ref, () => connector.wake!(ref)) }),
    suspend: (ref) => step('suspend', ref, () => connector.suspend(ref)),
    destroy: (ref) => step('destroy', ref, () => connector.destroy(ref)),
  });
}
