import { ArrowUp } from 'lucide-react';
import { useState, type KeyboardEvent, type ReactNode } from 'react';
import { randomId } from '../../../client/retries.ts';
import { IconButton } from '../../ui/button.tsx';
import { ErrorText, Notice } from '../../ui/states.tsx';

interface ComposerProps {
  placeholder: string;
  /** `key` stays the same while one text is tried again, so that it cannot arrive twice. */
  onSend: (text: string, key: string) => Promise<unknown>;
  /** Further controls, before the button that sends. */
  children?: ReactNode;
}

/** There Enter has to make a new line, and the focus would bring up the keyboard. */
const isTouch = matchMedia('(pointer: coarse)').matches;

const draftOf = (text: string) => ({ text, key: randomId() });

export function Composer({ placeholder, onSend, children }: ComposerProps) {
  const [{ text, key }, setDraft] = useState(() => draftOf(''));
  const [isSending, setSending] = useState(false);
  const [error, setError] = useState<Error>();

  async function send() {
    if (isSending || !text.trim()) return;
    setSending(true);
    setError(undefined);
    try {
      await onSend(text, key);
      // What was typed meanwhile stays.
      setDraft((now) => draftOf(now.text.startsWith(text) ? now.text.slice(text.length) : now.text));
    } catch (thrown) {
      setError(thrown as Error);
    }
    setSending(false);
  }

  function onKeyDown(event: KeyboardEvent) {
    if (event.key !== 'Enter' || event.shiftKey || event.nativeEvent.isComposing || isTouch) return;
    event.preventDefault();
    void send();
  }

  return (
    <>
      {error && (
        <Notice tone="danger">
          <ErrorText error={error} />
        </Notice>
      )}
      <div className="composer">
        <textarea
          aria-label="Message"
          placeholder={placeholder}
          rows={2}
          autoFocus={!isTouch}
          value={text}
          onChange={({ target }) => setDraft(draftOf(target.value))}
          onKeyDown={onKeyDown}
        />
        <div className="row">
          {children}
          <IconButton
            kind="primary"
            icon={ArrowUp}
            label="Send"
            busy={isSending}
            disabled={!text.trim()}
            onClick={() => void send()}
          />
        </div>
      </div>
    </>
  );
}
