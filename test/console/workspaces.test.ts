import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Page } from 'playwright-core';
import { describe, expect, onTestFinished, test } from 'vitest';
import { jailWorks } from '../contract/host-providers.ts';
import { hasChromium } from '../support/browser.ts';
import { expectAccessible, fill, PHONE, press, sees, submit, useConsole } from '../support/console.ts';
import { script } from '../support/scripted-model.ts';
import { bash, eventually, useServer } from '../support/server.ts';
import { startWebServer } from '../support/web-server.ts';

const ODD_NAME = '<img src=x> 100% #1?.html';
const MARKUP = '<script>document.title = "ran"</script><b>bold</b>';

const follow = (page: Page, name: string) => page.locator('main').getByRole('link', { name, exact: true }).click();
const screen = (page: Page) => page.locator('.xterm-rows').innerText();

async function type(page: Page, line: string) {
  await page.keyboard.insertText(line);
  await page.keyboard.press('Enter');
}

describe.skipIf(!hasChromium)('workspaces in the console', async () => {
  const hasJail = await jailWorks();
  const server = useServer({ env: { BULKHEAD_AGENTS: join(import.meta.dirname, '../fixtures/limits') } });
  const open = useConsole(server);

  test('one is created, its files are uploaded, read as text and downloaded, and it is deleted', async () => {
    const tenant = await server.tenant();
    const { page } = await open('/workspaces', tenant.token);
    await sees(page, 'No workspaces yet');
    await press(page, 'New workspace');
    await fill(page, { Name: 'Shop' });
    await expectAccessible(page);
    await press(page, 'Create');
    await sees(page, 'No files yet');
    const workspace = tenant.workspace((await tenant.call('listWorkspaces')).items[0]!.id);
    await workspace.writeFile('a #b/data.bin', new Uint8Array([1, 0, 255]));
    await workspace.writeFile('a #b/long.log', 'é'.repeat(1_000_000));
    await workspace.writeFile('logo.PNG', await page.screenshot({ clip: { x: 0, y: 0, width: 120, height: 50 } }));
    await press(page, 'Refresh');
    await follow(page, 'logo.PNG');
    await eventually(() =>
      page.getByAltText('logo.PNG').evaluate((image: HTMLImageElement) => image.naturalWidth),
    ).toBe(120);
    await page.goBack();
    await follow(page, 'a #b');

    const upload = async (text: string) => {
      await press(page, 'Upload');
      await page
        .locator('[type=file]')
        .setInputFiles({ name: ODD_NAME, mimeType: 'text/html', buffer: Buffer.from(text) });
      await press(page, 'Upload');
    };
    await upload(MARKUP);
    await page.getByRole('link', { name: ODD_NAME }).waitFor();
    await upload('Another');
    await sees(page, 'Nothing was uploaded');
    await press(page, 'Cancel');
    await expectAccessible(page);
    await follow(page, ODD_NAME);
    await page.reload();
    expect(await page.locator('.code-block code').innerText()).toBe(MARKUP);
    await expectAccessible(page);
    for (const [name, note] of [
      ['long.log', 'the first 192 KB'],
      ['data.bin', 'cannot be shown'],
    ]) {
      await follow(page, 'a #b');
      await follow(page, name!);
      await sees(page, note!);
    }
    const [download] = await Promise.all([page.waitForEvent('download'), press(page, 'Download')]);
    expect([download.suggestedFilename(), ...readFileSync(await download.path())]).toEqual(['data.bin', 1, 0, 255]);

    await follow(page, 'Terminal');
    await sees(page, 'The virtual provider has no terminal');
    await sees(page, /Fork this workspace to .*local/);
    await expectAccessible(page);
    // The answer comes later than the page would next read the workspace.
    await page.route('**/v1/workspaces/*', async (route) => {
      if (route.request().method() !== 'DELETE') return route.fallback();
      const response = await route.fetch();
      await page.waitForTimeout(3500);
      await route.fulfill({ response });
    });
    await submit(page, 'Delete Shop');
    await sees(page, 'No workspaces yet');
  });

  test("one links to its conversation, but not to a workflow's run, which has no page", async () => {
    const tenant = await server.tenant({ programs: ['*'] });
    const input = { messages: [], command: 'true' };
    const run = await tenant.call('startRun', {
      params: { name: 'fan-out' },
      query: { wait: 'result' },
      body: { input },
    });
    const { page } = await open(`/workspaces/${run.workspaceId}`, tenant.token);
    await sees(page, 'With workflow:fan-out');
    expect(await page.getByRole('link', { name: /^With / }).count()).toBe(0);

    const chat = tenant.conversation('coder');
    await chat.ask(script([bash('true'), { text: 'Done.' }]));
    await page.goto(`${server.url}/console/workspaces/${(await chat.info()).workspaceId}`);
    await follow(page, 'With coder');
    await page.getByRole('heading', { name: chat.id }).waitFor();
  });

  test('a diff opens since a snapshot, which is restored and forked', async () => {
    const tenant = await server.tenant();
    const workspace = await tenant.createWorkspace({ labels: { name: 'Shop', team: 'web' } });
    await workspace.writeFile('src/price.js', 'export const tax = 0.2;\nexport const total = (net) => net + tax;\n');
    const { page } = await open(`/workspaces/${workspace.id}/snapshots`, tenant.token);
    await submit(page, 'Take a snapshot', { Name: 'Good' });
    await workspace.exec("sed -i 's/net + tax/net * (1 + tax)/' src/price.js; echo '<b>new</b>' > notes.txt");
    await follow(page, 'Good');
    await page.locator('.diff').first().waitFor();
    expect(await page.locator('.diff-code-insert').allTextContents()).toEqual([
      '<b>new</b>',
      'export const total = (net) => net * (1 + tax);',
    ]);
    await expectAccessible(page);
    await page.getByLabel('Compare with').selectOption('');
    await eventually(() => page.locator('.diff-code-insert').count()).toBe(3);

    await follow(page, 'Snapshots');
    await submit(page, 'Restore Good');
    expect(await workspace.readText('src/price.js')).toContain('net + tax');
    await page.getByRole('link', { name: 'Before a restore' }).waitFor();
    await expectAccessible(page);
    await submit(page, 'Fork Before a restore', { Name: 'Second' });
    await page.getByRole('heading', { name: 'Second' }).waitFor();
    await submit(page, 'Fork', { Name: 'Third' });
    await page.getByRole('heading', { name: 'Third' }).waitFor();
    await follow(page, 'notes.txt');
    await sees(page, '<b>new</b>');
    await follow(page, 'Workspaces');
    await page.getByRole('link', { name: 'Second' }).waitFor();
    await expectAccessible(page);
  });

  test('the terminal runs a shell, follows the window, survives a reload and lets the keyboard out', async () => {
    const tenant = await server.tenant();
    const workspace = await tenant.createWorkspace({ provider: 'local' });
    const { page } = await open(`/workspaces/${workspace.id}/terminal`, tenant.token);
    await press(page, 'New terminal');
    await sees(page, /^Connected$/);
    await type(page, String.raw`kept=$((6 * 7)); printf '\e[31m<b>%s</b>\e[0m\n' $kept`);
    await eventually(() => screen(page)).toContain('<b>42</b>');
    await expectAccessible(page);

    const rows = () => page.locator('.xterm-rows > div').count();
    const before = await rows();
    await page.setViewportSize({ width: 1000, height: 1000 });
    await eventually(rows).toBeGreaterThan(before);
    await type(
      page,
      'until [ "$(stty size | cut -d" " -f1)" = ' + `${await rows()} ]; do sleep 0.1; done; echo fits-$kept`,
    );
    await eventually(() => screen(page)).toContain('fits-42');

    await page.reload();
    await eventually(() => screen(page)).toContain('<b>42</b>');
    const isInside = () => page.locator('.xterm:focus-within').count();
    for (const [keys, stays] of [
      ['Tab', 1],
      ['Control+m Shift+Tab', 0],
      ['Tab', 1],
      ['Control+m Tab', 0],
    ] as const) {
      for (const key of keys.split(' ')) await page.keyboard.press(key);
      expect(await isInside(), keys).toBe(stays);
    }
    await page.getByLabel('Screen reader mode').check();
    await page.locator('.xterm-accessibility-tree', { hasText: 'fits-42' }).waitFor({ state: 'attached' });
    await page.keyboard.press('Shift+Tab');
    await page.keyboard.type('exit $kept\n');
    await sees(page, 'The shell exited with code 42');
    expect(await Array.fromAsync(workspace.terminals())).toHaveLength(1);
  });

  test('set-up and a service show their logs, a preview opens, and a sleeper is left asleep', async () => {
    const tenant = await server.tenant();
    const site = await startWebServer();
    onTestFinished(() => site.close());
    const { page } = await open('/workspaces', tenant.token);
    await press(page, 'New workspace');
    await page.getByLabel('Provider').selectOption('local');
    await fill(page, { 'Set-up': 'true\n\necho installed-$((1 + 1))' });
    await press(page, 'Create');
    await sees(page, 'installed-2');
    const workspace = tenant.workspace((await tenant.call('listWorkspaces')).items[0]!.id);
    await submit(page, 'New service', {
      Name: 'web',
      Command: String.raw`printf '1%%\r\e[32mup-%s\e[0m\n' 7; sleep 600`,
    });
    await eventually(() => page.getByRole('region', { name: 'Log of web' }).innerText()).toBe('up-7');
    await expectAccessible(page);
    await press(page, 'Stop web');
    await sees(page, /^Stopped$/);

    await follow(page, 'Previews');
    await submit(page, 'Open a port', { Port: String(site.port), Page: '/shown' });
    await eventually(() => site.seen.map(({ path }) => path)).toContain('/shown');
    await expectAccessible(page);
    await submit(page, `Close port ${site.port}`);
    await sees(page, 'No previews yet');

    await follow(page, 'Files');
    await sees(page, 'No files yet');
    await submit(page, 'Sleep');
    await sees(page, 'This workspace is asleep');
    await page.reload();
    await sees(page, 'This workspace is asleep');
    await expectAccessible(page);
    expect((await workspace.info()).state).toBe('asleep');
    await press(page, 'Wake it');
    await sees(page, 'No files yet');
  });

  test.skipIf(!hasJail)('on a phone, a jail shows what it was refused, and a reader is offered no change', async () => {
    const tenant = await server.tenant({ network: 'all' });
    const site = await startWebServer();
    onTestFinished(() => site.close());
    const workspace = await tenant.createWorkspace({ provider: 'jail', network: { allow: ['app.invalid'] } });
    await workspace.exec(`curl -s --noproxy '' ${site.url} > ${'long-'.repeat(30)}name`);
    await workspace.snapshot({ name: 'First' });
    const { page } = await open(`/workspaces/${workspace.id}/network`, tenant.token, PHONE);
    for (const [tab, text] of [
      ['Network', site.url],
      ['Files', 'long-name'],
      ['Changes', 'long-name'],
      ['Snapshots', 'First'],
    ]) {
      await follow(page, tab!);
      await page.locator('.table, .file-diff').getByText(text!).first().waitFor();
      await expectAccessible(page);
    }
    await follow(page, 'Terminal');
    await press(page, 'New terminal');
    await sees(page, /^Connected$/);
    await expectAccessible(page);

    const token = await server.mint({ tenant: tenant.id, scopes: ['workspaces:read'] });
    const reader = (await open(`/workspaces/${workspace.id}`, token)).page;
    await sees(reader, 'long-name');
    expect(await reader.getByRole('button', { name: /Upload|Delete|Fork|Sleep/ }).count()).toBe(0);
    await follow(reader, 'Terminal');
    await sees(reader, 'cannot use a terminal');
  });
});
