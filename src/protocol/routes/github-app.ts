import { z } from 'zod';
import { Id, pageOf } from '../common.ts';
import { ConnectLink, Installation, InstallationSettings } from '../github-app.ts';
import { defineRoute } from './route.ts';

const path = '/v1/github/installations/{installation}';
/** As with any id, one that cannot exist is simply not found. */
const params = z.object({ installation: Id.transform((text) => (/^\d{1,15}$/.test(text) ? Number(text) : 0)) });
const page = { path: '/v1/github/callback', access: 'signed', status: 200, replyTypes: ['text/html'] } as const;
const Given = z.string().max(256).optional();

export const githubAppRoutes = {
  createGitHubLink: defineRoute({
    method: 'POST',
    path: '/v1/github/links',
    summary: "Make a link with which a GitHub account's owner connects the App's installation to this tenant",
    access: 'reviews:write',
    audit: { action: 'installation.link' },
    body: InstallationSettings,
    status: 201,
    reply: ConnectLink,
  }),
  listInstallations: defineRoute({
    method: 'GET',
    path: '/v1/github/installations',
    summary: "List the tenant's installations of the App",
    access: 'reviews:read',
    status: 200,
    reply: pageOf(Installation),
  }),
  configureInstallation: defineRoute({
    method: 'PUT',
    path: `${path}/settings`,
    params,
    summary: "Replace an installation's settings",
    access: 'reviews:write',
    audit: { action: 'installation.configure', body: Object.keys(InstallationSettings.shape) },
    body: InstallationSettings,
    status: 200,
    reply: Installation,
  }),
  unbindInstallation: defineRoute({
    method: 'DELETE',
    path,
    params,
    summary: 'Disconnect an installation from this tenant, and abort its reviews',
    access: 'reviews:write',
    audit: { action: 'installation.unbind' },
    status: 204,
  }),

  offerInstallations: defineRoute({
    ...page,
    method: 'GET',
    summary: "Where GitHub sends a user's browser. It asks which of their installations to connect",
    query: z.object({ state: Given, code: Given, setup_action: Given }),
  }),
  bindInstallation: defineRoute({
    ...page,
    method: 'POST',
    summary: "Takes that page's answer",
    bodyType: 'application/x-www-form-urlencoded',
    maxBodyBytes: 1024,
  }),
  receiveGitHubEvent: defineRoute({
    method: 'POST',
    path: '/v1/github/webhook',
    summary: "The App's webhook, signed in X-Hub-Signature-256",
    access: 'signed',
    bodyType: 'application/json',
    maxBodyBytes: 5 * 1024 * 1024,
    status: 202,
    reply: z.object({ outcome: z.enum(['accepted', 'repeated', 'ignored', 'not_connected']) }),
  }),
};
