import { html } from 'hono/html';
import { BulkheadError, ERROR_STATUS } from '../../protocol/errors.ts';
import type { Offer } from '../../review/app/binding.ts';
import { Reply } from '../http/exchange.ts';

const HEADERS = {
  // In a frame, another site could have the button pressed.
  'content-security-policy':
    "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'",
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'no-referrer',
};

type Html = ReturnType<typeof html>;

async function page(title: string, body: Html): Promise<Reply> {
  const whole = await html`<!doctype html>
    <html lang="en">
      <meta name="viewport" content="width=device-width" />
      <title>${title}</title>
      <body style="font: 1rem/1.5 system-ui; max-width: 36rem; margin: 4rem auto; padding: 1rem">
        <h1>${title}</h1>
        ${body}
      </body>
    </html>`;
  return new Reply('text/html; charset=utf-8', whole.toString(), HEADERS);
}

export function offerPage({ tenant, user, installations, ticket, installUrl }: Offer): Promise<Reply> {
  const buttons = installations.map(
    ({ id, account }) => html`<p><button name="installation" value="${id}">Connect ${account}</button></p>`,
  );
  return page(
    'Connect GitHub to Bulkhead',
    html`<p>
        The tenant <strong>${tenant}</strong> will be able to read the code of every repository that the App is
        installed on, and to comment on its pull requests. If you do not know who made this link, close this page.
      </p>
      ${buttons.length === 0 && html`<p>The App is on no account that ${user} owns.</p>`}
      <form method="post" action="callback"><input type="hidden" name="ticket" value="${ticket}" />${buttons}</form>
      <p><a href="${installUrl}">Install the App on an account</a></p>`,
  );
}

export const connectedPage = ({ tenant, account }: { tenant: string; account: string }): Promise<Reply> =>
  page(
    'Connected',
    html`<p>The tenant ${tenant} now reviews each pull request that is opened or pushed to on ${account}.</p>`,
  );

export const awaitingApprovalPage = (): Promise<Reply> =>
  page(
    'An owner has to approve',
    html`<p>Once the App is installed, an owner of the organization must open a new link.</p>`,
  );

/** Throws what is not for a visitor to read. */
export async function refusalPage(error: unknown): Promise<Reply> {
  if (!(error instanceof BulkheadError) || error.cause) throw error;
  const reply = await page(
    'Not connected',
    html`<p>${error.message}</p>
      <p>${error.details}</p>`,
  );
  return reply.withStatus(ERROR_STATUS[error.type]);
}
