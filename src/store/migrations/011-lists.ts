/** So that a page of a list costs the same however many rows its filter passes over. */
export const lists = (): string[] => [
  `create index conversations_of_agents on conversations (tenant, uid) where substr(agent, 1, 9) != 'workflow:'`,
  `create index conversations_of_workflows on conversations (tenant, uid) where substr(agent, 1, 9) = 'workflow:'`,
  `create index conversations_by_workspace on conversations (tenant, workspace) where workspace is not null`,
  `create index conversations_by_label_name on conversation_labels (tenant, name, conversation)`,
  `create index workspaces_by_label_name on workspace_labels (tenant, name, workspace)`,
  `create index workspaces_by_provider on workspaces (tenant, provider, id)`,
  `create index workspaces_by_state on workspaces (tenant, state, id)`,
  `create index reviews_by_state on reviews (tenant, state, id)`,
];
