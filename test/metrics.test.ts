import { expect, test } from 'vitest';
import { useCollector } from './support/collector.ts';
import { freePort } from './support/programs.ts';
import { CACHED_TOKENS } from './support/scripted-model.ts';
import { bash, call, eventually, useServer } from './support/server.ts';

const collector = useCollector();
const port = await freePort();
const server = useServer(() => ({
  env: {
    ...collector.env,
    OTEL_TRACES_EXPORTER: 'none',
    OTEL_METRICS_EXPORTER: 'otlp, Prometheus',
    OTEL_EXPORTER_PROMETHEUS_PORT: String(port),
  },
}));

const scrape = async () => (await fetch(`http://127.0.0.1:${port}/metrics`)).text();

/** The sum of a metric's series that have these labels. */
async function total(name: string, ...labels: string[]) {
  const lines = (await scrape()).split('\n').filter((line) => line.split(/[{ ]/)[0] === name);
  return lines
    .filter((line) => labels.every((label) => line.includes(label)))
    .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

test('a message moves the metrics of requests, the queue, the model, tools and sandboxes', async () => {
  const tenant = await server.tenant();
  const chat = tenant.chat('host');
  await chat.run([bash('true'), { text: 'In three pieces.', pieces: 3 }]);
  const { usage, workspaceId } = await chat.info();

  await eventually(() => total('bulkhead_run_duration_count', 'outcome="completed"')).toBe(1);
  const route = 'http_route="/v1/agents/{name}/{id}"';
  expect(await total('http_server_request_duration_count', route, '"POST"', '"202"')).toBe(1);
  expect(await total('bulkhead_queue_wait_count')).toBe(1);
  expect(await total('bulkhead_time_to_first_text_count')).toBe(1);
  expect(await total('bulkhead_time_to_first_text_sum')).toBeGreaterThan(await total('bulkhead_queue_wait_sum'));
  expect(await total('bulkhead_time_to_first_text_sum')).toBeLessThan(600);
  expect(await total('gen_ai_client_inference_duration_count')).toBe(2);
  expect(await total('gen_ai_client_inference_time_to_first_chunk_count')).toBe(2);
  expect(await total('gen_ai_execute_tool_duration_count', 'gen_ai_tool_name="bash"')).toBe(1);
  expect(await total('bulkhead_sandbox_operation_duration_count', '"local"', '"create"')).toBe(1);
  const tokens = (kind: string) => total(`gen_ai_client_inference_usage_${kind}_tokens_total`);
  expect(await tokens('input')).toBe(usage.inputTokens + usage.cacheReadTokens);
  expect(await tokens('output')).toBe(usage.outputTokens);
  expect(await tokens('cache_read_input')).toBe(2 * CACHED_TOKENS);

  await eventually(() => total('bulkhead_sandboxes_awake', '"local"')).toBe(1);
  await tenant.call('sleepWorkspace', { params: { workspace: workspaceId! } });
  await eventually(() => total('bulkhead_sandboxes_awake')).toBe(0);
  expect(server.process.output.stderr).not.toContain('OpenTelemetry');
});

test.for([
  ['coder', 'virtual'],
  ['host', 'local'],
])("kills are counted for %s's commands, on %s", async ([agent, provider]) => {
  const chat = (await server.tenant()).chat(agent);
  const kills = (reason: string) => total('bulkhead_command_kills_total', `"${provider}"`, `"${reason}"`);
  await chat.run([bash('sleep 60', { timeout: 1 })]);
  expect(await kills('timeout')).toBe(1);

  const { workspaceId } = await chat.info();
  const body = { command: 'echo begun; sleep 60' };
  const command = await chat.tenant.call('startCommand', { params: { workspace: workspaceId! }, body });
  const params = { workspace: workspaceId!, command: command.id };
  const logs = `/v1/workspaces/${workspaceId}/commands/${command.id}/logs`;
  await eventually(async () => (await chat.tenant.fetch('GET', logs)).text()).toContain('begun');
  await chat.tenant.call('killCommand', { params });
  await eventually(() => kills('aborted')).toBe(1);
});

test('a stall of the event loop shows', async () => {
  const slow = async () =>
    (await total('bulkhead_event_loop_delay_count')) - (await total('bulkhead_event_loop_delay_bucket', 'le="0.25"'));
  const before = await total('bulkhead_event_loop_delay_sum');
  server.process.child.kill('SIGSTOP');
  await new Promise((resolve) => setTimeout(resolve, 600));
  server.process.child.kill('SIGCONT');
  await eventually(() => total('bulkhead_event_loop_delay_sum')).toBeGreaterThan(before + 0.4);
  await eventually(slow).toBeGreaterThan(0);
});

test("labels hold no text of a tenant's or a model's", async () => {
  const tenant = await server.tenant();
  const tools = [{ name: 'chosen_tool', description: 'Answered by the client.' }];
  await tenant.agent('chosen-agent', { model: 'openai-compatible/chosen-model', tools, waitMs: 1000 });
  await tenant.chat('chosen-agent', 'chosen-id').run([call('chosen_tool', {}), call('chosen_unknown', {})]);
  await tenant.fetch('GET', '/chosen-path');
  await tenant.agent('listed', { model: 'anthropic/claude-sonnet-5-6' });
  await tenant.chat('listed').run([]);

  const text = await scrape();
  expect(text).toContain('gen_ai_tool_name="_OTHER"');
  expect(text).toContain('gen_ai_provider_name="anthropic",gen_ai_request_model="claude-sonnet-5-6"');
  expect(text).not.toMatch(new RegExp(`chosen|${tenant.id}`));
});

test("they are not on the API's port", async () => {
  expect((await fetch(`${server.url}/metrics`)).status).toBe(404);
});

test('a run that a dead server left is counted as taken over, and SIGTERM sends the last figures by OTLP', async () => {
  const chat = (await server.tenant()).chat();
  const asked = server.model.requests.length;
  const receipt = await chat.send([{ faults: ['hang'] }]);
  await eventually(() => server.model.requests.length).toBeGreaterThan(asked);
  expect(await total('bulkhead_runs_active')).toBe(1);
  expect(await scrape()).toMatch(/^bulkhead_lease_takeovers_total\S* 0$/m);

  await server.crashAndRestart();
  await chat.settled(receipt);
  expect(await total('bulkhead_lease_takeovers_total')).toBe(1);
  expect(await total('bulkhead_queue_wait_count')).toBe(0);
  await eventually(() => total('bulkhead_runs_active')).toBe(0);

  expect(await server.stop()).toBe(0);
  const { metrics } = collector.bodies('metrics').at(-1).resourceMetrics[0].scopeMetrics[0];
  const takeovers = metrics.find(({ name }) => name === 'bulkhead.lease.takeovers');
  expect(takeovers.sum.dataPoints).toMatchObject([{ asDouble: 1 }]);
  expect(new Set(collector.site.seen.map(({ path }) => path))).toEqual(new Set(['/echo/200/v1/metrics']));
});
