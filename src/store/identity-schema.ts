export interface IdentityTables {
  /** The newest changes to who may come in, numbered without gaps in the order of their commits. */
  notices: { seq: number; topic: string };
  /** Ends the tokens of `subject` that were issued up to a time. The tenant of an admin's is empty. */
  revocations: { tenant: string; subject: string; up_to: number; expires_at: number | null };
  api_keys: {
    tenant: string;
    id: string;
    name: string;
    hash: string;
    hint: string;
    scopes: string;
    created_by: string;
    created_at: number;
    expires_at: number;
    last_used_at: number | null;
  };
  issuers: { name: string; iss: string; trust: string; updated_at: number };
  /** `id` lasts for as long as the issuer speaks for this tenant on the same terms. */
  issuer_bindings: { tenant: string; issuer: string; claim: string; id: string };
}
