import { RELAY } from './relay.ts';

/** The one port that a vendor is asked for. Daytona has documented previews of 3000 to 9999 only. */
export const GATE_PORT = 9743;
export const GATE_HEADER = 'bulkhead-gate';

/**
 * Starts a sandbox's gate unless it runs, and prints its secret. Argument: a folder for its files.
 *
 * The gate takes WebSockets whose GATE_HEADER is the secret and a port, and relays each to that port. A vendor's proxy
 * thus sees nothing that a browser sent, and the port sees nothing that was meant for the vendor.
 */
export const GATE_SCRIPT = String.raw`${RELAY}
$0 = 'bulkhead-gate';
chdir shift or die "$!\n";
umask 077;
open my $turn, '>>', 'gate.lock' or die "$!\n";
flock $turn, 2;
open my $kept, '+>>', 'gate.secret' or die "$!\n";
if (!flock $kept, 6) { seek $kept, 0, 0; print <$kept>; exit }

socket my $listener, 2, 1, 0;
setsockopt $listener, 1, 2, 1;
bind($listener, pack 'S n x12', 2, ${GATE_PORT}) and listen $listener, 128 or print('taken'), exit;
open my $random, '<', '/dev/urandom' or die "$!\n";
binmode $_ for $random, $kept;
sysread($random, my $secret, 32) == 32 or die "No random bytes\n";
$secret = unpack 'H*', $secret;
truncate $kept, 0;
syswrite $kept, $secret or die "$!\n";
close $turn;
my $gate = fork // die "$!\n";
if ($gate) { setpgrp $gate, $gate; print $secret; exit }
open $_, '+<', '/dev/null' for \*STDIN, \*STDOUT, \*STDERR;
$SIG{HUP} = $SIG{CHLD} = 'IGNORE';
while (1) {
  accept my $peer, $listener or next;
  next if fork // 1;
  close $_ for $listener, $kept;
  serve($peer);
  exit;
}

sub serve {
  my ($peer, $head) = (@_, '');
  binmode $peer;
  alarm 10;
  until ($head =~ /\r\n\r\n/) { length $head < 32768 and sysread $peer, $head, 4096, length $head or return }
  my ($given, $port) = $head =~ /^${GATE_HEADER}: *(\w{64}) (\d+)\r$/mi;
  my ($key) = $head =~ m{^sec-websocket-key: *([\w+/]{22}==)\r$}mi;
  # A sum of the differences takes as long wherever they are.
  $port and $key and !unpack '%32C*', $given ^ $secret
    or return syswrite $peer, "HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
  my $digest = pack 'H40', qx(printf %s '$key''258EAFA5-E914-47DA-95CA-C5AB0DC85B11' | sha1sum);
  (my $accept = substr pack('u', $digest), 1, 27) =~ tr|\x60!-_|A-Za-z0-9+/|;
  syswrite $peer, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    . "Sec-WebSocket-Accept: $accept=\r\n\r\n";
  alarm 0;
  setsockopt $peer, 6, 1, 1;
  relay($port, $peer, $peer, \&unframe, sub { frame(2, $_[0]) });
  # To close with input unread could lose the last of the output.
  fcntl $peer, 4, 0;
  alarm 60;
  syswrite $peer, frame(8, '');
  shutdown $peer, 1;
  1 while sysread $peer, $head, 65536;
}

sub frame { length $_[1] < 126 ? pack('C C/a*', 128 + $_[0], $_[1]) : pack 'C C n/a*', 128 + $_[0], 126, $_[1] }

sub unframe {
  my $bytes = '';
  while (length $_[0] >= 6) {
    my ($kind, $size) = unpack 'C C', $_[0];
    ($kind, $size) = ($kind & 15, $size & 127);
    my $start = $size < 126 ? 6 : $size == 126 ? 8 : 14;
    last if length $_[0] < $start;
    $size = unpack $size == 126 ? 'x2 n' : 'x6 N', $_[0] if $size > 125;
    last if length $_[0] < $start + $size;
    return length $bytes ? $bytes : undef if $kind == 8;
    my ($mask, $masked) = unpack 'a4 a*', substr substr($_[0], 0, $start + $size, ''), $start - 4;
    my $payload = $masked ^ substr $mask x ($size / 4 + 1), 0, $size;
    $bytes .= $payload if $kind < 8;
    $_[1] .= frame(10, $payload) if $kind == 9;
  }
  $bytes;
}
`;
