import { existsSync } from 'node:fs';
import { readConfig } from '../control-plane/config.ts';
import { openInstallation, sqlitePath } from '../control-plane/installation.ts';
import { createLogger } from '../platform/logger.ts';
import { BulkheadError } from '../protocol/errors.ts';
import { Audit } from '../tenants/audit.ts';
import { parseDuration } from './duration.ts';
import { parseScopes } from './identity/grant.ts';
import { recordedToken } from './recorded-token.ts';

export interface TokenOptions {
  dataDir?: string;
  admin?: boolean;
  tenant?: string;
  scope?: string[];
  ttl: string;
}

export async function token({ dataDir, admin, tenant, scope, ttl }: TokenOptions): Promise<void> {
  if (!admin && tenant === undefined)
    throw new BulkheadError('invalid_request', 'Say whom the token is for: --admin, or --tenant ID.');
  const scopes = parseScopes(scope);
  const ttlMs = parseDuration(ttl, '--ttl');
  const config = readConfig(process.env, { dataDir });
  const isThere = config.databaseUrl
    ? config.masterKey || existsSync(config.dataDir)
    : existsSync(sqlitePath(config.dataDir));
  if (!isThere) {
    throw new BulkheadError('invalid_request', `${config.dataDir} holds no Bulkhead data.`, {
      details: 'Start the server first, and give this command the same --data-dir and settings.',
    });
  }

  const logger = createLogger('error');
  const { store, tokens } = await openInstallation(config, logger);
  try {
    const grant = tenant === undefined ? ({ admin: true } as const) : { tenant, scopes };
    console.log(await recordedToken({ tokens, audit: new Audit(store, logger) }, grant, ttlMs));
  } finally {
    await store.close();
  }
}
