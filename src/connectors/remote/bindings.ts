// Bound secrets at a vendor, whose proxy holds them for the whole sandbox and not for one command.
import { isIPv4 } from 'node:net';
import { allows, isBoundTo } from '../../platform/hosts.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import { originOf, type Binding, type Network } from '../../protocol/network.ts';
import type { SandboxOptions } from '../../protocol/sandboxes.ts';
import { placeholderOf, type BoundSecret } from '../egress/bound-secrets.ts';
import { maskText } from '../masking.ts';
import type { ExecRequest, ExecResult } from '../sandbox.ts';
import type { SandboxSpec } from './driver.ts';
import type { Link } from './link.ts';
import { splitAllowList } from './network.ts';

/** Whether the vendor's proxy is to hold secrets for this sandbox. Without a network, a placeholder is all it needs. */
export const bindsSecrets = ({ options }: SandboxSpec): boolean =>
  options.bindSecrets === true && options.network !== 'none';

export const domainsOf = ({ hosts }: Binding): string[] => hosts.map((host) => originOf(host)!.hostname);

/** What no vendor can do. */
export function commonFault({ hosts }: Binding, { bindSecrets }: SandboxOptions): string | false {
  const isPlain = ({ protocol, port, hostname }: URL): boolean => protocol === 'https:' && !port && !isIPv4(hostname);
  if (!hosts.every((host) => isPlain(originOf(host)!)))
    return 'adds secrets only to HTTPS requests to a domain, on port 443';
  return !bindSecrets && 'takes them only in a workspace that was created with one, or with bindSecrets';
}

function headerOf({ header = 'authorization', value }: BoundSecret): [string, string] {
  if (header !== 'authorization') return [header, value];
  return [header, value.includes(':') ? `Basic ${btoa(value)}` : `Bearer ${value}`];
}

/**
 * For a proxy that knows no placeholders, and sets headers on every request to a domain. Each domain gets all of its
 * headers, since rules that overlap are not merged. None is added to the allow list, where a rule would grant access.
 */
export function headersByDomain(network: Network, secrets: readonly BoundSecret[]): [string, Record<string, string>][] {
  const allowed = typeof network === 'object' ? splitAllowList(network.allow).domains : [];
  return [...new Set([...secrets.flatMap(domainsOf), ...allowed])].flatMap((domain) => {
    const url = originOf(domain);
    const own = url && allows(network, url) ? secrets.filter(({ hosts }) => isBoundTo(hosts, url)) : [];
    const headers = Object.fromEntries(own.map(headerOf));
    if (Object.keys(headers).length < own.length) {
      const names = own.map(({ name }) => name).join(' and ');
      throw new BulkheadError('invalid_request', `The secrets ${names} need the same header of ${domain}.`);
    }
    return own.length > 0 ? [[domain, headers]] : [];
  });
}

/** Before each command, the proxy is set to the secrets of that command and of those that still run for this server. */
export class Bindings {
  /** By the sandbox's name. */
  readonly #busy = new Map<string, { running: Set<ExecRequest>; last: Promise<unknown> }>();

  async exec(
    link: Link,
    spec: SandboxSpec,
    request: ExecRequest,
    exec: (request: ExecRequest) => Promise<ExecResult>,
  ): Promise<ExecResult> {
    const state = this.#busy.get(spec.name) ?? { running: new Set(), last: Promise.resolve() };
    this.#busy.set(spec.name, state);
    state.running.add(request);
    try {
      const binding = state.last.then(() => bind(link, spec, [...state.running], request.signal));
      state.last = binding.catch(() => {});
      const renamed = await binding.catch((error: unknown) =>
        request.signal.aborted ? undefined : Promise.reject(error),
      );
      if (request.signal.aborted) return { end: 'aborted', exitCode: null };
      const env = Object.entries(request.env ?? {}).map(([name, value]) => [name, renamed?.get(value) ?? value]);
      return await exec({ ...request, env: Object.fromEntries(env) });
    } finally {
      if (state.running.delete(request) && state.running.size === 0) this.#busy.delete(spec.name);
    }
  }
}

/** Resolves with the vendor's own placeholders, by ours. */
async function bind(link: Link, spec: SandboxSpec, running: ExecRequest[], signal: AbortSignal) {
  // The newest value of each.
  const byName = new Map(
    running.flatMap(({ boundSecrets = [] }) => boundSecrets.map((secret) => [secret.name, secret])),
  );
  const secrets = [...byName.values()];
  const sent = secrets.flatMap(({ value }) => [value, btoa(value)]);
  const theirs = await link.call(
    (channel, signal) =>
      channel.bindSecrets!(spec, secrets, signal).catch((error: Error) => {
        // A vendor's complaint can repeat the request.
        const message = maskText(error.message, sent);
        throw message === error.message ? error : Object.assign(error, { message });
      }),
    { ms: link.timing.workMs, signal },
  );
  return new Map(Object.entries(theirs ?? {}).map(([name, placeholder]) => [placeholderOf({ name }), placeholder]));
}
