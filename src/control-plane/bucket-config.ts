import { z } from 'zod';
import { queryNumber, validate } from '../protocol/common.ts';
import { DAY_MS } from '../protocol/durations.ts';

const BLOB_URL = /^s3:\/\/(?<name>[\w.-]+)(?<path>(?:\/(?!\.\.?(?:\/|$))[\w.=-]+)*)\/?$/i;

const Endpoint = z.url({ protocol: /^https?$/, error: 'must be an http:// or https:// address' }).optional();

export const BucketSettings = z
  .object({
    BULKHEAD_BLOB_URL: z
      .string()
      .regex(BLOB_URL, 'must be like s3://bucket or s3://bucket/prefix, in letters, digits and . _ - =')
      .describe('`s3://bucket` or `s3://bucket/prefix`'),
    BULKHEAD_BLOB_MIN_BYTES: queryNumber(0, 2 ** 20)
      .default(64 * 1024)
      .describe('Smaller blobs stay in the database. From 0, which moves folders too, to 1048576'),
    BULKHEAD_BLOB_GRACE_MS: queryNumber(0, 36_500 * DAY_MS)
      .default(35 * DAY_MS)
      .describe('How long an object is kept once no row names it. Set it above the age of your oldest backup'),
    BULKHEAD_BLOB_MOVE_BACK: z
      .stringbool()
      .default(false)
      .describe('Moves everything [back into the database](blob-storage.md#leaving-or-changing-the-bucket)'),
    BULKHEAD_BLOB_PATH_STYLE: z
      .stringbool()
      .optional()
      .describe("`0` puts the bucket's name in the host name. Default: on with an endpoint"),
    AWS_ENDPOINT_URL: Endpoint.describe('For a store other than Amazon S3'),
    AWS_ENDPOINT_URL_S3: Endpoint.describe('The same, and comes first'),
    AWS_REGION: z.string().optional().describe('Default: `us-east-1` with an endpoint'),
    AWS_ACCESS_KEY_ID: z.string().optional().describe("Default: what the AWS SDK finds, such as a pod's role"),
    AWS_SECRET_ACCESS_KEY: z.string().optional().describe('Goes with the id'),
    AWS_SESSION_TOKEN: z.string().optional().describe('For temporary credentials'),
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
  const settings = validate(BucketSettings, env, 'setting');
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
