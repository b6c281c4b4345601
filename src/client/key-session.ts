import type { IssuedToken } from '../protocol/identity.ts';

/** Well before a token's end, so that streams and delegated tokens that begin under it can last. */
const RENEW_AFTER_MS = 3_600_000;

/** Keeps a token for an API key. Requests that want one at the same time share one exchange. */
export class KeySession {
  readonly #exchange: () => Promise<IssuedToken>;
  #held: { token: string; renewAt: number } | undefined;
  #exchanging: Promise<string> | undefined;

  constructor(exchange: () => Promise<IssuedToken>) {
    this.#exchange = exchange;
  }

  token(): string | Promise<string> {
    if (this.#held && Date.now() < this.#held.renewAt) return this.#held.token;
    return (this.#exchanging ??= this.#renew().finally(() => (this.#exchanging = undefined)));
  }

  /** For a token that the server has refused. */
  forget(token: string): void {
    if (this.#held?.token === token) this.#held = undefined;
  }

  async #renew(): Promise<string> {
    const { token, expiresAt } = await this.#exchange();
    this.#held = { token, renewAt: Math.min(Date.now() + RENEW_AFTER_MS, expiresAt) };
    return token;
  }
}
