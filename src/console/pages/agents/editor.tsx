import { MessagesSquare } from 'lucide-react';
import { useState } from 'react';
import { useLocation } from 'wouter';
import type { BodyOf, ReplyOf } from '../../../client/index.ts';
import { useCall } from '../../api.ts';
import { useAgents } from '../../definitions/agents.ts';
import { DeleteButton } from '../../definitions/buttons.tsx';
import { withEdits } from '../../definitions/edits.ts';
import { NameField, refuseIfTaken, TextField } from '../../definitions/fields.tsx';
import { MoreSettings, withMore } from '../../definitions/more-settings.tsx';
import { pathOf, useParam } from '../../frame/router.tsx';
import { useSession } from '../../session/session.ts';
import { LinkButton } from '../../ui/button.tsx';
import { Field, Form, type Values } from '../../ui/form.tsx';
import { Page } from '../../ui/page.tsx';
import { Loaded } from '../../ui/states.tsx';
import { toast } from '../../ui/toast.tsx';

type Agent = ReplyOf<'getAgent'>;

const PARENT = { title: 'Agents', href: '/agents' };
const EXAMPLE = 'approvals:\n  bash: ask\nsandbox:\n  git: { url: https://github.com/OWNER/REPO }';

function SandboxField({ chosen }: { chosen: string }) {
  const { can } = useSession();
  const offered = useCall('listProviders', {}, { enabled: can('workspaces:read') }).data?.items ?? [];
  const names = new Set(['virtual', chosen, ...offered.flatMap(({ name, unavailable }) => (unavailable ? [] : name))]);
  return (
    <Field label="Sandbox">
      <select name="provider" defaultValue={chosen}>
        {[...names].filter(Boolean).map((name) => (
          <option key={name}>{name}</option>
        ))}
        <option value="">None, and no file tools</option>
      </select>
    </Field>
  );
}

function definitionIn(values: Values) {
  const { model, description, instructions, provider } = values;
  const { sandbox, ...rest } = withMore(values, {
    model: model!.trim(),
    description: description || undefined,
    instructions,
  });
  if (!provider && sandbox) throw new Error('Choose a sandbox, or take `sandbox` out of More settings.');
  return { ...rest, sandbox: provider ? { provider, ...(sandbox as object) } : null } as BodyOf<'putAgent'>;
}

function Editor({ loaded }: { loaded?: Agent }) {
  const [agent, setAgent] = useState(loaded);
  const { client, can } = useSession();
  const [, navigate] = useLocation();
  const models = new Set(useAgents().data?.flatMap(({ model }) => model ?? []));
  const {
    name: own,
    createdAt: _made,
    updatedAt: _changed,
    model,
    description,
    instructions,
    sandbox,
    ...more
  }: Partial<Agent> = agent ?? {};
  const { provider = sandbox === null ? '' : 'virtual', ...options } = sandbox ?? {};

  async function create(values: Values) {
    const [name, body] = [values.name!, definitionIn(values)];
    await refuseIfTaken(name, client.items('listAgents'));
    await client.call('putAgent', { params: { name }, body });
    toast(`Saved ${name}.`);
    navigate(pathOf('agents', name), { replace: true });
  }

  async function save(values: Values, _data: FormData, untouched: Values) {
    const params = { name: own! };
    const body = withEdits(await client.call('getAgent', { params }), definitionIn(untouched), definitionIn(values));
    setAgent(await client.call('putAgent', { params, body }));
    toast(`Saved ${own}.`);
  }

  return (
    <fieldset className="editor choices" disabled={!can('agents:write')}>
      <Form key={agent?.updatedAt} submit={agent ? 'Save' : 'Create'} onSubmit={agent ? save : create}>
        {!agent && <NameField example="reviewer" />}
        <div className="grid">
          <TextField
            label="Model"
            name="model"
            placeholder="provider/model"
            suggestions={[...models]}
            defaultValue={model}
            required
          />
          <SandboxField chosen={provider} />
        </div>
        <TextField label="Description" name="description" defaultValue={description} />
        <Field label="Instructions">
          <textarea name="instructions" className="prose" defaultValue={instructions} />
        </Field>
        <MoreSettings
          value={{ ...more, sandbox: Object.keys(options).length > 0 ? options : undefined }}
          hint="Approvals, a budget, skills, subagents, MCP servers, and the sandbox’s repository, network and set-up."
          example={EXAMPLE}
          isOpen
        />
      </Form>
    </fieldset>
  );
}

export const NewAgent = () => (
  <Page title="New agent" parent={PARENT}>
    <Editor />
  </Page>
);

export function AgentPage() {
  const { client, can } = useSession();
  const params = { name: useParam('name') };
  const { name } = params;
  const query = useCall('getAgent', { params }, { gcTime: 0 });
  const actions = query.data && (
    <>
      {can('conversations:write') && (
        <LinkButton icon={MessagesSquare} href={`/conversations/new?${new URLSearchParams({ agent: name })}`}>
          Talk to it
        </LinkButton>
      )}
      {can('agents:write') && (
        <DeleteButton name={name} back="/agents" onDelete={() => client.call('deleteAgent', { params })}>
          Its conversations stay readable, but take no more messages.
        </DeleteButton>
      )}
    </>
  );
  return (
    <Page title={name} parent={PARENT} actions={actions}>
      <Loaded query={query}>{(agent) => <Editor key={name} loaded={agent} />}</Loaded>
    </Page>
  );
}
