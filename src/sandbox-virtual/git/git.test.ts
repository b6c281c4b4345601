// Each command runs in real git and in ours, on the same repository, and must print the same and exit the same.
import { cpSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { TestRepository, writeFiles, writeTree } from '../../../test/support/git-server.ts';
import { twinsOf } from '../../../test/support/git-twins.ts';

const root = mkdtempSync(join(tmpdir(), 'bulkhead-virtual-git-'));
afterAll(() => rmSync(root, { recursive: true }));

const commandsIn = (text) => text.trim().split(/\s*\n\s*/);
const code = (name, count) =>
  Array.from({ length: count }, (_, n) => `function ${name}${n}() {\n\treturn ${n};\n}\n`).join('\n');
const DEEP = 'packages/a-rather-long-folder-name/and/another/one/below/it/with-a-long-file-name.txt';

const source = new TestRepository(join(root, 'source'));
source.commit(
  {
    '.gitignore': '*.log\nbuild/\n!keep.log\n',
    '.mailmap': 'Proper Name <proper@example.com> <old@example.com>\n',
    'README.md': 'Hello\n',
    'run.sh': { program: 'echo run\n' },
    'src/app.js': code('app', 12),
    'src/lib/util.js': code('util', 8),
    'src/.gitignore': 'generated\n',
    'src.txt': 'sorts between\n',
    'with space.txt': 'one\n',
    '[user-id]/[[...all]].js': 'route\n',
    'ünï/voilà.txt': 'déjà\n',
    'latin1.txt': Buffer.from('caf\xe9\r\n', 'latin1'),
    'image.bin': Buffer.from([0, 1, 2]),
    link: { link: 'README.md' },
    empty: '',
  },
  'Start the project\n\nWith a body:\n\ta tab, and voilà',
);
source.git(['tag', '-a', '-m', 'First release', 'v1']);
source.commit(
  { 'src/app.js': code('app', 14).replace('return 3', 'return three'), [DEEP]: code('x', 40) },
  'Fix the app',
);
source.git(['checkout', '-b', 'feature']);
source.commit(
  { 'src/lib/util.js': null, 'src/tools/util.js': code('util', 9), 'image.bin': Buffer.from([0, 9]) },
  'Move util',
);
source.git(['commit', '--amend', '--no-edit', '--author', 'Zoë Old <old@example.com>']);
source.git(['checkout', 'main']);
source.commit(
  { 'README.md': 'Hello\nno newline', 'run.sh': 'echo run\n', link: 'now a file\n' },
  'A subject on\ntwo lines',
);
source.git(['merge', '--no-edit', 'feature']);
source.git(['tag', 'light']);
source.git(['gc', '--quiet']);
source.commit(
  {
    'src/tools/util.js': code('util', 9).replace('\treturn 2', '    return 2'),
    empty: null,
    'run.sh': { program: 'echo run\n' },
  },
  'Indent',
);
source.git(['remote', 'add', 'origin', 'https://example.com/app.git']);
source.git(['update-ref', 'refs/remotes/origin/main', 'HEAD~1']);
source.git(['branch', '--set-upstream-to', 'origin/main']);

function copyOfSource(name) {
  cpSync(source.folder, join(root, name), { recursive: true, verbatimSymlinks: true });
  return join(root, name);
}

async function expectSame(twins, command) {
  const [real, virtual] = [twins.real(command), await twins.virtual(command)];
  expect({ command, ...virtual, stderr: virtual.exitCode === real.exitCode ? '' : virtual.stderr }).toEqual({
    command,
    ...real,
    stderr: '',
  });
  if (real.exitCode > 2) expect(virtual.stderr).toMatch(/^(fatal|error|usage): /m);
}

describe('reading', async () => {
  const twins = await twinsOf(copyOfSource('reading'));
  const edit = `mv src.txt moved.txt; git add -A; echo staged > new.txt; git add new.txt; echo more >> new.txt
    chmod +x README.md; chmod -x run.sh; echo 'two ' >> 'with space.txt'; rm image.bin latin1.txt; ln -s src image.bin
    sed -i 's/return 7/return  7/; s/app11/renamed/' src/app.js; echo là >> ünï/voilà.txt; echo n > announced; git add -N announced
    mkdir -p fresh/deep build hollow logs src/generated .git/info; echo private > .git/info/exclude
    touch fresh/deep/a fresh/b.log build/out x.log keep.log ... logs/a.log src/generated/g src/extra.js private; git init -q nested`;
  twins.real(edit);
  await twins.virtual(edit);

  test.each(
    commandsIn(String.raw`
      git status
      git status -s
      git status -sb
      git status --porcelain -uall --ignored
      git status --porcelain=v1 -z --branch
      git status --ignored
      git status -uno
      git status --short --no-renames -- '*.txt' src
      git status -s fresh/deep
      git -C src status
      cd src/tools && git status -s && git status --porcelain
      git --no-pager diff
      git -c core.pager=cat diff --no-color --no-ext-diff HEAD
      git diff --cached
      git -c core.quotePath=false diff --stat -p -- ünï README.md; git -c core.quotepath=off status -s
      GIT_DIR=unexported; git log --oneline -- '[user-id]' '[user-id]/[[...all]].js'; git ls-files '[!a-r]*.[t-u]x?'
      git diff --staged --name-status
      git diff --stat
      git diff --stat -p HEAD~3
      git diff --numstat --summary v1 HEAD
      git diff --stat v1..HEAD
      git diff --stat=200 v1
      git diff --shortstat feature...main
      git diff main...feature
      git diff --merge-base feature HEAD~2 --name-only
      git diff --name-only -z --diff-filter=MD v1
      git diff --name-status --diff-filter=d --no-renames v1
      git diff -M95% --name-status v1 HEAD
      git diff -U0 src/app.js
      git diff --unified=10 v1 -- src ':!src/tools'
      git diff -w HEAD~1 -- src
      git diff -b --stat HEAD~1 -- src
      git diff -R --no-prefix --full-index v1 HEAD -- README.md link
      git -C src diff --name-only v1 -- '*.js' ../README.md :/run.sh
      git diff --name-only v1 -- ':(glob)src/*.js' ':(glob)**/*.txt'
      git diff v1:src/lib/util.js HEAD:src/tools/util.js
      git diff HEAD^! --stat
      git diff --quiet
      git diff --exit-code -- .gitignore
      git diff --check
      git diff nonsense
      git log
      git log --oneline -3
      git log -n 2 --stat
      git log -p
      git log -p --stat --first-parent
      git log --oneline --name-status
      git log --oneline --decorate --all
      git log --oneline --graph --first-parent
      git log --graph feature
      git log --pretty=fuller --date=iso --abbrev-commit
      git log --pretty=short --reverse --skip=1 --max-count=3
      git log --pretty=full --merges
      git log --pretty -2
      git log --pretty=oneline --no-merges v1..
      git log --pretty=format:'%h %an <%ae> %aN %ad%d %s' --date=short
      git log --format='%H|%T|%P|%p|%t|%cn|%ci|%at|%aD|%aI|%cs|%D%n%b%x09%B%%%C(red)%Creset'
      git log --format='%ar %ad' --date=format:'%Y/%m/%d %H:%M'
      git log --format= --name-only
      git log --pretty=format: --name-only
      git log --pretty=format:%s --numstat
      git log --format=%s --shortstat
      git log --oneline -- src/app.js
      git log --oneline src/tools README.md
      git log --oneline --follow --name-status src/tools/util.js
      git log --oneline feature...HEAD~2
      git log --oneline main ^feature -- src
      git log --oneline @{u}..
      git log --oneline --author=Proper
      git log --oneline -i --grep='fix\|MOVE'
      git log --oneline -E --grep='^(Fix|Move)' --invert-grep
      git log --oneline -S'return three' -p
      git log --oneline -G'util[89]'
      git log --oneline --diff-filter=D --summary
      git log --oneline --since='2023-11-15T06:00:00Z' --until '2023-11-15 20:00:00 +0100'
      git log --oneline --since='2 weeks ago'
      git log HEAD~99
      git show
      git show --stat HEAD~2 HEAD~3
      git show v1
      git show light
      git show --stat light
      git show --oneline --name-only light
      git show --first-parent light
      git show -s --format=%s HEAD^^2
      git show --oneline --name-only feature -- src
      git show HEAD -- README.md
      git show HEAD:latin1.txt HEAD:image.bin :new.txt
      git show HEAD:src
      git -C src show v1:./app.js
      git show HEAD:missing
      git blame src/tools/util.js
      git blame -w -e src/tools/util.js
      git blame -s src/app.js
      git blame -L 10,16 -L 50,+3 HEAD -- src/app.js
      git blame -L '/app3/,/^}/' --date=short -n -f HEAD src/app.js
      git blame -l --root README.md
      git blame --porcelain src/tools/util.js
      git blame --line-porcelain -L1,2 feature src/tools/util.js
      git blame -s moved.txt
      git -C ünï blame v1 voilà.txt
      git blame -L 900,901 README.md
      git blame fresh/deep/a
      git rev-parse HEAD v1 'v1^{}' 'HEAD^{tree}' HEAD:src
      git rev-parse --short HEAD; git rev-parse --abbrev-ref HEAD @{u}; git -C src rev-parse --show-prefix --is-inside-work-tree
      git rev-parse --verify -q nope
      git rev-list --count HEAD; git rev-list -2 HEAD
      git merge-base feature HEAD~2; git merge-base --is-ancestor main feature
      git ls-files -s; git -C src ls-files; git ls-files -m; git ls-files -o --exclude-standard
      git branch; git branch -a; git branch --show-current; git tag; git remote -v; git config remote.origin.url
      git -C nested status; git -C nested status -sb; git -C nested log
      git -C missing status
    `).map((command) => command.replace('git -C nested status;', 'git -C nested switch -qc main; $&')),
  )('%s', (command) => expectSame(twins, command));

  test.each(
    commandsIn(`
      git
      git push
      git clone https://example.com/a.git
      git stash
      git --git-dir=x status
      git -c diff.algorithm=patience diff
      GIT_DIR=x git status
      git status --porcelain=v2
      git diff --word-diff
      git diff --color=always
      git log --graph
      git log -L1,2:README.md
      git log --format='%<(9)%h'
      git log --since=whenever
      git show HEAD@{1}
      git blame -C README.md
      git commit
      git add nested
    `),
  )('%s fails and says why', async (command) => {
    const { exitCode, stderr } = await twins.virtual(command);
    expect(exitCode).not.toBe(0);
    expect(stderr).toMatch(/is not supported by this sandbox's git|It has: add, blame/);
  });
});

describe('writing', () => {
  const STATE = 'git status -sb --ignored; git ls-files -s; git diff; git log --all --decorate --pretty=fuller';

  test.each(
    commandsIn(String.raw`
      echo x > new; chmod +x new README.md; ln -s new ln; rm src.txt; git add . && git commit -m 'Add new  ' -m 'Body'
      echo x >> README.md; rm -r src/tools; echo y > untracked; git commit -qam Edit && git commit -m Nothing
      rm -r src; echo file > src; rm link; mkdir link; echo x > link/x; git add -A && git commit -s -m Swap
      mv src/app.js src/main.js; cd src; git add -v . && echo Rename | git commit -F - --author='A B <a@example.com>'
      echo x >> README.md; git add -u; git commit --amend --no-edit
      touch a.log b.log c; git add -f a.log; git add b.log c; echo $?; git add nope
      git rm -r src; git rm --cached README.md; echo x >> run.sh; git rm run.sh
      rm -r run.sh src; echo x > README.md; git restore run.sh; git checkout -- src; git checkout v1 -- link empty
      echo x > README.md; echo n > new; git add .; git restore --staged new; git reset README.md
      git restore --source v1 src; git restore nope
      echo n > new; git add new; echo u > untracked; git reset --hard v1
      git reset --soft HEAD~1; git status -s; git reset HEAD~1
      echo x >> src.txt; git checkout -qb topic v1 && git commit -am Topic && git switch -q main && git branch other && git tag v2
      echo x >> README.md; git checkout feature; echo $?; git switch -c nope v1; echo $?; git checkout .; echo u > empty; git checkout v1
      rm -r .git; git init -q -b trunk; git add .; git status; unset GIT_AUTHOR_NAME; git config user.name 'A "B" #C'; git commit -m First
    `).map((command, at) => [command, at]),
  )('%s', async (command, at) => {
    const twins = await twinsOf(copyOfSource(`writing-${at}`));
    await expectSame(twins, command);
    await expectSame(twins, STATE);
    // Real git must find what we wrote to be sound, and to be what it wrote itself.
    const copy = join(root, `written-${at}`);
    await writeTree(twins.tree.store, await twins.tree.save(), copy);
    const check = `git fsck --strict --no-dangling --no-reflogs; ${STATE}`;
    expect(twins.real(`cd ${copy}/workspace; ${check}`)).toEqual(twins.real(check));
  });

  test('keeps a hand-made tree out of .git', async () => {
    const hostile = new TestRepository(join(root, 'hostile'));
    hostile.commit({ config: 'planted' });
    const tree = hostile.git(['mktree'], `040000 tree ${hostile.git(['rev-parse', 'HEAD^{tree}'])}\t.GIT\n`);
    const twins = await twinsOf(hostile.folder);
    expect(await twins.virtual(`git checkout ${tree} -- .`)).toMatchObject({
      exitCode: 128,
      stderr: "fatal: invalid path '.GIT/config'\n",
    });
  });
});

test('a shallow history ends cleanly', async () => {
  source.git(['clone', '--quiet', '--depth=3', `file://${source.folder}`, join(root, 'shallow')]);
  const twins = await twinsOf(join(root, 'shallow'));
  for (const command of ['git log --decorate --stat', 'git blame src/tools/util.js', 'git status'])
    await expectSame(twins, command);
  expect((await twins.virtual('git show HEAD~9')).stderr).toContain('shallow');
});

test('a merge that changed a file on both sides is not shown as if it were empty', async () => {
  const repository = new TestRepository(join(root, 'merge'));
  repository.commit({ a: '1\n' });
  repository.git(['checkout', '-b', 'other']);
  repository.commit({ a: '2\n' });
  repository.git(['checkout', 'main']);
  repository.commit({ a: '3\n' });
  expect(() => repository.git(['merge', 'other'])).toThrow();
  expect((await (await twinsOf(repository.folder)).virtual('git status')).stderr).toContain(
    'unresolved merge conflicts',
  );
  writeFiles(repository.folder, { a: '2\n3\n4\n' });
  repository.commit({});
  const twins = await twinsOf(repository.folder);
  expect(await twins.virtual('git show')).toMatchObject({
    exitCode: 128,
    stderr: expect.stringContaining('--first-parent'),
  });
  await expectSame(twins, 'git blame a; git log --oneline a');
});
