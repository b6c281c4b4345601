import { found, invalid, paged, Refusal, REPO, type Call, type Reply, type Route } from './route.ts';
import { nextId } from './state.ts';

const MAX_OUTPUT_BYTES = 65_535;
const CONCLUSIONS = ['action_required', 'cancelled', 'failure', 'neutral', 'success', 'skipped', 'timed_out'];

function fieldsOf({ token, body }: Call) {
  if (token.account.type !== 'Bot') throw new Refusal(403, 'You must authenticate via a GitHub App.');
  const { output, conclusion, status } = body;
  const refuse = (field: string, message: string) => invalid('CheckRun', field, message);
  if ((conclusion || status === 'completed') && !CONCLUSIONS.includes(conclusion))
    throw refuse('conclusion', 'conclusion is invalid');
  if (output && !(output.title && output.summary)) throw refuse('output', 'title and summary are required');
  // The description says characters, but the service counts bytes.
  if ([output?.summary, output?.text].some((text = '') => Buffer.byteLength(text) > MAX_OUTPUT_BYTES))
    throw refuse('summary', `summary exceeds a maximum bytesize of ${MAX_OUTPUT_BYTES}`);
  if (output?.annotations?.length > 50) throw refuse('annotations', 'No more than 50 items are allowed');
  return { ...body, ...(conclusion && { status: 'completed' }) };
}

const appOf = ({ token: { account } }: Call) => ({ id: account.id, slug: account.login.replace('[bot]', '') });

function create(call: Call): Reply {
  const { repository } = call;
  const run = { id: nextId(), status: 'queued', conclusion: null, ...fieldsOf(call), app: appOf(call) };
  if (!run.name) throw invalid('CheckRun', 'name', 'name is missing');
  if (!repository.git.git(['cat-file', '--batch-check'], `${run.head_sha}\n`).includes(' commit '))
    throw new Refusal(422, `No commit found for SHA: ${run.head_sha}`);
  repository.checkRuns.push(run);
  return [201, run];
}

function update(call: Call): Reply {
  const run = found(call.repository.checkRuns.find(({ id }) => id === Number(call.params.id)));
  const fields = fieldsOf(call);
  if (run.app.id !== appOf(call).id) throw new Refusal(403, 'Invalid app_id: the check run belongs to another app');
  return [200, Object.assign(run, fields)];
}

function list(call: Call): Reply {
  const wanted = call.url.searchParams.get('check_name');
  const runs = call.repository.checkRuns.filter(
    ({ head_sha, name }) => head_sha === call.params.sha && name === (wanted ?? name),
  );
  return paged(call, runs.toReversed(), 'check_runs');
}

export const checkRoutes: Route[] = [
  [`POST ${REPO}/check-runs`, 'checks', create],
  [`PATCH ${REPO}/check-runs/(?<id>\\d+)`, 'checks', update],
  [`GET ${REPO}/commits/(?<sha>\\w+)/check-runs`, 'checks', list],
];
