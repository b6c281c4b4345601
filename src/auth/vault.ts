import { createCipheriv, createDecipheriv, createHmac, randomBytes } from 'node:crypto';

const CIPHER = 'aes-256-gcm';
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

/** Names a key without giving it away. */
export const fingerprintOf = (key: Buffer): string =>
  createHmac('sha256', key).update('fingerprint').digest('hex').slice(0, 16);

function openWith(key: Buffer, purpose: string, sealed: Uint8Array): Buffer | undefined {
  try {
    const decipher = createDecipheriv(CIPHER, key, sealed.subarray(0, NONCE_BYTES), { authTagLength: TAG_BYTES });
    decipher.setAAD(Buffer.from(purpose)).setAuthTag(sealed.subarray(-TAG_BYTES));
    return Buffer.concat([decipher.update(sealed.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
  } catch {
    return undefined;
  }
}

/**
 * Encrypts under the master key. A value opens only for the `purpose` that it was sealed for, such as its row's key.
 * Around a rotation it holds two keys: one seals, and both open. Store what it seals in a column named `sealed`.
 */
export class Vault {
  /** The first one seals. */
  #keys: Buffer[];

  constructor(masterKey: Buffer) {
    this.#keys = [masterKey];
  }

  /** That of the key that seals comes first. */
  get fingerprints(): string[] {
    return this.#keys.map(fingerprintOf);
  }

  hold(key: Buffer): void {
    if (!this.#keys.some((held) => held.equals(key))) this.#keys.push(key);
  }

  /** False if it holds no such key. */
  sealWith(fingerprint: string): boolean {
    const at = this.fingerprints.indexOf(fingerprint);
    if (at > 0) this.#keys = [this.#keys[at]!, ...this.#keys.toSpliced(at, 1)];
    return at >= 0;
  }

  seal(purpose: string, value: Buffer): Buffer {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, this.#keys[0]!, nonce).setAAD(Buffer.from(purpose));
    return Buffer.concat([nonce, cipher.update(value), cipher.final(), cipher.getAuthTag()]);
  }

  open(purpose: string, sealed: Uint8Array): Buffer {
    const found = this.inspect(purpose, sealed);
    if (!found) throw new Error(`No master key opens the ${purpose}`);
    return found.value;
  }

  /** Undefined if no key opens it. */
  inspect(purpose: string, sealed: Uint8Array): { value: Buffer; isCurrent: boolean } | undefined {
    for (const [index, key] of this.#keys.entries()) {
      const value = openWith(key, purpose, sealed);
      if (value) return { value, isCurrent: index === 0 };
    }
    return undefined;
  }
}
