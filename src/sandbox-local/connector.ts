import { realpath } from 'node:fs/promises';
import { resolve } from 'node:path';
import type { Connector } from '../connectors/connector.ts';
import { probeMachine, type Machine } from '../connectors/supervisor/machine.ts';
import { Supervisor } from '../connectors/supervisor/supervisor.ts';
import { hostConnector } from './host-connector.ts';
import { hostDial } from './host-dial.ts';
import { hostExec, LOCALE } from './host-exec.ts';
import { Registry } from './registry.ts';

export interface LocalOptions {
  /** Holds a folder for each workspace, and our records of them. Made when first needed. */
  root: string;
  /** Tells this installation's sandboxes from others under the same root. */
  installation: string;
  /** An existing folder that every workspace then is. It is never deleted, and our records stay under `root`. */
  folder?: string;
}

/** Runs commands as the server's own user, with no isolation. */
export function createLocalConnector({ root, installation, folder }: LocalOptions): Connector {
  const programs = process.env.PATH ?? '/usr/local/bin:/usr/bin:/bin';
  const raw = hostExec(programs);
  // Begun now, so that no first command waits for it. One that has failed is repeated, and then reported.
  let probed: Promise<Machine | undefined> = probeMachine(raw).catch(() => undefined);
  const connector = hostConnector({
    provider: 'local',
    registry: new Registry({ root, installation, provider: 'local', makesFolders: folder === undefined }),
    path: programs,
    faults: ({ network }) => ({ network: network !== 'all' && 'cannot restrict the network' }),
    async open(folders) {
      // A folder that is gone is reported on connecting, and must not keep its processes from being stopped.
      const path = folder === undefined ? folders.workspace : await realpath(folder).catch(() => resolve(folder));
      const machine = (await probed) ?? (await probeMachine(raw));
      probed = Promise.resolve(machine);
      const shell = new Supervisor({
        raw,
        machine,
        root: path,
        stateFolder: folders.state,
        defaultEnv: { HOME: folders.home, TMPDIR: folders.tmp, LANG: LOCALE },
      });
      return { workspace: { hostPath: path, root: path, scratch: folders.scratch }, shell, connectPort: hostDial };
    },
  });
  return { ...connector, startsWithFiles: folder !== undefined };
}
