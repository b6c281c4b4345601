import { sql } from 'kysely';
import type { ChunkBody, ExtraChunkBody } from '../protocol/chunks.ts';
import { toBlobRows } from './blobs.ts';
import type { Hold } from './holds.ts';
import type { NewJob } from './jobs.ts';
import { requestQueries } from './requests.ts';
import type { ConversationKey, ConversationRow, ConversationTables, Db, Schema, SubmissionRow } from './schema.ts';
import type { Use } from './usage-rows.ts';
import { workspaceQueries, type TreeMove } from './workspaces.ts';

export type AddedTable = keyof ConversationTables | 'workspaces' | 'blobs';
type Fields<Table extends keyof ConversationTables> = Omit<ConversationTables[Table], 'tenant' | 'conversation'>;

/** One write to one conversation, inside a group commit. Its row is locked, and is saved as the write leaves it. */
export class Change {
  readonly key: ConversationKey;
  readonly isNew: boolean;
  /** Undefined until the conversation exists. Set it to create one. */
  conversation: ConversationRow | undefined;
  readonly added: { [Table in AddedTable]?: Schema[Table][] } = {};
  /** For the outbox, in the same commit. */
  readonly jobs: NewJob[] = [];
  readonly uses: Use[] = [];
  /** Answered at the end of the commit. */
  hold: Hold | undefined;
  readonly #trx: Db;

  constructor(key: ConversationKey, conversation: ConversationRow | undefined, trx: Db) {
    this.key = key;
    this.isNew = !conversation;
    this.conversation = conversation;
    this.#trx = trx;
  }

  add<Table extends keyof ConversationTables>(table: Table, fields: Fields<Table>): void {
    const rows: unknown[] = (this.added[table] ??= []);
    rows.push({ tenant: this.key.tenant, conversation: this.conversation!.uid, ...fields });
  }

  /** Adds one batch to the log, and returns its number. */
  append(chunks: readonly ChunkBody[], extras: readonly ExtraChunkBody[] = []): number {
    const batch = ++this.conversation!.head;
    let index = 0;
    const encode = (body: object): string =>
      JSON.stringify({ ...body, conversationId: this.key.id, position: { batch, index: index++ } });
    this.add('log', { seq: batch, chunks: chunks.map(encode).join(), extras: extras.map(encode).join() });
    return batch;
  }

  addWorkspace(workspace: Schema['workspaces']): void {
    this.added.workspaces = [workspace];
  }

  /** Takes effect at once, so call it when nothing else can reject the write. False if the tree has moved on. */
  async moveTree({ workspaceId, from, to, blobs }: TreeMove): Promise<boolean> {
    this.added.blobs = toBlobRows(this.key.tenant, blobs);
    return workspaceQueries(this.#trx, this.key.tenant).swapInstance(workspaceId, from, to);
  }

  /** Its writes take effect at once, so make them when nothing else can reject the change. */
  get requests(): ReturnType<typeof requestQueries> {
    return requestQueries(this.#trx, this.key.tenant);
  }

  /**
   * Takes effect at once. Copies what the model was shown in another conversation's first submissions, and the named
   * attachments. False, with nothing copied, if that conversation is gone.
   */
  async copyFrom(uid: string, submissions: number, attachments: readonly string[]): Promise<boolean> {
    const [{ tenant }, own] = [this.key, this.conversation!.uid];
    const original = sql`tenant = ${tenant} and conversation = ${uid}`;
    const { numAffectedRows } = await sql`
      insert into entries (tenant, conversation, submission, seq, checkpoint, body)
      select tenant, ${own}, submission, seq, checkpoint, body from entries where ${original} and submission <= ${submissions}
    `.execute(this.#trx);
    if (!numAffectedRows) return false;
    for (const id of attachments) {
      await sql`
        insert into attachments (tenant, conversation, id, media_type, data)
        select tenant, ${own}, id, media_type, data from attachments where ${original} and id = ${id}
      `.execute(this.#trx);
    }
    return true;
  }

  findSubmission(idempotencyKey: string): Promise<SubmissionRow | undefined> {
    return this.#trx
      .selectFrom('submissions')
      .selectAll()
      .where('tenant', '=', this.key.tenant)
      .where('conversation', '=', this.conversation!.uid)
      .where('idempotency_key', '=', idempotencyKey)
      .executeTakeFirst();
  }
}
