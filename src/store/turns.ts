import { sql } from 'kysely';
import type { Database } from './dialects.ts';
import { liveRunners } from './runners.ts';
import type { WorkspaceRow } from './schema.ts';

/** A step of a sandbox's life, or a write to the files. */
export type TurnKind = 'step' | 'write';

type WorkspaceId = Pick<WorkspaceRow, 'tenant' | 'id'>;

/** A workspace's row names the server whose turn it is, and one that waits. Either counts only while it is alive. */
export function turnQueries(database: Database, kind: TurnKind, runner: string) {
  const [holder, next] = [sql.ref(`${kind}_holder`), sql.ref(`${kind}_next`)];
  const named = ({ tenant, id }: WorkspaceId) => sql`tenant = ${tenant} and id = ${id}`;
  const isOpen = (column: typeof holder) =>
    sql`(${column} is null or ${column} = ${runner} or ${column} not in ${liveRunners(database)})`;

  return {
    /** Takes the turn, or else the place after it, so that a busy server cannot keep it. False if it has to ask again. */
    async take(workspace: WorkspaceId): Promise<boolean> {
      const { rows } = await sql<{ holder: string | null }>`
        update workspaces set
          ${holder} = case when ${isOpen(holder)} then ${runner} else ${holder} end,
          ${next} = case when ${isOpen(holder)} then null else ${runner} end
        where ${named(workspace)} and ${isOpen(next)} returning ${holder} as holder`.execute(database.db);
      if (rows[0]) return rows[0].holder === runner;
      // Whoever finds no row learns that from its next read.
      return (await sql`select 1 from workspaces where ${named(workspace)}`.execute(database.db)).rows.length === 0;
    },

    /** Gives up the turn or the place after it. Resolves with whether another server waits. */
    async leave(workspace: WorkspaceId): Promise<boolean> {
      const { rows } = await sql<{ next: string | null }>`
        update workspaces set ${holder} = nullif(${holder}, ${runner}), ${next} = nullif(${next}, ${runner})
        where ${named(workspace)} and ${runner} in (${holder}, ${next}) returning ${next} as next`.execute(database.db);
      return Boolean(rows[0]?.next);
    },
  };
}

export type TurnQueries = ReturnType<typeof turnQueries>;
