import { API_KEY_PREFIX } from '../protocol/identity.ts';

const PATTERNS = [
  // JWTs, and our own keys and tickets.
  String.raw`\beyJ[\w-]{8,}\.[\w-]+\.[\w-]*`,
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
