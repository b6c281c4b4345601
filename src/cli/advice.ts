import { BulkheadError, type ErrorType } from '../protocol/errors.ts';

export const TOKEN_ADVICE = 'On the server, `bulkhead token --tenant default` prints one.';

/** The server gives its advice in routes. Each becomes the command that calls it. */
const COMMANDS: [route: RegExp, command: string][] = [
  [/PUT \/v1\/agents\/([\w.-]*\w)/, '`bulkhead agent set $1 FILE`'],
  [/PUT \/v1\/secrets\/(\w+)/, '`bulkhead secret set $1`'],
  [/PATCH \/v1\/tenants\/([\w.-]*\w)/, '`bulkhead tenant set $1`'],
  [/POST \/v1\/signing-keys/, '`bulkhead key signing rotate`'],
  [/^Send "Authorization: .*/, `Set BULKHEAD_TOKEN to another. ${TOKEN_ADVICE}`],
  [
    /^\/openapi.json lists.*/,
    'Check that --url or BULKHEAD_URL has no /v1 at its end, and that the server is no older than this command.',
  ],
];

const LISTS: Partial<Record<ErrorType, string>> = {
  workspace_not_found: 'workspace ls',
  stream_not_found: 'conversation ls',
  agent_instance_not_found: 'conversation ls',
  request_not_found: 'requests',
  secret_not_found: 'secret ls',
  tenant_not_found: 'tenant ls',
  issuer_not_found: 'issuer ls',
  installation_not_found: 'github ls',
  schedule_not_found: 'schedule ls',
  webhook_not_found: 'webhook ls',
  channel_not_found: 'channel ls',
};

function adviceFor({ type, details, meta }: BulkheadError): string {
  if (meta?.sent === false) return 'Start a server with `bulkhead serve`, or name one with --url or BULKHEAD_URL.';
  if (type === 'forbidden' && !details)
    return '`bulkhead whoami` shows what this token may do. On the server, `bulkhead token` makes another.';
  const own = COMMANDS.reduce((text, [route, command]) => text.replace(route, command), details);
  return LISTS[type] ? `${own} \`bulkhead ${LISTS[type]}\` lists them.`.trim() : own;
}

/** A server's refusal, with what to do next at a command line. */
export const advised = (error: unknown): unknown =>
  error instanceof BulkheadError ? new BulkheadError(error.type, error.message, { details: adviceFor(error) }) : error;
