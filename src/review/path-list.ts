import { PathPattern } from '../connectors/search/path-pattern.ts';
import { BulkheadError } from '../protocol/errors.ts';

function matches(pattern: PathPattern | undefined, names: string[]): boolean {
  for (const folder of names.slice(0, -1)) pattern = pattern?.match(folder, 'folder').inside;
  return pattern?.match(names.at(-1)!, 'file').found ?? false;
}

/** Patterns as in a `.gitignore`, on a matcher whose time is bounded, since they are a tenant's. */
export class PathList {
  readonly #rules: { patterns: PathPattern[]; negated: boolean }[];

  constructor(lines: string[], what: string) {
    this.#rules = lines.map((line) => {
      const bare = line.replace(/^!/, '').replace(/\/$/, '');
      const glob = bare.includes('/') ? `./${bare.replace(/^\//, '')}` : `**/${bare}`;
      try {
        return { patterns: [glob, `${glob}/**`].map((each) => PathPattern.parse(each)), negated: line[0] === '!' };
      } catch (cause) {
        throw new BulkheadError('invalid_request', `Invalid ${what}: "${line}". ${(cause as Error).message}`);
      }
    });
  }

  get isAllNegated(): boolean {
    return this.#rules.every(({ negated }) => negated);
  }

  /** The last pattern that fits decides: false if it starts with `!`. Undefined if none fits. */
  test(path: string): boolean | undefined {
    const names = path.split('/');
    const rule = this.#rules.findLast(({ patterns }) => patterns.some((pattern) => matches(pattern, names)));
    return rule && !rule.negated;
  }
}
