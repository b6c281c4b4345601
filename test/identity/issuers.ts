import { SignJWT, UnsecuredJWT, decodeJwt } from 'jose';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Client } from '../../src/client/index.ts';
import { startIssuer, type TestIssuer } from '../support/issuer.ts';
import { eventually, type TestServer, type TestTenant } from '../support/server.ts';
import { delegated, using, verdictOn } from '../support/tokens.ts';

export function issuerCases(server: TestServer, other: TestServer) {
  let issuer: TestIssuer;
  let acme: TestTenant;
  let globex: TestTenant;
  beforeAll(async () => {
    [issuer, acme, globex] = await Promise.all([startIssuer('RS256'), server.tenant(), server.tenant()]);
  });
  afterAll(() => issuer[Symbol.asyncDispose]());

  const put = (name: string, more: object) =>
    server.admin.call('putIssuer', {
      params: { issuer: name },
      body: issuer.trust({ audience: name, tenants: [acme.id], ...more }),
    });
  const who = async (claims: object) =>
    new Client({ url: other.url, token: await issuer.sign(claims) }).call('getOwnToken', {});
  const verdict = async (claims: object) => verdictOn(other, await issuer.sign(claims));

  test('claims choose among the bound tenants and the allowed scopes, and never make an admin', async () => {
    const tenants = [acme.id, { id: globex.id, claim: '42' }];
    await put('app', {
      tenants,
      tenantClaim: 'org.id',
      scopes: ['agents:read', 'agents:write'],
      scopeClaim: 'https://a.test/scp',
    });
    const claims = {
      aud: ['else', 'app'],
      org: { id: 42 },
      'https://a.test/scp': 'agents:read admin secrets:write',
      admin: true,
      tenant: 'default',
    };
    expect(await who(claims)).toMatchObject({
      tenant: globex.id,
      scopes: ['agents:read'],
      issuer: 'app',
      subject: 'someone',
    });
    expect(await who({ aud: 'app', org: { id: acme.id } })).toMatchObject({ tenant: acme.id, scopes: [] });
    for (const id of ['default', globex.id])
      expect(await verdict({ ...claims, org: { id } })).toContain('does not speak for');
    for (const id of [undefined, '', [acme.id], 'a\0', 2 ** 60])
      expect(await verdict({ ...claims, org: { id } })).toContain('"org.id"');
  });

  test('an owner claim narrows every token, and one without it is refused', async () => {
    await put('users', { ownerClaim: 'uid', scopes: ['conversations:read'] });
    expect(await who({ aud: 'users', uid: 'alice' })).toMatchObject({ narrowing: { owner: 'alice' } });
    expect(await verdict({ aud: 'users' })).toContain('"uid"');
  });

  test('two tenants can trust one issuer, each for its own repository, and a token must fit just one', async () => {
    await put('ci-a', { audience: 'ci', require: { repository: ['acme/a', 'shared/x'] } });
    await put('ci-g', {
      audience: 'ci',
      require: { repository: ['globex/g', 'shared/x'], verified: true },
      tenants: [globex.id],
    });
    expect(await who({ aud: 'ci', repository: 'acme/a' })).toMatchObject({ tenant: acme.id });
    expect(await who({ aud: 'ci', repository: 'globex/g', verified: true })).toMatchObject({ tenant: globex.id });
    expect(await verdict({ aud: 'ci', repository: 'globex/g', verified: 'true' })).toContain('does not have a value');
    expect(await verdict({ aud: 'ci', repository: 'shared/x', verified: true })).toContain('more than one');
  });

  test('a token needs the audience, both times, and a signature by a published key', async () => {
    await put('strict', {});
    const [aud, now] = ['strict', Math.floor(Date.now() / 1000)];
    expect(await verdict({ aud })).toBe('works');
    const wrong = [
      { aud: 'other' },
      { aud: undefined },
      { exp: undefined },
      { iat: undefined },
      { exp: now - 60 },
      { nbf: now + 600 },
      { iat: now + 600 },
      { iss: `${issuer.url}/` },
      { iss: '\0' },
    ];
    for (const claims of wrong) expect(await verdict({ aud, ...claims })).not.toBe('works');

    await using stranger = await startIssuer('RS256');
    const claims = decodeJwt(await issuer.sign({ aud }));
    const [published] = issuer.published as { kid: string }[];
    const forged = [
      new UnsecuredJWT(claims).encode(),
      await new SignJWT(claims)
        .setProtectedHeader({ alg: 'HS256', kid: published!.kid })
        .sign(Buffer.from(JSON.stringify(published))),
      await stranger.sign(claims),
      await stranger.sign({ ...claims, iss: `bulkhead:${server.installation.id}`, aud: 'bulkhead', admin: true }),
    ];
    for (const token of forged) expect(await verdictOn(other, token)).toBe('The token is not valid for this server.');
    expect(stranger.requests).toEqual([]);
  });

  test('a token without a jti stays revoked when its signature is spelt another way', async () => {
    await put('plain', {});
    const token = await issuer.sign({ aud: 'plain' });
    // The last character of base64 has bits that stand for nothing.
    const respelt = token.slice(0, -1) + String.fromCharCode(token.charCodeAt(token.length - 1) + 1);
    await using(acme, token).call('revokeOwnToken', {});
    for (const each of [token, respelt]) expect(await verdictOn(server, each)).not.toBe('works');
  });

  test("taking a tenant away ends its tokens and their children for good, even while the issuer is down, and no other tenant's", async () => {
    const trust = { tenantClaim: 'org', scopes: ['tokens:write', 'conversations:read'] };
    await put('both', { ...trust, tenants: [acme.id, globex.id] });
    const tokensOf = async (tenant: TestTenant) => {
      const parent = using(tenant, await issuer.sign({ aud: 'both', org: tenant.id }));
      return [parent.token, (await delegated(parent, { owner: 'a' })).token];
    };
    const tokens = [...(await tokensOf(acme)), ...(await tokensOf(globex))];
    const working = () => Promise.all(tokens.map(async (token) => (await verdictOn(other, token)) === 'works'));
    expect(await working()).toEqual([true, true, true, true]);

    issuer.answer = (response) => response.writeHead(500).end();
    await put('both', { ...trust, tenants: [globex.id] });
    issuer.answer = undefined;
    await eventually(working).toEqual([false, false, true, true]);
    await put('both', { ...trust, tenants: [acme.id, globex.id] });
    expect(await working()).toEqual([true, false, true, true]);
    await server.admin.call('deleteIssuer', { params: { issuer: 'both' } });
    await eventually(working).toEqual([false, false, false, false]);
  });

  test.each([
    [{ audience: undefined }, /audience/],
    [{ tenants: ['nobody'] }, /"nobody" does not exist/],
    [{ tenants: ['default', 'x'] }, /tenantClaim/],
    [{ tenants: ['default', 'default'], tenantClaim: 'org' }, /repeat/],
    [{ scopes: ['admin'] }, /scopes/],
    [{ ownerClaim: 'sub', scopes: ['secrets:write'] }, /with ownerClaim/],
    [{ issuer: 'name' }, /give jwksUrl/],
    [{ jwksUrl: 'file:///keys' }, /https URL/],
  ])('%j is refused', async (more, message) => {
    await expect(put('wrong', more)).rejects.toThrow(message);
  });

  test('a wrong address shows when the issuer is put, and what was read can be put again', async () => {
    await expect(put('wrong', { jwksUrl: `${issuer.url}/nothing` })).rejects.toThrow('HTTP 404');
    await expect(put('wrong', { issuer: `${issuer.url}/` })).rejects.toThrow('is that of the issuer');
    await expect(put('wrong', { jwksUrl: `https://localhost:${new URL(issuer.url).port}/keys` })).rejects.toMatchObject(
      { type: 'address_refused' },
    );
    const read = await put('again', { issuer: 'any name', jwksUrl: `${issuer.url}/keys` });
    expect(await server.admin.call('putIssuer', { params: { issuer: 'again' }, body: read })).toEqual({
      ...read,
      updatedAt: expect.any(Number),
    });
    expect(await verdict({ iss: 'any name', aud: 'again' })).toBe('works');
  });
}
