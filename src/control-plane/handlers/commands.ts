import { newId } from '../../platform/ids.ts';
import type { commandRoutes } from '../../protocol/routes/commands.ts';
import type { CommandKey } from '../../runtime/workspaces/background.ts';
import type { ExecCall } from '../../runtime/workspaces/exec.ts';
import { resolveVariables } from '../../tenants/policy.ts';
import { EVENT_STREAM, Reply, serverEvent } from '../http/exchange.ts';
import type { Handlers } from '../http/handler.ts';
import type { Services } from '../services.ts';
import { explainTo } from '../sockets/serve.ts';
import { targetOf } from './workspaces.ts';

const keyOf = ({ tenant, params }: { tenant: string; params: { workspace: string; command: string } }): CommandKey => ({
  tenant,
  workspace: params.workspace,
  id: params.command,
});

export function commandHandlers({ runtime, tenants, logger }: Services): Handlers<keyof typeof commandRoutes> {
  const { foreground, background, execSlots } = runtime;

  async function* execEvents(call: ExecCall): AsyncGenerator<string> {
    let started = false;
    try {
      for await (const { type, ...data } of foreground.streamed(call)) {
        started = true;
        yield serverEvent(type, JSON.stringify(data));
      }
    } catch (thrown) {
      if (!started) throw thrown;
      yield serverEvent('error', JSON.stringify({ error: explainTo(logger, call.tenant)(thrown) }));
    }
  }

  return {
    exec(call) {
      const exec = { ...targetOf(call), request: call.body };
      const streamed = call.body.stream ?? call.headers.accept?.includes(EVENT_STREAM);
      return streamed ? Reply.events(execEvents(exec)) : foreground.buffered(exec);
    },
    async startCommand({ tenant, params, body, signal }) {
      const variables = await resolveVariables(tenants, tenant, body.env);
      const slot = await execSlots.take(tenant, signal);
      return background.start(
        { tenant, workspace: params.workspace, id: newId('cmd') },
        body,
        { variables, signal },
        slot,
      );
    },
    listCommands: async ({ tenant, params }) => ({
      items: await background.list(tenant, params.workspace),
      next: null,
    }),
    getCommand: (call) => background.wait(keyOf(call), { waitMs: call.query.waitMs, signal: call.signal }),
    readCommandLogs: (call) =>
      background.logs(keyOf(call), call.query.offset, { waitMs: call.query.waitMs, signal: call.signal }),
    killCommand: (call) => background.kill(keyOf(call), call.signal),
  };
}
