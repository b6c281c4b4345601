import type { Database } from '../dialects.ts';

/** The outbox, and the reviews and GitHub installations that are its first users. */
export function outbox({ types }: Database): string[] {
  const text = `${types.text} not null`;
  const integer = `${types.integer} not null`;
  return [
    `create table jobs (
      tenant ${text}, kind ${text}, key ${text}, lane ${types.text}, seq ${integer}, state ${text}, due_at ${integer},
      runner ${types.text}, epoch ${integer}, cancel_wanted ${integer}, failures ${integer},
      created_at ${integer}, ended_at ${types.integer}, attempts ${text}, payload ${text},
      primary key (tenant, kind, key))`,
    `create index jobs_due on jobs (tenant, kind, due_at) where ended_at is null`,
    `create index jobs_in_lane on jobs (tenant, lane, seq, kind, key) where ended_at is null`,
    `create unique index jobs_running on jobs (tenant, lane) where runner is not null`,
    `create index jobs_ended on jobs (ended_at) where ended_at is not null`,

    `create table reviews (
      tenant ${text}, id ${text}, state ${text}, subject ${types.text}, head ${types.text}, released ${integer},
      idempotency_key ${types.text}, fingerprint ${types.text}, created_at ${integer}, updated_at ${integer},
      request ${text}, error ${types.text}, conversations ${text}, report ${types.text}, pinned ${types.text},
      primary key (tenant, id))`,
    `create unique index reviews_by_key on reviews (tenant, idempotency_key) where idempotency_key is not null`,
    `create index reviews_unreleased on reviews (tenant, subject) where released = 0`,

    `create table github_installations (
      tenant ${text}, id ${integer} unique, account ${text}, bound_by ${text}, settings ${text}, suspended ${integer},
      created_at ${integer},
      primary key (tenant, id))`,
  ];
}
