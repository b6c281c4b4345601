import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';

export const AUDIENCE = 'https://bulkhead.test';

export type TestIssuer = Awaited<ReturnType<typeof startIssuer>>;

/** An OpenID provider on loopback, with discovery and a key set. The server needs `127.0.0.1` as a private host. */
export async function startIssuer(alg = 'ES256') {
  const server = createServer(({ url: path }, response) => {
    issuer.requests.push(path!);
    if (issuer.answer) return issuer.answer(response);
    const found = {
      '/.well-known/openid-configuration': { issuer: url, jwks_uri: `${url}/keys` },
      '/keys': { keys: issuer.published },
    }[path!];
    response.writeHead(found ? 200 : 404).end(JSON.stringify(found));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  let signing;

  const issuer = {
    url,
    requests: [] as string[],
    published: [] as object[],
    /** In place of the right answer. */
    answer: undefined as ((response: ServerResponse) => void) | undefined,

    async addKey() {
      const { privateKey, publicKey } = await generateKeyPair(alg);
      signing = { kid: randomUUID(), privateKey };
      issuer.published.push({ ...(await exportJWK(publicKey)), kid: signing.kid, use: 'sig' });
    },

    /** A claim that is given as undefined is left out. */
    sign(claims: object = {}) {
      const now = Math.floor(Date.now() / 1000);
      return new SignJWT({ iss: url, aud: AUDIENCE, sub: 'someone', iat: now, exp: now + 3600, ...claims })
        .setProtectedHeader({ alg, kid: signing.kid })
        .sign(signing.privateKey);
    },

    /** The body that makes a server trust it. */
    trust: (more: object) => ({
      issuer: url,
      audience: AUDIENCE,
      scopes: ['agents:read' as const],
      tenants: [],
      ...more,
    }),

    async [Symbol.asyncDispose]() {
      server.closeAllConnections();
      await server[Symbol.asyncDispose]();
    },
  };
  await issuer.addKey();
  return issuer;
}
