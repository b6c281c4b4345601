import { z } from 'zod';
import { Id, Name, Time } from './common.ts';
import { DAY_MS } from './durations.ts';
import { EventType, WebhookEvent } from './events.ts';

const EndpointUrl = z
  .url({ protocol: /^https?$/, normalize: true, error: 'must be an http or https URL', abort: true })
  .max(2048)
  .refine((url) => !new URL(url).username && !new URL(url).password, 'must not hold a user name or password');

export const WebhookDefinition = z.strictObject({
  url: EndpointUrl,
  events: z
    .array(EventType)
    .min(1)
    .max(100)
    .default(EventType.options)
    .describe('Default: all that there are today. The token needs the scope that reads each'),
});
export type WebhookDefinition = z.infer<typeof WebhookDefinition>;

export const DisabledReason = z
  .enum(['requested', 'gone', 'failing'])
  .describe('`gone`: its endpoint answered 410. `failing`: nothing has reached it for three days');
export type DisabledReason = z.infer<typeof DisabledReason>;

export const Webhook = z.object({
  name: Name,
  url: z.string(),
  host: z.string().describe('Of the URL'),
  events: z.array(EventType),
  disabled: DisabledReason.nullable().describe(
    'Why it is sent no events. Unless that was requested, they are still logged',
  ),
  failingSince: Time.nullable().describe('Every attempt since then has failed'),
  createdAt: Time,
  updatedAt: Time,
});
export type Webhook = z.infer<typeof Webhook>;

export const WebhookSecret = z.object({ secret: z.string().describe('`whsec_…`. It is never shown again') });

export const SecretRotation = z.strictObject({
  graceMs: z
    .int()
    .min(0)
    .max(7 * DAY_MS)
    .default(DAY_MS)
    .describe('For how long deliveries are also signed with the earlier secret'),
});

export const DeliveryState = z.enum(['pending', 'delivered', 'failed']);
export type DeliveryState = z.infer<typeof DeliveryState>;

const attempt = {
  error: z.string().optional().describe('Absent if the endpoint answered 2xx'),
  status: z.int().optional().describe('Of an answer that was not 2xx'),
};

export const WebhookDelivery = z.object({
  id: Id.describe("Its event's"),
  type: EventType,
  state: DeliveryState,
  event: WebhookEvent.optional().describe('Only for a token with the scope that reads this type'),
  attempts: z.array(z.object({ at: Time, ...attempt })).describe('The last 20'),
  nextAttemptAt: Time.nullable(),
  createdAt: Time,
});
export type WebhookDelivery = z.infer<typeof WebhookDelivery>;

export const WebhookTest = z.object({ id: Id, delivered: z.boolean(), ...attempt });
export type WebhookTest = z.infer<typeof WebhookTest>;
