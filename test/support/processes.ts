import { readdirSync, readFileSync } from 'node:fs';

const TICK_MS = 10;

export interface Process {
  pid: number;
  parent: number;
  /** With the pid, tells it from a later process. */
  startedAt: string;
  command: string;
  /** With that of its children that have ended. */
  cpuMs: number;
}

/** Those that run on this machine, without zombies. */
export function listProcesses(): Process[] {
  return readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    .flatMap((pid) => {
      try {
        const [state, parent, ...rest] = readFileSync(`/proc/${pid}/stat`, 'utf8')
          .replace(/^.*\) /s, '')
          .split(' ');
        const command = readFileSync(`/proc/${pid}/cmdline`, 'utf8').replaceAll('\0', ' ');
        const cpuMs = rest.slice(9, 13).reduce((sum, ticks) => sum + Number(ticks) * TICK_MS, 0);
        return state === 'Z' ? [] : { pid: Number(pid), parent: Number(parent), startedAt: rest[17]!, command, cpuMs };
      } catch {
        return [];
      }
    });
}

export function descendantsOf(pid: number, all = listProcesses()): Process[] {
  return all.filter(({ parent }) => parent === pid).flatMap((child) => [child, ...descendantsOf(child.pid, all)]);
}

/** Of a process and all that it has started. */
export function cpuMsOf(pid: number, all = listProcesses()): number {
  const family = [...all.filter((process) => process.pid === pid), ...descendantsOf(pid, all)];
  return family.reduce((sum, { cpuMs }) => sum + cpuMs, 0);
}
