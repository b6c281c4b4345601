// All that the checker is given: plain data, with nothing of the server's code in it.

/** One reply of the model. With a `mark`, it runs a command that appends that to the file `effects`. */
export interface PlannedStep {
  text: string;
  mark?: string;
}

/** As it came over the wire. */
// oxlint-disable-next-line typescript/no-explicit-any
export type WireObject = Record<string, any>;

export interface Sent {
  key: string;
  steps: PlannedStep[];
  /** The submission's id in each 202 for this key. */
  receipts: string[];
  /** Whether an abort had been sent to the conversation by the time a client saw this one settle. */
  mayBeAborted: boolean;
}

export interface ChatEvidence {
  id: string;
  provider: string;
  sent: Sent[];
  /** What each client that followed it was shown, over all its connections. */
  streams: WireObject[][];
  /** The chunks and the settlements, read from the tables with plain SQL. */
  log: WireObject[];
  settlementRows: WireObject[];
  /** The server's answer to a request for the history, at the end. */
  history: { messages: WireObject[]; settlements: WireObject[] };
  /** The lines of the file `effects`. */
  effects: string[];
}

export interface Strike {
  fault: string;
  atMs: number;
  /** Runs that the replica held when it was struck, and those of them that others took while it was away. */
  held?: number;
  takenOver?: number;
  /** Connections that were open when it struck. */
  connections?: number;
}

export interface Evidence {
  /** How many submissions the run was to reach. */
  wanted: number;
  chats: ChatEvidence[];
  strikes: Strike[];
  /** How often a request was refused with each status. `none` counts those that got no answer. */
  answers: Record<string, number>;
  /** Replicas that ended without being told to, or badly after SIGTERM. */
  crashes: string[];
  /** What was still there when it should have been gone. */
  leftovers: string[];
}
