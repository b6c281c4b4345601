import { once } from 'node:events';
import type { Duplex } from 'node:stream';
import { createWebSocketStream, WebSocket } from 'ws';
import { until } from '../../platform/until.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import { answer } from '../remote/ask.ts';
import type { PortUrl } from '../remote/driver.ts';
import type { Link } from '../remote/link.ts';
import type { Image } from '../remote/session.ts';
import { GATE_HEADER, GATE_PORT, GATE_SCRIPT } from './gate-script.ts';

/** Keeps a vendor's proxy from dropping a quiet connection. */
const HEARTBEAT_MS = 25_000;
const MAX_FRAME_BYTES = 1024 * 1024;

const START = `
perl -e1 2> /dev/null || { printf unfit; exit; }
exec perl - "$1" <<'PERL'
${GATE_SCRIPT}
PERL`;

interface Gate extends PortUrl {
  secret: string;
}

/** By image, of which each session with a sandbox has its own. */
const gates = new WeakMap<Image, Promise<Gate>>();

/** The secret comes first, so that the gate has its port by the time that anyone can reach it. */
async function openGate(link: Link): Promise<Gate> {
  const secret = String(await answer(link, { script: START, args: [`${link.image.state}/..`], path: '' }, 100));
  if (!/^[\da-f]{64}$/.test(secret)) {
    const fault =
      secret === 'taken' ? `port ${GATE_PORT}, which a program in the sandbox has taken` : 'perl in the image';
    throw new BulkheadError('sandbox_error', `Previews need ${fault}.`);
  }
  const call = { ms: link.timing.quickMs };
  return { secret, ...(await link.call((channel, signal) => channel.portUrl!(GATE_PORT, signal), call)) };
}

async function enter({ url, headers, secret }: Gate, port: number, signal: AbortSignal): Promise<Duplex> {
  const ws = new WebSocket(url, {
    headers: { ...headers, [GATE_HEADER]: `${secret} ${port}` },
    perMessageDeflate: false,
    maxPayload: MAX_FRAME_BYTES,
  });
  const stream = createWebSocketStream(ws).on('error', () => {});
  try {
    await once(ws, 'open', { signal });
  } catch (error) {
    stream.destroy();
    throw error;
  }
  const heartbeat = setInterval(() => ws.pong(), HEARTBEAT_MS).unref();
  ws.once('close', () => clearInterval(heartbeat));
  return stream;
}

/** A relay to a port, through the vendor's URL for the gate. */
export async function relayByGate(link: Link, port: number, signal: AbortSignal): Promise<Duplex> {
  const { image } = link;
  for (let isRepeat = false; ; isRepeat = true) {
    const gate = gates.get(image) ?? openGate(link);
    gates.set(image, gate);
    try {
      return await enter(await until(gate, signal), port, signal);
    } catch (error) {
      signal.throwIfAborted();
      // A command may have killed the gate, and a vendor's token can run out.
      if (gates.get(image) === gate) gates.delete(image);
      if (error instanceof BulkheadError) throw error;
      if (!isRepeat) continue;
      // Not the whole message, which can hold the vendor's URL.
      const { code, message } = error as NodeJS.ErrnoException;
      const why = code ?? /response: (\d+)$/.exec(message)?.[1] ?? 'no WebSocket';
      throw new BulkheadError('sandbox_error', `The vendor's proxy did not let a preview through (${why}).`);
    }
  }
}
