import { BulkheadError } from '../../protocol/errors.ts';
import { runToEnd, type RawExec, type RawExecRequest } from './raw-exec.ts';

/** The tools that a sandbox has. Plain data, so a connector can keep it. */
export interface Machine {
  bash: string;
  /** An interpreter that can become a subreaper, with the number of the prctl system call if it needs that. */
  reaper?: { language: 'perl' | 'python'; path: string; prctl: string };
}

const PROBE_TIMEOUT_MS = 30_000;

// A reaper adopts the command's orphans (prctl 36 is PR_SET_CHILD_SUBREAPER), so that all of them stay its descendants.
// It lives as long as any of them, and then removes the claim file if that is its own. Perl's also relays the output, as
// RUN_SCRIPT otherwise does with four more processes. So it takes a name that `killall -9 perl` misses, and sets
// binmode, since sysread and syswrite die under an image's PERL_UNICODE.
const REAPERS = {
  perl: `
    my ($prctl, $claim, @program) = @ARGV;
    $0 = 'bulkhead-reaper';
    syscall($prctl + 0, 36, 1, 0, 0, 0) == 0 or exit 1;
    pipe(OUT, OUT_END) and pipe(ERR, ERR_END) and defined(my $child = fork) or exit 1;
    if (!$child) {
      $ENV{BULKHEAD_RELAYED} = 1;
      open(STDOUT, '>&', OUT_END) and open(STDERR, '>&', ERR_END) and exec @program;
      exit 1;
    }
    $SIG{$_} = 'IGNORE' for qw(HUP INT TERM PIPE CHLD);
    close $_ for STDIN, OUT_END, ERR_END;
    binmode $_ for OUT, ERR, STDOUT, STDERR;
    my @open = ([*OUT, *STDOUT], [*ERR, *STDERR]);
    while (@open) {
      my $ready = '';
      vec($ready, fileno $_->[0], 1) = 1 for @open;
      select($ready, undef, undef, undef) > 0 or next;
      @open = grep { !vec($ready, fileno $_->[0], 1) or relay(@$_) } @open;
    }
    sub relay {
      my ($from, $to) = @_;
      sysread($from, my $bytes, 65536) or close($to), return 0;
      substr($bytes, 0, syswrite($to, $bytes) || length $bytes, '') while length $bytes;
      1;
    }
    1 while wait > 0;
    unlink $claim if open(CLAIM, '<', $claim) and <CLAIM> =~ /^$$ /;`,
  python: `
import ctypes, os, signal, sys
claim, *program = sys.argv[2:]
if ctypes.CDLL(None).prctl(36, 1, 0, 0, 0): sys.exit(1)
for number in signal.SIGPIPE, signal.SIGXFSZ: signal.signal(number, signal.SIG_DFL)
if not os.fork(): os.execv(program[0], program)
for number in signal.SIGHUP, signal.SIGINT, signal.SIGTERM: signal.signal(number, signal.SIG_IGN)
os.closerange(0, 3)
try:
    while True: os.wait()
except ChildProcessError:
    if open(claim).read().startswith('%d ' % os.getpid()): os.unlink(claim)`,
};

// Perl comes first: it starts in about a millisecond, and Python takes ten or more.
const PROBE = `
echo "$BASH"
[[ $OSTYPE == linux* ]] || exit 0
PATH=/usr/bin:/bin:$PATH
case $HOSTTYPE in x86_64) prctl=157 ;; aarch64 | riscv64) prctl=167 ;; *) prctl= ;; esac
if [[ $prctl ]] && perl -e "exit(syscall($prctl, 36, 1, 0, 0, 0) != 0)"; then
  printf '%s\\n' perl "$(type -P perl)" $prctl
else
  python3 -IS -c 'import ctypes, sys; ctypes.CDLL(None).prctl(36, 1, 0, 0, 0) or print("python", sys.executable, sep="\\n")'
fi
exit 0`;

/** Looks once at what a sandbox has installed. */
export async function probeMachine(raw: RawExec): Promise<Machine> {
  const { exitCode, stdout } = await runToEnd(raw, bashProgram({ bash: 'bash' }, PROBE, []), PROBE_TIMEOUT_MS);
  const [bash, language, path, prctl = ''] = stdout.split('\n');
  if (exitCode !== 0 || !bash) {
    throw new BulkheadError('sandbox_error', 'The sandbox could not run bash, which commands need.');
  }
  return (language === 'perl' || language === 'python') && path
    ? { bash, reaper: { language, path, prctl } }
    : { bash };
}

type Program = Pick<RawExecRequest, 'argv' | 'env'>;

/** Scripts travel in the environment, where they neither fill the output of `ps` nor match a `pkill -f`. */
export function bashProgram({ bash }: Machine, script: string, args: string[]): Program {
  // Without --norc, bash takes a socket on stdin for a remote login and reads ~/.bashrc.
  return {
    argv: [bash, '--norc', '-c', 'eval "$BULKHEAD_SCRIPT"', 'bulkhead', ...args],
    env: { BULKHEAD_SCRIPT: script },
  };
}

/** Puts a program under the machine's reaper, if it has one. */
export function underReaper({ reaper }: Machine, claimFile: string, program: Program): Program {
  if (!reaper) return program;
  const start =
    reaper.language === 'perl'
      ? ['-e', 'eval $ENV{BULKHEAD_REAPER}']
      : ['-IS', '-c', 'import os; exec(os.environ["BULKHEAD_REAPER"])'];
  return {
    argv: [reaper.path, ...start, reaper.prctl, claimFile, ...program.argv],
    env: { ...program.env, BULKHEAD_REAPER: REAPERS[reaper.language], PERL_BADLANG: '0' },
  };
}
