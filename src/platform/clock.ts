/** Hosts whose clocks are kept in step differ by less, and are left alone. */
const TOLERANCE_MS = 50;

let offsetMs = 0;

/** The time by the database's clock. Use it for every time that is stored, or compared with a stored one. */
export const clock = {
  now: (): number => Date.now() + offsetMs,

  /** `read` asks the database for the time. A slow answer proves little, and so moves the clock only as far as it must. */
  async follow(read: () => Promise<number>): Promise<void> {
    const askedAt = Date.now();
    const told = await read();
    const [least, most] = [told - Date.now(), told - askedAt];
    if (offsetMs < least - TOLERANCE_MS || offsetMs > most + TOLERANCE_MS)
      offsetMs = Math.min(Math.max(offsetMs, least), most);
  },
};
