// The layout is documented in docs/tenants.md.
import type { Page, PageQuery } from '../../protocol/common.ts';
import { BulkheadError, isErrorOf } from '../../protocol/errors.ts';
import type { Tenant } from '../../protocol/tenants.ts';
import type { UsageItem } from '../../protocol/usage-reports.ts';
import { allItems } from '../../store/paging.ts';
import type { ReviewRow } from '../../store/reviews.ts';
import type { ConversationRow, WorkspaceRow } from '../../store/schema.ts';
import type { Store, TenantStore } from '../../store/store.ts';
import { fileBlocks, gzippedTar, treeBlocks } from '../../store/trees/archive/export.ts';
import type { UsageRow } from '../../store/usage-rows.ts';
import { tenantDeleting } from '../../tenants/tenants.ts';
import { toTotal } from '../../tenants/usage.ts';
import { toConversation } from '../conversations/conversations.ts';
import { openHistory } from '../conversations/history.ts';
import type { Runtime } from '../runtime.ts';
import { toWorkspace } from '../workspaces/workspaces.ts';

const FORMAT = 1;
const MAX_PROBLEMS = 1000;
const PAGE_ITEMS = 50;
/** A tar says how long a file is before it begins, so a long list is cut into files of about this size. */
const PART_BYTES = 1024 * 1024;

type Blocks = AsyncGenerator<Buffer>;
type ShowReview = (row: ReviewRow) => unknown;

function showUsage(row: UsageRow): UsageItem {
  const { start, agent, model, provider, payer, basis, owner, labels } = row;
  const subject = { start, agent, model, provider, payer, basis, owner, labels: JSON.parse(labels ?? '{}') as object };
  return { ...subject, ...toTotal(row) } as UsageItem;
}

const every = <Item>(read: (page: PageQuery) => Promise<Page<Item>>) => allItems(PAGE_ITEMS, read);

async function* flat<Item>(pages: AsyncIterable<Item[]>): AsyncGenerator<Item> {
  for await (const page of pages) yield* page;
}

const json = (path: string, value: unknown) => fileBlocks(path, Buffer.from(`${JSON.stringify(value, null, 2)}\n`));

async function* jsonLines<Item>(
  folder: string,
  items: AsyncIterable<Item>,
  show = (item: Item): unknown => item,
): Blocks {
  let [lines, parts] = ['', 0];
  const part = () => fileBlocks(`${folder}/${String(++parts).padStart(6, '0')}.jsonl`, Buffer.from(lines));
  for await (const item of items) {
    lines += `${JSON.stringify(show(item))}\n`;
    if (lines.length < PART_BYTES) continue;
    yield* part();
    lines = '';
  }
  if (lines) yield* part();
}

/** All of a tenant's data as one gzipped tar, read only as fast as it is taken. */
export class TenantExport {
  readonly #store: Store;
  readonly #own: TenantStore;
  readonly #runtime: Runtime;
  readonly #tenant: Tenant;
  readonly #signal: AbortSignal;
  readonly #problems: { path: string; message: string }[] = [];

  constructor({ store, runtime }: { store: Store; runtime: Runtime }, tenant: Tenant, signal: AbortSignal) {
    this.#store = store;
    this.#own = store.forTenant(tenant.id);
    this.#runtime = runtime;
    this.#tenant = tenant;
    this.#signal = signal;
  }

  /** Reviews are a layer above this one, which says how to show them. */
  archive(showReview: ShowReview): AsyncIterable<Uint8Array> {
    return gzippedTar(this.#everything(showReview));
  }

  async *#everything(showReview: ShowReview): Blocks {
    const { agents, secrets, conversations, workspaces, snapshots, reviews, exports, audit } = this.#own;
    await this.#checkStillThere();
    yield* json('manifest.json', { format: FORMAT, exportedAt: Date.now(), tenant: this.#tenant });
    yield* jsonLines(
      'agents',
      every((page) => agents.list(page)),
    );
    yield* jsonLines('secrets', every(secrets.list));
    yield* jsonLines('channels', every(this.#own.channels.list));
    for (const runs of [false, true]) {
      for await (const row of every((page) => conversations.list({ ...page, runs })))
        yield* this.#conversation(`${runs ? 'runs' : 'conversations'}/${row.uid}`, row);
    }
    for await (const { id } of every((page) => workspaces.list({ ...page, label: [] }))) {
      // The page may be long out of date by now.
      const row = await workspaces.get(id);
      if (!row) continue;
      yield* json(`workspaces/${id}/workspace.json`, toWorkspace(row));
      const previews = await this.#own.previews.list(id);
      const ports = previews.map(({ port, is_public, created_at }) => ({
        port,
        public: !!is_public,
        createdAt: created_at,
      }));
      if (ports.length > 0) yield* json(`workspaces/${id}/ports.json`, ports);
      yield* this.#files(`workspaces/${id}/files/`, await this.#treeOf(row));
    }
    for await (const snapshot of every((page) => snapshots.list(page))) {
      yield* json(`snapshots/${snapshot.id}/snapshot.json`, snapshot);
      yield* this.#files(`snapshots/${snapshot.id}/files/`, snapshot.tree);
    }
    for await (const { id } of every((page) => reviews.list(page))) {
      const row = await reviews.get(id);
      if (row) yield* json(`reviews/${id}.json`, showReview(row));
    }
    yield* this.#triggers();
    yield* jsonLines('usage', exports.usage(), showUsage);
    yield* jsonLines(
      'audit',
      every((page) => audit.list(page)),
    );
    await this.#checkStillThere();
    yield* json('end.json', { problems: this.#problems.slice(0, MAX_PROBLEMS) });
  }

  async *#triggers(): Blocks {
    const { schedules, firings, webhooks } = this.#own;
    for await (const schedule of every(schedules.list)) {
      const { items } = await firings.list(schedule.name, { limit: 1000 });
      yield* json(`schedules/${schedule.name}.json`, { ...schedule, firings: items });
    }
    yield* jsonLines('webhooks', every(webhooks.list));
  }

  /** What a deletion had already taken would be missing without a word. */
  async #checkStillThere(): Promise<void> {
    const { id, createdAt } = this.#tenant;
    const now = await this.#store.tenants.get(id);
    if (now?.createdAt !== createdAt || now.state === 'deleting') throw tenantDeleting(id);
  }

  async *#conversation(path: string, row: ConversationRow): Blocks {
    const { conversations, exports } = this.#own;
    try {
      const { fields, pages } = await openHistory(conversations, row, { withUsage: true });
      const settlements = 'settlements' in fields ? fields.settlements : [];
      yield* json(`${path}/conversation.json`, { ...toConversation(row), settlements });
      yield* jsonLines(`${path}/messages`, flat(pages));
      for (const id of await exports.attachmentIds(row.uid)) {
        const found = await conversations.attachment(row.uid, id);
        if (found) yield* fileBlocks(`${path}/attachments/${id}`, found.data);
      }
    } catch (error) {
      if (!isErrorOf(error, 'stream_not_found')) throw error;
      this.#problems.push({ path, message: 'It was deleted during the export.' });
    }
  }

  #files(prefix: string, tree: string): Blocks {
    // Whoever unpacks this may be root, and a tenant chose the modes.
    return treeBlocks(this.#runtime.trees.of(this.#tenant.id), tree, { prefix, modeMask: 0o777 });
  }

  async #treeOf(row: WorkspaceRow): Promise<string> {
    const saved = row.captured ?? row.base;
    if (row.instance === null) return saved;
    try {
      return await this.#runtime.snapshots.captureForOperator(row, this.#signal);
    } catch (error) {
      if (!(error instanceof BulkheadError) || this.#signal.aborted) throw error;
      const savedAt = new Date(row.captured_at ?? row.created_at).toISOString();
      const message = `Its files are those of ${savedAt}, since its sandbox could not be read. ${error.message}`;
      this.#problems.push({ path: `workspaces/${row.id}`, message });
      return saved;
    }
  }
}
