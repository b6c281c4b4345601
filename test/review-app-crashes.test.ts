import { expect, test } from 'vitest';
import { startCli } from './support/cli.ts';
import { finding, hangingOnce, submit, useReviewApp } from './support/review-app.ts';
import { script } from './support/scripted-model.ts';
import { bash, describeDatabases, eventually } from './support/server.ts';

const FILES = { 'total.js': 'function total(items) {\n  return items.lenght;\n}\n' };

describeDatabases('a review through SIGKILL', (database) => {
  const { server, world, team, asked } = useReviewApp(database);

  test('goes on from its last model call, and neither drops nor doubles a comment', async () => {
    const { hub, app } = world;
    const [reviewing, replying] = [await team(), await team()];
    const midway = reviewing.open(FILES, [bash('ls'), hangingOnce(submit([finding('total.js', 2, 'Midway')]))]);
    const answered = replying.open(FILES, [submit()]);
    await replying.send(answered, 'opened').then(replying.quiet);

    // One kill meets each write both before and after it has taken effect.
    const posting = await team();
    const moments = (['before', 'after'] as const).flatMap((when) =>
      ['POST .*/reviews', 'POST .*/issues/\\d+/comments', 'PATCH .*/check-runs/\\d+'].map((pattern) => {
        const pull = posting.open({ ...FILES, 'own.txt': when + pattern }, [
          submit([finding('total.js', 2, 'Posting')]),
        ]);
        return { when, pattern, pull };
      }),
    );
    const held = new Set();
    const crashed = Promise.withResolvers<void>();
    const hold =
      (now: string) =>
      async ({ line }) => {
        const isOf = ({ number, head }) =>
          line.includes(`/${number}/`) ||
          posting.repository.checkRuns.some((run) => run.head_sha === head && line.endsWith(`/${run.id}`));
        const moment = line.includes(replying.org)
          ? now === 'after' && line.startsWith('POST') && 'reply'
          : line.includes(posting.org) &&
            moments.find(({ when, pattern, pull }) => when === now && RegExp(pattern).test(line) && isOf(pull));
        if (!moment || held.has(moment)) return undefined;
        held.add(moment);
        await crashed.promise;
        return now === 'before' ? [502] : 'drop';
      };
    Object.assign(hub, { before: hold('before'), after: hold('after') });

    await reviewing.send(midway, 'opened');
    for (const { pull } of moments) await posting.send(pull, 'opened');
    const question = answered.addComment(hub.account('maintainer'), `@${app.slug} ${script([{ text: 'Once only.' }])}`);
    await app.deliver(app.commentEvent(answered, question));
    await eventually(() => [held.size, asked('Midway').length]).toEqual([moments.length + 1, 2]);
    const acknowledged = reviewing.open(FILES, [submit()]);
    await reviewing.send(acknowledged, 'opened');
    await server.stop('SIGKILL');
    crashed.resolve();
    await server.start();

    for (const { quiet } of [reviewing, replying, posting]) await quiet();
    for (const pull of [midway, ...moments.map((moment) => moment.pull)])
      expect([pull.reviews.length, pull.reviewComments.length, pull.comments.length]).toEqual([1, 1, 1]);
    expect(posting.repository.checkRuns.map(({ conclusion }) => conclusion)).toEqual(moments.map(() => 'neutral'));
    expect(await reviewing.states()).toEqual(['completed', 'completed']);
    expect(answered.comments.filter(({ body }) => body.endsWith('\n\nOnce only.'))).toHaveLength(1);
    expect(['Midway', 'Posting', 'Once only'].map((text) => asked(text).length)).toEqual([3, moments.length, 1]);
  }, 120_000);

  if (database === 'postgres')
    test('is aborted by a push that another replica hears of', async () => {
      const { app } = world;
      const { open, send, quiet, states } = await team();
      const pull = open(FILES, [hangingOnce(submit([finding('total.js', 1, 'On the first replica')]))]);
      await send(pull, 'opened');
      await eventually(() => asked('On the first replica')).toHaveLength(1);

      const second = startCli(['serve', '--port', '0', '--data-dir', `${server.dataDir}-2`], { env: server.env });
      try {
        await eventually(() => second.output.stdout).toContain('listening on');
        const urls = [/listening on (\S+)/.exec(second.output.stdout)![1], server.url];
        pull.fields.body = script([submit([finding('total.js', 2, 'Current')])]);
        pull.push({ 'more.js': '1\n' });
        const delivery = app.pullEvent(pull, 'synchronize');
        const outcomes: string[] = [];
        for (const url of urls) outcomes.push((await app.deliver(delivery, {}, `${url}/v1/github/webhook`)).outcome);
        await quiet();
        expect([outcomes, await states()]).toEqual([
          ['accepted', 'repeated'],
          ['aborted', 'completed'],
        ]);
        expect(asked('On the first replica')).toMatchObject([{ closed: true }]);
        expect(pull.reviewComments).toMatchObject([{ line: 2 }]);
      } finally {
        second.child.kill('SIGKILL');
        await second.result;
      }
    });
});
