import type { Command } from 'just-bash';
import type { RemoteNetwork } from '../child/remote-network.ts';
import { justBash } from '../shell/just-bash.ts';

/**
 * `curl` for a shell whose requests the server makes. just-bash's own damages binary uploads, follows redirects unasked,
 * and keeps quiet about a refusal under `-s`.
 */
export const curlCommand = (network: RemoteNetwork): Command =>
  justBash.defineCommand('curl', async (args, context) => (await import('./main.ts')).main(network, args, context));
