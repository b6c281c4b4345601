// Preloaded into a server, this notes how many pages each SQLite statement reads when nothing is cached.
import { appendFileSync, readFileSync } from 'node:fs';
import { DatabaseSync } from 'node:sqlite';

const PAGE_BYTES = 4096;
const bytesRead = () => Number(/rchar: (\d+)/.exec(readFileSync('/proc/thread-self/io', 'utf8'))[1]);
// oxlint-disable-next-line typescript/unbound-method
const { prepare } = DatabaseSync.prototype;

DatabaseSync.prototype.prepare = function (text) {
  const statement = prepare.call(this, text);
  for (const method of ['all', 'run']) {
    const execute = statement[method].bind(statement);
    statement[method] = (...values) => {
      if (!/^\s*(select|insert|update|delete|with)/.test(text)) return execute(...values);
      const steps = prepare.call(this, `explain query plan ${text}`).all(...values);
      this.exec('pragma shrink_memory');
      const before = bytesRead();
      const result = execute(...values);
      const read = Math.floor((bytesRead() - before) / PAGE_BYTES);
      const plan = steps.map(({ detail }) => detail);
      appendFileSync(process.env.TEST_STATEMENTS_FILE, `${JSON.stringify({ text, plan, read })}\n`);
      return result;
    };
  }
  return statement;
};
