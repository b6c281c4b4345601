import { existsSync } from 'node:fs';
import { z } from 'zod';
import { readConfig } from '../control-plane/config.ts';
import { openInstallation, sqlitePath } from '../control-plane/installation.ts';
import { createLogger } from '../platform/logger.ts';
import { validate } from '../protocol/common.ts';
import { BulkheadError } from '../protocol/errors.ts';
import { SCOPES } from '../protocol/scopes.ts';
import { Audit } from '../tenants/audit.ts';
import { tenantNotFound } from '../tenants/tenants.ts';
import { parseDuration } from './duration.ts';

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
  const scopes = validate(
    z.array(z.enum(SCOPES)).optional(),
    scope?.flatMap((names) => names.split(/[\s,]+/)),
    '--scope',
  );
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
    if (tenant !== undefined && !(await store.tenants.get(tenant))) throw tenantNotFound(tenant);
    const minted = await tokens.mint(tenant === undefined ? { admin: true } : { tenant, scopes }, ttlMs);
    const { tokenId: target, expiresAt } = await tokens.verify(minted);
    const made = { action: 'token.create', target, details: { admin, scopes, expiresAt } };
    await new Audit(store, logger).record(
      { ...made, tenant, actor: { system: 'command-line' }, byOperator: true },
      () => console.log(minted),
    );
  } finally {
    await store.close();
  }
}
