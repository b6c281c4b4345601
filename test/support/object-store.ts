import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { CreateBucketCommand, S3Client } from '@aws-sdk/client-s3';
import { S3Bucket } from '../../src/platform/bucket.ts';
import { freePort, obtainProgram } from './programs.ts';

const BUCKET = 'files';
const START_MS = 120_000;

export const obtainObjectStore = () => obtainProgram('weed', 'seaweedfs');

/** A real SeaweedFS on loopback, with one bucket and one key. It checks each request's signature. */
export async function startObjectStore(program: string) {
  const folder = mkdtempSync(join(tmpdir(), 'bulkhead-objects-'));
  const credentials = { accessKeyId: 'bulkhead', secretAccessKey: randomBytes(20).toString('hex') };
  const key = { accessKey: credentials.accessKeyId, secretKey: credentials.secretAccessKey };
  const identities = [{ name: 'tests', credentials: [key], actions: ['Admin', 'Read', 'Write', 'List'] }];
  writeFileSync(join(folder, 's3.json'), JSON.stringify({ identities }));

  const names = ['master', 'volume', 'filer', 's3'].flatMap((part) => [`${part}.port`, `${part}.port.grpc`]);
  const ports = Object.fromEntries(await Promise.all(names.map(async (name) => [name, await freePort()])));
  const flags = {
    ...ports,
    ip: '127.0.0.1',
    'ip.bind': '127.0.0.1',
    dir: folder,
    'master.telemetry': false,
    'master.peers': 'none',
    'master.volumeSizeLimitMB': 1024,
    'volume.max': 32,
    'volume.minFreeSpace': 0,
    'filer.localSocket': join(folder, 'filer.sock'),
    s3: true,
    's3.config': join(folder, 's3.json'),
    's3.localSocket': join(folder, 's3.sock'),
    's3.port.iceberg': 0,
  };
  const child = spawn(
    program,
    ['server', ...Object.entries(flags).map(([name, value]) => `-${name}=${String(value)}`)],
    {
      cwd: folder,
      env: { HOME: folder, TMPDIR: folder },
      stdio: ['ignore', 'ignore', 'pipe'],
    },
  );
  let log = '';
  child.stderr.on('data', (text) => (log = (log + text).slice(-4000)));
  async function close() {
    if (child.kill('SIGKILL')) await once(child, 'exit');
    rmSync(folder, { recursive: true, force: true });
  }

  const connection = { endpoint: `http://127.0.0.1:${ports['s3.port']}`, region: 'us-east-1', credentials };
  /** The test's own way in. */
  const open = (prefix: string) => new S3Bucket({ ...connection, name: BUCKET, prefix, pathStyle: true });
  const client = new S3Client({ ...connection, forcePathStyle: true });
  for (const deadline = Date.now() + START_MS; ; await sleep(100)) {
    try {
      await client.send(new CreateBucketCommand({ Bucket: BUCKET })).catch(() => {});
      await open('').put('ready', Buffer.from('yes'));
      break;
    } catch (cause) {
      if (child.exitCode === null && Date.now() < deadline) continue;
      await close();
      throw new Error(`SeaweedFS did not start: ${log}`, { cause });
    }
  }

  return {
    endpoint: connection.endpoint,
    open,
    /** A server's settings for this store. */
    env: (prefix: string) => ({
      BULKHEAD_BLOB_URL: `s3://${BUCKET}/${prefix}`,
      AWS_ENDPOINT_URL: connection.endpoint,
      AWS_REGION: connection.region,
      AWS_ACCESS_KEY_ID: credentials.accessKeyId,
      AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
      AWS_EC2_METADATA_DISABLED: 'true',
    }),
    close,
    [Symbol.asyncDispose]: close,
  };
}

export type ObjectStore = Awaited<ReturnType<typeof startObjectStore>>;
