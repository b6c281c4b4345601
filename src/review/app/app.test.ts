import { generateKeyPairSync } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { addressesOf } from '../github/addresses.ts';
import { parsePrivateKey, readAppConfig } from './config.ts';
import { mentions } from './questions.ts';
import { checkSignature } from './webhook.ts';

const { privateKey, publicKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
const pem = privateKey.export({ type: 'pkcs1', format: 'pem' }).toString();
const folder = mkdtempSync(join(tmpdir(), 'bulkhead-key-'));
afterAll(() => rmSync(folder, { recursive: true }));

function saved(name: string, content: string | Buffer) {
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}

test.each(
  Object.entries({
    'as it was downloaded': pem,
    'as PKCS #8': privateKey.export({ type: 'pkcs8', format: 'pem' }).toString(),
    'with CRLF': pem.replaceAll('\n', '\r\n'),
    'as a JSON string': JSON.stringify(pem.replaceAll('\n', '\r\n')),
    'escaped twice': JSON.stringify(JSON.stringify(pem)),
    'with spaces for line ends': `'${pem.replaceAll('\n', ' ')}'`,
    'with no line ends': pem.replaceAll('\n', ''),
    indented: pem.replaceAll(/^/gm, '    '),
    'in wrapped base64': btoa(pem).replaceAll(/.{76}/g, '$&\n'),
    'as a path in quotes': `"${saved('my app.pem', `\uFEFF${pem}`)}"`,
  }),
)('takes a private key %s', (_how, given) => expect(parsePrivateKey(given).equals(privateKey)).toBe(true));

test('refuses what is no whole RSA private key, without quoting it', () => {
  const lines = pem.split('\n');
  const curve = generateKeyPairSync('ed25519').privateKey.export({ type: 'pkcs8', format: 'pem' });
  const open = publicKey.export({ type: 'spki', format: 'pem' });
  for (const given of [lines[0], lines.toSpliced(3, 1).join('\n'), curve, open, join(folder, 'missing.pem'), folder])
    expect(() => parsePrivateKey(String(given))).toThrow(
      /^BULKHEAD_GITHUB_PRIVATE_KEY is not a whole RSA private key\.$/,
    );
});

test('wants all settings of the App, or none', () => {
  expect(readAppConfig({ GITHUB_TOKEN: 'unrelated' })).toBeUndefined();
  expect(() => readAppConfig({ BULKHEAD_GITHUB_APP_ID: 'Iv1.abc' })).toThrow(
    /APP_ID: must be the App's number.*WEBHOOK_SECRET: must be set/,
  );
});

test.each([
  ['https://GitHub.com/acme/', 'https://github.com', 'https://api.github.com'],
  ['https://api.github.com', 'https://github.com', 'https://api.github.com'],
  ['https://acme.ghe.com', 'https://acme.ghe.com', 'https://api.acme.ghe.com'],
  ['https://git.example.com:8443/api/v3', 'https://git.example.com:8443', 'https://git.example.com:8443/api/v3'],
])('finds the addresses behind %s', (url, webUrl, apiUrl) => expect(addressesOf(url)).toEqual({ webUrl, apiUrl }));

test("checks the signature in GitHub's published example", () => {
  const header = 'sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17';
  const check = (body: string) => () => checkSignature("It's a Secret to Everybody", Buffer.from(body), header);
  expect(check('Hello, World!')).not.toThrow();
  expect(check('Hello, World!\n')).toThrow(expect.objectContaining({ type: 'bad_signature' }));
});

test('tells a mention of the App from what only looks like one', () => {
  const yes = ['@bot why?', 'Why, @Bot?', '(@bot[bot])', '> quoted\r\n\r\n@bot.', '`code` @bot `more`'];
  const no = ['@bot-two', '@bots', 'me@bot', '@bot/team', 'x.com/@bot', '`@bot`', '```\n@bot\n```', '> @bot'];
  expect([...yes, ...no].filter((text) => mentions(text, 'bot'))).toEqual(yes);
});
