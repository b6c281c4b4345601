import './definitions.css';
import { useId, type ComponentProps, type ReactNode } from 'react';
import { Checkbox, Field } from '../ui/form.tsx';
import { useAgents } from './agents.ts';

type TextFieldProps = ComponentProps<'input'> & { label: string; hint?: ReactNode; suggestions?: readonly string[] };

export function TextField({ label, hint, suggestions, ...input }: TextFieldProps) {
  const list = useId();
  return (
    <>
      <Field label={label} hint={hint}>
        <input autoComplete="off" spellCheck={false} list={suggestions && list} {...input} />
      </Field>
      {suggestions && (
        <datalist id={list}>
          {suggestions.map((value) => (
            <option key={value} value={value} />
          ))}
        </datalist>
      )}
    </>
  );
}

export const NameField = ({ example }: { example: string }) => (
  <TextField
    label="Name"
    name="name"
    placeholder={example}
    pattern="[A-Za-z0-9][\w.\-]{0,63}"
    title="Up to 64 letters, digits, dots, dashes and underscores"
    required
  />
);

export function AgentField(input: ComponentProps<'input'>) {
  const names = (useAgents().data ?? []).map(({ name }) => name);
  return <TextField label="Agent" name="agent" suggestions={names} {...input} />;
}

interface ChoicesProps {
  label: string;
  name: string;
  all: readonly string[];
  chosen: readonly string[];
}

export const Choices = ({ label, name, all, chosen }: ChoicesProps) => (
  <fieldset className="choices">
    <legend>{label}</legend>
    <div className="grid">
      {all.map((value) => (
        <Checkbox key={value} name={name} value={value} label={value} defaultChecked={chosen.includes(value)} />
      ))}
    </div>
  </fieldset>
);

export const listIn = (text = ''): string[] => text.split(/[\s,]+/).filter(Boolean);

/** The API's PUT would replace the one that has this name. */
export async function refuseIfTaken(name: string, existing: AsyncIterable<{ name: string }>): Promise<void> {
  for await (const other of existing)
    if (other.name === name) throw new Error(`The name \`${name}\` is taken. Choose another, or edit that one.`);
}
