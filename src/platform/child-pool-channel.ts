import { writeSync } from 'node:fs';
import { Socket } from 'node:net';
import { DefaultSerializer, deserialize } from 'node:v8';

// Node's own IPC takes messages of any size and throws in the parent on a malformed one, so the pool frames its own.

export const TO_CHILD_FD = 3;
export const TO_PARENT_FD = 4;
const HEADER_BYTES = 4;
const READ_BYTES = 256 * 1024;

export function encodeMessage(message: unknown): Buffer {
  const serializer = new DefaultSerializer();
  // Room for the length, which saves a copy of the whole message.
  serializer.writeRawBytes(new Uint8Array(HEADER_BYTES));
  serializer.writeHeader();
  serializer.writeValue(message);
  const frame = serializer.releaseBuffer();
  frame.writeUInt32BE(frame.length - HEADER_BYTES);
  return frame;
}

/**
 * Returns a function that takes a stream's bytes, cut anywhere, and keeps no hold of them. It throws if a message is
 * malformed or longer than `maxBytes`.
 */
export function messageReader(maxBytes: number, onMessage: (message: unknown) => void): (bytes: Buffer) => void {
  const header = Buffer.alloc(HEADER_BYTES);
  let target = header;
  let filled = 0;
  return (bytes) => {
    for (let at = 0; at < bytes.length;) {
      const copied = bytes.copy(target, filled, at);
      at += copied;
      if ((filled += copied) < target.length) return;
      filled = 0;
      if (target === header) {
        const length = header.readUInt32BE();
        if (length > maxBytes) throw new Error(`A message of ${length} bytes is too long.`);
        target = Buffer.allocUnsafe(length);
      } else {
        const body = target;
        target = header;
        onMessage(deserialize(body));
      }
    }
  };
}

/**
 * Called once by a child's entry file, when it is ready for jobs. The function it returns sends a message and blocks
 * until the message has left the process, so that a child that goes on to spin or is killed has lost nothing.
 *
 * @example const send = connectToParent<number, number>((n) => send(n + 1));
 */
export function connectToParent<In, Out>(onMessage: (message: In) => void): (message: Out) => void {
  const read = messageReader(Infinity, (message) => onMessage(message as In));
  const buffer = Buffer.allocUnsafe(READ_BYTES);
  const onread = { buffer, callback: (length: number) => (read(buffer.subarray(0, length)), true) };
  const input = new Socket({ fd: TO_CHILD_FD, writable: false, onread });
  input.on('close', () => process.exit());

  const send = (message: unknown): void => {
    const frame = encodeMessage(message);
    for (let sent = 0; sent < frame.length;) sent += writeSync(TO_PARENT_FD, frame, sent);
  };
  send('ready');
  return send;
}
