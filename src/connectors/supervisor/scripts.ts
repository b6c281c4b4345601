import { PROCESS_FUNCTIONS } from './process-script.ts';

/*
 * The part of the supervisor that runs inside the sandbox. Its state is two files for each command, both made with
 * O_EXCL (bash's noclobber):
 *
 *   ID.run  Whoever makes it runs the command. Names the anchor process, and is removed when no process is left.
 *   ID.end  Whoever makes it decides how the command ended: `finished`, `timeout` or `aborted`. It stays for an hour, to
 *           turn away a late start.
 */

/** Carries a variable past the supervisor's own programs, on which PATH or LD_PRELOAD would act. */
export const ENV_PREFIX = 'BULKHEAD_ENV_';
/** The length that a report is padded to. */
export const REPORT_BYTES = 12;

const COMMON = `
set -C
state=$1 id=$2 since=0 machine_path=$PATH
PATH=/usr/bin:/bin:$PATH
claims=("$state/$id.run") mark="BULKHEAD_EXEC=$state/$id/"
exec 7>&1 8>&2 > /dev/null 2>&1
${PROCESS_FUNCTIONS}
# Records an ending. If another came first, fails and sets ending to that one.
settle() {
  local try
  ending=$1
  echo $1 > "$state/$id.end" && return
  [[ -e $state/$id.end ]] || return 0
  for try in 1 2 3 4 5; do read -r ending < "$state/$id.end" && return 1; sleep 0.01; done
  # Nothing could be written, as on a full disk, where a command must be free to finish and free to be stopped.
  ending=$1
}

# Only the first to stop a command sends TERM: many programs take a second one as an order to skip their cleanup.
halt() {
  if settle $1; then sweep TERM; else [[ $ending == finished ]] || sweep 0; fi
}

prune() { find "$state" -type f ! -name '*.run' -mmin +60 -delete; }
`;

/** Arguments: state folder, id. Exits with 0 once the command's processes are known to be dead. */
export const STOP_SCRIPT = `${COMMON}
[[ -d $state ]] || mkdir -m 700 "$state"
[[ $procfs ]] && read -r _ began began_boot < "$state/$id.run" && [[ $began_boot == "$boot" ]] && since=$began
halt aborted
`;

/** Argument: state folder. The same for every command, finished or not. */
export const STOP_ALL_SCRIPT = `${COMMON}
shopt -s nullglob
claims=("$state"/*.run) mark="BULKHEAD_EXEC=$state/"
for claim in "\${claims[@]}"; do echo aborted > "\${claim%.run}.end"; done
# With neither a claim nor a mark to start from, reading every process of the machine would find nothing.
if [[ \${claims[*]} || ! $procfs || $(marked /proc/[0-9]*) ]]; then
  sweep TERM || exit
  rm -f -- "\${claims[@]}"
fi
prune
exit 0
`;

/**
 * Arguments: state folder, id, workspace, cwd, timeout in seconds, end marker, and `stdin` if there is any. Input: the
 * command, a NUL, and the command's stdin. Each output stream ends with a record separator, the marker and a report.
 */
export const RUN_SCRIPT = `${COMMON}
root=$3 cwd=$4 timeout=$5 marker=$6 has_stdin=$7
(( BASH_VERSINFO > 3 )) || timeout=$(( \${timeout%.*} + 1 ))
[[ $BULKHEAD_REAPER ]] && anchor=$PPID || anchor=$$
relayed=$BULKHEAD_RELAYED variables=()
for name in \${!${ENV_PREFIX}*}; do variables+=("\${name#${ENV_PREFIX}}=\${!name}"); done
unset \${!BULKHEAD_*} PERL_BADLANG
trap '' HUP INT TERM

report() {
  printf '\\036%s%-${REPORT_BYTES}s' $marker $1 >&7
  printf '\\036%s%-${REPORT_BYTES}s' $marker $1 >&8
  exec 7>&- 8>&-
}
refuse() { report $1; exit; }
release() { (( anchor == $$ )) && rm -f "$state/$id.run"; }

IFS= read -rd '' command || exit
[[ -d $root ]] || refuse gone
# An earlier command may have locked the workspace, and then no later one could unlock it.
cd -P "$root" || { chmod u+rwx "$root" && cd -P "$root"; } || refuse denied
root=$PWD
if ! cd -P "./$cwd"; then
  [[ -d $cwd ]] && refuse denied
  [[ -e $cwd ]] && refuse not-folder
  refuse not-found
fi
[[ $PWD/ == "\${root%/}"/* ]] || refuse outside
unset OLDPWD

[[ -d $state ]] || mkdir -m 700 "$state"
inspect $anchor || refuse blind
[[ $procfs ]] && since=\${born[anchor]}
if ! echo $anchor \${born[anchor]} $boot > "$state/$id.run"; then
  [[ -s $state/$id.run || -e $state/$id.end ]] && refuse duplicate
  # Either another start is writing the file at this moment, or nothing can be written.
  echo > "$state/$id.$$" && refuse duplicate
  refuse no-state
fi
if [[ -e $state/$id.end ]]; then
  release
  settle aborted
  [[ $ending == aborted ]] && refuse aborted
  refuse duplicate
fi

# Output goes through pipes of ours that are drained once nobody listens, so that what outlives the command or the server
# is neither blocked nor killed by SIGPIPE.
relay() { exec 7>&- 8>&-; cat || exec cat > /dev/null; }
[[ $relayed ]] || exec 7> >(exec >&7; relay) 8> >(exec >&8; relay)
# The watchdog acts at the deadline, or when this shell dies without calling it off.
exec 6> >(exec 7>&- 8>&-; read -rt $timeout || halt timeout)
if [[ $has_stdin ]]; then exec 5<&0; exec < <(exec cat <&5 5<&- 6>&- 7>&- 8>&-) 5<&-; else exec < /dev/null; fi

set -m
(
  trap - HUP INT TERM
  # A stop that comes after this check finds this process.
  [[ -e $state/$id.end ]] && exit
  set -- "$BASH" --norc -c "$command" bash
  # Linux takes at most 128 KiB in one argument, and a character can be four bytes.
  if (( \${#command} > 30000 )); then
    exec 9<<< "$command"
    set -- "$BASH" --norc -c 'IFS= read -rd "" -u 9 BASH_EXECUTION_STRING; exec 9<&-; eval "$BASH_EXECUTION_STRING"' bash
  fi
  export PATH="$machine_path" "\${variables[@]}" "$mark"
  exec "$@" >&7 2>&8 6>&- 7>&- 8>&-
) &
leader=$!
set +m
exec < /dev/null
trap '' PIPE
# Without a reaper, the group is what ties orphans to the command.
(( anchor == $$ )) && echo $leader >> "$state/$id.run"

wait $leader
status=$?
if settle finished; then ending=$status; else sweep 0 || ending=unverified; fi
echo >&6
exec 6>&-
report $ending

(( RANDOM % 256 )) || prune
if (( anchor == $$ )); then
  while kill -0 -- -$leader && [[ -e $state/$id.run ]]; do sleep 1; done
  release
fi
`;
