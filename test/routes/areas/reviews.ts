import type { Area } from '../area.ts';

/** The guard refuses it, so the review fails at once. */
const git = { url: 'http://127.0.0.1:1/private.git', head: 'private' };
let lastInstallation = 7_000_000;

export default {
  async populate(tenant) {
    const review = (await tenant.call('createReview', { body: { git } })).id;
    await tenant.call('getReview', { params: { review }, query: { waitMs: 30_000 } });
    const id = ++lastInstallation;
    const row = { id, account: 'private', bound_by: 'private', settings: '{}', suspended: 0, created_at: 0 } as const;
    await tenant.server.installation.store.forTenant(tenant.id).githubInstallations.add(row);
    return { review, installation: String(id) };
  },
  inputs: { createReview: () => ({ body: { git } }) },
} satisfies Area;
