import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { until } from '../../platform/until.ts';
import { VERSION } from '../../platform/version.ts';
import type { Link } from './link.ts';

/** How long a server gets to take note of cancellations and of the session's end. */
const GOODBYE_MS = 2000;

export class Session {
  readonly client = new Client(
    { name: 'bulkhead', version: VERSION },
    // Fulfilling a request for input means sending the call again.
    { versionNegotiation: { mode: 'auto' }, inputRequired: { autoFulfill: false } },
  );
  readonly #link: Link;
  readonly #transport: StreamableHTTPClientTransport;
  #closed: Promise<void> | undefined;

  constructor(url: string | URL, link: Link) {
    this.#link = link;
    this.#transport = new StreamableHTTPClientTransport(new URL(url), { fetch: link.fetch });
  }

  open(): Promise<void> {
    return this.client.connect(this.#transport);
  }

  /** Never rejects. */
  close(): Promise<void> {
    return (this.#closed ??= this.#end());
  }

  async #end(): Promise<void> {
    const goodbye = this.#link.flushed().then(() => this.#transport.terminateSession());
    await until(goodbye, AbortSignal.timeout(GOODBYE_MS)).catch(() => {});
    await this.#transport.close();
  }
}
