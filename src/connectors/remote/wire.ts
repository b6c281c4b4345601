import { shellWords } from '../shell-words.ts';
import type { Program } from './driver.ts';

/*
 * How bytes cross an SDK that carries only text. Each program runs inside a wrapper, which takes its input from a
 * variable or from uploaded parts, and prints lines that each start with a mark:
 *
 *   @s       It has started.             @1 BASE64, @2 BASE64   Its stdout and stderr.
 *   @x CODE  It has ended.               @m                     More of its stdout is in a file.
 *
 * A line is under 4,096 bytes and written at once, so the lines of two writers to one pipe do not mix.
 */

const LINE_BYTES = 1536;
const LINE_WIDTH = (LINE_BYTES / 3) * 4;
const INLINE_LINES = 256;
export const INLINE_OUTPUT_BYTES = INLINE_LINES * LINE_BYTES;
/** Linux takes 128 KiB in one variable, and a driver may have to encode it once more. */
export const INLINE_INPUT_BYTES = 48 * 1024;

/** The exit code when the uploaded parts are not all there, and so the program was not run. */
export const INPUT_LOST = 256;

export type Input = { bytes: Uint8Array } | { parts: string[]; size: number };

// Starting processes is most of what a short call costs, so these start as few as they can.
const COMMON = `
eval "set -- $BULKHEAD_ARGV"
eval "parts=($BULKHEAD_PARTS) folders=($BULKHEAD_FOLDERS)"
bulkhead_input=$BULKHEAD_INPUT bulkhead_size=$BULKHEAD_SIZE
unset BULKHEAD_WRAPPER BULKHEAD_ARGV BULKHEAD_PARTS BULKHEAD_INPUT BULKHEAD_SIZE BULKHEAD_FOLDERS
exec 3>&1 < /dev/null
shopt -s lastpipe
printf '\\n@s\\n'
for folder in "\${folders[@]}"; do [[ -d $folder ]] || mkdir -p "$folder"; done
`;

const WITH_STREAMS = `${COMMON}
if [[ $bulkhead_size ]] && (( $(stat --printf %s+ "\${parts[@]}")0 != bulkhead_size )); then
  rm -f "\${parts[@]}"
  echo "@x ${INPUT_LOST}"
  exit
fi

# A program need not read all of its input.
feed() {
  local part failed=
  exec 2> /dev/null 3>&- 4>&-
  [[ ! $bulkhead_input ]] || exec base64 -d < <(printf %s "$bulkhead_input")
  for part in "\${parts[@]}"; do
    [[ $failed ]] || cat "$part" || failed=1
    rm -f "$part"
  done
}
emit() { local LC_ALL=C line; for line in $2; do echo "@$1 $line"; done >&3; }
`;

// Perl's own encoding differs from base64 in its alphabet, and in the length that starts each line.
const PERL_ENCODER = String.raw`
binmode $_ for STDIN, STDOUT;
while (my $size = sysread STDIN, $_, 3000) {
  $_ = pack "u60", $_;
  s/^.|\n//gm;
  tr|\x60!-_|A-Za-z0-9+/|;
  syswrite STDOUT, "\@$ARGV[0] " . substr($_, 0, ($size * 4 + 2) / 3) . "\n";
}`;

// base64 waits for a full buffer. Without perl, dd takes whatever has come, at two processes for each piece.
const STREAMING = `${WITH_STREAMS}
encode() {
  local LC_ALL=C text
  if [[ -x /usr/bin/perl ]]; then
    export LC_ALL BULKHEAD_ENCODER='${PERL_ENCODER}'
    exec /usr/bin/perl -e 'eval $ENV{BULKHEAD_ENCODER}' $1 >&3
  fi
  while dd bs=65536 count=1 2> /dev/null | base64 -w ${LINE_WIDTH} | IFS= read -rN 100000 text; [[ $text ]]; do
    emit $1 "$text"
  done
}
{
  feed | "$@" 2>&4 3>&- 4>&- | (encode 1) 4>&-
  exit \${PIPESTATUS[1]}
} 4>&1 | (encode 2)
echo "@x \${PIPESTATUS[0]}"
`;

const ASKING = `${WITH_STREAMS}
export PATH=/usr/bin:/bin:$PATH LC_ALL=C
spill=$1 script=$BULKHEAD_SCRIPT
shift
unset BULKHEAD_SCRIPT
run() {
  exec 3>&-
  shopt -u lastpipe
  eval "$script"
  # Or bash 4.4 would skip the script's EXIT trap.
  exit
}
reply() {
  IFS= read -rN ${INLINE_LINES * (LINE_WIDTH + 1)} text && full=1 || full=
  emit 1 "$text"
  [[ ! $full ]] || { base64 -d > "$spill" && echo @m >&3; }
}
complaint=$(
  exec 2>&1
  if [[ $bulkhead_input$bulkhead_size ]]; then
    feed | run "$@" | base64 -w ${LINE_WIDTH} | reply
  else
    run "$@" | base64 -w ${LINE_WIDTH} | reply
  fi
  exit $(( PIPESTATUS[-1] | PIPESTATUS[-2] | PIPESTATUS[-3] ))
)
status=$?
if (( status )); then
  (( \${#complaint} <= 2000 )) || complaint=\${complaint: -2000}
  printf %s "$complaint" | base64 -w ${LINE_WIDTH} | IFS= read -rN 4000 text
  emit 2 "$text"
  [[ ! -e $spill ]] || rm -f "$spill"
fi
echo "@x $status"
`;

const SILENT = `${COMMON}
script=$1
shift
run() { eval "$script"; }
run "$@" > /dev/null 2>&1 3>&-
echo "@x $?"
`;

/** The `$0` of each shell that has output to pass on, so that it can be waited for. */
export const WRAPPER_NAME = 'bulkhead-wrapper';

export type Wrapped = Pick<Program, 'argv' | 'env'>;

export interface Setting {
  input?: Input;
  /** Made again if a command has removed them. */
  folders?: string[];
}

function wrap(wrapper: string, argv: string[], env: Program['env'], setting: Setting, name = WRAPPER_NAME): Wrapped {
  const { input = { bytes: new Uint8Array() }, folders = [] } = setting;
  const carried: Program['env'] =
    'bytes' in input
      ? { BULKHEAD_INPUT: Buffer.from(input.bytes).toString('base64') }
      : { BULKHEAD_PARTS: shellWords(input.parts), BULKHEAD_SIZE: String(input.size) };
  return {
    argv: ['bash', '--norc', '-c', 'eval "$BULKHEAD_WRAPPER"', name],
    env: {
      ...env,
      ...carried,
      BULKHEAD_WRAPPER: wrapper,
      BULKHEAD_ARGV: shellWords(argv),
      BULKHEAD_FOLDERS: shellWords(folders),
    },
  };
}

/** Passes both streams on as they come. */
export const streaming = ({ argv, env }: Wrapped, setting: Setting): Wrapped => wrap(STREAMING, argv, env, setting);

/**
 * Runs a bash script, and kills it after `ms`. Sends the start of stdout, leaves the rest in the file `spill`, and sends the
 * end of stderr after a failure.
 */
export function asking(script: string, args: string[], setting: Setting & { spill: string; ms: number }): Wrapped {
  const { argv, env } = wrap(ASKING, [setting.spill, ...args], { BULKHEAD_SCRIPT: script }, setting);
  return { argv: ['timeout', '-s', 'KILL', String(setting.ms / 1000), ...argv], env };
}

/** Sends only the exit code of `script`, whose arguments are the program. */
export const silent = ({ argv, env }: Wrapped, setting: Setting, script = '"$@"'): Wrapped =>
  wrap(SILENT, [script, ...argv], env, setting, 'bulkhead');

const MAX_LINE = 4096;
const MARKED_LINE = new RegExp(String.raw`^@([s12mx])(?: ([\w+/=]{1,${MAX_LINE}}))?\r?\n`, 'gm');

/** Reads what a wrapper prints. Other lines, as from a login script, are skipped. */
export class WireReader {
  readonly #onOutput: (stream: 'stdout' | 'stderr', bytes: Buffer) => void;
  #open = '';
  started = false;
  spilled = false;
  exitCode: number | undefined;

  constructor(onOutput: (stream: 'stdout' | 'stderr', bytes: Buffer) => void) {
    this.#onOutput = onOutput;
  }

  /** Passes neighbouring lines of one stream on together, so that tiny ones cost no more than their bytes. */
  push(text: string): void {
    const lines = this.#open + text;
    const openAt = lines.lastIndexOf('\n') + 1;
    this.#open = lines.slice(openAt, openAt + 2 * MAX_LINE);
    const scratch = Buffer.allocUnsafe(openAt);
    let [stream, size] = ['1', 0];
    const flush = (): void => {
      // A copy, or whoever keeps a few bytes would keep them all.
      if (size > 0) this.#onOutput(stream === '1' ? 'stdout' : 'stderr', Buffer.from(scratch.subarray(0, size)));
      size = 0;
    };
    for (const [, mark, rest = ''] of lines.matchAll(MARKED_LINE)) {
      if (mark === 's') this.started = true;
      else if (mark === 'm') this.spilled = true;
      else if (mark === 'x') this.exitCode = Number(rest);
      else {
        if (mark !== stream) flush();
        stream = mark!;
        size += scratch.write(rest, size, 'base64');
      }
    }
    flush();
  }

  /** Some vendors drop the last line end. */
  end(): void {
    if (this.#open.startsWith('@x ')) this.push('\n');
  }
}
