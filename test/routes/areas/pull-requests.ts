import type { Area } from '../area.ts';

export default { inputs: { createPullRequest: () => ({ body: { title: 'A change' } }) } } satisfies Area;
