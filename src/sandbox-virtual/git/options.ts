import { fatal, GitFailure, unsupported } from './call.ts';

interface Option {
  name: string;
  /** An optional value has to be attached, as in `-uall` or `--stat=200`. */
  value: 'none' | 'required' | 'optional';
  /** What it stands for without a value. */
  bare: string;
}

/** `message,m=` takes a value, `pretty?medium` may have one and is `medium` without, and `quiet,q` has none. */
function parseSpec(spec: string): Map<string, Option> {
  const options = new Map<string, Option>();
  for (const word of spec.match(/\S+/g) ?? []) {
    const [list = '', sign, bare = ''] = word.split(/([=?])/);
    const names = list.split(',');
    const value = sign === '=' ? 'required' : sign === '?' ? 'optional' : 'none';
    for (const name of names) options.set(name.length > 1 ? `--${name}` : `-${name}`, { name: names[0]!, value, bare });
  }
  return options;
}

/** A command line by git's conventions. An option that the spec lacks is an error, never ignored. */
export class Options {
  readonly operands: string[] = [];
  /** What follows `--`, if that is there. */
  paths: string[] | undefined;
  readonly given: { name: string; value: string }[] = [];

  constructor(args: readonly string[], spec: string) {
    const known = parseSpec(spec);
    const rest = [...args];
    for (let arg; (arg = rest.shift()) !== undefined;) {
      if (arg === '--') this.paths = rest.splice(0);
      else if (!/^-./.test(arg)) this.operands.push(arg);
      else if (/^-\d+$/.test(arg) && known.has('--max-count'))
        this.given.push({ name: 'max-count', value: arg.slice(1) });
      else this.#take(arg, rest, known);
    }
  }

  has(...names: string[]): boolean {
    return this.last(...names) !== undefined;
  }

  /** Which of several options that override each other came last. */
  last(...names: string[]): string | undefined {
    return this.given.findLast(({ name }) => names.includes(name))?.name;
  }

  all(name: string): string[] {
    return this.given.filter((option) => option.name === name).map(({ value }) => value);
  }

  get(name: string): string | undefined {
    return this.all(name).at(-1);
  }

  count(name: string): number | undefined {
    const value = this.get(name);
    if (value && !/^\d+$/.test(value)) throw fatal(`--${name} needs a number, not '${value}'`);
    return value ? Number(value) : undefined;
  }

  /** For a command that takes only paths. */
  get allPaths(): string[] {
    return [...this.operands, ...(this.paths ?? [])];
  }

  #take(arg: string, rest: string[], known: Map<string, Option>): void {
    const isLong = arg.startsWith('--');
    const [, flag = '', attached] = (isLong ? /^([^=]*)(?:=(.*))?$/s : /^(..)(.+)?$/s).exec(arg) ?? [];
    const option = known.get(flag);
    if (!option || (isLong && option.value === 'none' && attached !== undefined)) {
      throw unsupported(
        `the option '${isLong ? arg : flag}'`,
        `This command takes: ${[...known.keys()].join(' ') || 'none'}`,
      );
    }
    if (option.value === 'none' && attached) rest.unshift(`-${attached}`);
    const value =
      option.value === 'none' ? '' : (attached ?? (option.value === 'required' ? rest.shift() : option.bare));
    if (value === undefined) throw new GitFailure(`error: option '${flag}' requires a value`, 129);
    this.given.push({ name: option.name, value });
  }
}
