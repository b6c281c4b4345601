import { scrubModelEnvironment } from '../agent/models/catalog.ts';
import { examine, type Finding } from '../control-plane/doctor/index.ts';
import { BulkheadError } from '../protocol/errors.ts';
import { EXIT_CODES, toJson } from './output.ts';
import { inert, interruption } from './terminal.ts';

export interface DoctorOptions {
  dataDir?: string;
  model?: string;
  provider?: string;
  tenant?: string;
  json?: boolean;
}

const row = (status: string, check: string, text: string): string =>
  inert(`${status.padEnd(7)} ${check.padEnd(18)} ${text.replaceAll(/\s*\n\s*/g, ' ')}`);

function print({ check, status, message, fix }: Finding): void {
  console.log(row(status === 'fault' ? 'FAULT' : status, check, message));
  if (fix) console.log(row('', '', `Fix: ${fix}`));
}

export async function doctor({ json, ...options }: DoctorOptions): Promise<void> {
  if (options.tenant !== undefined && options.provider === undefined && options.model === undefined) {
    throw new BulkheadError('invalid_request', '--tenant says whose keys to try, so it needs --provider or --model.');
  }
  const env = { ...process.env };
  scrubModelEnvironment(process.env);
  const signal = interruption();
  signal.addEventListener('abort', () => console.error('Cleaning up. A second Ctrl-C can leave a sandbox behind.'));

  const findings: Finding[] = [];
  await examine({
    ...options,
    env,
    signal,
    onFinding(finding) {
      findings.push(finding);
      if (!json) print(finding);
    },
  });
  const faults = findings.filter(({ status }) => status === 'fault').length;
  if (json) console.log(toJson({ ok: faults === 0 && !signal.aborted, findings }));
  else if (!signal.aborted) console.log(`\n${faults || 'No'} ${faults === 1 ? 'fault' : 'faults'}.`);
  process.exitCode = signal.aborted ? EXIT_CODES.interrupted : faults > 0 ? 1 : 0;
}
