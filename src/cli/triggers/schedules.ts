import { BulkheadError, type Client } from '../../client/index.ts';
import type { Firing, Schedule, ScheduleDefinition, ScheduleWithTimes } from '../../protocol/schedules.ts';
import { budgetOf, type BudgetOptions } from '../budget.ts';
import { parseTime } from '../time.ts';
import { readJson, readMessage } from '../message.ts';
import { print, printJson } from '../output.ts';
import type { CommonOptions } from '../perform.ts';
import { printItem, printList, timeOf, type Columns } from '../table.ts';
import { parseLabels, parseNumber } from '../values.ts';

type One = CommonOptions & { name: string };

type Passed = Partial<
  Pick<ScheduleDefinition, 'cron' | 'timeZone' | 'agent' | 'workflow' | 'owner' | 'missed' | 'overlap'>
>;

export interface SetOptions extends One, Passed, BudgetOptions {
  at?: string;
  message?: string;
  id?: string;
  data?: string;
  label?: string[];
}

const STANDING: Columns<Pick<Schedule, 'state' | 'nextAt'>> = {
  STATE: ({ state }) => state,
  NEXT: ({ nextAt }) => timeOf(nextAt),
};

const COLUMNS: Columns<Schedule> = {
  NAME: ({ name }) => name,
  WHEN: ({ cron, timeZone, at }) => (cron ? `${cron} ${timeZone}` : timeOf(at)),
  FOR: ({ agent, workflow }) => agent ?? `workflow:${workflow}`,
  ...STANDING,
};

const FIELDS: Columns<ScheduleWithTimes> = {
  ...COLUMNS,
  NEXT: ({ nextTimes }) => nextTimes.map(timeOf).join(' ') || undefined,
  CONVERSATION: ({ conversation }) => conversation ?? 'a new one each time',
  MISSED: ({ missed }) => missed,
  OVERLAP: ({ overlap }) => overlap,
  MESSAGE: ({ message, input }) => message ?? JSON.stringify(input),
};

const FIRING_COLUMNS: Columns<Firing> = {
  DUE: ({ dueAt, manual }) => `${timeOf(dueAt)}${manual ? ' (manual)' : ''}`,
  STATE: ({ state }) => state,
  CONVERSATION: ({ conversationId }) => conversationId,
  ERROR: ({ error }) => error?.message,
};

const paramsOf = ({ name }: One) => ({ params: { schedule: name } });

async function readTarget({ agent = 'coder', workflow, message, id, data }: SetOptions) {
  const json = data === undefined ? undefined : await readJson(data, '--data');
  if (workflow !== undefined) return { workflow, input: json };
  if (message === undefined) throw new BulkheadError('invalid_request', 'Give --message, or --workflow.');
  return { agent, message: await readMessage(message), conversation: id, initialData: json };
}

export async function set(client: Client, options: SetOptions): Promise<void> {
  const { cron, timeZone, owner, missed, overlap, label } = options;
  if ((cron ?? options.at) === undefined) throw new BulkheadError('invalid_request', 'Give --cron, or --at.');
  const when = { cron, timeZone, at: parseTime(options.at, '--at', 'ahead'), missed, overlap };
  const labels = parseLabels(label);
  const body = { ...when, ...(await readTarget(options)), owner, labels, budget: budgetOf(options) };
  await printItem(await client.call('putSchedule', { ...paramsOf(options), body }), FIELDS, options);
}

export async function list(client: Client, options: CommonOptions): Promise<void> {
  await printList(await Array.fromAsync(client.items('listSchedules', {})), COLUMNS, options);
}

export async function show(client: Client, options: One): Promise<void> {
  await printItem(await client.call('getSchedule', paramsOf(options)), FIELDS, options);
}

const changing = (operation: 'pauseSchedule' | 'resumeSchedule') => async (client: Client, options: One) => {
  await printItem(await client.call(operation, paramsOf(options)), STANDING, options);
};

export const pause = changing('pauseSchedule');
export const resume = changing('resumeSchedule');

export async function run(client: Client, options: One): Promise<void> {
  const firing = await client.call('runSchedule', paramsOf(options));
  if (firing.state === 'skipped') {
    throw new BulkheadError('submission_pending', 'It was skipped, since its last message is still under way.', {
      details: 'Wait for that, or set the schedule with --overlap allow.',
    });
  }
  await (options.json ? printJson(firing) : print([`Started. See \`bulkhead schedule log ${options.name}\`.`]));
}

export async function log(client: Client, options: One & { limit: string }): Promise<void> {
  const query = { limit: parseNumber(options.limit, '--limit') };
  await printList((await client.call('listFirings', { ...paramsOf(options), query })).items, FIRING_COLUMNS, options);
}

export async function remove(client: Client, options: One): Promise<void> {
  await client.call('deleteSchedule', paramsOf(options));
  await (options.json ? printJson({ name: options.name, deleted: true }) : print([options.name]));
}
