export const quoted = (word: string): string => `'${word.replaceAll("'", `'\\''`)}'`;

export const shellWords = (words: string[]): string => words.map(quoted).join(' ');

/** In a shell of its own, so that neither its syntax, nor an `exit` or a `cd`, reaches what follows. */
export const inSubshell = (command: string): string => `(eval ${quoted(command)})`;
