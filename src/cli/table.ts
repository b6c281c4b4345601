import { oneLine, print, printJson } from './output.ts';

type Cell = string | number | boolean | null | undefined;

/** Each heading, with how to get its cell from an item. */
export type Columns<Item> = Record<string, (item: Item) => Cell>;

const GAP = 2;

export const timeOf = (ms: number | null | undefined): string | undefined =>
  ms === null || ms === undefined ? undefined : new Date(ms).toISOString().replace(/\.\d+/, '');

/** As `name=value,name=value`. */
export const pairsOf = (record: Record<string, Cell>): string =>
  Object.entries(record)
    .map((pair) => pair.join('='))
    .join(',');

/** Cells are cleaned before they are measured, or what is taken out of one would shift the rest of its row. */
export function aligned(rows: Cell[][]): string[] {
  const texts = rows.map((row) => row.map((cell) => oneLine(String(cell ?? '-'))));
  const widths = texts[0]?.map((_, column) => texts.reduce((width, row) => Math.max(width, row[column]!.length), 0));
  return texts.map((row) =>
    row.reduce((line, text, column) => line + text.padEnd(widths![column]! + GAP), '').trimEnd(),
  );
}

/** A table with a row for each item, or with `json` an array of the items as they are. */
export function printList<Item>(items: Item[], columns: Columns<Item>, { json }: { json?: boolean }): Promise<void> {
  if (json) return printJson(items);
  const cells = Object.values(columns);
  return print(aligned([Object.keys(columns), ...items.map((item) => cells.map((cellOf) => cellOf(item)))]));
}

/** A line for each field of one item, or with `json` the item as it is. */
export function printItem<Item>(item: Item, fields: Columns<Item>, { json }: { json?: boolean }): Promise<void> {
  if (json) return printJson(item);
  return print(aligned(Object.entries(fields).map(([name, cellOf]) => [name, cellOf(item)])));
}
