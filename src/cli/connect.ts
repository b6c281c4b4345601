import { BulkheadError, Client } from '../client/index.ts';
import type { ServerOptions } from './options.ts';

export function connect({ url, token }: ServerOptions): Client {
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) {
    throw new BulkheadError('invalid_request', `The server's address must be a URL such as http://127.0.0.1:7700.`);
  }
  if (!token || !/^[\w.-]+$/.test(token.trim())) {
    throw new BulkheadError('unauthorized', 'Set BULKHEAD_TOKEN to a token or an API key.', {
      details: 'On the server, `bulkhead token --tenant default` prints one.',
    });
  }
  return new Client({ url, token: token.trim() });
}
