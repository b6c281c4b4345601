import { trimEnd, unsupported, widthOf } from '../call.ts';
import type { Options } from '../options.ts';
import type { Commit, Person } from '../repository/objects.ts';
import { shortRefName, type Repository } from '../repository/repository.ts';
import { formatDate } from './dates.ts';
import { readMailmap, type Mailmap } from './mailmap.ts';

export const PRETTY_OPTIONS = 'pretty,format?medium oneline date= decorate? no-decorate abbrev-commit no-abbrev-commit';

const NAMED = ['oneline', 'short', 'medium', 'full', 'fuller'];
const DATE_STYLES: Record<string, string> = {
  D: 'rfc',
  r: 'relative',
  t: 'unix',
  i: 'iso',
  I: 'iso-strict',
  s: 'short',
};
const PLACEHOLDER = /%(x[0-9a-fA-F]{2}|C\(.*?\)|C(?:red|green|blue|reset)|[ac][a-zA-Z]|.)/gs;

export const nameAndEmail = ({ name, email }: Person): string => `${name} <${email}>`;

/** The first paragraph as one line, and the rest. */
export function splitMessage(message: string): { subject: string; body: string } {
  const [, first = '', body = ''] = /^(?:[ \t\r]*\n)*(.*?)(?:\n(?:[ \t\r]*\n)+(.*))?$/s.exec(message)!;
  return { subject: trimEnd(first).split('\n').map(trimEnd).join(' '), body };
}

function expandTabs(line: string): string {
  return line.split('\t').reduce((done, part) => done + ' '.repeat(8 - (widthOf(done) % 8)) + part);
}

/** How log and show print a commit. */
export class Pretty {
  /** One of `NAMED`, or `custom`. */
  readonly style: string;
  /** Whether a newline ends each commit, rather than standing between two. */
  readonly terminates: boolean;
  readonly isSilent: boolean;
  readonly mailmap: Mailmap;
  readonly #template: string;
  readonly #repository: Repository;
  readonly #options: Options;
  #labels: Map<string, string[]> | undefined;

  private constructor(repository: Repository, options: Options, mailmap: Mailmap) {
    this.#repository = repository;
    this.#options = options;
    this.mailmap = mailmap;
    const given = options.last('pretty', 'oneline') === 'oneline' ? 'oneline' : (options.get('pretty') ?? 'medium');
    this.style = NAMED.includes(given) ? given : 'custom';
    if (this.style === 'custom' && !/^t?format:|%|^$/.test(given))
      throw unsupported(`--pretty=${given}`, `It has: ${NAMED.join(', ')}, format:...`);
    if (!['', 'short', 'no', 'auto'].includes(options.get('decorate') ?? ''))
      throw unsupported(`--decorate=${options.get('decorate')}`);
    this.#template = given.replace(/^t?format:/, '');
    this.terminates = this.style === 'oneline' || (this.style === 'custom' && !given.startsWith('format:'));
    this.isSilent = this.#template === '';
  }

  static async create(repository: Repository, options: Options): Promise<Pretty> {
    return new Pretty(repository, options, await readMailmap(repository));
  }

  async format(commit: Commit): Promise<string> {
    if (this.style === 'custom') return this.#expand(commit);
    const options = this.#options;
    const isShort = ['oneline', 'abbrev-commit'].includes(
      options.last('oneline', 'abbrev-commit', 'no-abbrev-commit') ?? '',
    );
    const decorates =
      options.last('decorate', 'no-decorate') === 'decorate' && !['no', 'auto'].includes(options.get('decorate')!);
    const title =
      (isShort ? await this.#short([commit.id]) : commit.id) + (decorates ? await this.#field(commit, 'd') : '');
    if (this.style === 'oneline') return `${title} ${splitMessage(commit.message).subject}`;

    const lines = [`commit ${title}`];
    if (commit.parents.length > 1) lines.push(`Merge: ${await this.#short(commit.parents)}`);
    lines.push(...this.people('Author', commit.author));
    if (this.style.startsWith('full')) lines.push(...this.people('Commit', commit.committer));
    const whole = trimEnd(commit.message.replace(/^([ \t\r]*\n)+/, ''));
    const message = this.style === 'short' ? whole.split(/\n[ \t\r]*\n/)[0]! : whole;
    const indented = message
      .split('\n')
      .map((line) => `    ${this.style === 'short' ? trimEnd(line) : expandTabs(trimEnd(line))}`);
    return `${[...lines, ...(message ? ['', ...indented] : [])].join('\n')}\n`;
  }

  /** The lines that say who did something, and when. */
  people(role: string, person: Person): string[] {
    const [who, when] = [nameAndEmail(this.mailmap(person)), formatDate(person, this.#options.get('date'))];
    if (this.style === 'fuller') return [`${role}:     ${who}`, `${role}Date: ${when}`];
    if (this.style === 'oneline') return [];
    return [`${role}: ${who}`, ...(this.style === 'medium' ? [`Date:   ${when}`] : [])];
  }

  async #short(ids: string[]): Promise<string> {
    return (
      await Promise.all(ids.map((id) => this.#repository.objects.abbreviate(id, this.#options.count('abbrev'))))
    ).join(' ');
  }

  async #expand(commit: Commit): Promise<string> {
    const parts = this.#template.split(PLACEHOLDER);
    let text = '';
    for (const [at, part] of parts.entries()) text += at % 2 === 0 ? part : await this.#field(commit, part);
    return text;
  }

  async #field(commit: Commit, code: string): Promise<string> {
    const { id, tree, parents, message } = commit;
    const ids = { h: [id], t: [tree], p: parents }[code.toLowerCase()];
    if (ids) return code === code.toLowerCase() ? this.#short(ids) : ids.join(' ');
    if (code === 'd' || code === 'D') {
      const labels = (await this.#decorations()).get(id)?.join(', ') ?? '';
      return labels && code === 'd' ? ` (${labels})` : labels;
    }
    // Colors show only on a terminal.
    if (/^C./.test(code)) return '';
    if (/^x../.test(code)) return String.fromCharCode(parseInt(code.slice(1), 16));
    const { subject, body } = splitMessage(message);
    const value = /^[ac]./.test(code)
      ? this.#personField(code[0] === 'a' ? commit.author : commit.committer, code[1]!)
      : { s: subject, b: body, B: message, n: '\n', '%': '%' }[code];
    if (value === undefined) throw unsupported(`the placeholder %${code}`);
    return value;
  }

  #personField(person: Person, letter: string): string | undefined {
    if (letter === 'd' || letter in DATE_STYLES)
      return formatDate(person, DATE_STYLES[letter] ?? this.#options.get('date'));
    const { name, email } = letter === letter.toLowerCase() ? person : this.mailmap(person);
    return { n: name, e: email, l: email.split('@')[0] }[letter.toLowerCase()];
  }

  async #decorations(): Promise<Map<string, string[]>> {
    if (this.#labels) return this.#labels;
    const repository = this.#repository;
    const { objects, branch, head } = repository;
    const labels = new Map<string, string[]>();
    const add = (id: string, label: string) => labels.set(id, [label, ...(labels.get(id) ?? [])]);
    for (const name of repository
      .refNames()
      .filter((ref) => ref !== branch && /^refs\/(heads|tags|remotes)\//.test(ref))) {
      add(
        (await objects.peel(repository.ref(name)!)).id,
        (name.startsWith('refs/tags/') ? 'tag: ' : '') + shortRefName(name),
      );
    }
    if (head) add(head, branch ? `HEAD -> ${shortRefName(branch)}` : 'HEAD');
    for (const id of objects.shallow) add(id, 'grafted');
    return (this.#labels = labels);
  }
}
