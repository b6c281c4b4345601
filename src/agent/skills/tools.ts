import { posix } from 'node:path';
import { z } from 'zod';
import { asBuffer, isBinary } from '../../connectors/search/text.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import type { Content } from '../history.ts';
import { characterStart, decodeText } from '../tools/bytes.ts';
import { imageForModel } from '../tools/image.ts';
import { toolInput } from '../tools/input.ts';
import { TOOL_NAMES } from '../tools/names.ts';
import { counted, KB, MAX_BYTES, withNote } from '../tools/output.ts';
import { defineTool, type Tool } from '../tools/tool.ts';
import type { Skill } from './skill.ts';

const pathsOf = (skill: Skill): string[] => Object.keys(skill.files ?? {});
const bulleted = (lines: string[]): string => lines.map((line) => `- ${line}`).join('\n');

/** The part of the system prompt that lists the skills. Empty without any. */
export function skillCatalog(skills: readonly Skill[]): string {
  if (skills.length === 0) return '';
  const advice = 'When a task fits one of these skills, first call activate_skill to get its instructions.';
  const lines = skills.map(({ name, description }) => `${name}: ${description.replace(/\s+/g, ' ')}`);
  return `## Skills\n\n${advice}\n\n${bulleted(lines)}`;
}

/** What the model is told when it activates the skill. */
export function briefing(skill: Skill): string {
  const parts = [`Follow these instructions of the skill "${skill.name}".`, skill.instructions];
  if (skill.folder !== undefined) {
    parts.push(`This skill lies in the workspace folder ${skill.folder}. Its own files are relative to that folder.`);
  }
  const paths = pathsOf(skill);
  if (paths.length > 0) {
    parts.push(`This skill's files are not in the workspace. Read them with read_skill_resource:\n${bulleted(paths)}`);
  }
  return parts.join('\n\n');
}

export function skillTools(skills: readonly Skill[]): Tool[] {
  if (skills.length === 0) return [];
  const skillName = z.string().describe("The skill's name");
  const activate = defineTool({
    name: TOOL_NAMES.activateSkill,
    description: "Get a skill's full instructions. Do this before starting on a task that the skill fits.",
    input: toolInput({ name: skillName }),
    readOnly: true,
    run: async ({ name }) => briefing(find(skills, name)),
  });
  if (skills.every((skill) => pathsOf(skill).length === 0)) return [activate];
  const read = defineTool({
    name: TOOL_NAMES.readSkillResource,
    description: `Read one of the files that activate_skill listed, in pages of ${MAX_BYTES / KB} KB.`,
    input: toolInput({
      skill: skillName,
      path: z.string().max(1024).describe('As it was listed'),
      page: z.int().min(1).optional().describe('From 1'),
    }),
    readOnly: true,
    run: async ({ skill, path, page = 1 }) => readResource(find(skills, skill), posix.normalize(path), page),
  });
  return [activate, read];
}

function find(skills: readonly Skill[], wanted: string): Skill {
  const skill = skills.find(({ name }) => name === wanted);
  if (skill) return skill;
  const details = `The skills are: ${skills.map(({ name }) => name).join(', ')}.`;
  throw new BulkheadError('invalid_request', `Unknown skill ${JSON.stringify(wanted.slice(0, 100))}.`, { details });
}

function readResource(skill: Skill, path: string, page: number): string | Content[] {
  if (!pathsOf(skill).includes(path)) {
    const details =
      skill.folder === undefined
        ? `Its files are: ${pathsOf(skill).join(', ') || 'none'}.`
        : `Its files are in the workspace folder ${skill.folder}, so use read.`;
    throw new BulkheadError('file_not_found', `The skill ${skill.name} has no resource ${path}.`, { details });
  }
  const content = skill.files![path]!;
  if (typeof content === 'string') return textPage(content, path, page);
  if (!isBinary(asBuffer(content))) return textPage(decodeText(content), path, page);
  const image = imageForModel(asBuffer(content));
  return image ? [image] : `[${path} is a binary file of ${counted(content.length, 'byte')}, which cannot be shown.]`;
}

/** Pages are cut by size, not by line, so that a long line can be read whole without a shell. */
function textPage(text: string, path: string, page: number): string {
  if (text === '') return `[${path} is empty.]`;
  const bytes = Buffer.from(text);
  const pages = Math.ceil(bytes.length / MAX_BYTES);
  if (page > pages) throw new BulkheadError('offset_out_of_range', `${path} has only ${counted(pages, 'page')}.`);
  const endOf = (number: number): number => characterStart(bytes, number * MAX_BYTES);
  const shown = bytes.toString('utf8', endOf(page - 1), endOf(page));
  return page < pages ? withNote(shown, `Page ${page} of ${pages}. Continue with page=${page + 1}.`) : shown;
}
