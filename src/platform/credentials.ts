import { API_KEY_PREFIX } from '../protocol/identity.ts';

const PATTERNS = [
  // A JWT. With \b in front, a long run of "eyJ-" would take quadratic time.
  String.raw`(?<![\w-])eyJ[\w-]{8,}\.[\w-]+\.[\w-]*`,
  // Our own keys and tickets.
  String.raw`\b(?:${API_KEY_PREFIX}|tkt_)[\w-]{32,}`,
  // The keys of model providers and of GitHub.
  String.raw`\b(?:sk-|AIza|gh[opsur]_|github_pat_)[\w-]{20,}`,
  String.raw`(?<=\b(?:[Bb]earer|[Bb]asic) )[\w.~+/=-]{16,}`,
  // A URL's user and password.
  String.raw`(?<=://)[^\s/@]{1,1000}(?=@)`,
];
const CREDENTIAL = new RegExp(PATTERNS.join('|'), 'g');

/** A last resort for text that others wrote, such as a library's error: masks what has the form of a credential. */
export const withoutCredentials = (text: string): string => text.replaceAll(CREDENTIAL, '***');
