import { LRUCache } from 'lru-cache';
import { grep } from '../../connectors/search/grep.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import { BLOB_OVERHEAD_BYTES } from '../../store/trees/staged-blobs.ts';
import { WorkingTree } from '../../store/trees/working-tree.ts';
import { curlCommand } from '../curl/command.ts';
import { gitCommand } from '../git/command.ts';
import type { ExecJob, FromChild, GrepJob } from '../jobs/messages.ts';
import { runScript } from '../shell/run-script.ts';
import { TreeSource, type Sketches } from '../tree-source.ts';
import { Output } from './output.ts';
import { RemoteFiles } from './remote-files.ts';
import { RemoteNetwork } from './remote-network.ts';
import { TreeFs } from './tree-fs.ts';

/** Enough for about 250 MB of text. A child serves one tenant, whose searches share these. */
const sketches: Sketches = new LRUCache({
  maxSize: 64 * 1024 * 1024,
  sizeCalculation: (sketch) => sketch.length + BLOB_OVERHEAD_BYTES,
});

/** One command or search, as a child runs it. */
export class Job {
  readonly files: RemoteFiles;
  readonly network: RemoteNetwork;
  readonly #send: (message: FromChild) => void;
  readonly #stop = new AbortController();

  constructor(send: (message: FromChild) => void) {
    this.#send = send;
    this.files = new RemoteFiles(send);
    this.network = new RemoteNetwork(send);
  }

  stop(): void {
    this.#stop.abort();
  }

  /** Rejects only on a fault of our own, which is to end the child. */
  async run(job: ExecJob | GrepJob): Promise<void> {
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
