import { parseArgs } from 'node:util';
import { misuse } from './failure.ts';

/** `name,n=` has the short form `-n`, and takes a value. */
const SPEC = `
  url= request,X= header,H= user,u= oauth2-bearer= user-agent,A= referer,e= cookie,b= range,r= head,I get,G
  data,d= data-ascii= data-raw= data-binary= data-urlencode= json= form,F= upload-file,T=
  output,o= remote-name,O create-dirs dump-header,D= include,i write-out,w= verbose,v silent,s show-error,S
  fail,f fail-with-body location,L max-redirs= max-time,m= retry= retry-delay= compressed help,h version,V`;

/** Scripts often carry these, and a transfer gives the same result without them. */
const WITHOUT_EFFECT = `
  connect-timeout= globoff,g no-buffer,N progress-bar,# no-progress-meter http1.1 http2 tlsv1.2 ipv4,4`;

const words = `${SPEC} ${WITHOUT_EFFECT}`.trim().split(/\s+/);
const OPTIONS = Object.fromEntries(
  words.map((word) => {
    const [name, short] = word.replace(/=$/, '').split(',');
    return [name!, { type: word.endsWith('=') ? 'string' : 'boolean', ...(short && { short }) } as const];
  }),
);

export const USAGE = `Usage: curl [OPTION]... URL...\nOptions: ${Object.entries(OPTIONS)
  .map(([name, { short }]) => (short ? `-${short}/--${name}` : `--${name}`))
  .join(' ')}`;

/** A command line, in its order. An option that is not listed is an error, never ignored. */
export class CurlOptions {
  readonly #given: { name: string; value: string }[] = [];

  constructor(args: string[]) {
    // Strict parsing would refuse a value that starts with a dash.
    for (const token of parseArgs({ args, options: OPTIONS, strict: false, tokens: true }).tokens) {
      if (token.kind === 'positional') this.#given.push({ name: 'url', value: token.value });
      if (token.kind !== 'option') continue;
      if (!Object.hasOwn(OPTIONS, token.name)) throw misuse(`option ${token.rawName} is not supported here.\n${USAGE}`);
      if ((OPTIONS[token.name]!.type === 'string') !== (token.value !== undefined)) {
        throw misuse(`option ${token.rawName} ${token.value === undefined ? 'requires a' : 'takes no'} parameter`);
      }
      this.#given.push({ name: token.name, value: token.value ?? '' });
    }
  }

  among(...names: string[]): { name: string; value: string }[] {
    return this.#given.filter(({ name }) => names.includes(name));
  }

  has(...names: string[]): boolean {
    return this.among(...names).length > 0;
  }

  get(name: string): string | undefined {
    return this.among(name).at(-1)?.value;
  }

  number(name: string): number | undefined {
    const value = this.get(name);
    if (value !== undefined && !/^\d*\.?\d+$/.test(value)) throw misuse(`option --${name} expects a number`);
    return value === undefined ? undefined : Number(value);
  }
}
