import type { Area } from '../area.ts';

export default { unsteady: ['getLimits'] } satisfies Area;
