import type { Area, Ids } from '../area.ts';

// Not the tenant whose other routes are being tried.
const onSpare = ({ spareTenant }: Ids) => ({ params: { tenant: spareTenant! }, query: { waitMs: 0 } });

export default {
  populate: async ({ server }) => ({ spareTenant: (await server.tenant({ providers: [] })).id }),
  inputs: { suspendTenant: onSpare, resumeTenant: onSpare, exportTenant: onSpare, deleteTenant: onSpare },
} satisfies Area;
