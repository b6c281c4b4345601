import { setTimeout as sleep } from 'node:timers/promises';
import type { Replica } from '../support/replicas.ts';
import type { Cluster } from './cluster.ts';
import type { Strike } from './evidence.ts';
import type { Dice } from './plan.ts';

/** Past the lease. */
const LONG_MS = 7000;
const TAKEOVER_PATIENCE_MS = 40_000;

export interface Scene {
  cluster: Cluster;
  dice: Dice;
  /** Starts slow conversations at one replica, and resolves with their ids once they are accepted. */
  occupy(replica: Replica): Promise<string[]>;
}

export type Fault = (scene: Scene, victim: Replica) => Promise<Omit<Strike, 'fault' | 'atMs'>>;

/** Strikes a replica that has work, and says which runs it held at that moment. */
async function strikeBusy(scene: Scene, victim: Replica, strike: () => unknown) {
  const { cluster, dice } = scene;
  const ids = await scene.occupy(victim);
  const [holder] = await cluster.query(
    'select runner from conversations where id = any($1) and runner is not null',
    ids,
  );
  await sleep(dice.between(100, 1500));
  const struck = strike();
  const held = await cluster.query('select uid, epoch, runner from conversations where runner = $1', holder?.runner);
  await struck;
  return held;
}

/** Resolves with how many of these runs others have taken, once they have them all or never will. */
async function takeovers({ cluster }: Scene, held: { uid: string; epoch: string; runner: string }[]) {
  const deadline = Date.now() + TAKEOVER_PATIENCE_MS;
  for (;;) {
    const rows = await cluster.query(
      `select now.runner is not distinct from before.runner as stays, now.epoch > before.epoch as taken
       from json_to_recordset($1) before (uid text, epoch bigint, runner text) join conversations now using (uid)`,
      JSON.stringify(held),
    );
    if (Date.now() > deadline || !rows.some(({ stays }) => stays))
      return { held: held.length, takenOver: rows.filter(({ stays, taken }) => taken && !stays).length };
    await sleep(200);
  }
}

const outage = ({ dice }: Scene) => sleep(dice.chance(40) ? LONG_MS : dice.between(100, 2000));

export const REPLICA_FAULTS: Record<string, Fault> = {
  async kill(scene, victim) {
    const held = await strikeBusy(scene, victim, () => scene.cluster.stop(victim, 'SIGKILL'));
    return (await Promise.all([takeovers(scene, held), scene.cluster.start(victim)]))[0];
  },

  async terminate(scene, victim) {
    const held = await strikeBusy(scene, victim, () => scene.cluster.stop(victim, 'SIGTERM'));
    await scene.cluster.start(victim);
    return { held: held.length };
  },

  async freeze(scene, victim) {
    const taken = await takeovers(scene, await strikeBusy(scene, victim, () => victim.freeze()));
    // It wakes while some of its runs go on elsewhere, and after others have settled.
    await sleep(scene.dice.between(200, 1500));
    victim.thaw();
    return taken;
  },
};

export const NETWORK_FAULTS: Record<string, Fault> = {
  async 'cut database'(scene, { link }) {
    const { connections } = link;
    link.cut();
    await outage(scene);
    link.mend();
    return { connections };
  },

  /** A commit then arrives long after its sender has given up on it. */
  async 'stall database'(scene, { link }) {
    const { connections } = link;
    link.hang();
    await outage(scene);
    link.mend();
    return { connections };
  },

  /** Answers are lost, so that clients repeat what was already accepted. */
  async 'cut clients'({ cluster }) {
    const doors = [...cluster.doors.values()];
    const connections = doors.reduce((sum, door) => sum + door.connections, 0);
    for (let cuts = 0; cuts < 10; cuts++) {
      for (const door of doors) door.drop();
      await sleep(70);
    }
    return { connections };
  },

  async 'crash postgres'(scene) {
    const { postgres, replicas } = scene.cluster;
    const connections = replicas.all.reduce((sum, { link }) => sum + link.connections, 0);
    await postgres.crash();
    await outage(scene);
    await postgres.start();
    return { connections };
  },
};
