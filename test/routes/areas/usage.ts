import type { Area } from '../area.ts';

export default {
  inputs: { putConversationBudget: () => ({ body: { conversation: { turns: 1000 } } }) },
  // Sandbox time goes on by itself.
  unsteady: ['getUsage', 'getTenantsUsage'],
} satisfies Area;
