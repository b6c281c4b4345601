import { createHmac } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Daytona, Sandbox, Secret } from '@daytonaio/sdk';
import type { BoundSecret } from '../egress/bound-secrets.ts';
import { domainsOf } from '../remote/bindings.ts';

/** Daytona says that a change takes effect "within seconds". */
const SETTLE_MS = 3000;
/** A sandbox that starts with no secret takes none until it is restarted, so each starts with one that is of no use. */
const STARTER = { value: 'unused', hosts: ['bulkhead.invalid'] };
const STARTER_VARIABLE = 'BULKHEAD_STARTER';

/** One sandbox's secrets in the organisation's vault. Their names start with the sandbox's. */
export class SandboxVault {
  readonly #service: Daytona['secret'];
  readonly #name: string;
  readonly #key: string;

  constructor(daytona: Daytona, sandboxName: string, apiKey: string) {
    this.#service = daytona.secret;
    this.#name = sandboxName;
    this.#key = apiKey;
  }

  /** Resolves with what a new sandbox is to mount. */
  async prepare(): Promise<Record<string, string>> {
    if (!(await this.#stored()).has(this.#name)) await this.#service.create({ name: this.#name, ...STARTER });
    return { [STARTER_VARIABLE]: this.#name };
  }

  /** Leaves the sandbox with just these secrets, and resolves with their placeholders. */
  async bind(sandbox: Sandbox, secrets: readonly BoundSecret[], signal: AbortSignal): Promise<Record<string, string>> {
    const stale = await this.#stored();
    stale.delete(this.#name);
    const mounted: Record<string, string> = { [STARTER_VARIABLE]: this.#name };
    const placeholders: [string, string][] = [];
    const changed: { id: string; description: string }[] = [];
    for (const secret of secrets) {
      const [name, content] = [`${this.#name}-${secret.name}`, { value: secret.value, hosts: domainsOf(secret) }];
      // A value cannot be read back, so its description tells whether it is current.
      const description = createHmac('sha256', this.#key)
        .update(JSON.stringify([name, content]))
        .digest('hex');
      let stored = stale.get(name);
      if (stored?.description !== description) {
        stored = await (stored
          ? this.#service.update(stored.id, { ...content, description: '' })
          : this.#service.create({ name, ...content }));
        changed.push({ id: stored.id, description });
      }
      stale.delete(name);
      mounted[`BULKHEAD_SECRET_${secret.name}`] = name;
      placeholders.push([secret.name, stored.placeholder]);
    }
    if (changed.length + stale.size > 0) {
      await sandbox.updateSecrets(mounted);
      for (const { id } of stale.values()) await this.#service.delete(id);
      await sleep(SETTLE_MS, undefined, { signal });
      // Last, so that a change that was cut off is made again.
      for (const { id, description } of changed) await this.#service.update(id, { description });
    }
    return Object.fromEntries(placeholders);
  }

  async empty(): Promise<void> {
    for (const { id } of (await this.#stored()).values()) await this.#service.delete(id);
  }

  async #stored(): Promise<Map<string, Secret>> {
    const found = new Map<string, Secret>();
    let cursor: string | undefined;
    do {
      const { items, nextCursor } = await this.#service.list({ name: this.#name, cursor });
      for (const secret of items) if (secret.name.startsWith(this.#name)) found.set(secret.name, secret);
      cursor = nextCursor ?? undefined;
    } while (cursor);
    return found;
  }
}
