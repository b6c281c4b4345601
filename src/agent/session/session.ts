import { isErrorOf, type BulkheadError } from '../../protocol/errors.ts';
import { Frame, misuse, render, type Instance, type ModelChoice } from '../hooks/frame.ts';
import { unchangingAgents } from '../hooks/json-agent.ts';
import type { OpenModel } from '../models/model.ts';
import { unansweredCalls } from '../pairing.ts';
import type { Tool } from '../tools/tool.ts';
import { actingFor } from './caller.ts';
import { mcpTool } from './custom-tools.ts';
import type { Environment, Host, Program } from './host.ts';
import { currentInvocation, type Invocation } from './invocation.ts';
import { Thread } from './thread.ts';

/** One attempt at one submission: the agent, and what it opens once for all of its threads. */
export class Session implements Disposable {
  readonly host: Host;
  readonly program: Program;
  readonly main: Thread;
  /** The operator's code that is running. */
  readonly open = new Set<Invocation>();
  readonly #instance: Instance;
  readonly #models = new Map<string, OpenModel>();
  readonly #connections: { close(): Promise<void> }[] = [];
  #model: ModelChoice | undefined;
  #mcp: Promise<{ tools: Tool[]; problems: string[] }> | undefined;
  #latest!: Frame;

  constructor(host: Host, program: Program) {
    this.host = host;
    this.program = program;
    this.#instance = {
      // A call that goes on after a wait or a crash gets the tool that the model was offered, whatever has been set since.
      get state() {
        const { history, state, stateAtReply } = host.journal;
        return stateAtReply && unansweredCalls(history).length > 0 ? stateAtReply : state;
      },
      initialData: host.journal.initialData,
      get progress() {
        return host.journal.progress;
      },
      updateState: (name, update) => this.#writer(name).updateState(name, update),
      writeData: (name, data) => host.showData(name, data),
      dispatch: (message) => host.dispatch(message),
    };
    const frame = () => this.render();
    const own = { id: undefined, depth: 0, canWait: true, inherited: () => [] };
    this.main = new Thread(this, { ...own, signal: host.signal, frame, model: () => this.#modelChoice() });
  }

  render(): Frame {
    if (this.#model && unchangingAgents.has(this.program.agent)) return this.#latest;
    const { conversationId: id, tenant, journal } = this.host;
    this.#latest = render(this.program.agent, { id, tenant }, new Frame(journal.progress.delivery, this.#instance));
    this.#model ??= this.#latest.model;
    return this.#latest;
  }

  /** The only way to a model, so that no call escapes the meter. */
  openModel(name: string): OpenModel {
    if (!this.#models.has(name)) {
      const opened = this.program.openModel(name);
      this.#models.set(name, { ...opened, model: this.host.metered(name, opened, () => this.#latest.budgets) });
    }
    return this.#models.get(name)!;
  }

  environment({ sandbox }: Frame): Promise<Environment> | undefined {
    return sandbox && this.host.attach(sandbox);
  }

  /** The servers are those of the render before the first model call. */
  mcp(): Promise<{ tools: Tool[]; problems: string[] }> {
    return (this.#mcp ??= this.#connect());
  }

  [Symbol.dispose](): void {
    // A server that is slow to say goodbye holds up no settlement.
    for (const connection of this.#connections) connection.close().catch(() => {});
  }

  #modelChoice(): ModelChoice {
    if (this.#model) return this.#model;
    throw misuse(`The agent ${this.program.agent.name} has no model.`, "Call useModel('provider/model') in it.");
  }

  /** A callback from an emitter that was made elsewhere has lost its context, but usually only one tool is running. */
  #writer(name: string): Invocation {
    const current = currentInvocation();
    if (current?.host === this.host) return current;
    if (this.open.size === 1) return [...this.open][0]!;
    throw misuse(
      `The state "${name}" was set outside a tool or an event hook.`,
      'Set it before the tool or hook returns.',
    );
  }

  async #connect(): Promise<{ tools: Tool[]; problems: string[] }> {
    const definitions = this.#latest.mcp;
    if (definitions.length === 0) return { tools: [], problems: [] };
    const { connectMcp } = await import('../mcp/connection.ts');
    const options = { guard: this.program.guard, signal: this.host.signal };
    const attempts = await Promise.allSettled(
      definitions.map(({ auth, ...rest }) =>
        connectMcp({ ...rest, auth: typeof auth === 'function' ? () => actingFor(this.host, auth) : auth }, options),
      ),
    );
    const connected = attempts.flatMap((attempt) => (attempt.status === 'fulfilled' ? attempt.value : []));
    this.#connections.push(...connected);

    const problems: string[] = [];
    for (const [at, attempt] of attempts.entries()) {
      if (attempt.status === 'fulfilled') continue;
      const isAway = isErrorOf(attempt.reason, 'mcp_error') || isErrorOf(attempt.reason, 'address_refused');
      if (!definitions[at]!.optional || !isAway) throw attempt.reason;
      const { message } = attempt.reason as BulkheadError;
      problems.push(message);
      this.host.showExtra({ type: 'log', level: 'warn', message });
    }
    return { tools: connected.flatMap(({ tools }) => tools.map(mcpTool)), problems };
  }
}
