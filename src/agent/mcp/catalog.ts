import { hash } from 'node:crypto';
import type { Client } from '@modelcontextprotocol/client';
import { z } from 'zod';
import { isObject } from '../schemas/json.ts';
import { MB } from '../tools/output.ts';
import { Fault } from './fault.ts';

const MAX_PAGES = 100;
const MAX_TOOLS = 256;
/** Of the tools in use together. They go to the model with every request. */
const MAX_CATALOG_BYTES = MB;
const MAX_NAME_LENGTH = 64;

type Schema = Record<string, unknown>;

/** Laxer than the SDK's, by which one careless tool would cost us the whole list. */
const Listed = z.object({
  name: z.string().min(1).max(256),
  title: z.string().optional().catch(undefined),
  description: z.string().optional().catch(undefined),
  inputSchema: z.custom<Schema>(isObject).catch({}),
  annotations: z.custom<Schema>(isObject).optional().catch(undefined),
  execution: z.object({ taskSupport: z.string() }).optional().catch(undefined),
});
export type Listed = z.infer<typeof Listed>;

const Page = z.object({ tools: z.custom<unknown[]>(Array.isArray), nextCursor: z.string().nullish() });
const MAX_LISTED = 5000;

/** The server's tools, or just those of `allowed`, in that order. */
export async function listTools(client: Client, allowed: string[] | undefined): Promise<Listed[]> {
  const tools = new Map<string, Listed>();
  const others: string[] = [];
  const wanted = allowed && new Set(allowed);
  let room = MAX_CATALOG_BYTES;
  for await (const tool of listed(client)) {
    if (wanted && !wanted.has(tool.name)) others.push(tool.name);
    else if (!tools.has(tool.name)) {
      tools.set(tool.name, tool);
      if (tools.size > MAX_TOOLS || (room -= Buffer.byteLength(JSON.stringify(tool))) < 0) {
        throw new Fault(
          `has over ${MAX_TOOLS} tools, or ${MAX_CATALOG_BYTES / MB} MB of them. Choose some with \`tools\``,
        );
      }
    }
  }
  const missing = allowed?.find((name) => !tools.has(name));
  if (missing) throw new Fault(`has no tool "${missing}". Its tools are: ${[...tools.keys(), ...others].join(', ')}`);
  return allowed?.map((name) => tools.get(name)!) ?? [...tools.values()];
}

async function* listed(client: Client): AsyncGenerator<Listed> {
  if (!client.getServerCapabilities()?.tools) return;
  let params: { cursor: string } | undefined;
  for (let pages = 0, count = 0; pages < MAX_PAGES; pages++) {
    const { tools, nextCursor } = await client.request({ method: 'tools/list', params }, Page);
    if ((count += tools.length) > MAX_LISTED) throw new Fault(`lists over ${MAX_LISTED} tools`);
    for (const entry of tools) {
      const { data: tool } = Listed.safeParse(entry);
      if (tool && tool.execution?.taskSupport !== 'required') yield tool;
    }
    if (!nextCursor) return;
    params = { cursor: nextCursor };
  }
  throw new Fault(`lists its tools on over ${MAX_PAGES} pages`);
}

/** Names that every provider accepts. One that had to be cut, or would clash after cleaning, ends in a hash. */
export function modelNames(server: string, tools: readonly string[]): string[] {
  const cleaned = tools.map((tool) => `mcp__${server}__${tool.replace(/[^\w-]/gu, '_')}`);
  const taken = new Set(cleaned);
  return tools.map((tool, at) => {
    let name = cleaned[at]!;
    const unchanged = name === `mcp__${server}__${tool}`;
    if (name.length <= MAX_NAME_LENGTH && (unchanged || cleaned.indexOf(name) === cleaned.lastIndexOf(name)))
      return name;
    for (let salt = 0; taken.has(name); salt++) {
      name = `${name.slice(0, MAX_NAME_LENGTH - 9)}_${hash('sha256', `${salt} ${tool}`).slice(0, 8)}`;
    }
    taken.add(name);
    return name;
  });
}

/**
 * Providers refuse the whole request unless each schema is a plain object with properties, so alternatives at the top
 * are merged. The server checks the input itself: its schemas are never compiled or run here.
 */
export function parametersOf(inputSchema: Schema): object {
  const { $schema: _, anyOf, oneOf, allOf, ...schema } = inputSchema;
  const parts = [anyOf, oneOf, allOf, schema].flat().filter(isObject);
  const properties = parts.flatMap((part) => (isObject(part.properties) ? Object.entries(part.properties) : []));
  return { ...schema, type: 'object', properties: Object.fromEntries(properties) };
}
