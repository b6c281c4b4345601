import { LoaderCircle, type LucideIcon } from 'lucide-react';
import type { ComponentProps } from 'react';
import { Link } from 'wouter';

interface Look {
  kind?: 'primary' | 'danger' | 'quiet';
  icon?: LucideIcon;
}

export const Spinner = () => <LoaderCircle className="spinner" />;

/** While `busy` it takes no clicks, but keeps the focus, which `disabled` would drop. */
export function Button({
  kind,
  icon: Icon,
  busy,
  children,
  onClick,
  ...rest
}: Look & ComponentProps<'button'> & { busy?: boolean }) {
  return (
    <button
      type="button"
      className="button"
      data-kind={kind}
      aria-disabled={busy || undefined}
      onClick={busy ? (event) => event.preventDefault() : onClick}
      {...rest}
    >
      {busy ? <Spinner /> : Icon && <Icon />}
      {children}
    </button>
  );
}

/** The props of a button that shows no words. */
export const iconOnly = (label: string) =>
  ({ kind: 'quiet', className: 'button icon-only', title: label, 'aria-label': label }) as const;

export const IconButton = ({ label, ...rest }: ComponentProps<typeof Button> & { icon: LucideIcon; label: string }) => (
  <Button {...iconOnly(label)} {...rest} />
);

export const LinkButton = ({ kind, icon: Icon, href, children }: Look & { href: string; children: string }) => (
  <Link className="button" data-kind={kind} href={href}>
    {Icon && <Icon />}
    {children}
  </Link>
);
