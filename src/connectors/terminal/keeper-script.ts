import { MASK, MIN_CUT_LENGTH } from '../masking.ts';

/*
 * The keeper holds a pseudo-terminal inside the sandbox, so that the shell and its recent output outlive any connection
 * and any server. It runs as a supervised command, and listens on a socket beside that command's records. It is Perl
 * for the same reasons as the reaper, and uses only modules of Debian's perl-base.
 *
 * Both sides send ASCII lines, which every vendor can carry. Offsets count bytes from the start.
 *
 *   read OFFSET      Send output from here.          @hello            Comes before anything may be sent.
 *   got OFFSET       This much was passed on.        @out OFFSET HEX   Output, with secrets masked.
 *   input HEX        Keystrokes.                     @took COUNT       So much input has reached the terminal.
 *   size COLS ROWS                                   @end STATE CODE   After the last output.
 *   as TYPIST COUNT  Input starts this far into that typist's. What has come before by another connection is left out.
 *   watch            Send only @end.
 *   quit
 */

/** How much output a new connection is shown. */
export const KEPT_BYTES = 256 * 1024;
/** The most that either side sends before the other has confirmed it. Each confirms every quarter of it. */
export const WINDOW_BYTES = 128 * 1024;
export const LINE_BYTES = 2000;
/** A vendor does not tell the sandbox when a server has died, so a reader that is silent for this long is dropped. */
export const SILENCE_SECONDS = 45;
/** How long the last output waits for a reader that takes none of it, or has yet to come. */
const LINGER_SECONDS = 10;
/** How long output that ends in a value's first few characters waits for more. It may as well be the end of a prompt. */
const PAUSE_SECONDS = 0.05;

/** The keeper's socket lies in the folder that the supervisor names in each command's mark. */
const IN_STATE_FOLDER = String.raw`
use Socket;
my ($folder, $own_id) = $ENV{BULKHEAD_EXEC} =~ m{^(.*)/(.+)/$}s;
sub enter_state_folder { chdir $folder or die "Cannot enter $folder: $!\n" }
binmode $_ for DATA, STDOUT;
my @settings = do { local $/; <DATA> =~ /([^\0]*)\0/g };
$| = 1;
`;

const OPEN_TERMINAL = String.raw`
my $is_mac = $^O eq 'darwin';
my ($set_size, $control) = $is_mac ? (0x80087467, 0x20007461) : (0x5414, 0x540E);
sysopen my $master, '/dev/ptmx', O_RDWR | O_NOCTTY or die "Cannot open /dev/ptmx: $!\n";
my $answer = "\0" x 128;
ioctl $master, $_, $answer or die "Cannot unlock the terminal: $!\n"
  for $is_mac ? (0x20007454, 0x20007452, 0x40807453) : (0x40045431, 0x80045430);
my $device = $is_mac ? unpack 'Z*', $answer : '/dev/pts/' . unpack 'I', $answer;
# It stays open here, or reading the master would fail whenever no program has it.
sysopen my $slave, $device, O_RDWR | O_NOCTTY or die "Cannot open $device: $!\n";
sub resize { ioctl $slave, $set_size, my $size = pack 'S4', $_[1], $_[0], 0, 0 }
resize($cols, $rows);
my $modes = POSIX::Termios->new;
$modes->getattr(fileno $slave);
# IUTF8, with which a backspace erases a whole character.
$modes->setiflag($modes->getiflag | 0x4000);
$modes->setattr(fileno $slave, POSIX::TCSANOW());

$SIG{CHLD} = sub {};
my $shell = fork // die "Cannot fork: $!\n";
if (!$shell) {
  $SIG{$_} = 'DEFAULT' for qw(HUP INT QUIT PIPE TERM TSTP TTIN TTOU);
  POSIX::setsid();
  ioctl $slave, $control, 0;
  POSIX::dup2(fileno $slave, $_) for 0 .. 2;
  delete $ENV{PERL_BADLANG};
  $ENV{TERM} //= 'xterm-256color';
  $ENV{PS1} //= '\w \$ ';
  exec { $ARGV[0] } 'bash', length $command ? ('--norc', '-c', $command) : '-i';
  POSIX::_exit(127);
}
`;

// Masking happens here because only the keeper knows the values that the shell was given, whatever became of the
// secrets since. Unlike a command's, it must not hold back what a person types, or for long the last letter of a prompt.
const MASKING = String.raw`
my ($text, $hidden, $shown, $typed, $awaits_pause) = ('', '', 0, '');
my ($longest) = sort { $b <=> $a } map length, @values;

sub open_length {
  my ($has_paused, $open) = (@_, 0);
  for my $value (@values) {
    for (my $at = length($text) - length $value; ($at = index $text, substr($value, 0, 1), $at + 1) >= 0;) {
      my $tail = substr $text, $at;
      next if $tail ne substr $value, 0, length $tail;
      $open = length $tail if length $tail > $open;
      last;
    }
  }
  my $start = substr $text, -$open;
  if ($open >= ${MIN_CUT_LENGTH}) { return index($typed, $start) >= 0 ? 0 : $open }
  $awaits_pause = $open && !$has_paused && $start ne substr $typed, -$open;
  $awaits_pause ? $open : 0;
}

sub masked {
  my ($bytes, $has_paused, $is_last) = @_;
  return $bytes if !@values;
  $awaits_pause = 0;
  $text .= $bytes;
  $hidden .= 0 x length $bytes;
  for my $value (@values) {
    for (my $at = -1; ($at = index $text, $value, $at + 1) >= 0;) { substr($hidden, $at, length $value) = 1 x length $value }
  }
  my $open = open_length($has_paused);
  substr($hidden, -$open) = 1 x $open, $open = 0 if $is_last and $open;
  my ($due, $result) = (length($text) - $open, '');
  my $marks = $due > $shown ? substr $hidden, $shown, $due - $shown : '';
  while ($marks =~ /(0+)|(1+)/g) {
    $result .= defined $1 ? substr $text, $shown, length $1 : $was_hidden ? '' : '${MASK}';
    $was_hidden = defined $2;
    $shown += $+[0] - $-[0];
  }
  if ((my $spare = length($text) - $longest) > 0) {
    substr($_, 0, $spare) = '' for $text, $hidden;
    $shown -= $spare;
  }
  $result;
}
`;

/** What a program asks a terminal: its position, status, kind, version, modes, size, colours and abilities. */
const QUERY = String.raw`\e\[[?>=]?[\d;]*(?:[nc]|\$p)|\e\[(?:>\d*q|\?u|(?:1[13-9]|2[01])t)|\e\][\d;]+\?(?:\a|\e\\)|\eP[+\$]q[^\e]*\e\\`;

/** Argument: bash. Settings: columns, rows, idle seconds, the command or nothing, and the values to mask. */
export const KEEPER_SCRIPT = String.raw`${IN_STATE_FOLDER}
use Fcntl;
use POSIX ();
$0 = 'bulkhead-terminal';
my ($cols, $rows, $idle, $command, @values) = @settings;
${OPEN_TERMINAL}
${MASKING}
enter_state_folder();
my ($listener, $address) = (undef, "$own_id.socket");
socket $listener, AF_UNIX, SOCK_STREAM, 0 and bind $listener, pack_sockaddr_un($address) and listen $listener, 64
  or die "Cannot listen in $folder: $!\n";
$SIG{TERM} = sub { unlink $address; exit };
$SIG{PIPE} = 'IGNORE';
binmode $master;
fcntl $_, F_SETFL, O_NONBLOCK for $master, $listener;
print "ready\n";

my ($kept, $total, $sent, $active, $end, $was_read, @peers, @input, %typed_by) = ('', 0, 0, time);

sub keep { $kept .= $_[0]; $total += length $_[0] }

sub read_terminal {
  sysread $master, my $bytes, 65536 or return 0;
  $active = time;
  keep(masked($bytes));
  length $bytes;
}

sub confirm {
  my ($peer, $least) = @_;
  $peer->{unsent} .= '@took ' . ($peer->{told} = $peer->{took}) . "\n" if $peer->{took} - $peer->{told} >= $least;
}

sub took { $_[0]{took} += $_[1]; confirm($_[0], ${WINDOW_BYTES / 4}) }

sub take_input {
  my ($peer, $bytes) = @_;
  if (defined(my $typist = $peer->{typist})) {
    my $repeated = $typed_by{$typist} - $peer->{typed};
    $peer->{typed} += length $bytes;
    took($peer, length substr $bytes, 0, $repeated, '') if $repeated > 0;
    return if !length $bytes;
    $typed_by{$typist} = $peer->{typed};
  }
  push @input, [$peer, $bytes];
  $typed = substr $typed . $bytes, -1024;
  $active = time;
}

sub write_terminal {
  my ($peer, $bytes) = @{ $input[0] };
  my $count = syswrite $master, $bytes or return;
  $count < length $bytes ? $input[0][1] = substr $bytes, $count : shift @input;
  took($peer, $count);
}

sub start_reading {
  my ($peer, $offset) = @_;
  @$peer{qw(reads at got)} = (1, ($offset < $total ? $offset : $total) x 2);
  $was_read = 1;
  # A terminal that was shown old queries would type their answers into whatever runs now. It ignores NUL.
  my $answered = $sent - $total + length $kept;
  substr($kept, 0, $answered) =~ s/(${QUERY})/"\0" x length $1/ge if $answered > 0;
}

sub obey {
  my ($peer, $verb, @words) = @_;
  confirm($peer, 1) if $verb eq 'got';
  if ($verb eq 'read') { start_reading($peer, @words) }
  elsif ($verb eq 'got' and $words[0] > $peer->{got}) { $peer->{got} = $words[0]; $active = time if $end }
  elsif ($verb eq 'size') { resize(@words) }
  elsif ($verb eq 'watch') { $peer->{watches} = 1 }
  elsif ($verb eq 'quit') { $peer->{gone} = 1 }
  elsif ($verb eq 'as') { @$peer{qw(typist typed)} = @words }
  elsif ($verb eq 'input' and !$end) { take_input($peer, pack 'H*', $words[0]) }
}

sub hear {
  my ($peer) = @_;
  sysread $peer->{socket}, $peer->{unread}, 65536, length $peer->{unread} or return $peer->{gone} = 1;
  $peer->{heard} = time;
  obey($peer, split ' ', $1) while $peer->{unread} =~ s/^(.*)\n//;
}

sub feed {
  my ($peer) = @_;
  my $start = $total - length $kept;
  if ($peer->{at} < $start) {
    # From the start of a line, and so not from the middle of a character or an escape sequence.
    my $resume = $start + 1 + index substr($kept, 0, 4096), "\n";
    $peer->{got} += $resume - $peer->{at};
    $peer->{at} = $resume;
  }
  until ($peer->{placed}++ and $peer->{at} == $total || $peer->{at} - $peer->{got} >= ${WINDOW_BYTES}) {
    my $bytes = substr $kept, $peer->{at} - $start, ${LINE_BYTES};
    $peer->{unsent} .= "\@out $peer->{at} " . unpack('H*', $bytes) . "\n";
    $peer->{at} += length $bytes;
  }
  $sent = $peer->{at} if $peer->{at} > $sent;
  $peer->{unsent} .= $end if $end and $peer->{at} == $total and !$peer->{ended}++;
}

sub finish { keep(masked('', 1, 1)); ($end, $active, @input) = ("\@end $_[0]\n", time) }

while (1) {
  if (!$end and waitpid $shell, POSIX::WNOHANG()) {
    my ($status, $room) = ($?, ${KEPT_BYTES});
    $room -= read_terminal() || $room while $room > 0;
    finish('exited ' . ($status & 127 ? 128 + ($status & 127) : $status >> 8));
  }
  finish('idle 0'), $was_read = 1 if !$end and time - $active > $idle;

  $_->{gone} = 1 for grep { !$_->{watches} and time - $_->{heard} > ${SILENCE_SECONDS} } @peers;
  close $_->{socket} for grep { $_->{gone} } @peers;
  @peers = grep { !$_->{gone} } @peers;
  my @readers = grep { $_->{reads} } @peers;
  feed($_) for @readers;
  substr($kept, 0, -${KEPT_BYTES}) = '' if !$end and length $kept > ${KEPT_BYTES};
  # The watcher has all processes killed, this one too.
  if ($end and $was_read && !@readers || time - $active > ${LINGER_SECONDS}) {
    $_->{watches} and !$_->{ended}++ and $_->{unsent} .= $end for @peers;
  }

  my ($readable, $writable) = ('', '');
  vec($readable, fileno $_, 1) = 1 for $listener, map $_->{socket}, @peers;
  vec($writable, fileno $_->{socket}, 1) = 1 for grep { length $_->{unsent} } @peers;
  # Programs wait for the quickest reader, as at any terminal. A slower one misses what is no longer kept.
  vec($readable, fileno $master, 1) = 1 if !$end and !@readers || grep { $_->{at} == $total } @readers;
  vec($writable, fileno $master, 1) = 1 if @input;
  my $may_pause = $awaits_pause && vec $readable, fileno $master, 1;
  my $ready = select $readable, $writable, undef, $may_pause ? ${PAUSE_SECONDS} : 0.25;
  keep(masked('', 1)) if $may_pause and !$ready;
  next if $ready <= 0;

  read_terminal() if vec $readable, fileno $master, 1;
  write_terminal() if vec $writable, fileno $master, 1;
  for my $peer (@peers) {
    hear($peer) if vec $readable, fileno $peer->{socket}, 1;
    next if !vec $writable, fileno $peer->{socket}, 1;
    substr($peer->{unsent}, 0, syswrite($peer->{socket}, $peer->{unsent}) // 0) = '';
  }
  if (vec $readable, fileno $listener, 1 and accept my $socket, $listener) {
    binmode $socket;
    fcntl $socket, F_SETFL, O_NONBLOCK;
    push @peers, { socket => $socket, unsent => "\n\@hello\n", heard => time };
  }
}
`;

/** Setting: a keeper's id. Prints its `@end`, or ends without one if the keeper is dead. */
export const WATCHER_SCRIPT = String.raw`${IN_STATE_FOLDER}
$0 = 'bulkhead-terminal-watcher';
enter_state_folder();
socket my $keeper, AF_UNIX, SOCK_STREAM, 0;
binmode $keeper;
connect $keeper, pack_sockaddr_un("$settings[0].socket") and syswrite $keeper, "watch\n" or exit;
/^\@end/ and print and exit while <$keeper>;
`;
