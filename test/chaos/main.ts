// `npm run chaos`. docs/chaos.md has the method.
import { randomInt } from 'node:crypto';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Command, InvalidArgumentError } from 'commander';
import { canEmulate } from '../emulators/shared/machine.ts';
import { failedChecks, judge } from './checker.ts';
import { runChaos } from './run.ts';

const FINDINGS_SHOWN = 5;
const SUBMISSIONS_PER_ROUND = 500;

function whole(text: string) {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError('It must be a whole number.');
  return Number(text);
}

const command = new Command('npm run chaos --')
  .option('--seed <number>', 'decides the messages and the faults', whole, randomInt(1e9))
  .option('--submissions <number>', 'at least this many', whole, 2000)
  .option('--unfenced', 'take the fencing out, to see the checker fail')
  .parse();
const { seed, submissions, unfenced } = command.opts<{ seed: number; submissions: number; unfenced?: true }>();
if (process.platform !== 'linux') command.error('This needs Linux, for /proc.');

// So that the replicas are ended too.
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(130));

console.log(`Seed ${seed}`);
const { logs, ...evidence } = await runChaos({
  seed,
  submissions,
  rounds: Math.max(1, submissions / SUBMISSIONS_PER_ROUND),
  clients: 24,
  fenced: !unfenced,
  realProviders: canEmulate ? ['local', 'e2b'] : ['local'],
  onStrike({ fault, atMs, ...figures }, accepted) {
    console.log(`${Math.round(atMs / 1000)} s: ${fault} ${JSON.stringify(figures)}, ${accepted} accepted so far`);
  },
});

const tally = (names: string[]) =>
  Object.entries(Object.groupBy(names, (name) => name))
    .map(([name, all]) => `${all!.length} ${name}`)
    .join(', ');
const { chats, strikes, answers } = evidence;
const accepted = chats.flatMap(({ sent }) => sent).length;
console.log(`
Submissions: ${accepted} in ${chats.length} conversations; ${tally(chats.flatMap(({ log }) => log.flatMap(({ outcome }) => outcome ?? [])))}
Effects:     ${tally(chats.flatMap(({ provider, effects }) => effects.map(() => `on ${provider}`)))}
Faults:      ${tally(strikes.map(({ fault }) => fault))}
Takeovers:   ${strikes.reduce((sum, { takenOver = 0 }) => sum + takenOver, 0)} from killed and frozen replicas
Repeated:    ${answers[503] ?? 0} requests after a 503, and ${answers.none ?? 0} after no answer
`);

const verdict = judge(evidence);
for (const [check, findings] of Object.entries(verdict)) {
  console.log(findings.length === 0 ? `ok      ${check}` : `FAILED  ${check}: ${findings.length} findings`);
  for (const finding of findings.slice(0, FINDINGS_SHOWN)) console.log(`          ${finding}`);
}
if (Object.keys(failedChecks(verdict)).length > 0) {
  const folder = mkdtempSync(join(tmpdir(), 'bulkhead-chaos-'));
  writeFileSync(join(folder, 'evidence.json'), JSON.stringify({ seed, verdict, ...evidence }));
  writeFileSync(join(folder, 'replicas.log'), logs);
  console.log(`\nThe evidence and the replicas' logs are in ${folder}`);
  process.exitCode = 1;
}
