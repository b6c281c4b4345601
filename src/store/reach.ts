import { sql, type RawBuilder } from 'kysely';
import type { Narrowing } from '../protocol/identity.ts';
import { agentNamesOf, reachesConversations } from '../protocol/reach.ts';
import type { Db } from './schema.ts';

// Conditions under which a row of the table that each names is within a delegated token's reach.

export type Condition = RawBuilder<boolean>;

export const all = (...conditions: (Condition | false)[]): Condition =>
  sql`(${sql.join([sql`1 = 1`, ...conditions.filter((condition) => condition !== false)], sql` and `)})`;

export const equal = (column: string, value: string | undefined): Condition | false =>
  value !== undefined && sql`${sql.ref(column)} = ${value}`;

export function conversationsWithin(narrowing: Narrowing): Condition {
  const { owner, agent, conversation } = narrowing;
  return all(
    !reachesConversations(narrowing) && sql`1 = 0`,
    equal('conversations.owner', owner),
    agent !== undefined && sql`conversations.agent in (${sql.join(agentNamesOf(agent))})`,
    equal('conversations.id', conversation),
  );
}

const ofConversationWithin = (table: string, narrowing: Narrowing): Condition => sql`exists (
  select 1 from conversations
  where conversations.tenant = ${sql.table(table)}.tenant and conversations.uid = ${sql.table(table)}.conversation
  and ${conversationsWithin(narrowing)})`;

export const requestsWithin = (narrowing: Narrowing): Condition => ofConversationWithin('requests', narrowing);

/** A token that names an agent and no workspace reaches those that its conversations have created. */
const goesByConversation = ({ agent, workspace }: Narrowing): boolean => agent !== undefined && workspace === undefined;

export const workspacesWithin = (narrowing: Narrowing): Condition =>
  all(
    equal('workspaces.owner', narrowing.owner),
    equal('workspaces.id', narrowing.workspace),
    goesByConversation(narrowing) && ofConversationWithin('workspaces', narrowing),
  );

/** Follows from `workspacesWithin`, and spares a list under a token for one conversation the look at every workspace. */
export const madeByConversationOf = (tenant: string, narrowing: Narrowing): Condition | false =>
  goesByConversation(narrowing) &&
  narrowing.conversation !== undefined &&
  sql`workspaces.id in (
    select workspace from conversations where conversations.tenant = ${tenant} and ${conversationsWithin(narrowing)})`;

export const snapshotsWithin = (narrowing: Narrowing): Condition =>
  all(
    equal('snapshots.owner', narrowing.owner),
    equal('snapshots.workspace', narrowing.workspace),
    goesByConversation(narrowing) &&
      sql`exists (
        select 1 from workspaces where workspaces.tenant = snapshots.tenant and workspaces.id = snapshots.workspace
        and ${workspacesWithin(narrowing)})`,
  );

const CONDITIONS = { workspaces: workspacesWithin, snapshots: snapshotsWithin, requests: requestsWithin };

export type Reachable = keyof typeof CONDITIONS;

export function reachQueries(db: Db, tenant: string) {
  return {
    async has(table: Reachable, id: string, narrowing: Narrowing): Promise<boolean> {
      const query = db.selectFrom(table).select('id').where('tenant', '=', tenant).where('id', '=', id);
      return (await query.where(CONDITIONS[table](narrowing)).executeTakeFirst()) !== undefined;
    },
  };
}
