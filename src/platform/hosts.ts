// Which hosts an allow list or a secret's binding covers. Nothing here asks DNS: to look up a name that is not
// allowed would already carry that name out.
import { BlockList, isIPv4 } from 'node:net';
import { originOf, type Network } from '../protocol/network.ts';

/** `*.example.com` fits names at any depth below example.com, but not example.com itself. */
function fitsName(pattern: string, hostname: string): boolean {
  const name = hostname.replace(/\.$/, '');
  return pattern.startsWith('*.') ? !isIPv4(name) && name.endsWith(pattern.slice(1)) : name === pattern;
}

function fitsBlock(block: string, hostname: string): boolean {
  const [address = '', bits] = block.split('/');
  const list = new BlockList();
  list.addSubnet(address, Number(bits));
  return isIPv4(hostname) && list.check(hostname);
}

/** On any port. An address or a block in the list allows only a URL that is written with an address. */
export function allows(network: Network, { hostname }: URL): boolean {
  if (typeof network === 'string') return network === 'all';
  return network.allow.some((entry) => (entry.includes('/') ? fitsBlock : fitsName)(entry, hostname));
}

/** The scheme and the port have to fit too: another port can be another party, and plain HTTP is anyone on the way. */
export function isBoundTo(hosts: readonly string[], url: URL): boolean {
  return hosts.some((host) => {
    const { protocol, hostname, port } = originOf(host)!;
    return protocol === url.protocol && port === url.port && fitsName(hostname, url.hostname);
  });
}
