import { Access } from '../auth/access.ts';
import { ApiKeys } from '../auth/api-keys.ts';
import { Issuers } from '../auth/issuers.ts';
import type { Network } from '../auth/key-sets.ts';
import { MasterKeyRotator } from '../auth/master-key-rotation.ts';
import { Notices, NOTICES_EVERY_MS } from '../auth/notices.ts';
import { Tickets } from '../auth/tickets.ts';
import type { Logger } from '../platform/logger.ts';
import { repeat, type Chore } from '../platform/repeat.ts';
import type { Installation } from './installation.ts';

interface IdentityOptions extends Network {
  runner: string;
  logger: Logger;
}

/** All that decides who may come in. */
export function openIdentity(installation: Installation, options: IdentityOptions, cleanUp: AsyncDisposableStack) {
  const { store, tokens, signingKeys, vault, masterKeys } = installation;
  const notices = new Notices(store);
  const issuers = new Issuers({ ...options, store, notices });
  const access = new Access({ store, tokens, issuers, notices });
  const masterKey = new MasterKeyRotator({ store, vault, keys: masterKeys, notices, runner: options.runner });
  // A server that has the database to itself hears of each change as it makes it.
  if (store.shared) {
    const chore: Chore = {
      name: 'hear of revocations',
      everyMs: NOTICES_EVERY_MS,
      wakeBy: (wake) => store.wakeups.on('notice', wake),
      pass: () => notices.catchUp(),
    };
    const listening = repeat(chore, options.logger);
    cleanUp.defer(() => listening.stop());
  }
  const [apiKeys, tickets] = [new ApiKeys(store, tokens, access, notices), new Tickets(store)];
  return { tokens, signingKeys, notices, issuers, access, masterKey, apiKeys, tickets };
}
