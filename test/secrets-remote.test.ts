import { expect, test } from 'vitest';
import { bash } from './support/server.ts';
import { describeTogether, useRemoteServer, VENDORS, workspaceOn } from './support/vendors.ts';

// No request leaves an emulated sandbox: its `proxy` says what the vendor would make of one.
describeTogether('secrets that are bound to hosts, at a vendor', () => {
  const { vendors, tenant: newTenant } = useRemoteServer();
  const env = { TOKEN: { secret: 'TOKEN' } };

  async function withSecret(body: object = {}) {
    const tenant = await newTenant();
    const put = (more: object) =>
      tenant.call('putSecret', { params: { secret: 'TOKEN' }, body: { value: 'real-$value', ...more } });
    await put({ hosts: ['api.test'], ...body });
    const sent = (domain: string, placeholder: string) =>
      vendors
        .of(tenant)
        .at(-1)!
        .proxy?.(domain, { authorization: `Bearer ${placeholder}` }).authorization ?? `Bearer ${placeholder}`;
    return { tenant, put, sent };
  }

  test.for(VENDORS)("%s's proxy has the value, and its sandbox a placeholder", async (provider) => {
    const { tenant, put, sent } = await withSecret();
    const box = await workspaceOn(tenant, provider, { network: 'all', bindSecrets: true });
    const placeholder = await box.sh('printf %s "$TOKEN"', { env });
    expect(placeholder).toMatch(/^(bulkhead-secret-TOKEN-placeholder|dtn_secret_.+)$/);
    expect([sent('api.test', placeholder), sent('other.test', placeholder)]).toEqual([
      'Bearer real-$value',
      `Bearer ${placeholder}`,
    ]);
    expect(vendors.of(tenant).at(-1)!.options.network).toBe('all');

    await put({ value: 'rotated' });
    await box.call('sleepWorkspace');
    await box.sh('true', { env });
    expect(sent('api.test', placeholder)).toBe('Bearer rotated');

    await box.sh('true');
    expect(sent('api.test', placeholder)).toBe(`Bearer ${placeholder}`);
  });

  test.for(['e2b', 'daytona', 'vercel'])(
    "on %s, an agent's secret leaves the allow list as it is",
    async (provider) => {
      const { tenant, sent } = await withSecret({ hosts: ['*.api.test', 'unlisted.test'] });
      const network = { allow: ['eu.api.test', 'other.test'] };
      await tenant.agent('bound', { sandbox: { provider, network, env } });
      const [placeholder] = await tenant.chat('bound').results([bash('printf %s "$TOKEN"')]);
      expect([sent('eu.api.test', placeholder!), sent('other.test', placeholder!)]).toEqual([
        'Bearer real-$value',
        `Bearer ${placeholder}`,
      ]);
      expect(vendors.of(tenant)[0]!.options.network).toEqual(network);
    },
  );

  test('a command without the secret does not take it from one that still runs', async () => {
    const { tenant, sent } = await withSecret({ value: 'me:word' });
    const box = await workspaceOn(tenant, 'e2b', { network: 'all', bindSecrets: true });
    const running = box.exec('touch started; until [ -e done ]; do sleep 0.1; done', { env });
    await box.sh('until [ -e started ]; do sleep 0.1; done');
    await box.sh('true');
    expect(sent('api.test', 'any')).toBe(`Basic ${btoa('me:word')}`);
    await box.sh('touch done');
    await running;
  });

  test("Daytona's vault keeps nothing of a deleted workspace", async () => {
    const { tenant } = await withSecret();
    const box = await workspaceOn(tenant, 'daytona', { network: 'all', env });
    await box.sh('true');
    const { name } = vendors.of(tenant)[0]!;
    const stored = () =>
      [...vendors.emulators.daytona.secrets.values()].filter((secret) => secret.name.startsWith(name!));
    expect(stored()).toHaveLength(2);
    await box.call('deleteWorkspace');
    expect(stored()).toEqual([]);
  });

  test.for([
    ['e2b', ['api.test:8443'], 'all', 'port 443'],
    ['vercel', ['http://api.test'], 'all', 'HTTPS'],
    ['modal', ['*.api.test'], 'all', 'wildcard'],
    ['modal', ['api.test'], { allow: ['api.test'] }, 'allow list'],
  ] as const)('%s refuses a secret for %j before it makes a sandbox', async ([provider, hosts, network, words]) => {
    const { tenant } = await withSecret({ hosts });
    await expect(workspaceOn(tenant, provider, { network, env })).rejects.toThrow(words);
    expect(vendors.of(tenant)).toEqual([]);
  });

  test('a sandbox that was not made for bound secrets refuses them', async () => {
    const box = await workspaceOn((await withSecret()).tenant, 'modal', { network: 'all' });
    await expect(box.exec('true', { env })).rejects.toThrow('bindSecrets');
  });
});
