import { VERSION } from '../../platform/version.ts';
import { SKIP_REASONS, Severity, type Finding, type ReviewReport } from '../../protocol/reviews.ts';
import { whyIncomplete } from './text.ts';

const LEVELS = { low: 'note', medium: 'warning', high: 'error' };

const artifactAt = (path: string) => ({
  uri: path.split('/').filter(Boolean).map(encodeURIComponent).join('/') || '.',
  uriBaseId: '%SRCROOT%',
});

/** In a message, braces are placeholders and square brackets make links (SARIF 2.1.0, 3.11.5 and 3.11.6). */
function message(given: string) {
  const text = given.replaceAll(/[{}]/g, '$&$&');
  return { text: text.includes('](') ? text.replaceAll(/[[\]\\]/g, '\\$&') : text };
}

function toResult({ path, line, endLine = line, severity, title, body, suggestion, code }: Finding) {
  const artifactLocation = artifactAt(path);
  const lines = { startLine: line, endLine };
  // Code scanning refuses a result without a region, so one with no known line goes at the top of its file.
  const region = code === undefined ? { startLine: Math.max(line, 1) } : { ...lines, snippet: { text: code } };
  const replacements = [{ deletedRegion: lines, insertedContent: { text: suggestion } }];
  return {
    ruleId: `review/${severity}`,
    level: LEVELS[severity],
    message: message(`${title}\n\n${body}`.trim() || 'The reviewer gave no text.'),
    locations: [{ physicalLocation: { artifactLocation, region } }],
    ...(suggestion !== undefined && { fixes: [{ artifactChanges: [{ artifactLocation, replacements }] }] }),
  };
}

export function toSarif(report: ReviewReport): object {
  const { summary, findings, skipped, usage } = report;
  const gap = whyIncomplete(report);
  const rules = Severity.options.map((severity) => ({
    id: `review/${severity}`,
    shortDescription: { text: `A defect of ${severity} severity, found by a model's review` },
    defaultConfiguration: { level: LEVELS[severity] },
  }));
  const toolExecutionNotifications = [
    ...(gap ? [{ level: 'error', message: message(gap) }] : []),
    ...skipped.map(({ path, reason }) => ({
      level: 'note',
      message: message(`Not reviewed: ${SKIP_REASONS[reason]}.`),
      locations: [{ physicalLocation: { artifactLocation: artifactAt(path) } }],
    })),
  ];
  return {
    $schema: 'https://json.schemastore.org/sarif-2.1.0.json',
    version: '2.1.0',
    runs: [
      {
        tool: { driver: { name: 'Bulkhead', version: VERSION, rules } },
        invocations: [{ executionSuccessful: !gap, toolExecutionNotifications }],
        results: findings.map(toResult),
        properties: { summary, usage },
      },
    ],
  };
}
