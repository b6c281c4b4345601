import type { NetworkPolicy } from '@vercel/sandbox';
import type { Network } from '../../protocol/network.ts';
import type { BoundSecret } from '../egress/bound-secrets.ts';
import { headersByDomain } from '../remote/bindings.ts';
import { splitAllowList } from '../remote/network.ts';

export function policyOf(network: Network, secrets: readonly BoundSecret[] = []): NetworkPolicy {
  if (network === 'none') return 'deny-all';
  const rules = headersByDomain(network, secrets).map(([domain, headers]) => [domain, [{ transform: [{ headers }] }]]);
  if (network === 'all' && rules.length === 0) return 'allow-all';
  const { domains, blocks } = splitAllowList(network === 'all' ? ['*'] : network.allow);
  const allow = rules.length === 0 ? domains : Object.fromEntries([...domains.map((domain) => [domain, []]), ...rules]);
  return { allow, ...(blocks.length > 0 && { subnets: { allow: blocks } }) };
}
