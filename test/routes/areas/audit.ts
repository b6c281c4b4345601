import type { Area } from '../area.ts';

// An attempt that fails is recorded too. audit.test.ts checks that logs are apart.
export default { unsteady: ['listAudit'] } satisfies Area;
