import { createPrivateKey, createPublicKey, generateKeyPairSync, type KeyObject } from 'node:crypto';
import { BulkheadError } from '../protocol/errors.ts';
import type { SigningKey } from '../protocol/identity.ts';
import type { Schema } from '../store/schema.ts';
import type { Store } from '../store/store.ts';
import type { Vault } from './vault.ts';

interface KeyPair {
  id: string;
  privateKey: KeyObject;
  publicKey: KeyObject;
}

export const signingKeyPurpose = (id: string): string => `signing key ${id}`;

/** The installation's Ed25519 keys, which are numbered from 1. The newest signs, and all verify. */
export class SigningKeys {
  readonly #queries: Store['installation'];
  readonly #vault: Vault;
  /** Also those that have been retired since: whether a key still counts is not decided here. */
  readonly #opened = new Map<string, KeyPair>();

  constructor(store: Store, vault: Vault) {
    this.#queries = store.installation;
    this.#vault = vault;
  }

  /** Of servers that start together, one makes it. */
  addFirst(): Promise<void> {
    return this.#add('1');
  }

  async current(): Promise<KeyPair> {
    return this.#open((await this.#queries.signingKeys())[0]!);
  }

  async publicKey(id: unknown): Promise<KeyObject | undefined> {
    if (typeof id !== 'string') return undefined;
    const row = this.#opened.has(id) ? undefined : (await this.#queries.signingKeys()).find((key) => key.id === id);
    return (row ? this.#open(row) : this.#opened.get(id))?.publicKey;
  }

  async list(): Promise<SigningKey[]> {
    const rows = await this.#queries.signingKeys();
    return rows.map(({ id, created_at }, index) => ({ id, current: index === 0, createdAt: created_at }));
  }

  async rotate(): Promise<SigningKey> {
    await this.#add(String(Number((await this.current()).id) + 1));
    return (await this.list())[0]!;
  }

  async retire(id: string): Promise<void> {
    if (id === (await this.current()).id) {
      throw new BulkheadError('rotation_refused', 'This is the key that signs new tokens.', {
        details: 'Make a new one first, with POST /v1/signing-keys.',
      });
    }
    if (!(await this.#queries.deleteSigningKey(id))) {
      throw new BulkheadError('key_not_found', 'This signing key does not exist.', {
        details: '`bulkhead key signing list` shows their ids.',
      });
    }
  }

  #add(id: string): Promise<void> {
    const key = generateKeyPairSync('ed25519').privateKey.export({ type: 'pkcs8', format: 'der' });
    return this.#queries.addSigningKey(id, this.#vault.seal(signingKeyPurpose(id), key));
  }

  #open({ id, sealed }: Schema['signing_keys']): KeyPair {
    if (!this.#opened.has(id)) {
      const key = this.#vault.open(signingKeyPurpose(id), sealed);
      const privateKey = createPrivateKey({ key, type: 'pkcs8', format: 'der' });
      this.#opened.set(id, { id, privateKey, publicKey: createPublicKey(privateKey) });
    }
    return this.#opened.get(id)!;
  }
}
