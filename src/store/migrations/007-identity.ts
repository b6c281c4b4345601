import type { Database } from '../dialects.ts';

export function identity({ types, compactTable }: Database): string[] {
  const text = `${types.text} not null`;
  const integer = `${types.integer} not null`;
  return [
    `create table notices (seq ${integer} primary key, topic ${text})`,
    `create table revocations (
      tenant ${text}, subject ${text}, up_to ${integer}, expires_at ${types.integer},
      primary key (tenant, subject)) ${compactTable}`,
    `create index revocations_expiring on revocations (tenant, expires_at) where expires_at is not null`,
    `create table api_keys (
      tenant ${text}, id ${text}, name ${text}, hash ${text}, hint ${text}, scopes ${text}, created_by ${text},
      created_at ${integer}, expires_at ${integer}, last_used_at ${types.integer},
      primary key (tenant, id))`,
    `create unique index api_keys_by_hash on api_keys (hash)`,
    `create table issuers (name ${text} primary key, iss ${text}, trust ${text}, updated_at ${integer})`,
    `create index issuers_by_iss on issuers (iss)`,
    `create table issuer_bindings (
      tenant ${text}, issuer ${text}, claim ${text}, id ${text},
      primary key (tenant, issuer)) ${compactTable}`,
    `create unique index issuer_bindings_by_claim on issuer_bindings (issuer, claim)`,
    `alter table tickets add column tenant ${text} default ''`,
    `alter table runners add column master_keys ${types.text}`,
  ];
}
