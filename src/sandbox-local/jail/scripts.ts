/*
 * The two programs that keep a jail. They are Perl because Linux systems have it, it starts in a millisecond, and it can
 * make system calls. They load no module, so the constants are Linux's own numbers.
 */

import { RELAY_FUNCTIONS } from './network/relay-script.ts';

const GENERIC = { mount: 40, unshare: 97, setresuid: 147, setresgid: 149, setgroups: 159, prctl: 167, prlimit: 261 };
const X64 = { mount: 165, unshare: 272, setresuid: 117, setresgid: 119, setgroups: 116, prctl: 157, prlimit: 302 };

export type SystemCalls = typeof GENERIC;

/** Undefined where a jail cannot run. */
export const SYSTEM_CALLS: SystemCalls | undefined =
  process.platform === 'linux' ? { x64: X64, arm64: GENERIC, riscv64: GENERIC }[process.arch as string] : undefined;

export const COMMAND_SOCKET = 'commands.socket';
export const WARDEN_SOCKET = 'warden.socket';
/** What the warden exits with if the jail has one already. */
export const ALREADY_KEPT = 75;

/**
 * Stays outside the jail, holds its lock and sockets, and kills it when anyone connects to WARDEN_SOCKET. That connection
 * closes once every process is dead.
 *
 * Arguments: a folder that the jail never sees, the user to become or '', the pid of a parent not to outlive or '', and
 * bubblewrap's command line. In that, `folder:PATH` stands for a host folder, `text:TEXT` for a descriptor to read TEXT
 * from, and `info:` for --info-fd's.
 */
export const wardenScript = (calls: SystemCalls): string => String.raw`
$0 = 'bulkhead-jail';
my ($scratch, $user, $parent, @command) = @ARGV;
sub call { my ($what, $number, @args) = @_; syscall($number, @args) == 0 or die "Cannot $what: $!\n" }
sub mount { call("mount $_[1]", ${calls.mount}, @_, 0) }
sub listener {
  unlink $_[0];
  socket(my $socket, 1, 1, 0) or die "Cannot make a socket: $!\n";
  bind($socket, pack('S Z*', 1, $_[0])) and listen($socket, 1024) or die "Cannot listen in $scratch: $!\n";
  $socket;
}
my @inherited;
sub inherited { fcntl $_[0], 2, 0; push @inherited, $_[0]; fileno $_[0] }

# Node passes on descriptors that whoever started the server left open, and bubblewrap would too.
opendir my $descriptors, '/proc/self/fd' or die "Cannot read /proc: $!\n";
my @foreign = grep { $_ > 2 } readdir $descriptors;
closedir $descriptors;
for (@foreign) { open(my $handle, '<&=', $_) or next; close $handle }

chdir $scratch and open(my $lock, '>>', 'jail.lock') or die "Cannot write in $scratch: $!\n";
flock($lock, 6) or exit ${ALREADY_KEPT};
my ($control, $commands) = map { listener($_) } '${WARDEN_SOCKET}', '${COMMAND_SOCKET}';
chdir '/';

# When the host runs short, the server comes first.
setpriority 0, 0, getpriority(0, 0) + 5;
if (open my $score, '>', '/proc/self/oom_score_adj') { print $score 1000 }

my @folders = map { s/^folder:// ? \$_ : () } @command;
if ($user) {
  # The way to the folders is closed to that user, so they are mounted where it is open, for this process alone.
  call('make a mount namespace, which root needs CAP_SYS_ADMIN for', ${calls.unshare}, 0x20000);
  mount('none', '/', 0, 0x84000);
  my @handles = map { open(my $handle, '<', $$_) or die "Cannot open $$_: $!\n"; $handle } @folders;
  mount('tmpfs', '/run', 'tmpfs', 0);
  for my $index (0 .. $#folders) {
    mkdir(my $place = "/run/$index");
    mount('/proc/self/fd/' . fileno $handles[$index], $place, 0, 0x1000);
    $folders[$index]->$* = $place;
  }
  call('leave the groups', ${calls.setgroups}, 0, 0);
  call("become user $user", $_, (0 + $user) x 3) for ${calls.setresgid}, ${calls.setresuid};
}

pipe my $info, my $info_end;
for (@command) {
  $_ = inherited($info_end) if $_ eq 'info:';
  next unless s/^text://;
  pipe my $text, my $text_end;
  print $text_end $_;
  close $text_end;
  $_ = inherited($text);
}
my $bubblewrap = fork // die "Cannot fork: $!\n";
if (!$bubblewrap) {
  open STDIN, '<&', $commands;
  exec @command or die "Cannot run $command[0]: $!\n";
}
close $_ for @inherited;
my ($init) = join('', <$info>) =~ /"child-pid": *(\d+)/ or exit 1;

$SIG{CHLD} = sub {};
my $ended;
until ($ended = waitpid $bubblewrap, 1) {
  vec(my $ready = '', fileno $control, 1) = 1;
  # A lock file without a name means that someone has deleted the sandbox by hand.
  last if select($ready, undef, undef, 2) > 0 or !(stat $lock)[3];
  last if $parent and getppid != $parent;
}
# The kernel ends every process of a pid namespace before it reports the end of the first.
$ended or kill('KILL', $init), waitpid $bubblewrap, 0;
close $_ for $commands, $lock, $control;
`;

/**
 * Process 1 of the jail, which nothing in there can kill or trace. Arguments: the limits on memory, processes and file
 * size. Its stdin is COMMAND_SOCKET, and it starts a program for each connection. It also holds the proxy's port.
 *
 * In come a 32-bit length, that many bytes of strings that each end in NUL (the number of arguments, the arguments, and
 * the names and values of variables), and the program's stdin. Out go frames of a kind (1 for stdout, 2 for stderr and
 * 0 for the exit code), a 16-bit length and that many bytes.
 */
export const initScript = (calls: SystemCalls): string => String.raw`
$0 = 'init';
my ($memory, $processes, $file_size) = @ARGV;
syscall(${calls.prctl}, 4, 0, 0, 0, 0) == 0 or die "Cannot turn tracing off: $!\n";
my %limits = (1 => $file_size, 2 => $memory, 4 => 0, 6 => $processes);
# This fails only where the host's own limit is lower.
syscall(${calls.prlimit}, 0, 0 + $_, my $limit = pack('QQ', ($limits{$_}) x 2), 0) for keys %limits;
$SIG{CHLD} = 'IGNORE';
my $proxy = proxy_port();
syswrite STDOUT, "ready\n";
open STDOUT, '>', '/dev/null';
open STDERR, '>', '/dev/null';

my $checked = time;
while (1) {
  my $ready = '';
  vec($ready, $_, 1) = 1 for 0, fileno $proxy;
  if (select($ready, undef, undef, 1) > 0) {
    hand_over(\*STDIN, \&serve) if vec $ready, 0, 1;
    hand_over($proxy, \&relay) if vec $ready, fileno $proxy, 1;
  }
  $checked = time, limit_memory() if time != $checked;
}

sub hand_over {
  my ($listener, $work) = @_;
  accept my $peer, $listener or return;
  my $pid = fork // return;
  close($proxy), $work->($peer), exit unless $pid;
}
${RELAY_FUNCTIONS}
# The kernel limits each process. This limits their sum, by killing the largest.
sub limit_memory {
  my ($total, %size);
  opendir my $proc, '/proc' or return;
  for my $pid (grep { /^\d+$/ and $_ > 1 } readdir $proc) {
    open my $status, '<', "/proc/$pid/status" or next;
    /^Rss(?:Anon|Shmem):\s*(\d+)/ and $size{$pid} += $1 * 1024 while <$status>;
    $total += $size{$pid};
  }
  for my $pid (sort { $size{$b} <=> $size{$a} } keys %size) {
    last if $total <= $memory;
    kill 'KILL', $pid;
    $total -= $size{$pid};
  }
}

sub take {
  my ($peer, $length, $bytes) = (@_, '');
  sysread($peer, $bytes, $length - length $bytes, length $bytes) or exit while length $bytes < $length;
  $bytes;
}

sub serve {
  my ($peer) = @_;
  $0 = 'bulkhead-relay';
  $SIG{CHLD} = 'DEFAULT';
  open STDIN, '<&', $peer or return;
  my ($count, @strings) = take($peer, unpack 'N', take($peer, 4)) =~ /([^\0]*)\0/g;
  my @program = splice @strings, 0, $count;
  pipe my $stdout, my $stdout_end and pipe my $stderr, my $stderr_end or return;
  my $pid = fork // return;
  if (!$pid) {
    setpgrp;
    %ENV = @strings;
    open STDOUT, '>&', $stdout_end and open STDERR, '>&', $stderr_end and exec { $program[0] } @program;
    exit 127;
  }
  $SIG{$_} = 'IGNORE' for qw(HUP INT TERM);
  close $_ for $stdout_end, $stderr_end;
  select $peer;
  $| = 1;
  my %open = (1 => $stdout, 2 => $stderr);
  while (%open) {
    my $ready = '';
    vec($ready, fileno $_, 1) = 1 for values %open;
    select($ready, undef, undef, undef) > 0 or next;
    for my $kind (grep { vec $ready, fileno $open{$_}, 1 } keys %open) {
      if (sysread $open{$kind}, my $bytes, 65535) { print pack 'C n/a*', $kind, $bytes or return }
      else { delete $open{$kind} }
    }
  }
  waitpid $pid, 0;
  print pack 'C n/a*', 0, chr($? & 127 ? 128 + ($? & 127) : $? >> 8);
  # To close with input unread would fail the server's write, and it would lose the output with it.
  1 while sysread $peer, my $rest, 65536;
}
`;
