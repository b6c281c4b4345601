import { once } from 'node:events';
import type { Duplex } from 'node:stream';
import { BulkheadError } from '../../protocol/errors.ts';

/*
 * A port is reached from inside its sandbox, so that a server which listens only on the loopback is reached too. The relay
 * that does this first sends one byte, which says whether it got through. It is Perl with no modules, so the constants are
 * Linux's own numbers.
 */

const [CONNECTED, REFUSED] = ['+', '-'];

/**
 * `relay(PORT, IN, OUT, DECODE, ENCODE)` copies both ways until either side ends. DECODE takes what it can use off the
 * front of its first argument, may add a reply to its second, and returns the bytes for the port, or undef at the end. No
 * write blocks, since a server can answer before it has read all. `$credit` is how many more times the port may be read.
 */
export const RELAY = String.raw`
my $credit = 9**9**9;

sub dial {
  for ([2, pack 'S n C4 x8', 2, $_[0], 127, 0, 0, 1], [10, pack 'S n x19 C x4', 10, $_[0], 1]) {
    socket(my $socket, $_->[0], 1, 0) or next;
    binmode $socket;
    setsockopt $socket, 6, 1, 1;
    return $socket if connect $socket, $_->[1];
  }
  undef;
}

sub relay {
  my ($port, $in, $out, $decode, $encode) = @_;
  $SIG{PIPE} = 'IGNORE';
  binmode $_ for $in, $out;
  my $server = dial($port) or return syswrite $out, $encode->('${REFUSED}');
  my ($unread, $up, $down, $ending) = ('', '', $encode->('${CONNECTED}'));
  fcntl $_, 4, 2048 for $in, $out, $server;
  until ($ending and not length($ending == $in ? $up : $down)) {
    my ($read, $write) = ('', '');
    vec($read, fileno $in, 1) = 1 unless $ending or length $up;
    vec($read, fileno $server, 1) = 1 unless $ending or length $down or $credit <= 0;
    vec($write, fileno $server, 1) = 1 if length $up;
    vec($write, fileno $out, 1) = 1 if length $down;
    select($read, $write, undef, undef) > 0 or next;
    if (vec $write, fileno $server, 1) { substr $up, 0, syswrite($server, $up) // ($! == 11 ? 0 : length $up), '' }
    if (vec $write, fileno $out, 1) { substr $down, 0, syswrite($out, $down) // ($! == 11 ? 0 : return), '' }
    if (vec $read, fileno $in, 1) {
      sysread($in, $unread, 65535, length $unread) and defined($up = $decode->($unread, $down)) or $ending = $in;
    }
    if (vec $read, fileno $server, 1) {
      if (sysread $server, my $bytes, 65535) { $down .= $encode->($bytes); $credit-- } else { $ending = $server }
    }
  }
}
`;

/** A program that relays the port in its argument to its stdin, which is a socket. */
export const SOCKET_RELAY = String.raw`${RELAY}
$0 = 'bulkhead-preview';
open my $peer, '+<&=', 0 or exit 1;
relay(shift, $peer, $peer, sub { substr $_[0], 0, length $_[0], '' }, sub { $_[0] });
shutdown $peer, 1;
`;

export const nothingListens = (port: number): BulkheadError =>
  new BulkheadError('port_unreachable', `Nothing is listening on port ${port} in the workspace.`, {
    details: 'Start the server, best as a service, which comes back when the sandbox wakes.',
  });

/** Takes a relay's first byte. The stream is destroyed unless it is returned. */
export async function throughRelay(stream: Duplex, port: number, signal: AbortSignal): Promise<Duplex> {
  try {
    stream.on('error', () => {});
    await Promise.race([once(stream, 'readable', { signal }), once(stream, 'close', { signal })]);
    const verdict = String(stream.read(1));
    if (verdict === CONNECTED) return stream;
    if (verdict === REFUSED) throw nothingListens(port);
    throw new BulkheadError('sandbox_error', `The sandbox could not start the relay to port ${port}.`, {
      details: 'Previews need perl, and room for another process.',
    });
  } catch (error) {
    stream.destroy();
    throw error;
  }
}
