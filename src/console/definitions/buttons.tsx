import './definitions.css';
import { Trash2 } from 'lucide-react';
import { useState, type ComponentProps, type ReactNode } from 'react';
import { useLocation } from 'wouter';
import { useWithdrawal } from '../api.ts';
import { Button, iconOnly } from '../ui/button.tsx';
import { Confirm } from '../ui/dialog.tsx';

type OpensProps = ComponentProps<typeof Button> & { dialog: (close: () => void) => ReactNode };

/** A button with the dialog that it opens. */
export function Opens({ dialog, ...button }: OpensProps) {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <Button {...button} onClick={() => setOpen(true)} />
      {isOpen && dialog(() => setOpen(false))}
    </>
  );
}

interface DeleteProps {
  name: string;
  verb?: string;
  /** Of the button. Default: the verb and the name. */
  label?: string;
  phrase?: string;
  onDelete: () => Promise<unknown>;
  /** The page to show afterwards, if this one goes with it. */
  back?: string;
  /** What will be lost. */
  children: ReactNode;
}

export function DeleteButton({ name, verb = 'Delete', label, phrase, onDelete, back, children }: DeleteProps) {
  const [, navigate] = useLocation();
  const confirm = useWithdrawal(async () => {
    await onDelete();
    if (back) navigate(back, { replace: true });
  });
  const dialog = (close: () => void) => (
    <Confirm title={`${verb} ${name}?`} submit={verb} phrase={phrase} onConfirm={confirm} onClose={close}>
      {children}
    </Confirm>
  );
  return <Opens icon={Trash2} {...iconOnly(label ?? `${verb} ${name}`)} dialog={dialog} />;
}
