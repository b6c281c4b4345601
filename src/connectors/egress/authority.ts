// A certificate authority that one sandbox alone trusts, so that the proxy can read its requests to a secret's hosts.
// oxlint-disable-next-line import/no-unassigned-import -- @peculiar/x509 needs it to be loaded first
import 'reflect-metadata';
import { createPrivateKey, KeyObject, type webcrypto } from 'node:crypto';
import { isIP } from 'node:net';
import * as x509 from '@peculiar/x509';
import { DAY_MS } from '../../protocol/durations.ts';

/** Both as PEM. */
export interface Identity {
  key: string;
  cert: string;
}

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const AUTHORITY_NAME = 'CN=Bulkhead sandbox proxy';

const newKeys = () => crypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);

const validFor = (days: number) => ({
  notBefore: new Date(Date.now() - DAY_MS),
  notAfter: new Date(Date.now() + days * DAY_MS),
});

const identityOf = (keys: webcrypto.CryptoKeyPair, cert: x509.X509Certificate): Identity => ({
  key: KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' }).toString(),
  cert: cert.toString('pem'),
});

export async function createAuthority(): Promise<Identity> {
  const keys = await newKeys();
  const cert = await x509.X509CertificateGenerator.createSelfSigned({
    name: AUTHORITY_NAME,
    keys,
    signingAlgorithm: ALGORITHM,
    ...validFor(3650),
    // Python refuses a chain without key usages and key identifiers, from 3.13 on.
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  return identityOf(keys, cert);
}

/** Through a proxy, npm checks the certificate of an address against the name localhost. */
const namesOf = (host: string): x509.JsonGeneralNames =>
  isIP(host)
    ? [
        { type: 'ip', value: host },
        { type: 'dns', value: 'localhost' },
      ]
    : [{ type: 'dns', value: host }];

/** `host` is a name or an address. The certificate lasts a week. */
export async function issue(authority: Identity, host: string): Promise<Identity> {
  const keys = await newKeys();
  const cert = await x509.X509CertificateGenerator.create({
    subject: 'O=Bulkhead',
    issuer: AUTHORITY_NAME,
    publicKey: keys.publicKey,
    signingKey: createPrivateKey(authority.key).toCryptoKey(ALGORITHM, false, ['sign']),
    signingAlgorithm: ALGORITHM,
    ...validFor(7),
    extensions: [
      new x509.SubjectAlternativeNameExtension(namesOf(host)),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
      await x509.AuthorityKeyIdentifierExtension.create(new x509.X509Certificate(authority.cert).publicKey),
    ],
  });
  return identityOf(keys, cert);
}
