/**
 * What all the migrations make of an empty SQLite database, as one script. The bundle has it filled in. That spares
 * each `bulkhead run` the steps between, since SQLite reads its whole schema again after every `alter table`.
 */
export const SQLITE_SCHEMA: string | undefined = undefined;
