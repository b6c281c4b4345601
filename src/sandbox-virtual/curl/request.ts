// Turns a command line into a request. Strings are binary here, with one character for each byte.
import { posix } from 'node:path';
import type { Header } from '../../connectors/egress/bound-secrets.ts';
import { binaryFromText, textFromBinary } from '../shell/text.ts';
import { CurlFailure, misuse } from './failure.ts';
import type { CurlOptions } from './options.ts';

export interface CurlRequest {
  url: URL;
  method: string;
  headers: Header[];
  body?: Buffer | undefined;
}

/** Reads a file, or stdin for `-`. */
export type Read = (name: string) => Promise<string>;

interface Payload {
  content: string;
  method: string;
  headers?: Record<string, string>;
}

export const VERSION = 'curl/8.0.0';
const DATA = ['data', 'data-ascii', 'data-raw', 'data-binary', 'data-urlencode', 'json'];
const JSON_HEADERS = { 'content-type': 'application/json', accept: 'application/json' };
const FORM_HEADERS = { 'content-type': 'application/x-www-form-urlencoded' };

const percentEncoded = (binary: string): string =>
  binary.replace(/[^\w.~-]/g, (byte) =>
    byte === ' ' ? '+' : `%${byte.charCodeAt(0).toString(16).toUpperCase().padStart(2, '0')}`,
  );

export function parseUrl(text: string, base?: URL): URL {
  const url = URL.parse(base || text.includes('://') ? text : `http://${text}`, base?.href);
  if (!url) throw new CurlFailure(3, 'URL rejected: Malformed input to a URL function');
  if (/^https?:$/.test(url.protocol)) return url;
  throw new CurlFailure(1, `Protocol "${url.protocol.slice(0, -1)}" not supported`, true);
}

async function dataOf({ name, value }: { name: string; value: string }, read: Read): Promise<string> {
  if (name === 'data-urlencode') {
    const [, key = '', sign, rest = value] = /^([^=]*)(=)(.*)$/s.exec(value) ?? /^([^@]*)(@)(.*)$/s.exec(value) ?? [];
    return (key && `${binaryFromText(key)}=`) + percentEncoded(sign === '@' ? await read(rest) : binaryFromText(rest));
  }
  if (name === 'data-raw' || !value.startsWith('@')) return binaryFromText(value);
  const content = await read(value.slice(1));
  return name === 'data' || name === 'data-ascii' ? content.replace(/[\r\n]/g, '') : content;
}

async function multipart(fields: string[], read: Read): Promise<Payload> {
  const form = new FormData();
  for (const field of fields) {
    const [, name, sign, rest = ''] = /^([^=]+)=([@<]?)(.*)$/s.exec(field) ?? [];
    if (!name) throw misuse('option -F expects NAME=VALUE, NAME=@FILE or NAME=<FILE');
    const [source = '', ...more] = rest.split(/;\s*(?=(?:type|filename)=)/);
    const setting = (key: string) => more.find((one) => one.startsWith(key))?.slice(key.length);
    if (sign === '@') {
      const file = new Blob([Buffer.from(await read(source), 'latin1')], { type: setting('type=') });
      form.append(name, file, setting('filename=') ?? posix.basename(source));
    } else form.append(name, sign ? textFromBinary(await read(source)) : source);
  }
  const encoded = new Response(form);
  const content = Buffer.from(await encoded.arrayBuffer()).toString('latin1');
  return { content, method: 'POST', headers: Object.fromEntries(encoded.headers) };
}

/** Also adds to `url` what belongs there. */
async function payloadOf(options: CurlOptions, url: URL, read: Read): Promise<Payload | undefined> {
  const [data, fields, upload] = [options.among(...DATA), options.among('form'), options.get('upload-file')];
  if ([data.length, fields.length, upload].filter(Boolean).length > 1) throw misuse('give only one of -d, -F and -T');
  if (fields.length > 0)
    return multipart(
      fields.map(({ value }) => value),
      read,
    );
  if (upload) {
    if (url.pathname.endsWith('/') && upload !== '-') url.pathname += encodeURIComponent(posix.basename(upload));
    return { content: await read(upload), method: 'PUT' };
  }
  if (data.length === 0) return undefined;
  const isJson = options.has('json');
  const content = (await Promise.all(data.map((part) => dataOf(part, read)))).join(isJson ? '' : '&');
  if (!options.has('get')) return { content, method: 'POST', headers: isJson ? JSON_HEADERS : FORM_HEADERS };
  url.search += (url.search && '&') + textFromBinary(content);
  return undefined;
}

function authorizationOf(options: CurlOptions, { username, password }: URL): string | undefined {
  const bearer = options.get('oauth2-bearer');
  if (bearer) return `Bearer ${bearer}`;
  const given = options.get('user');
  const user = given === undefined ? unescape(`${username}:${password}`) : binaryFromText(given);
  return user === ':' ? undefined : `Basic ${btoa(user.includes(':') ? user : `${user}:`)}`;
}

/** `Name:` leaves a header out, and `Name;` sends it empty. */
async function ownHeaders(options: CurlOptions, read: Read): Promise<[name: string, value: string | undefined][]> {
  const lines = await Promise.all(
    options
      .among('header')
      .map(async ({ value }) =>
        value.startsWith('@') ? (await read(value.slice(1))).split(/\r?\n/) : binaryFromText(value),
      ),
  );
  return lines.flat().flatMap((line) => {
    const [, name, sign, value = ''] = /^([^:;]+)([:;])\s*(.*?)\s*$/s.exec(line) ?? [];
    if (name?.toLowerCase() === 'host') throw misuse('the Host header always follows the URL here');
    return name ? [[name.toLowerCase(), sign === ':' && value === '' ? undefined : value]] : [];
  });
}

export async function requestFor(options: CurlOptions, address: string, read: Read): Promise<CurlRequest> {
  const url = parseUrl(address);
  const payload = await payloadOf(options, url, read);
  const [cookie, range] = [options.get('cookie'), options.get('range')];
  if (cookie && !cookie.includes('=')) throw misuse('option -b takes NAME=VALUE here, and no file');
  const usual = Object.entries({
    authorization: authorizationOf(options, url),
    'user-agent': options.get('user-agent') ?? VERSION,
    accept: '*/*',
    referer: options.get('referer'),
    cookie,
    range: range && `bytes=${range}`,
    ...payload?.headers,
  });
  const own = await ownHeaders(options, read);
  const headers = [
    ...usual.flatMap(([name, value]): Header[] =>
      value && !own.some(([given]) => given === name) ? [[name, binaryFromText(value)]] : [],
    ),
    ...own.filter((header): header is Header => header[1] !== undefined),
  ];
  url.username = url.password = url.hash = '';
  return {
    url,
    method: options.get('request') ?? (options.has('head') ? 'HEAD' : (payload?.method ?? 'GET')),
    // `--compressed` wants a plain body in the end, and gets one by asking for no other.
    headers: headers.filter(([name]) => name !== 'accept-encoding' || !options.has('compressed')),
    body: payload && Buffer.from(payload.content, 'latin1'),
  };
}
