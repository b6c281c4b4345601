import type { ConversationKey } from './schema.ts';

/** Tenants and agents have no slash in their names, so no two keys give the same text. */
export const keyText = ({ tenant, agent, id }: ConversationKey): string => `${tenant}/${agent}/${id}`;

/** Writes that wait for a commit. Tenants take turns, so one's backlog does not stand before another's only write. */
export class WriteQueue<Write extends { key: ConversationKey }> {
  /** By tenant, then by conversation. Whatever has had its turn moves to the end of its map. */
  readonly #tenants = new Map<string, Map<string, Write[]>>();

  get isEmpty(): boolean {
    return this.#tenants.size === 0;
  }

  push(write: Write): void {
    const conversations = this.#tenants.get(write.key.tenant) ?? new Map<string, Write[]>();
    this.#tenants.set(write.key.tenant, conversations);
    const key = keyText(write.key);
    if (!conversations.get(key)?.push(write)) conversations.set(key, [write]);
  }

  /** The write of the tenant's that is next to be taken. */
  nextOf(tenant: string): Write | undefined {
    return this.#tenants.get(tenant)?.values().next().value?.[0];
  }

  all(): Write[] {
    return [...this.#tenants.values()].flatMap((conversations) => [...conversations.values()].flat());
  }

  /** At most one write for each conversation, so that none depends on rows that another has yet to insert. */
  take(limit: number): Write[] {
    const group: Write[] = [];
    const turns = [...this.#tenants].map(([tenant, conversations]) => ({
      tenant,
      conversations,
      left: conversations.size,
    }));
    for (const turn of turns) {
      if (group.length === limit) break;
      const { tenant, conversations } = turn;
      const [key, writes] = conversations.entries().next().value!;
      group.push(writes.shift()!);
      conversations.delete(key);
      if (writes.length > 0) conversations.set(key, writes);
      this.#tenants.delete(tenant);
      if (conversations.size > 0) this.#tenants.set(tenant, conversations);
      if (--turn.left > 0) turns.push(turn);
    }
    return group;
  }
}
