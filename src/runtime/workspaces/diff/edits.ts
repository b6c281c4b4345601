import { diffArrays } from 'diff';
import type { Pacer } from '../../../platform/pacer.ts';
import { lineKey } from './contents.ts';

// The search for the shortest edit cannot pause, and costs the lines times the edits. Past these it is given up.
const MAX_EDITS = 256;
const MAX_SEARCH_LINES = 10_000;

/** The old lines from `oldStart` up to `oldEnd` give way to the new ones from `newStart` up to `newEnd`. */
export interface Edit {
  oldStart: number;
  oldEnd: number;
  newStart: number;
  newEnd: number;
}

/**
 * The edits between two texts, in order. Lines that occur once in each cut the texts into stretches, as in a patience
 * diff. Each stretch gets its shortest edit if that is found soon, and is otherwise replaced whole.
 */
export async function findEdits(before: string[], after: string[], pacer: Pacer): Promise<Edit[]> {
  const whole = { oldStart: 0, oldEnd: before.length, newStart: 0, newEnd: after.length };
  if (before.length === 0 || after.length === 0) return before.length + after.length > 0 ? [whole] : [];
  const ids = new Map<string, number>();
  const old = await numbered(before, ids, pacer);
  const now = await numbered(after, ids, pacer);
  const edits: Edit[] = [];
  const middle = trimmed(old, now, whole);
  const anchors = await anchorsIn(old, now, middle, ids.size, pacer);
  anchors.push([middle.oldEnd, middle.newEnd]);
  let { oldStart, newStart } = middle;
  for (const [oldAt, newAt] of anchors) {
    if (pacer.due) await pacer.pause();
    edits.push(...editsIn(old, now, trimmed(old, now, { oldStart, oldEnd: oldAt, newStart, newEnd: newAt })));
    oldStart = oldAt + 1;
    newStart = newAt + 1;
  }
  return edits;
}

async function numbered(lines: string[], ids: Map<string, number>, pacer: Pacer): Promise<number[]> {
  const numbers: number[] = [];
  for (const line of lines) {
    if (pacer.due) await pacer.pause();
    const key = lineKey(line);
    if (!ids.has(key)) ids.set(key, ids.size);
    numbers.push(ids.get(key)!);
  }
  return numbers;
}

function trimmed(old: number[], now: number[], stretch: Edit): Edit {
  const rest = { ...stretch };
  const hasBoth = (): boolean => rest.oldStart < rest.oldEnd && rest.newStart < rest.newEnd;
  for (; hasBoth() && old[rest.oldStart] === now[rest.newStart]; rest.newStart++) rest.oldStart++;
  for (; hasBoth() && old[rest.oldEnd - 1] === now[rest.newEnd - 1]; rest.newEnd--) rest.oldEnd--;
  return rest;
}

/** For each id, where it is if it is there just once, and otherwise a negative number. */
function onlyPlaces(lines: number[], start: number, end: number, idCount: number): Int32Array {
  const places = new Int32Array(idCount).fill(-1);
  for (let at = start; at < end; at++) places[lines[at]!] = places[lines[at]!] === -1 ? at : -2;
  return places;
}

/** The longest run of lines that each side has once, and that both have in the same order. */
async function anchorsIn(old: number[], now: number[], stretch: Edit, idCount: number, pacer: Pacer) {
  const inOld = onlyPlaces(old, stretch.oldStart, stretch.oldEnd, idCount);
  const inNew = onlyPlaces(now, stretch.newStart, stretch.newEnd, idCount);
  const newPlace = (oldAt: number): number => inNew[old[oldAt]!]!;
  // For each length, the last line of the run that ends earliest in the new text.
  const ends: number[] = [];
  const previous = new Int32Array(old.length);
  for (let at = stretch.oldStart; at < stretch.oldEnd; at++) {
    if (pacer.due) await pacer.pause();
    if (inOld[old[at]!]! < 0 || newPlace(at) < 0) continue;
    let low = 0;
    for (let high = ends.length; low < high;) {
      const middle = (low + high) >> 1;
      if (newPlace(ends[middle]!) < newPlace(at)) low = middle + 1;
      else high = middle;
    }
    previous[at] = ends[low - 1] ?? -1;
    ends[low] = at;
  }
  const anchors: [oldAt: number, newAt: number][] = [];
  for (let at = ends.at(-1) ?? -1; at >= 0; at = previous[at]!) anchors.push([at, newPlace(at)]);
  return anchors.reverse();
}

function editsIn(old: number[], now: number[], stretch: Edit): Edit[] {
  const oldCount = stretch.oldEnd - stretch.oldStart;
  const newCount = stretch.newEnd - stretch.newStart;
  if (oldCount + newCount === 0) return [];
  if (oldCount === 0 || newCount === 0 || oldCount + newCount > MAX_SEARCH_LINES) return [stretch];
  const parts = diffArrays(old.slice(stretch.oldStart, stretch.oldEnd), now.slice(stretch.newStart, stretch.newEnd), {
    maxEditLength: MAX_EDITS,
  });
  if (!parts) return [stretch];

  const edits: Edit[] = [];
  let { oldStart, newStart } = stretch;
  for (const { added, removed, count } of parts) {
    const oldEnd = oldStart + (added ? 0 : count);
    const newEnd = newStart + (removed ? 0 : count);
    if (added || removed) edits.push({ oldStart, oldEnd, newStart, newEnd });
    oldStart = oldEnd;
    newStart = newEnd;
  }
  return edits;
}
