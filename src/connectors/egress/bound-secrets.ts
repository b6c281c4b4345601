// Secrets that a sandbox knows only by a placeholder. These functions put the value into a request on its way out,
// and take it out of the response again.
import { isBoundTo } from '../../platform/hosts.ts';
import type { Binding } from '../../protocol/network.ts';
import { encodedForms, Masker, MIN_ENCODED_LENGTH } from '../masking.ts';

export interface BoundSecret extends Binding {
  name: string;
  value: string;
}

export type Header = [name: string, value: string];

/** No secret itself. It stays the same, so that it can be kept in a file, and none is a part of another. */
export const placeholderOf = ({ name }: Pick<BoundSecret, 'name'>): string => `bulkhead-secret-${name}-placeholder`;

const CREDENTIAL_HEADER = /authorization|auth(?!or)|key|token|secret|password|cookie/;
/** Such as `x-amz-meta-token`, which is stored with a file and served with it. */
const KEPT_HEADER = /meta|idempoten/;
const BASIC = /^(basic +)([A-Za-z0-9+/]+=*)$/i;

/** A host may store or publish any other part of a request, such as its body or query, for anyone to fetch later. */
const mayCarry = (name: string, { header }: Binding): boolean =>
  header === undefined ? CREDENTIAL_HEADER.test(name) && !KEPT_HEADER.test(name) : name === header;

const base64 = (binary: string): string => Buffer.from(binary, 'latin1').toString('base64');

/** Changes a header's value, inside the encoding of Basic credentials. */
function rewrite(value: string, change: (plain: string) => string): string {
  const [, scheme, encoded] = BASIC.exec(value) ?? [];
  if (!encoded) return change(value);
  const plain = Buffer.from(encoded, 'base64').toString('latin1');
  const changed = change(plain);
  return changed === plain ? value : scheme + base64(changed);
}

export interface Substituted {
  headers: Header[];
  /** Whether any value was put in. */
  hasSecret: boolean;
  /** For the sandbox: why a placeholder in the request was left as it is. */
  notes: string[];
}

/** Header names are in lower case. `redirected`: another origin sent the request here, so it gets no value. */
export function substitute(
  secrets: readonly BoundSecret[],
  { url, headers, redirected }: { url: URL; headers: Header[]; redirected?: boolean },
): Substituted {
  const notes = new Set<string>();
  let hasSecret = false;

  function fill(text: string, header: string | undefined, secret: BoundSecret): string {
    if (!text.includes(placeholderOf(secret))) return text;
    const carries = header !== undefined && mayCarry(header, secret);
    const reason = redirected
      ? 'it does not follow a redirect to another origin'
      : !isBoundTo(secret.hosts, url)
        ? `it is only for ${secret.hosts.map((host) => (host.includes('://') ? host : `https://${host}`)).join(', ')}`
        : !carries && `it goes only in ${secret.header ?? 'a header for credentials, such as authorization'}`;
    if (reason) {
      notes.add(`The secret ${secret.name} was not sent to ${url.origin}: ${reason}.`);
      return text;
    }
    hasSecret = true;
    return text.replaceAll(placeholderOf(secret), () => secret.value);
  }
  const fillAll = (text: string, header?: string): string =>
    secrets.reduce((filled, secret) => fill(filled, header, secret), text);

  // Only for its notes.
  fillAll(url.href);
  const filled = headers.map(([name, value]): Header => [name, rewrite(value, (plain) => fillAll(plain, name))]);
  return { headers: filled, hasSecret, notes: [...notes] };
}

/** How a host is likely to repeat a value. */
function formsOf({ value }: BoundSecret): string[] {
  const password = value.slice(value.indexOf(':') + 1);
  const forms = encodedForms(value);
  return password.length >= MIN_ENCODED_LENGTH ? [...forms, password] : forms;
}

/** For what a host sends back, as Latin-1. Otherwise one that echoes its request would hand the value to the sandbox. */
export const echoMasker = (secrets: readonly BoundSecret[]): Masker =>
  new Masker([...new Set(secrets.flatMap(formsOf))], { blind: true });
