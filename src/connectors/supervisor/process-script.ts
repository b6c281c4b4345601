/**
 * Bash functions that find and kill the processes of commands. They keep to bash 3.2, which is what macOS has.
 *
 * A command's processes are those below its anchor (the reaper, or else the supervising shell), those with its mark in
 * their environment, and the children and process groups of either. The anchor's own group is the supervisor, and is
 * spared. A pid counts only together with its start time, so that a reused one is never taken for ours.
 */
export const PROCESS_FUNCTIONS = `
[[ -r /proc/self/stat ]] && procfs=1 || procfs=
boot=none
[[ $procfs ]] && read -r boot < /proc/sys/kernel/random/boot_id

# Reads one process into the tables. A zombie is left out, unless it is only the first of several threads.
inspect() {
  local pid=$1 line=
  if [[ $procfs ]]; then
    read -rd '' line < /proc/$pid/stat
    set -- \${line##*) }
    (( $# > 19 )) && (( \${20} >= since )) && [[ $1 != [ZX] || \${18} -gt 1 ]] || return
    parent[pid]=$2 group[pid]=$3 born[pid]=\${20}
  else
    (( $# > 1 )) || set -- $(LC_ALL=C ps -o pid=,state=,ppid=,pgid=,lstart= -p $pid)
    (( $# > 8 )) && [[ $2 != Z* ]] || return
    parent[pid]=$3 group[pid]=$4 born[pid]=$9$6$7\${8//:}
  fi
}

# Prints the environments among these folders of /proc that may hold the mark, or \`all\` if it cannot tell.
marked() { grep -lF -- "$mark" "\${@/%//environ}"; (( $? <= 2 )) || echo all; }

# Fills the tables, and sets ours[pid] for each process that carries the mark.
inspect_all() {
  local LC_ALL=C entry pid folders=(/proc/[0-9]*) suspects=all
  parent=() group=() born=() ours=()
  if [[ $procfs ]]; then
    # Bash reads an environment anew for each variable, which is too slow for every process of a busy machine.
    (( since )) || suspects=$(marked "\${folders[@]}")
    for entry in "\${folders[@]}"; do
      pid=\${entry#/proc/}
      inspect $pid && [[ $suspects == *all || $suspects == *"$entry/"* ]] || continue
      while IFS= read -rd '' entry; do
        [[ $entry == "$mark"* ]] && ours[pid]=1
      done < /proc/$pid/environ
    done
  else
    while read -r entry; do inspect $entry; done < <(ps -ax -o pid=,state=,ppid=,pgid=,lstart=)
    while read -r pid entry; do
      [[ $entry == *" $mark"* && \${born[pid]} ]] && ours[pid]=1
    done < <(ps -axEww -o pid=,command=)
  fi
  (( \${#born[@]} ))
}

# Sets targets to the process groups that are left. Succeeds only if it is sure that there are none.
survey() {
  local claim pid anchor anchor_born anchor_boot leader children grew=1 anchors=() spared=() groups=()
  targets=
  inspect_all || return
  for claim in "\${claims[@]}"; do
    anchor= leader=
    { read -r anchor anchor_born anchor_boot; read -r leader; } < "$claim"
    [[ $anchor =~ ^[0-9]+$ && $anchor_boot == "$boot" && \${born[anchor]} == "$anchor_born" ]] || continue
    anchors[anchor]=1 ours[anchor]=1 spared[group[anchor]]=1
    [[ $leader =~ ^[0-9]+$ ]] && groups[leader]=1
  done
  for pid in \${!known[@]}; do [[ \${born[pid]} == "\${known[pid]}" ]] && ours[pid]=1; done
  while [[ $grew ]]; do
    grew=
    for pid in \${!born[@]}; do
      [[ ! \${ours[pid]} && \${ours[parent[pid]]}\${groups[group[pid]]} ]] && ours[pid]=1 grew=1
      [[ \${ours[pid]} && ! \${spared[group[pid]]} ]] && (( group[pid] > 1 )) || continue
      known[pid]=\${born[pid]}
      [[ "$targets " == *" \${group[pid]} "* ]] || targets+=" \${group[pid]}" groups[group[pid]]=1 grew=1
    done
  done
  [[ $targets ]] && return 1
  # A process that forked and exited during the survey has left a child that the survey did not see.
  for anchor in \${!anchors[@]}; do
    children=
    read -r children < /proc/$anchor/task/$anchor/children
    for pid in $children; do [[ \${ours[pid]} ]] || return; done
  done
  return 0
}

# Sets now, in hundredths of a second.
clock() {
  if read -r now _ < /proc/uptime; then now=$(( 10#\${now/.} )); else now=$(( SECONDS * 100 )); fi
}

# Sends $1 to each group once, and KILL from one second on. Fails if anything is left after five.
sweep() {
  local target began pause=1 signalled=() known=()
  clock; began=$now
  until survey; do
    clock
    (( now - began < 500 )) || return
    for target in $targets; do
      if (( now - began >= 100 )); then
        kill -KILL -- -$target
      elif [[ ! \${signalled[target]} ]]; then
        signalled[target]=1
        kill -$1 -- -$target
        kill -CONT -- -$target
      fi
    done
    printf -v target 0.%03d $pause
    sleep $target
    (( pause = pause < 32 ? pause * 2 : 50 ))
  done
  return 0
}
`;
