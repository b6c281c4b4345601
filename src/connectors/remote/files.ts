import { Pacer } from '../../platform/pacer.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import { MAX_LISTED, tooLargeToList } from '../file-errors.ts';
import type { FolderEntry, Sandbox } from '../sandbox.ts';
import { answer } from './ask.ts';
import type { Link } from './link.ts';
import { kindOf, Records } from './records.ts';
import { INLINE_OUTPUT_BYTES } from './wire.ts';

const MAX_LISTING_BYTES = 64 * 1024 * 1024;
/** Leaves room in the reply for a size and a path. */
const HEAD_BYTES = INLINE_OUTPUT_BYTES - 8192;

const DESCRIBE = String.raw`-printf '%y %s %m %f\0'`;
const EXISTING = 'locate "$1"; [[ -e $place ]] || fail not-found';

const STAT = `${EXISTING}; find "$place" -maxdepth 0 ${DESCRIBE}`;

const LIST = `${EXISTING}
[[ -d $place ]] || fail not-folder
[[ -r $place && -x $place ]] || fail denied
find "$place" -ignore_readdir_race -mindepth 1 -maxdepth 1 ${DESCRIBE} | head -z -n ${MAX_LISTED + 1}`;

const READ = `${EXISTING}
[[ -f $place ]] || fail not-file
exec < "$place" || exit
stat --printf '%s\\0' "$place" && printf '%s\\0' "$place" && head -c ${HEAD_BYTES}`;

// The content is gathered outside the workspace, and parent folders are made only once it is whole.
const WRITE = `
locate "$1"
[[ -f $place || ! -e $place ]] || fail not-file
trap '[[ ! -e $2 ]] || rm -f "$2"' EXIT
cat > "$2" || exit
(( $(stat -c %s "$2") == size )) || fail cut
if [[ -f $place ]]; then
  [[ -O $place && -G $place ]] || chown --reference="$place" "$2" 2> /dev/null
  chmod $(printf %o $(( 0$(stat -c %a "$place") & 0777 ))) "$2" || exit
fi
[[ -d \${place%/*} ]] || mkdir -p "\${place%/*}" || exit
mv -fT "$2" "$place"`;

const REMOVE = `
locate "$1" keep
[[ $place != . ]] || fail root
[[ -e $place || -L $place ]] || fail not-found
wipe "$place"`;

export function remoteFiles(link: Link): Pick<Sandbox, 'stat' | 'list' | 'readFile' | 'writeFile' | 'remove'> {
  return {
    async stat(path) {
      const { kind, size, mode } = entryOf(
        new Records(await answer(link, { script: STAT, args: [path], path })).text(),
      );
      return { kind, size, mode };
    },

    async list(path) {
      const records = new Records(await answer(link, { script: LIST, args: [path], path }, MAX_LISTING_BYTES));
      const listed: FolderEntry[] = [];
      for (const pacer = new Pacer(); !records.ended;) {
        if (pacer.due) await pacer.pause();
        if (listed.push(entryOf(records.text())) > MAX_LISTED) throw tooLargeToList();
      }
      return listed.sort((a, b) => (a.name < b.name ? -1 : 1));
    },

    async *readFile(path) {
      const records = new Records(await answer(link, { script: READ, args: [path], path }));
      const [size, place, head] = [Number(records.text()), records.text(), records.rest()];
      if (head.length > 0) yield head;
      if (head.length < HEAD_BYTES || size <= head.length) return;
      yield* afterHead(link.download(link.image.root + place.slice(1)), head, size, path);
    },

    async writeFile(path, input) {
      await answer(link, { script: WRITE, args: [path, link.newSpoolPath()], path, input, writes: true });
    },

    async remove(path) {
      await answer(link, { script: REMOVE, args: [path], path, writes: true });
    },
  };
}

/** The rest of a file that is read a second time, up to the size that it had. It must still start as it did. */
async function* afterHead(
  pieces: AsyncIterable<Uint8Array>,
  head: Buffer,
  size: number,
  path: string,
): AsyncGenerator<Uint8Array> {
  let at = 0;
  for await (const piece of pieces) {
    const known = head.subarray(at, at + piece.length);
    if (!known.equals(piece.subarray(0, known.length))) break;
    if (piece.length > known.length) yield piece.subarray(known.length, size - at);
    if ((at += piece.length) >= size) return;
  }
  throw new BulkheadError('sandbox_error', `${path} changed, or its download was cut off, while it was read.`);
}

function entryOf(record: string): FolderEntry {
  const [, letter, size, mode, name] = /^(\w) (\d{1,19}) ([0-7]{1,4}) ([^/]{1,1024})$/.exec(record) ?? [];
  if (name === undefined) throw Records.malformed();
  const kind = kindOf(letter);
  return { name, kind, size: kind === 'file' ? Number(size) : 0, mode: parseInt(mode!, 8) & 0o777 };
}
