// The files that a helmfile is made of, found without running helmfile. They may be templates, so they are read as text.
import { readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { globSync } from 'tinyglobby';
import { cached, unique } from '../core/collections.ts';
import { ifPossible } from '../core/errors.ts';

const STATE_NAMES = ['helmfile.{yaml,yml}{,.gotmpl}', 'helmfile.d/*.{yaml,yml,gotmpl}'];
/** helmfile stays in the caller's folder for a folder of several states, and goes to any other state's own. */
const OTHER_STATE_NAMES = ['*.{yaml,yml,gotmpl}', '{*,*/*}/helmfile.d/*.{yaml,yml,gotmpl}'];
const STATE_KEY = /^[{\s]{0,3}"?(releases|bases|helmfiles|helmDefaults|environments|templates)"?:/m;
const TEMPLATE_ACTION = /\{\{(?:`[^`\n]*`|[^`\n])*?\}\}/g;
const FILE_ENDING = /\.(ya?ml|json|gotmpl)$/;
const ADDRESSED_FILE = /(?<=ref\+\w+:\/\/)[^\s"'#?,}\]+]+/g;

export interface StateFiles {
  /** The texts of the states, with their bases. */
  states: Map<string, string>;
  /** The same, and all that they name, except the files that secrets are read from. */
  texts: string[];
  /** They name an encrypted file, or a remote one. */
  namesSecretFile: boolean;
  /** A file's name starts with a template, and nothing fits it. */
  hasGap: boolean;
}

export const withoutComments = (text: string) => text.replace(/(^|[ \t])#.*/gm, '');
export const withActionsAs = (text: string, mark: string) => text.replace(TEMPLATE_ACTION, mark);

/** What stands under each key of that name, at any depth, in flow or block style. */
export function textsUnder(text: string, key: string): string[] {
  const lines = text.split('\n');
  const start = new RegExp(`(?<![\\w.-])"?${key}"?:`);
  return lines.flatMap((line, index) => {
    const found = start.exec(line);
    if (!found) return [];
    const inline = line.slice(found.index + found[0].length);
    if (inline.includes(']')) return inline.slice(0, inline.indexOf(']'));
    const isInside = (next: string) => {
      const indent = next.search(/\S/);
      return indent < 0 || indent > found.index || /^\s*\{\{/.test(next) || next.startsWith('- ', found.index);
    };
    let end = index + 1;
    while (end < lines.length && isInside(lines[end] as string)) end++;
    return [inline, ...lines.slice(index + 1, end)].join('\n');
  });
}

/** A template in a name stands for any text. A name may also be inside a template, as for `readFile`. */
function fileNamesIn(text: string): string[] {
  const words = `${withActionsAs(text, '*')}\n${text}`.split(/[\s"'`,[\]{}()]+/);
  return unique(words.map((word) => word.replace(/\*+/g, '*').replace(/\?.*/, ''))).filter(
    (word) => FILE_ENDING.test(word) && !word.startsWith('ref+'),
  );
}

const filesIn = (cwd: string, patterns: string[]) =>
  ifPossible(() => globSync(patterns, { cwd, absolute: true, dot: true, expandDirectories: false })) ?? [];

/** The helmfiles that may have called from `folder`, each with the states above it, which may hand values down. */
export function helmfilesAround(folder: string, underAnyName: boolean): StateFiles[] {
  const known = new Map<string, string>();
  const read = (file: string) => cached(known, file, () => ifPossible(() => readFileSync(file, 'utf8')) ?? '');
  const named = filesIn(folder, STATE_NAMES);
  const others = filesIn(folder, underAnyName ? OTHER_STATE_NAMES : []).filter((file) => STATE_KEY.test(read(file)));
  const parents: string[] = [];
  for (let above = folder; underAnyName && above !== dirname(above); above = dirname(above))
    parents.push(...filesIn(dirname(above), STATE_NAMES).filter((file) => /^helmfiles:/m.test(read(file))));
  const roots = unique([...named, ...others]);
  return roots.map((root) => filesReached([root, ...parents.filter((parent) => !roots.includes(parent))], read));
}

function filesReached([root, ...parents]: string[], read: (file: string) => string): StateFiles {
  const found: StateFiles = { states: new Map(), texts: [], namesSecretFile: false, hasGap: false };
  const [reached, secret] = [new Set<string>(), new Set<string>()];
  /** A base's paths start from the folder of the state that takes it in, which is `home`. */
  function visit(file: string, home: string, isOwn: boolean, isRoot = false): void {
    if (reached.has(file)) return;
    const text = withoutComments(read(file));
    // A state above leads to all its other states too.
    if (!isOwn && !isRoot && /^releases:/m.test(text)) return;
    reached.add(file);
    const find = (names: string[]) => unique([home, dirname(file)]).flatMap((cwd) => filesIn(cwd, names));
    for (const path of find(withActionsAs(text, '*').match(ADDRESSED_FILE) ?? [])) secret.add(path);
    const isState = isRoot || STATE_KEY.test(text);
    if (!isState && !file.endsWith('.gotmpl')) return;
    if (isState && isOwn) found.states.set(file, read(file));
    const sections = isState ? textsUnder(text, 'secrets') : [];
    if (sections.some((section) => /\w/.test(section))) found.namesSecretFile = true;
    for (const path of find(sections.flatMap(fileNamesIn))) secret.add(path);
    for (const name of fileNamesIn(text)) {
      const isRemote = /::|:\/\//.test(name);
      const files = isRemote ? [] : find([name]);
      if (isRemote && isState) found.namesSecretFile = true;
      if (name.startsWith('*') && files.length === 0) found.hasGap = true;
      for (const next of files) if (!secret.has(next)) visit(next, home, isOwn);
    }
  }
  for (const file of [root as string, ...parents]) visit(file, dirname(file), file === root, true);
  return { ...found, texts: [...reached].filter((file) => !secret.has(file)).map(read) };
}
