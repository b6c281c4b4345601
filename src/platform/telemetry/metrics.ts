// Every metric. A label's values must come from a fixed list, never from text that a tenant or a model chose.

/** In seconds. */
export const DURATIONS = {
  'http.server.request.duration': 'Requests, to the end of their replies',
  'bulkhead.queue.wait': "From a message's admission to the start of its run",
  'bulkhead.time_to_first_text': "From a message's admission to the first text of its reply",
  'bulkhead.run.duration': 'Attempts at a submission',
  'gen_ai.client.inference.duration': 'Model calls, with their retries',
  'gen_ai.client.inference.time_to_first_chunk': 'From the start of a model call to its first output',
  'gen_ai.execute_tool.duration': 'Tool calls',
  'bulkhead.sandbox.operation.duration': 'What providers are asked to do',
  'bulkhead.event_loop.delay': 'How late a timer fires',
};

export const COUNTERS = {
  'gen_ai.client.inference.usage.input_tokens': { unit: '{token}', description: 'Input tokens, cached or not' },
  'gen_ai.client.inference.usage.output_tokens': { unit: '{token}', description: 'Output tokens' },
  'gen_ai.client.inference.usage.cache_read.input_tokens': { unit: '{token}', description: 'Read from a cache' },
  'gen_ai.client.inference.usage.cache_write.input_tokens': { unit: '{token}', description: 'Written to a cache' },
  'bulkhead.command.kills': { unit: '{command}', description: 'Commands that had to be stopped' },
  'bulkhead.lease.takeovers': { unit: '{lease}', description: 'Conversations taken from a server that was gone' },
};

/** Counters that also go down. */
export const LEVELS = {
  'bulkhead.runs.active': { unit: '{run}', description: 'Runs on this server' },
};

export const GAUGES = {
  'bulkhead.sandboxes.awake': { unit: '{sandbox}', description: 'Sandboxes that are awake, on all servers' },
};

export type Duration = keyof typeof DURATIONS;
export type Counter = keyof typeof COUNTERS | keyof typeof LEVELS;
export type Gauge = keyof typeof GAUGES;

export const BUCKETS = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600];

/** The conventions' value for whatever is not on a label's list. */
export const OTHER = '_OTHER';
