import type { Database } from '../dialects.ts';

export function owners({ types, compactTable }: Database): string[] {
  const text = `${types.text} not null`;
  return [
    `alter table conversations add column owner ${types.text}`,
    `alter table conversations add column labels ${text} default '{}'`,
    `create index conversations_by_owner on conversations (tenant, owner, uid) where owner is not null`,
    `create table conversation_labels (
      tenant ${text}, conversation ${text}, name ${text}, value ${text},
      primary key (tenant, conversation, name)) ${compactTable}`,
    `create index conversations_by_label on conversation_labels (tenant, name, value, conversation)`,
    `alter table workspaces add column owner ${types.text}`,
    `create index workspaces_by_owner on workspaces (tenant, owner, id) where owner is not null`,
    `alter table snapshots add column owner ${types.text}`,
    `create index snapshots_by_owner on snapshots (tenant, owner, id) where owner is not null`,
  ];
}
