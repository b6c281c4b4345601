import type { Grant, Tokens } from '../auth/tokens.ts';
import type { Audit } from '../tenants/audit.ts';

/** A token for a command to print. It is returned only once the audit log has it. */
export async function recordedToken(
  { tokens, audit }: { tokens: Tokens; audit: Audit },
  grant: Grant,
  ttlMs: number,
): Promise<string> {
  const { token, tokenId: target, scopes, expiresAt } = await tokens.issue(grant, Date.now() + ttlMs);
  const tenant = 'tenant' in grant ? grant.tenant : undefined;
  const made = {
    action: 'token.create',
    tenant,
    target,
    details: tenant ? { scopes, expiresAt } : { admin: true, expiresAt },
  };
  return audit.record({ ...made, actor: { system: 'command-line' }, byOperator: true }, () => token);
}
