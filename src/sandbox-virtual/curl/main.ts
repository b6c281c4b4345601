import { posix } from 'node:path';
import type { CommandContext, ExecResult } from 'just-bash';
import type { ResponseHead } from '../../connectors/egress/egress.ts';
import type { RemoteNetwork } from '../child/remote-network.ts';
import { sleep, stopAtDeadline } from '../shell/interpreter.ts';
import { justBash } from '../shell/just-bash.ts';
import { binaryFromText, textFromBinary } from '../shell/text.ts';
import { CurlFailure, misuse } from './failure.ts';
import { CurlOptions, USAGE } from './options.ts';
import { requestFor, VERSION, type CurlRequest } from './request.ts';
import { headerOf, transfer, type Hop, type Transfer } from './transfer.ts';

const WORTH_RETRYING = [408, 429, 500, 502, 503, 504];
const TIMED_OUT = 28;

const headLines = ({ status, statusText, headers }: ResponseHead): string[] => [
  `HTTP/1.1 ${status} ${statusText}`,
  ...headers.map(([name, value]) => `${name}: ${value}`),
  '',
];

function verboseLines({ request: { url, method, headers }, head }: Hop): string[] {
  const sent = [
    `${method} ${url.pathname}${url.search} HTTP/1.1`,
    `host: ${url.host}`,
    ...headers.map((pair) => pair.join(': ')),
    '',
  ];
  return [...sent.map((line) => `> ${line}`), ...(head ? headLines(head) : []).map((line) => `< ${line}`)];
}

function writeOut(format: string, { hops, body, failure }: Transfer, seconds: number): string {
  const { request, head } = hops.at(-1)!;
  const [status, location] = [String(head?.status ?? '000'), headerOf(head, 'location')];
  const variables = new Map<string, string | number | undefined>([
    ['http_code', status],
    ['response_code', status],
    ['content_type', headerOf(head, 'content-type')],
    ['url_effective', request.url.href],
    ['redirect_url', location && URL.parse(location, request.url.href)?.href],
    ['num_redirects', hops.length - 1],
    ['size_download', body.reduce((size, piece) => size + piece.length, 0)],
    ['time_total', seconds.toFixed(6)],
    ['exitcode', failure?.exitCode ?? 0],
  ]);
  return format.replace(/%(header)?\{([^}]*)\}|\\[nrt]|%%/g, (match, header?: string, name?: string) => {
    if (name === undefined) return { '\\n': '\n', '\\r': '\r', '\\t': '\t' }[match] ?? '%';
    if (header) return headerOf(head, name.toLowerCase()) ?? '';
    if (variables.has(name)) return String(variables.get(name) ?? '');
    throw misuse(`-w has only these variables here: ${[...variables.keys()].join(' ')}`);
  });
}

/** One run of the program. Its output is binary, with one character for each byte. */
class Curl {
  readonly #network: RemoteNetwork;
  readonly #context: CommandContext;
  readonly #out = { stdout: '', stderr: '' };
  #quiet = false;

  constructor(network: RemoteNetwork, context: CommandContext) {
    this.#network = network;
    this.#context = context;
  }

  async run(args: string[]): Promise<ExecResult> {
    const exitCode = await this.#all(args).catch((error: unknown) => this.#report(error));
    return { stdout: this.#out.stdout, stdoutKind: 'bytes', stderr: textFromBinary(this.#out.stderr), exitCode };
  }

  async #all(args: string[]): Promise<number> {
    const options = new CurlOptions(args);
    if (options.has('help', 'version')) {
      this.#out.stdout = `${VERSION.replace('/', ' ')} (simulated)\n${USAGE}\n`;
      return 0;
    }
    if (!options.has('url')) throw misuse('no URL specified');
    this.#quiet = options.has('silent') && !options.has('show-error');
    const outputs = options.among('output', 'remote-name');
    let exitCode = 0;
    for (const { value: address } of options.among('url')) {
      const request = await requestFor(options, address, (name) => this.#read(name));
      const { name, value = '-' } = outputs.shift() ?? {};
      const output = name === 'remote-name' ? request.url.pathname.replace(/.*\//, '') : value;
      if (output === '') throw new CurlFailure(23, 'The URL has no file name. Give one with -o.', true);
      exitCode = await this.#one(options, request, output);
    }
    return exitCode;
  }

  async #one(options: CurlOptions, request: CurlRequest, output: string): Promise<number> {
    const start = performance.now();
    const done = await this.#withRetries(options, request);
    const heads = done.hops.flatMap(({ head }) => head ?? []);
    const status = done.hops.at(-1)!.head?.status;
    const isError = status !== undefined && status >= 400 && options.has('fail', 'fail-with-body');
    if (isError) done.failure = new CurlFailure(22, `The requested URL returned error: ${status}`);

    if (options.has('verbose')) this.#out.stderr += `${done.hops.flatMap(verboseLines).join('\n')}\n`;
    for (const note of new Set(heads.flatMap(({ notes }) => notes))) this.#out.stderr += `curl: ${note}\n`;
    const headers = Buffer.from(heads.map((head) => `${headLines(head).join('\r\n')}\r\n`).join(''), 'latin1');
    const dump = options.get('dump-header');
    if (dump) await this.#write(options, dump, headers);
    const shown = Buffer.concat([
      ...(options.has('include', 'head') ? [headers] : []),
      ...(isError && options.has('fail') ? [] : done.body),
    ]);
    if (shown.length > 0 || !done.failure) await this.#write(options, output, shown);
    const exitCode = done.failure ? this.#report(done.failure) : 0;
    this.#out.stdout += writeOut(
      binaryFromText(options.get('write-out') ?? ''),
      done,
      (performance.now() - start) / 1000,
    );
    return exitCode;
  }

  async #withRetries(options: CurlOptions, request: CurlRequest): Promise<Transfer> {
    for (let retry = 0; ; retry++) {
      const done = await transfer(this.#network, options, request);
      const isPassing =
        done.failure?.exitCode === TIMED_OUT || WORTH_RETRYING.includes(done.hops.at(-1)!.head?.status ?? 0);
      if (!isPassing || retry >= (options.number('retry') ?? 0)) return done;
      await sleep((options.number('retry-delay') || 2 ** retry) * 1000);
      stopAtDeadline();
    }
  }

  #report(error: unknown): number {
    if (!(error instanceof CurlFailure)) throw error;
    if (error.loud || !this.#quiet) this.#out.stderr += binaryFromText(`curl: (${error.exitCode}) ${error.message}\n`);
    return error.exitCode;
  }

  async #read(name: string): Promise<string> {
    const { fs, cwd, stdin } = this.#context;
    if (name === '-') return justBash.latin1FromBytes(stdin);
    const bytes = await fs.readFileBuffer(fs.resolvePath(cwd, name)).catch(() => {
      throw new CurlFailure(26, `Failed to read the file ${name}`, true);
    });
    return Buffer.from(bytes).toString('latin1');
  }

  async #write(options: CurlOptions, name: string, bytes: Buffer): Promise<void> {
    const { fs, cwd } = this.#context;
    if (name === '-' || name === '/dev/stdout') this.#out.stdout += bytes.toString('latin1');
    else if (name === '/dev/stderr') this.#out.stderr += bytes.toString('latin1');
    else if (name !== '/dev/null') {
      const path = fs.resolvePath(cwd, name);
      try {
        if (options.has('create-dirs')) await fs.mkdir(posix.dirname(path), { recursive: true });
        await fs.stat(posix.dirname(path));
        await fs.writeFile(path, bytes);
      } catch {
        throw new CurlFailure(23, `Failed to write the file ${name}`);
      }
    }
  }
}

export const main = (network: RemoteNetwork, args: string[], context: CommandContext): Promise<ExecResult> =>
  new Curl(network, context).run(args);
