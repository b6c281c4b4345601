import { githubAppRoutes } from '../../protocol/routes/github-app.ts';

export interface ManifestOptions {
  /** Where GitHub and browsers reach the server. */
  publicUrl: string;
  /** Where GitHub sends the operator's browser once the App is made. */
  redirectUrl: string;
  /** Whether other accounts than its owner can install it. */
  isPublic: boolean;
}

/** What GitHub needs in order to register the App. */
export function appManifest({ publicUrl, redirectUrl, isPublic }: ManifestOptions) {
  const root = publicUrl.replace(/\/+$/, '');
  return {
    url: root,
    description: 'Reviews pull requests.',
    public: isPublic,
    redirect_url: redirectUrl,
    hook_attributes: { url: root + githubAppRoutes.receiveGitHubEvent.path },
    callback_urls: [root + githubAppRoutes.offerInstallations.path],
    request_oauth_on_install: true,
    default_events: ['pull_request', 'pull_request_review_comment', 'issue_comment'],
    default_permissions: {
      checks: 'write',
      contents: 'read',
      // Only for the event of a comment on a pull request.
      issues: 'read',
      // Only to see that whoever connects an organization owns it.
      members: 'read',
      metadata: 'read',
      pull_requests: 'write',
    },
  };
}
