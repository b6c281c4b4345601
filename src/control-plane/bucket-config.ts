import { z } from 'zod';
import { queryNumber, validate } from '../protocol/common.ts';

const DAY_MS = 86_400_000;
const BLOB_URL = /^s3:\/\/(?<name>[\w.-]+)(?<path>(?:\/(?!\.\.?(?:\/|$))[\w.=-]+)*)\/?$/i;

const Endpoint = z.url({ protocol: /^https?$/, error: 'must be an http:// or https:// address' }).optional();

const Settings = z
  .object({
    BULKHEAD_BLOB_URL: z
      .string()
      .regex(BLOB_URL, 'must be like s3://bucket or s3://bucket/prefix, in letters, digits and . _ - ='),
    BULKHEAD_BLOB_MIN_BYTES: queryNumber(0, 2 ** 20).default(64 * 1024),
    BULKHEAD_BLOB_GRACE_MS: queryNumber(0, 36_500 * DAY_MS).default(35 * DAY_MS),
    BULKHEAD_BLOB_MOVE_BACK: z.stringbool().default(false),
    BULKHEAD_BLOB_PATH_STYLE: z.stringbool().optional(),
    AWS_ENDPOINT_URL: Endpoint,
    AWS_ENDPOINT_URL_S3: Endpoint,
    AWS_REGION: z.string().optional(),
    AWS_ACCESS_KEY_ID: z.string().optional(),
    AWS_SECRET_ACCESS_KEY: z.string().optional(),
    AWS_SESSION_TOKEN: z.string().optional(),
  })
  .refine((given) => !given.AWS_ACCESS_KEY_ID === !given.AWS_SECRET_ACCESS_KEY, {
    path: ['AWS_SECRET_ACCESS_KEY'],
    error: 'has to be set together with AWS_ACCESS_KEY_ID',
  })
  .refine((given) => given.AWS_REGION ?? given.AWS_ENDPOINT_URL ?? given.AWS_ENDPOINT_URL_S3, {
    path: ['AWS_REGION'],
    error: 'is needed for Amazon S3. For another store, set AWS_ENDPOINT_URL',
  });

export type BucketConfig = NonNullable<ReturnType<typeof readBucketConfig>>;

/** Undefined without `BULKHEAD_BLOB_URL`, whatever `AWS_*` variables the environment has for other programs. */
export function readBucketConfig(env: Record<string, string>) {
  if (env.BULKHEAD_BLOB_URL === undefined) return undefined;
  const settings = validate(Settings, env, 'setting');
  const { name, path } = BLOB_URL.exec(settings.BULKHEAD_BLOB_URL)!.groups as { name: string; path: string };
  const endpoint = settings.AWS_ENDPOINT_URL_S3 ?? settings.AWS_ENDPOINT_URL;
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = settings;
  return {
    url: settings.BULKHEAD_BLOB_URL,
    minBytes: settings.BULKHEAD_BLOB_MIN_BYTES,
    graceMs: settings.BULKHEAD_BLOB_GRACE_MS,
    moveBack: settings.BULKHEAD_BLOB_MOVE_BACK,
    connection: {
      name,
      prefix: `${path}/`.slice(1),
      endpoint,
      // The SDK wants one even for a store that has no regions.
      region: settings.AWS_REGION ?? 'us-east-1',
      pathStyle: settings.BULKHEAD_BLOB_PATH_STYLE ?? endpoint !== undefined,
      credentials: accessKeyId
        ? { accessKeyId, secretAccessKey: secretAccessKey!, sessionToken: settings.AWS_SESSION_TOKEN }
        : undefined,
    },
  };
}
