import type { Database } from '../dialects.ts';

export function replicas({ types, kind }: Database): string[] {
  const columns = {
    runners: ['disk'],
    conversations: ['disk'],
    workspaces: ['disk', 'step_holder', 'step_next', 'write_holder', 'write_next'],
  };
  // Notices are rare, and so can afford a NOTIFY in their own transaction, whichever program posts them.
  const announceNotices = [
    `create function announce_notice() returns trigger language plpgsql as $$ begin
      perform pg_notify('bulkhead', E'\\nnotice');
      return null;
    end $$`,
    'create trigger announces after insert on notices for each statement execute function announce_notice()',
  ];
  return [
    ...Object.entries(columns).flatMap(([table, names]) =>
      names.map((name) => `alter table ${table} add column ${name} ${types.text}`),
    ),
    ...(kind === 'postgres' ? announceNotices : []),
  ];
}
