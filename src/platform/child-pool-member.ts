import { GuardedChild, type ChildProgram } from './child-pool-process.ts';

/** A child, with what its pool knows about it. */
export class Member {
  readonly child: GuardedChild;
  /** Undefined for a spare. Never changes once set. */
  key: string | undefined;
  state: 'starting' | 'idle' | 'busy' = 'starting';
  /** When it entered that state. */
  since = performance.now();
  /** When its key could first use it. */
  readyAt = Infinity;
  /** The jobs that it holds, and how many of them do not rest. */
  jobs = 0;
  working = 0;
  /** Takes no more jobs, and is killed after its last. */
  condemned = false;
  #isLatestBrief = false;

  constructor(program: ChildProgram, key: string | undefined) {
    this.child = new GuardedChild(program);
    this.key = key;
    this.child.keepParentAlive(false);
  }

  /** Whether it is at a job that is expected to end soon. */
  get isSoonFree(): boolean {
    return this.state === 'busy' && this.#isLatestBrief;
  }

  /** Whether it could take a job beside those that it has. */
  get isResting(): boolean {
    return this.state === 'busy' && this.working === 0 && !this.condemned && !this.child.killed;
  }

  /** Rejects if the child does not come up. */
  async start(): Promise<void> {
    await this.child.receive();
    this.becomeIdle();
    this.readyAt = this.since;
  }

  takeJob(brief: boolean): void {
    this.#isLatestBrief = brief;
    this.jobs++;
    this.working++;
    this.#enter('busy');
  }

  becomeIdle(): void {
    this.#enter('idle');
  }

  /** Resolves once the process is gone. */
  end(): Promise<void> {
    this.child.keepParentAlive(true);
    this.child.kill();
    return this.child.closed;
  }

  #enter(state: Member['state']): void {
    this.state = state;
    this.since = performance.now();
  }
}
