import { stringify } from 'csv-stringify/sync';
import { columnsOf, UsageTotal, type UsageQuery, type UsageReport } from '../protocol/usage-reports.ts';

/** Where lists are separated by semicolons, a spreadsheet starts a new cell at each one, whatever our quotes say. */
const SEMICOLON_BEFORE_FORMULA = /;(?=[\s"]*[=+\-@＝＋－＠])/g;

export function toCsv({ items }: UsageReport, query: UsageQuery, byTenant: boolean): string {
  const columns = columnsOf(query, byTenant);
  const measures = UsageTotal.keyof().options;
  const rows = items.map((item) => [
    ...Object.values(columns).map((cellOf) => cellOf(item)?.replace(SEMICOLON_BEFORE_FORMULA, ";'")),
    ...measures.map((name) => item[name]),
  ]);
  return stringify([[...Object.keys(columns), ...measures], ...rows], {
    escape_formulas: true,
    quoted_string: true,
    record_delimiter: 'windows',
    // A small cost would be written with an exponent.
    cast: { number: (value) => (value > 0 && value < 1e-6 ? value.toFixed(9) : String(value)) },
  });
}
