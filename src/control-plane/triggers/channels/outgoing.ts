import { clock } from '../../../platform/clock.ts';
import { BulkheadError, ERROR_STATUS } from '../../../protocol/errors.ts';
import type { Request } from '../../../protocol/requests.ts';
import { UNSEEN } from '../../../protocol/unseen.ts';
import type { Job } from '../../../runtime/outbox/job.ts';
import { codeOf } from './commands.ts';
import { toPosts } from './format/posts.ts';
import { conversationIdOf, digest, laneOf, POST_JOB, SAY_JOB } from './parts.ts';
import type { OpenChannel, Parts, PostJob, Saying } from './parts.ts';
import type { ChannelButton } from './service.ts';

interface Words {
  text: string;
  buttons?: ChannelButton[];
}

const escaped = (text: string): string =>
  text.replaceAll(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);

/** Whoever approves must see what will run, so nothing in it may hide, turn a line around or end the block. */
const shown = (input: unknown): string =>
  JSON.stringify(input ?? null, null, 2)
    .replaceAll(UNSEEN, escaped)
    .replaceAll(/`(?=``)/g, escaped);

function askFor({ id, tool, input }: Request, spell: (command: string) => string, how: string): Words {
  const [approve, deny] = [`approve ${codeOf(id)}`, `deny ${codeOf(id)}`];
  return {
    text: `May I call \`${tool}\`?\n\n\`\`\`json\n${shown(input)}\n\`\`\`\n\nAnswer ${spell(approve)} or ${spell(deny)}.${how}`,
    buttons: [
      { label: 'Approve', command: approve },
      { label: 'Deny', command: deny },
    ],
  };
}

function wordsFor(saying: Saying, { service, channel }: OpenChannel): Words {
  const spell = (command: string) => `\`${service.spell?.(command, channel.settings) ?? command}\``;
  const how = service.needsMention ? ' Use the button, or mention me.' : '';
  switch (saying.say) {
    case 'reply': {
      const cut = saying.truncated ? "\n\n(The model's output limit cut this off.)" : '';
      return { text: (saying.text.trim() || 'Done.') + cut };
    }
    case 'progress':
      return { text: `Working on it. ${spell('stop')} stops me.${how}`, buttons: [{ label: 'Stop', command: 'stop' }] };
    case 'approval':
      return askFor(saying.request, spell, how);
    case 'stopped':
      return { text: 'Stopped.' };
    // The error's own words are for the tenant, and strangers may read the thread.
    case 'failure':
      return { text: `I could not do this (\`${saying.error}\`).` };
    case 'notice':
      return saying;
  }
}

/** A sign of progress was queued long ago, and says what holds now. Undefined if there is nothing left to say. */
async function upToDate(
  { store, runtime }: Parts,
  { channel }: OpenChannel,
  saying: Saying,
): Promise<Saying | undefined> {
  if (saying.say !== 'progress') return saying;
  const { tenant, agent } = channel;
  if (await store.forTenant(tenant).jobs.get(SAY_JOB, saying.submissionId)) return undefined;
  const filter = { agent, conversationId: conversationIdOf(saying), limit: 1 };
  const [request] = (await runtime.conversations.requests(tenant, filter)).items;
  if (!request) return saying;
  if (request.submissionId === saying.submissionId) return undefined;
  // Somebody who answers a request with "yes, go on" would otherwise wait in silence.
  return {
    ...saying,
    say: 'notice',
    text: `I will get to this once the call of \`${request.tool}\` above is decided.`,
  };
}

/** Makes a job of each post, so that a failure at the third repeats neither of the first two. */
export async function say(parts: Parts, open: OpenChannel, job: Job<Saying>): Promise<void> {
  const { tenant, key } = job;
  const saying = await upToDate(parts, open, job.payload);
  if (!saying) return;
  const { channel, event, thread, address, say: kind } = saying;
  const conversationId = conversationIdOf(saying);
  const { text, buttons } = wordsFor(saying, open);
  const request = saying.say === 'approval' ? saying.request : undefined;
  const rest = request
    ? 'This call is too long to show here. `bulkhead requests` shows it, and `bulkhead approve` lets it run.'
    : `The rest is too long to show here. It is in the conversation \`${conversationId}\`.`;
  const { texts, isWhole } = await toPosts(text, open.service, rest);

  const common = { channel, event, thread, address, kind, conversationId, createdAt: clock.now() };
  for (const [at, piece] of texts.entries()) {
    const last = isWhole && at === texts.length - 1 && { buttons, request };
    const post: PostJob = { ...common, ...last, key: digest(key, at), text: piece };
    await parts.runtime.outbox.add(tenant, {
      kind: POST_JOB,
      key: post.key,
      lane: laneOf(POST_JOB, saying),
      payload: post,
    });
  }
}

/** An app that may write to a thread but not read it still has to answer. */
function unlessRefused(error: unknown): false {
  if (error instanceof BulkheadError && ERROR_STATUS[error.type] === 422) return false;
  throw error;
}

export async function post({ service, context }: OpenChannel, { payload, isRepeat }: Job<PostJob>): Promise<void> {
  if (isRepeat && (await service.wasPosted?.(payload, context).catch(unlessRefused))) return;
  await service.post(payload, context);
}
