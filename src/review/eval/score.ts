import type { ErrorBody } from '../../protocol/errors.ts';
import type { Finding } from '../../protocol/reviews.ts';
import { addUsage, NO_USAGE, type Usage } from '../../protocol/usage.ts';
import type { Defect } from './cases.ts';

/** How far a finding may be from a defect's lines. */
const SLACK = 2;

export interface CaseResult {
  name: string;
  found: { defect: Defect; finding: Finding }[];
  missed: Defect[];
  /** Findings that fit no defect, or only one that another finding has. */
  falseAlarms: Finding[];
  usage: Usage;
  error?: ErrorBody | undefined;
}

const endOf = ({ line, endLine = line }: Defect | Finding): number => endLine;
const isAt = (finding: Finding, defect: Defect): boolean =>
  finding.path === defect.path &&
  finding.line > 0 &&
  finding.line <= endOf(defect) + SLACK &&
  defect.line - SLACK <= endOf(finding);

/** Pairs as many findings with defects as can be, by their places alone. */
export function match(defects: Defect[], findings: Finding[]): Pick<CaseResult, 'found' | 'missed' | 'falseAlarms'> {
  const pairs = new Map<Finding, Defect>();
  const pair = (defect: Defect, tried: Set<Finding>): boolean =>
    findings.some((finding) => {
      if (tried.has(finding) || !isAt(finding, defect)) return false;
      const rival = pairs.get(finding);
      tried.add(finding);
      if (rival && !pair(rival, tried)) return false;
      pairs.set(finding, defect);
      return true;
    });
  const missed = defects.filter((defect) => !pair(defect, new Set()));
  const found = Array.from(pairs, ([finding, defect]) => ({ defect, finding }));
  return { found, missed, falseAlarms: findings.filter((finding) => !pairs.has(finding)) };
}

/** A ratio with nothing to divide by is null. */
export function score(cases: CaseResult[]) {
  const total = (key: 'found' | 'missed' | 'falseAlarms') => cases.reduce((sum, each) => sum + each[key].length, 0);
  const [found, missed, falseAlarms] = [total('found'), total('missed'), total('falseAlarms')];
  return {
    precision: found + falseAlarms > 0 ? found / (found + falseAlarms) : null,
    recall: found + missed > 0 ? found / (found + missed) : null,
    found,
    missed,
    falseAlarms,
    failed: cases.filter(({ error }) => error).length,
    usage: cases.map(({ usage }) => usage).reduce(addUsage, NO_USAGE),
  };
}
