import { inSubshell, quoted } from '../../../connectors/shell-words.ts';

/** The folder of the workspace in which changes to the home folder travel with the rest. */
export const HOME_STASH = '.bulkhead-home';

const MARK = '~/.bulkhead-setup';
const OWN_SCRIPT = 'PATH=/usr/bin:/bin:$PATH; set -o pipefail';

/** Second copies of what was installed. */
const DOWNLOADS = [
  '.npm/_cacache .npm/_logs .npm/_update-notifier-last-checked .cache/node-gyp .cache/yarn .cache/pnpm',
  '.local/share/pnpm/store .bun/install/cache .cache/pip .cache/uv .cache/pypoetry/cache .cache/pypoetry/artifacts',
].flatMap((names) => names.split(' ').map((name) => `./${name}`));
const PASSING = ['/proc', '/sys', '/dev', '/run', '/tmp', '/var/tmp', '/var/log', '/var/cache'];

const anyOf = (paths: string[]): string => paths.map((path) => `-path ${quoted(path)}`).join(' -o ');

/** Shows each command as it starts, and stops at the first that fails. */
export const commandsScript = (commands: readonly string[]): string =>
  commands.map((command) => `printf '$ %s\\n' ${quoted(command)}; ${inSubshell(command)} || exit`).join('\n');

/** The pause outlasts a tick of the file system's clock. */
export const MARK_TIME = `: > ${MARK}; PATH=/usr/bin:/bin:$PATH sleep 0.02`;

/** Copies what has changed in the home folder since `MARK_TIME` into the workspace, and prints the home folder's path. */
export const STASH_HOME = `${OWN_SCRIPT}
root=$PWD stash=$PWD/${HOME_STASH}
mkdir "$stash" && cd ~ || exit
find . -mindepth 1 \\( -path './.bulkhead*' -o -samefile "$root" -o ${anyOf(DOWNLOADS)} \\) -prune \\
  -o \\( -type f -o -type l -o -type d \\) -cnewer ${MARK} -print0 |
  tar -c -f - --null --no-recursion -T - | tar -xp -f - -C "$stash" || exit
rmdir "$stash" 2> /dev/null
echo "$HOME"`;

export const UNSTASH_HOME = `${OWN_SCRIPT}
cd ${HOME_STASH} && find . -mindepth 1 -maxdepth 1 -print0 | tar -c -f - --null -T - | tar -xp -f - -C ~`;

/** Prints the first path that has changed since `MARK_TIME` outside the workspace and the home folder. */
export const findSystemChange = (system = '/'): string => `${OWN_SCRIPT}
find ${quoted(system)} -mindepth 1 -xdev \\( -samefile ~ -o -samefile . -o ${anyOf(PASSING)} \\) -prune \\
  -o -cnewer ${MARK} -print -quit 2> /dev/null
exit 0`;

/** By this, a later sandbox knows that it did start from the image of this one. */
export const labelImage = (id: string): string => `echo ${id} > ${MARK}; sync`;
export const READ_LABEL = `${OWN_SCRIPT}; cat ${MARK} 2> /dev/null`;

export const printVariables = (names: string[]): string =>
  `printf '%s\\n' ${names.map((name) => `"$${name}"`).join(' ')}`;
