import { grep } from '../../connectors/search/grep.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import { WorkingTree } from '../../store/trees/working-tree.ts';
import { curlCommand } from '../curl/command.ts';
import { gitCommand } from '../git/command.ts';
import type { ExecJob, FromChild, GrepJob } from '../jobs/messages.ts';
import { runScript } from '../shell/run-script.ts';
import { TreeSource } from '../tree-source.ts';
import { Output } from './output.ts';
import { RemoteFiles } from './remote-files.ts';
import { RemoteNetwork } from './remote-network.ts';
import { Sketches } from './search-index.ts';
import { TreeFs } from './tree-fs.ts';

/** A child serves one tenant, whose searches share these. */
const sketches = new Sketches();

/** One command or search, as a child runs it. */
export class Job {
  readonly files: RemoteFiles;
  readonly network: RemoteNetwork;
  readonly #job: ExecJob | GrepJob;
  readonly #send: (message: FromChild) => void;
  readonly #stop = new AbortController();

  constructor(job: ExecJob | GrepJob, send: (message: FromChild) => void) {
    this.#job = job;
    this.#send = (message) => {
      send(message);
      // Now the server is at work: on a search's next files, or on its result.
      sketches.catchUp();
    };
    this.files = new RemoteFiles(this.#send, job.kind);
    this.network = new RemoteNetwork(send);
  }

  stop(): void {
    this.#stop.abort();
  }

  /** Rejects only on a fault of our own, which is to end the child. */
  async run(): Promise<void> {
    const job = this.#job;
    try {
      const tree = await WorkingTree.open(this.files.store, job.root);
      if (job.kind === 'exec') await this.#exec(tree, job);
      else this.#send({ kind: 'found', ...(await grep(new TreeSource(tree, sketches), job.query)) });
    } catch (error) {
      if (!(error instanceof BulkheadError)) throw error;
      this.#send({ kind: 'refused', type: error.type, message: error.message });
    }
  }

  async #exec(tree: WorkingTree, job: ExecJob): Promise<void> {
    const output = new Output((stream, bytes) => this.#send({ kind: 'output', stream, bytes }));
    const { exitCode } = await runScript({
      ...job,
      fs: new TreeFs(tree),
      commands: [gitCommand(tree), curlCommand(this.network)],
      signal: this.#stop.signal,
      onOutput: (stream, bytes) => output.write(stream, bytes),
      onRest: (resting) => this.#send({ kind: 'resting', resting }),
    });
    output.flush();
    this.#send({ kind: 'ended', exitCode, tree: await tree.save(), ...this.files.rest() });
  }
}
