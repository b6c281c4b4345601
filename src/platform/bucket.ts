import { hash } from 'node:crypto';
import { Readable } from 'node:stream';
import * as s3 from '@aws-sdk/client-s3';
import { BulkheadError } from '../protocol/errors.ts';

/** For one request with its retries and its body, which is rarely over a megabyte. */
const TIMEOUT_MS = 20_000;
const MAX_SOCKETS = 256;
const AT_ONCE = 16;

export interface BucketOptions {
  name: string;
  /** Starts every key. Empty, or ends with a slash. */
  prefix: string;
  endpoint?: string;
  region: string;
  pathStyle: boolean;
  /** Default: whatever the SDK finds, such as the role of a pod. */
  credentials?: { accessKeyId: string; secretAccessKey: string; sessionToken?: string };
}

export class BucketError extends BulkheadError {
  /** Whether waiting is unlikely to help, as with a wrong key or a bucket that does not exist. */
  readonly isRefusal: boolean;

  constructor(cause: unknown) {
    super('runtime_unavailable', 'The store that holds the files is not available.', { details: 'Try again.', cause });
    const { name, $metadata } = cause as Partial<s3.S3ServiceException>;
    const status = $metadata?.httpStatusCode ?? 0;
    this.isRefusal =
      name === 'CredentialsProviderError' || (status >= 300 && status < 500 && status !== 408 && status !== 429);
  }
}

// Not `Bucket`: tsc 7.1 would rename the SDK's property of that name together with the class.
/** The keys under one prefix of an S3-compatible bucket. Every failure is a `BucketError`. Slow to import. */
export class S3Bucket {
  readonly #client: s3.S3Client;
  readonly #name: string;
  readonly #prefix: string;

  constructor({ name, prefix, pathStyle, ...connection }: BucketOptions) {
    this.#name = name;
    this.#prefix = prefix;
    this.#client = new s3.S3Client({
      ...connection,
      forcePathStyle: pathStyle,
      // Many stores refuse the CRC32 headers that the SDK would add.
      requestChecksumCalculation: 'WHEN_REQUIRED',
      responseChecksumValidation: 'WHEN_REQUIRED',
      requestHandler: { httpAgent: { maxSockets: MAX_SOCKETS }, httpsAgent: { maxSockets: MAX_SOCKETS } },
    });
  }

  urlOf(key: string): string {
    return `s3://${this.#name}/${this.#prefix}${key}`;
  }

  /** Undefined if there is no such key. Stops reading once it has more than `maxBytes`. */
  get(key: string, maxBytes: number): Promise<Buffer | undefined> {
    return this.#ask(async (options) => {
      const found = await this.#client.send(new s3.GetObjectCommand(this.#at(key)), options).catch((error: Error) => {
        if (error.name !== 'NoSuchKey') throw error;
      });
      if (!found) return undefined;
      const pieces: Buffer[] = [];
      let bytes = 0;
      for await (const piece of found.Body as AsyncIterable<Buffer>) {
        pieces.push(piece);
        if ((bytes += piece.length) > maxBytes) break;
      }
      return Buffer.concat(pieces);
    });
  }

  async put(key: string, body: Uint8Array, signal?: AbortSignal): Promise<void> {
    const command = new s3.PutObjectCommand({ ...this.#at(key), Body: body, ContentMD5: hash('md5', body, 'base64') });
    await this.#ask((options) => this.#client.send(command, options), signal);
  }

  /** A request for each, since stores disagree on the checksum that a deletion of many needs. */
  async delete(keys: string[], signal?: AbortSignal): Promise<void> {
    await this.several(keys, (key) =>
      this.#ask((options) => this.#client.send(new s3.DeleteObjectCommand(this.#at(key)), options), signal),
    );
  }

  /** The keys that start with `start`, a page at a time. */
  async *list(start: string, signal?: AbortSignal): AsyncGenerator<string[]> {
    let token: string | undefined;
    do {
      const input = { Bucket: this.#name, Prefix: this.#prefix + start, ContinuationToken: token };
      const page = await this.#ask((options) => this.#client.send(new s3.ListObjectsV2Command(input), options), signal);
      yield (page.Contents ?? []).map(({ Key }) => Key!.slice(this.#prefix.length));
      token = page.NextContinuationToken;
    } while (token);
  }

  /** Maps `items` by requests to the bucket, with a bounded number under way. */
  several<Item, Result>(items: Item[], request: (item: Item) => Promise<Result>): Promise<Result[]> {
    return Readable.from(items).map(request, { concurrency: AT_ONCE }).toArray();
  }

  close(): void {
    this.#client.destroy();
  }

  #at(key: string) {
    return { Bucket: this.#name, Key: this.#prefix + key };
  }

  async #ask<Result>(request: (options: { abortSignal: AbortSignal }) => Promise<Result>, signal?: AbortSignal) {
    const overdue = new AbortController();
    using _deadline = setTimeout(() => overdue.abort(new Error(`No answer within ${TIMEOUT_MS} ms`)), TIMEOUT_MS);
    try {
      return await request({ abortSignal: signal ? AbortSignal.any([signal, overdue.signal]) : overdue.signal });
    } catch (cause) {
      signal?.throwIfAborted();
      throw new BucketError(overdue.signal.reason ?? cause);
    }
  }
}
