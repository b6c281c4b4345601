import { isUtf8 } from 'node:buffer';
import { readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import { decodeText } from '../../agent/tools/bytes.ts';
import { checkedSkill, parseSkill, type Skill } from '../../agent/skills/skill.ts';
import { MB } from '../../agent/tools/output.ts';
import { isBinary } from '../../connectors/search/text.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import { MAX_SKILL_FILES } from '../../protocol/skills.ts';

const MAX_FOLDER_BYTES = 32 * MB;

/** The model, and so any tenant of the agent, can read a skill's files. What looks like a secret stays behind. */
const LEFT_OUT =
  /^(\..*|node_modules|__pycache__|id_(rsa|dsa|ecdsa|ed25519)|(credentials|secrets?)(\.(json|ya?ml|toml))?|.*\.(env|pem|key|p12|pfx))$/i;

function* filesUnder(folder: string): Generator<string> {
  for (const entry of readdirSync(folder, { withFileTypes: true })) {
    if (LEFT_OUT.test(entry.name)) continue;
    if (entry.isDirectory()) yield* filesUnder(join(folder, entry.name));
    else yield join(folder, entry.name);
  }
}

/** Reads a SKILL.md with the files beside and below it. `path` has no links in it. */
export function readSkillFolder(path: string): Skill {
  const refusal = (fault: string) => new BulkheadError('invalid_request', `Invalid skill in ${path}: ${fault}`);
  const skill = parseSkill(decodeText(readFileSync(path)), path);
  const folder = dirname(path);
  const files: [string, string | Buffer][] = [];
  let room = MAX_FOLDER_BYTES;
  for (const file of filesUnder(folder)) {
    if (file === path) continue;
    const info = statSync(file, { throwIfNoEntry: false });
    // ".." counts as a dot folder, so this also finds a link that leads out.
    if (
      !info?.isFile() ||
      relative(folder, realpathSync(file))
        .split(sep)
        .some((name) => LEFT_OUT.test(name))
    ) {
      throw refusal(`${file} is neither a file nor a link to one of the skill's files. Put a copy in its place.`);
    }
    if (files.length === MAX_SKILL_FILES || (room -= info.size) < 0) {
      throw refusal(
        `its folder has over ${MAX_SKILL_FILES} files or ${MAX_FOLDER_BYTES / MB} MB. Move what it does not need.`,
      );
    }
    const bytes = readFileSync(file);
    files.push([
      relative(folder, file).replaceAll(sep, '/'),
      isUtf8(bytes) && !isBinary(bytes) ? decodeText(bytes) : bytes,
    ]);
  }
  return files.length === 0 ? skill : checkedSkill({ ...skill, files: Object.fromEntries(files) }, `skill in ${path}`);
}
