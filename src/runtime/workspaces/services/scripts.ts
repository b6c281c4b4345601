import type { ServiceSpec } from '../../../protocol/sandboxes.ts';
import { inSubshell, quoted } from '../../../connectors/shell-words.ts';

/** What it leaves behind is ended with it, or that would hold the port against its next run. */
export const serviceScript = ({ command }: ServiceSpec): string =>
  `${inSubshell(command)}; status=$?; trap '' TERM; kill 0; exit $status`;

/** Ends once the service is ready. Undefined if it is ready as soon as it runs. An image may have nothing but bash. */
export function readinessScript({ port, ready = {} }: ServiceSpec): string | undefined {
  const request = `printf 'GET %s HTTP/1.1\\r\\nHost: localhost:${port}\\r\\nConnection: close\\r\\n\\r\\n'`;
  const get =
    ready.path && `${request} ${quoted(ready.path)} >&3 && read -rt 10 _ status _ <&3 && [[ $status == [23]??* ]]`;
  // Servers that are told to listen on localhost choose either address.
  const answers = ['127.0.0.1', '::1'].map((host) => `(exec 3<> /dev/tcp/${host}/${port} && ${get ?? 'true'})`);
  const checks = [port && `{ ${answers.join(' || ')}; }`, ready.command && inSubshell(ready.command)].filter(Boolean);
  if (checks.length === 0) return undefined;
  return `exec &> /dev/null; until ${checks.join(' && ')}; do sleep $(( SECONDS > 9 )).1; done`;
}

export function notReady({ port, ready = {} }: ServiceSpec, timeoutMs: number): string {
  const wanted = [
    port && (ready.path ? `GET ${ready.path} on port ${port} to succeed` : `port ${port} to take connections`),
    ready.command && 'its ready.command to succeed',
  ];
  return `It was stopped after ${timeoutMs / 1000} s of waiting for ${wanted.filter(Boolean).join(' and ')}.`;
}
