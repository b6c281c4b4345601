import type { Page } from '../protocol/common.ts';

const LARGEST_PAGE = 1000;

export async function* everyItem<Item>(
  readPage: (query: { limit: number; after: string | undefined }) => Promise<Page<Item>>,
  after?: string,
): AsyncGenerator<Item> {
  do {
    const { items, next } = await readPage({ limit: LARGEST_PAGE, after });
    yield* items;
    after = next ?? undefined;
  } while (after !== undefined);
}
