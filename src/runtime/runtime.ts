import type { LoopShares } from '../platform/loop-shares.ts';
import { repeat, type Chore } from '../platform/repeat.ts';
import { Tasks } from '../platform/tasks.ts';
import type { AgentSource } from './agent-source.ts';
import { Conversations } from './conversations/conversations.ts';
import { SubmissionEvents } from './conversations/events.ts';
import { Feed } from './conversations/feed.ts';
import { Journals } from './conversations/journals.ts';
import { MonthlyCaps } from './conversations/monthly-caps.ts';
import type { Dispatch } from './conversations/run-host.ts';
import { Runner } from './conversations/runner.ts';
import { createLimiters } from './limits/index.ts';
import { Outbox } from './outbox/outbox.ts';
import { Presence } from './presence.ts';
import { Runs } from './runs.ts';
import { sampleStorage } from './storage-samples.ts';
import { Disks } from './workspaces/disks.ts';
import { createWorkspaceServices, type WorkspaceServicesOptions } from './workspaces/index.ts';

export interface RuntimeOptions extends Omit<
  WorkspaceServicesOptions,
  'runner' | 'presence' | 'disks' | 'tasks' | 'execSlots'
> {
  agents: AgentSource;
  /** These two count only where the database is shared. */
  disks?: Disks | undefined;
  overloadMs?: number;
  /** If work outside the runtime takes its turns too. */
  loop?: LoopShares;
}

export type Runtime = Awaited<ReturnType<typeof openRuntime>>;

/** Durable work, with no HTTP. Messages run as soon as they are sent; older work and housekeeping wait for `resume`. */
export async function openRuntime(options: RuntimeOptions) {
  const { store, agents, disks = new Disks(), logger } = options;
  const presence = await Presence.announce(store, disks.own, logger);
  const tasks = new Tasks(logger);
  const limiters = createLimiters(store, presence, options.overloadMs, options.loop);
  const services = createWorkspaceServices({
    ...options,
    runner: presence.id,
    presence,
    disks,
    tasks,
    execSlots: limiters.execs,
  });
  const feed = new Feed(store, limiters.loop);
  const dispatch: Dispatch = (key, message, conditions) => conversations.dispatch(key, message, conditions);
  const journals = new Journals();
  const events = new SubmissionEvents();
  const runner = new Runner({
    id: presence.id,
    store,
    agents,
    services,
    journals,
    events,
    monthlyCaps: new MonthlyCaps(store),
    dispatch,
    logger,
  });
  const conversations = new Conversations({ ...options, services, runner, feed, journals });
  const outbox = new Outbox({ store, runner: presence.id, logger });
  presence.on('lapse', () => outbox.interruptAll());
  const drain = async (giveUp: AbortSignal) => {
    await Promise.all([runner.drain(giveUp), outbox.drain(giveUp)]);
  };

  const chores: Chore[] = [
    ...runner.chores,
    ...services.chores,
    ...limiters.chores,
    ...outbox.chores,
    sampleStorage(store, options.times.meterEveryMs),
  ];
  if (store.shared) chores.push(feed.chore);
  let repeating: ReturnType<typeof repeat>[] = [];

  return {
    ...services,
    runnerId: presence.id,
    limiters,
    conversations,
    events,
    journals,
    outbox,
    runs: new Runs(store, conversations),

    resume(): void {
      repeating = chores.map((chore) => repeat(chore, logger));
      if (store.shared) repeating.push(store.wakeups.listen(logger));
    },

    /** Lets running submissions and jobs finish until `giveUp`, and leaves the rest to the next server. */
    drain,

    async close(): Promise<void> {
      presence.isLeaving = true;
      await drain(AbortSignal.abort());
      await Promise.all(repeating.map((chore) => chore.stop()));
      services.stop();
      await tasks.idle();
      await services.sandboxTime
        .writeCommands()
        .catch((err: unknown) => logger.warn({ err }, 'Could not meter the last commands'));
      await presence
        .leave()
        .catch((err: unknown) => logger.warn({ err }, 'Could not give up the leases; they will expire'));
    },
  };
}
