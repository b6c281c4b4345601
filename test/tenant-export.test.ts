import { expect, test } from 'vitest';
import { bash, describeDatabases, useServer } from './support/server.ts';
import { file, link } from './support/tree-fixtures.ts';
import { ApiWorkspace, layoutOf, tarOf } from './support/workspace.ts';

const SECRET = 'marker-of-a-secret-81c2';

describeDatabases('exporting a tenant', (database) => {
  const server = useServer({ database });

  async function exported(tenant: string) {
    const response = await server.admin.open('exportTenant', { params: { tenant } });
    const layout: Record<string, ReturnType<typeof file>> = layoutOf(Buffer.from(await response.arrayBuffer()));
    const text = (path: string) => layout[path]!.bytes.toString();
    const parts = (folder: string) => Object.keys(layout).filter((path) => path.startsWith(`${folder}/`));
    const lines = (folder: string) =>
      parts(folder).flatMap((path) =>
        text(path)
          .trimEnd()
          .split('\n')
          .map((line) => JSON.parse(line)),
      );
    const everything = Object.values(layout)
      .map(({ bytes }) => bytes ?? '')
      .join();
    return { layout, text, parts, lines, everything, json: (path: string) => JSON.parse(text(path)) };
  }

  test("gives all of a suspended tenant's data as the API shows it, and no secret or neighbour's", async () => {
    const [tenant, neighbour] = [await server.tenant(), await server.tenant()];
    await neighbour.chat().run([{ text: 'of the neighbour' }]);
    await tenant.call('putSecret', { params: { secret: 'TOKEN' }, body: { value: SECRET } });
    const chat = tenant.chat('coder', '../an odd/id');
    const attachments = [{ type: 'image', mimeType: 'image/png', data: btoa('image') }];
    await chat.run([bash('echo made > by-agent'), { text: 'long '.repeat(120_000) }], { attachments });
    await chat.run([{ text: 'Again' }]);
    const local = await ApiWorkspace.create(tenant, { provider: 'local', env: { TOKEN: { secret: 'TOKEN' } } });
    await local.unpack(tarOf({ 'bin/run': file('first', 0o755), out: link('bin/run') }));
    const snapshot = await local.snapshot('before');
    await local.sh('printf second > bin/run; chmod u+s bin/run');
    const [info, { messages }, agents] = [await chat.info(), await chat.history(), await tenant.call('listAgents', {})];
    const params = { tenant: tenant.id };
    await server.admin.call('suspendTenant', { params });

    const { layout, text, parts, lines, json, everything } = await exported(tenant.id);
    await server.admin.call('resumeTenant', { params });
    expect(json('manifest.json')).toMatchObject({ format: 1, tenant: { id: tenant.id, state: 'suspended' } });
    expect(json('end.json')).toEqual({ problems: [] });
    expect(lines('agents')).toEqual(agents.items);
    expect(lines('secrets')).toMatchObject([{ name: 'TOKEN' }]);
    const conversation = `conversations/${info.uid}`;
    expect(json(`${conversation}/conversation.json`)).toMatchObject({ ...info, settlements: { length: 2 } });
    expect(lines(`${conversation}/messages`)).toEqual(messages);
    expect(parts(`${conversation}/messages`)).toHaveLength(2);
    expect(parts(`${conversation}/attachments`).map(text)).toEqual(['image']);
    expect(text(`workspaces/${info.workspaceId}/files/by-agent`)).toBe('made\n');
    expect(layout[`workspaces/${local.id}/files/bin/run`]).toEqual(file('second', 0o755));
    expect(layout[`workspaces/${local.id}/files/out`]).toEqual(link('bin/run'));
    expect(text(`snapshots/${snapshot.id}/files/bin/run`)).toBe('first');
    expect(lines('usage').reduce((turns, item) => turns + item.turns, 0)).toBe(3);
    expect(lines('audit').slice(0, 2)).toMatchObject([{ action: 'tenant.export' }, { action: 'tenant.suspend' }]);
    expect(everything).not.toMatch(new RegExp(`${SECRET}|of the neighbour|${neighbour.id}`));
    expect(await local.state()).toBe('asleep');
  });

  test('says so if it could give only the saved files of a workspace', async () => {
    const tenant = await server.tenant();
    const local = await ApiWorkspace.create(tenant, { provider: 'local' });
    await local.write('saved', 'yes');
    await local.snapshot();
    await local.sh('rm -r "$PWD"');
    const { text, json } = await exported(tenant.id);
    expect(text(`workspaces/${local.id}/files/saved`)).toBe('yes');
    expect(json('end.json').problems).toMatchObject([{ path: `workspaces/${local.id}` }]);
  });
});
