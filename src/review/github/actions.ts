import { appendFile } from 'node:fs/promises';
import type { Finding, ReviewReport } from '../../protocol/reviews.ts';
import { clip } from './markdown.ts';
import { withoutMarker } from './markers.ts';
import { reconcile } from './reconcile.ts';
import { summaryBody } from './summary.ts';

const LEVELS = { high: 'error', medium: 'warning', low: 'notice' };

const escaped = (text: string, special: RegExp): string => text.replaceAll(special, encodeURIComponent);
const data = (text: string): string => escaped(text, /[%\r\n]/g);
const property = (text: string): string => escaped(text, /[%\r\n:,]/g);

function annotation({ severity, path, line, endLine = line, title, body }: Finding): string {
  const lines = line > 0 ? `line=${line},endLine=${endLine},` : '';
  const fields = `file=${property(path)},${lines}title=${property(clip(title, 200))}`;
  return `::${LEVELS[severity]} ${fields}::${data(clip(body || title, 4000))}`;
}

/**
 * Shows a review in the two ways that a workflow has without any permission: writes the job's summary, and returns
 * the lines to print for annotations on the diff.
 */
export async function showInJob(report: ReviewReport, summaryFile: string, why: string): Promise<string[]> {
  await appendFile(summaryFile, `${withoutMarker(summaryBody(report, reconcile([], report).fresh))}\n`);
  return [`::warning title=The review was not posted::${data(why)}`, ...report.findings.map(annotation)];
}
