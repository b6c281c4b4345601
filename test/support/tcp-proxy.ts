import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';

interface Link {
  ends: [Socket, Socket];
  isDead: boolean;
}

/** Stands between a client and the server at `target`, as a network that can fail. */
export class TcpProxy {
  /** `target`, with the proxy's port. */
  url = '';
  readonly #target: URL;
  readonly #server = createServer({ noDelay: true }, (socket) => this.#accept(socket));
  readonly #links = new Set<Link>();
  #state: 'open' | 'cut' | 'hung' = 'open';

  constructor(target: string) {
    this.#target = new URL(target);
  }

  async open() {
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    this.url = Object.assign(new URL(this.#target), { port: (this.#server.address() as AddressInfo).port }).href;
    return this;
  }

  get connections() {
    return this.#links.size;
  }

  /** Closes the connections that are open. New ones work. */
  drop() {
    for (const { ends } of this.#links) for (const end of ends) end.destroy();
  }

  /** Closes every connection, and each new one until `mend`. */
  cut() {
    this.#state = 'cut';
    this.drop();
  }

  /** Holds back everything until `mend`, and tells neither end. */
  hang() {
    this.#state = 'hung';
    for (const { ends } of this.#links) for (const end of ends) end.pause();
  }

  /** The connections that are open carry nothing ever again, and neither end is told. New ones work. */
  silence() {
    for (const link of this.#links) link.isDead = true;
  }

  mend() {
    this.#state = 'open';
    for (const { ends } of this.#links) for (const end of ends) end.resume();
  }

  async close() {
    this.cut();
    await once(this.#server.close(), 'close');
  }

  #accept(near: Socket) {
    if (this.#state === 'cut') return void near.destroy();
    const far = connect({ host: this.#target.hostname, port: Number(this.#target.port), noDelay: true });
    const link: Link = { ends: [near, far], isDead: false };
    this.#links.add(link);
    for (const [from, to] of [link.ends, link.ends.toReversed()] as Link['ends'][]) {
      from.on('data', (bytes) => link.isDead || to.write(bytes));
      from.on('error', () => {});
      from.on('close', () => {
        if (to.destroyed) this.#links.delete(link);
        else if (!link.isDead) to.destroySoon();
      });
      if (this.#state === 'hung') from.pause();
    }
  }
}
