import type { Database } from '../dialects.ts';

export function bucket({ types, compactTable }: Database): string[] {
  const text = `${types.text} not null`;
  const integer = `${types.integer} not null`;
  return [
    `alter table blobs add column object ${types.text}`,
    `alter table blobs add column object_bytes ${types.integer}`,
    `create index blobs_by_size on blobs (octet_length(data))`,
    `create index blobs_moved on blobs (object) where object is not null`,
    `create table loose_objects (
      tenant ${text}, object ${text}, since ${integer}, uploading ${integer},
      primary key (tenant, object)) ${compactTable}`,
  ];
}
