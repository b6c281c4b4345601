import type { limitRoutes } from '../../protocol/routes/limits.ts';
import type { Handlers } from '../http/handler.ts';
import type { Services } from '../services.ts';

export function limitHandlers({ runtime }: Services): Handlers<keyof typeof limitRoutes> {
  return { getLimits: ({ tenant }) => runtime.limiters.read(tenant) };
}
