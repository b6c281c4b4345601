import type { RawExecRequest } from './raw-exec.ts';
import { checkExecId } from './request.ts';

// It connects from inside the sandbox, so a link in the socket's place leads nowhere that a command could not go.
const RELAY = `use Socket;
chdir pack "H*", shift and socket PEER, AF_UNIX, SOCK_STREAM, 0 and connect PEER, pack_sockaddr_un shift or exit 1;
$0 = "bulkhead-dial";
for (*STDIN, *PEER, *STDOUT) { binmode $_; select $_; $| = 1 }
while (1) {
vec($ready = "", fileno PEER, 1) = 1; vec($ready, 0, 1) = 1; select $ready, undef, undef, undef;
for ([*STDIN, *PEER], [*PEER, *STDOUT]) {
my ($from, $to) = @$_; vec $ready, fileno $from, 1 or next;
sysread $from, $bytes, 65536 and print $to $bytes or exit } }`.replaceAll('\n', ' ');

/** The program that joins its stdin and stdout to the socket `ID.socket` among the supervisor's records. */
export function dialProgram(stateFolder: string, execId: string): RawExecRequest['argv'] {
  checkExecId(execId);
  return ['perl', '-e', RELAY, Buffer.from(stateFolder).toString('hex'), `${execId}.socket`];
}
