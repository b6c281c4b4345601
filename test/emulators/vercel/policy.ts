import { settingHeaders } from '../shared/cloud.ts';

export interface Policy {
  mode?: string;
  allow?: string[] | Record<string, { transform: { headers: object }[] }[]>;
  subnets?: { allow?: string[] };
}

/** A domain that has rules is allowed by that alone. */
export function networkOf({ mode, allow = [], subnets }: Policy = { mode: 'allow-all' }) {
  const domains = Array.isArray(allow) ? allow : Object.keys(allow);
  if (mode === 'allow-all' || domains.includes('*')) return 'all';
  return mode === 'deny-all' ? 'none' : { allow: [...domains, ...(subnets?.allow ?? [])] };
}

export const proxyOf = ({ allow = [] }: Policy) =>
  settingHeaders(
    Array.isArray(allow)
      ? []
      : Object.entries(allow).map(([domain, [rule]]) => [domain, rule?.transform[0]!.headers ?? {}]),
  );
