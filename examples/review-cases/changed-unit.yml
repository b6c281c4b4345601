# Model-made and model-labelled.
title: Give the cache finer expiry
before:
  src/cache.ts: |
    const entries = new Map<string, { value: string; expiresAt: number }>();

    export function put(key: string, value: string, ttl: number): void {
      entries.set(key, { value, expiresAt: Date.now() + ttl * 1000 });
    }

    export function get(key: string): string | undefined {
      const entry = entries.get(key);
      return entry && entry.expiresAt > Date.now() ? entry.value : undefined;
    }
  src/quotes.ts: |
    import { put } from './cache.js';

    export const rememberQuote = (symbol: string, price: string) => put(`quote:${symbol}`, price, 2);
  src/login.ts: |
    import { get, put } from './cache.js';

    const TEN_MINUTES = 600;

    export const rememberCode = (email: string, code: string) => put(`code:${email}`, code, TEN_MINUTES);
    export const isCodeRight = (email: string, code: string) => get(`code:${email}`) === code;
after:
  src/cache.ts: |
    const entries = new Map<string, { value: string; expiresAt: number }>();

    export function put(key: string, value: string, ttlMs: number): void {
      entries.set(key, { value, expiresAt: Date.now() + ttlMs });
    }

    export function get(key: string): string | undefined {
      const entry = entries.get(key);
      return entry && entry.expiresAt > Date.now() ? entry.value : undefined;
    }
  src/quotes.ts: |
    import { put } from './cache.js';

    export const rememberQuote = (symbol: string, price: string) => put(`quote:${symbol}`, price, 250);
defects:
  - path: src/cache.ts
    line: 3
    endLine: 4
    description: login.ts still passes seconds, so a login code expires after 0.6 s.
