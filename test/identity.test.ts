import { afterAll, beforeAll, describe } from 'vitest';
import { delegationCases } from './identity/delegation.ts';
import { issuerCases } from './identity/issuers.ts';
import { keyCases } from './identity/keys.ts';
import { revocationCases } from './identity/revocation.ts';
import { describeDatabases, TestServer, useServer } from './support/server.ts';
import { gatedWorkflow } from './support/sockets.ts';

describeDatabases('identity', (database) => {
  const server: TestServer = useServer(() => ({
    database,
    env: { ...gatedWorkflow(server), BULKHEAD_ALLOW_PRIVATE_HOSTS: '127.0.0.1' },
  }));
  /** Where a change has to show: on Postgres, a replica that did not make it. */
  const other = database === 'postgres' ? new TestServer() : server;
  if (other !== server) {
    beforeAll(() => other.open({ env: server.env }));
    afterAll(() => other.close());
  }

  describe('API keys', () => keyCases(server));
  describe('delegated tokens', () => delegationCases(server));
  describe('outside issuers', () => issuerCases(server, other));
  describe('revocation', () => revocationCases(server, other));
});
