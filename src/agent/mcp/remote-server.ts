import type { AddressGuard } from '../../platform/address-guard.ts';
import { until } from '../../platform/until.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import type { Content } from '../history.ts';
import { listTools, modelNames, parametersOf, type Listed } from './catalog.ts';
import { Credentials } from './credentials.ts';
import type { McpConnectionDefinition } from './definition.ts';
import { Fault, faultOf, timedOut, type Outcome } from './fault.ts';
import { Link } from './link.ts';
import { contentOf } from './result.ts';
import { Session } from './session.ts';

const DEFAULT_TIMEOUT_MS = 60_000;
const MAX_CONNECT_MS = 30_000;
const MAX_DESCRIPTION_LENGTH = 8192;
const MAX_ERROR_LENGTH = 1000;

const ADVICE: Record<Outcome, string> = {
  unknown: 'The call may have had its effect. Check that before you repeat it.',
  refused: 'The call was not run.',
  lost: 'The call was not run. The next call starts a new session.',
};

export interface McpTool {
  /** `mcp__SERVER__TOOL`, in a form that every model provider accepts. */
  name: string;
  description: string;
  /** The server's JSON Schema, for the model alone. Compiling it would run the server's patterns in our process. */
  parameters: object;
  /** The server's own claims, which must not grant anything. */
  annotations?: object;
  timeoutMs: number;
  /** Rejects with the signal's reason or a `BulkheadError`, also when the tool itself reports an error. */
  call(input: unknown, signal: AbortSignal): Promise<Content[]>;
}

/** One MCP server, through as many sessions as it takes. */
export class RemoteServer {
  readonly #definition: McpConnectionDefinition;
  readonly #guard: AddressGuard | undefined;
  readonly #credentials: Credentials;
  readonly #timeoutMs: number;
  readonly #connectMs: number;
  #current: { session: Session; opened: Promise<void> } | undefined;
  #closed = false;

  constructor(definition: McpConnectionDefinition, guard: AddressGuard | undefined) {
    this.#definition = definition;
    this.#guard = guard;
    this.#credentials = new Credentials(definition);
    this.#timeoutMs = definition.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    this.#connectMs = Math.min(this.#timeoutMs, MAX_CONNECT_MS);
  }

  async connect(signal: AbortSignal): Promise<McpTool[]> {
    signal.throwIfAborted();
    try {
      const listing = this.#session().then(({ client }) => listTools(client, this.#definition.tools));
      const tools = await until(within(listing, this.#connectMs), signal);
      const names = modelNames(
        this.#definition.name,
        tools.map(({ name }) => name),
      );
      return tools.map((tool, at) => this.#adapt(tool, names[at]!));
    } catch (error) {
      void this.close();
      signal.throwIfAborted();
      throw this.#error(faultOf(error, this.#connectMs), false);
    }
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#current?.session.close();
  }

  async #session(): Promise<Session> {
    if (this.#closed) throw new Fault('is no longer connected', 'refused');
    if (!this.#current) {
      const session = new Session(this.#definition.url, new Link(this.#credentials, this.#guard));
      const opened = within(session.open(), this.#connectMs).catch((error: unknown) => {
        this.#drop(session);
        const fault = faultOf(error, this.#connectMs);
        throw fault instanceof Fault ? new Fault(fault.message, 'refused', { cause: fault.cause }) : fault;
      });
      this.#current = { session, opened };
    }
    const { session, opened } = this.#current;
    await opened;
    return session;
  }

  #drop(session: Session): void {
    if (this.#current?.session === session) this.#current = undefined;
    void session.close();
  }

  #adapt(tool: Listed, name: string): McpTool {
    return {
      name,
      description: this.#credentials.masked(tool.description || tool.title || tool.name, MAX_DESCRIPTION_LENGTH),
      parameters: parametersOf(tool.inputSchema),
      ...(tool.annotations && { annotations: tool.annotations }),
      timeoutMs: this.#timeoutMs,
      call: (input, signal) => this.#call(tool, input ?? {}, signal),
    };
  }

  async #call({ name, inputSchema }: Listed, input: unknown, signal: AbortSignal): Promise<Content[]> {
    if (typeof input !== 'object' || Array.isArray(input)) {
      throw new BulkheadError('invalid_request', 'The arguments must be a JSON object.');
    }
    let session: Session | undefined;
    try {
      session = await until(this.#session(), signal);
      const result = await session.client.callTool(
        { name, arguments: input as Record<string, unknown> },
        // Given a definition with no output schema, the SDK compiles none, and never sends the call a second time.
        { signal, timeout: this.#timeoutMs, toolDefinition: { name, inputSchema: { ...inputSchema, type: 'object' } } },
      );
      const content = contentOf(result, this.#credentials);
      if (!result.isError) return content;
      const said = content[0]?.type === 'text' ? content[0].text : '';
      throw new BulkheadError('mcp_error', `The tool reported an error: ${said}`);
    } catch (error) {
      signal.throwIfAborted();
      const fault = faultOf(error, this.#timeoutMs);
      if (session && fault instanceof Fault && fault.outcome === 'lost') this.#drop(session);
      throw this.#error(fault, true);
    }
  }

  #error(fault: Fault | BulkheadError, isCall: boolean): BulkheadError {
    if (fault instanceof BulkheadError) return fault;
    const what = this.#credentials.masked(fault.message, MAX_ERROR_LENGTH).replace(/\.$/, '');
    return new BulkheadError('mcp_error', `The MCP server "${this.#definition.name}" ${what}.`, {
      details: isCall ? ADVICE[fault.outcome] : '',
      ...(fault.cause !== undefined && { cause: fault.cause }),
    });
  }
}

function within<Result>(work: Promise<Result>, ms: number): Promise<Result> {
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(timedOut(ms)), ms);
  return until(work, late.signal).finally(() => clearTimeout(timer));
}
