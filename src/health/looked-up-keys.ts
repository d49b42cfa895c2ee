// Which keys a template takes from the live object, judged by the lines and variables that make each key.
import type { FieldPath } from '../manifest/field-path.ts';
import { hasLookup } from '../release/lookups.ts';
import type { StoredTemplate } from '../release/templates.ts';
import { TEMPLATE_ACTION } from '../release/templates.ts';

/** A library chart's helper is not in the record, so only its name tells, as in `common.secrets.passwords.manage`. */
const LOOKUP_HELPER = /\binclude\s+"[^"]*(passwords?\.manage|lookup)/i;
const mayLookUp = (code: string) => hasLookup(code) || LOOKUP_HELPER.test(code);
/** Take an action's place in the text. */
const [LOOKED_UP, OTHER, OPENS, CLOSES] = ['\u0001', '\u0002', '\u0003', '\u0004'];
const KEY = /^([\s-]*)["']?([\w./-]+)["']?\s*:\s*["']?([\w.-]*)/;

interface Line {
  key?: string;
  document: number;
  isLookedUp: boolean;
  /** A lookup decides whether the line is rendered. */
  isConditional: boolean;
}

/** The text with a mark for each action that prints, and for each end of a block that a lookup decides. */
function marked({ text, withHelpers }: StoredTemplate): string {
  const variables = new Set<string>();
  const blocks: { isDecided: boolean; setsDot: boolean }[] = [];
  const readsLive = (code: string) =>
    mayLookUp(withHelpers(code)) ||
    (code.match(/\$\w+/g) ?? []).some((name) => variables.has(name)) ||
    (blocks.some(({ setsDot }) => setsDot) && /(^|[\s(])\.(?![A-Z])/.test(code));
  return text.replace(TEMPLATE_ACTION, (_, action: string) => {
    const [, keyword, names = '', operator, code = ''] =
      /^\s*(?:(if|with|range|define|block|else|end)\b)?\s*(?:(\$\w+(?:\s*,\s*\$\w+)?)\s*(:?=))?([\s\S]*)/.exec(
        action,
      ) ?? [];
    const isLive = readsLive(code);
    for (const name of names.match(/\$\w+/g) ?? []) {
      if (isLive) variables.add(name);
      else if (operator === ':=') variables.delete(name);
    }
    if (keyword === 'end') return blocks.pop()?.isDecided ? CLOSES : '';
    if (keyword === 'else') return '';
    if (!keyword) return names ? '' : isLive ? LOOKED_UP : OTHER;
    blocks.push({ isDecided: isLive, setsDot: isLive && keyword !== 'if' });
    return isLive ? OPENS : '';
  });
}

function linesOf(template: StoredTemplate): Line[] {
  const lines: Line[] = [];
  const parents: { line: Line; indent: number }[] = [];
  let [depth, document] = [0, 0];
  for (const raw of marked(template).split('\n')) {
    const isConditional = depth > 0 || raw.trimStart().startsWith(OPENS);
    depth += raw.split(OPENS).length - raw.split(CLOSES).length;
    const text = raw.replaceAll(OPENS, '').replaceAll(CLOSES, '');
    if (text.startsWith('---')) document++;
    if (!text.trim() || text.trimStart().startsWith('#')) continue;
    const [, lead = '', field, value] = KEY.exec(text) ?? [];
    // An element such as a variable of `env` goes by its name.
    const key = field === 'name' && lead.includes('-') ? value : field;
    const [line, indent] = [{ key, document, isConditional, isLookedUp: false }, text.search(/\S/)];
    while ((parents.at(-1)?.indent ?? -1) >= indent) parents.pop();
    if (text.includes(LOOKED_UP)) {
      const holders = parents.map((parent) => parent.line).filter((parent) => !isData(parent));
      for (const one of [line, ...holders]) one.isLookedUp = true;
      // Within a key's value, a line is no copy of the whole map.
      if (!key && holders.length > 0) continue;
    }
    lines.push(line);
    parents.push({ line, indent });
  }
  return lines;
}

const isData = ({ key = '' }: Line) => ['data', 'stringData', 'binaryData'].includes(key);

function keyAt(path: FieldPath): unknown {
  const [around, last] = [path.at(-2), path.at(-1)];
  if (typeof last === 'object') return last.keys?.name;
  return last === 'value' && typeof around === 'object' ? around.keys?.name : last;
}

/** Whether a lookup makes the value at each of `paths`. Undefined where the template does not tell. */
export function looksUp(template: StoredTemplate, paths: FieldPath[]): boolean | undefined {
  if (!template.text) return undefined;
  if (!mayLookUp(template.text)) return false;
  const lines = linesOf(template);
  const copies = lines.filter((line) => line.isLookedUp && line.isConditional && (!line.key || isData(line)));
  const verdicts = paths.map(keyAt).map((key) => {
    const own = lines.filter((line) => line.key !== undefined && line.key === key);
    if (own.length === 0) return (copies.length > 0 && lines.at(-1)?.document === lines[0]?.document) || undefined;
    // One file may make several objects with that key.
    return own.every(({ document, isConditional }) =>
      [...own, ...(isConditional ? copies : [])].some((line) => line.document === document && line.isLookedUp),
    );
  });
  if (verdicts.includes(false)) return false;
  return (verdicts.length > 0 && verdicts.every(Boolean)) || undefined;
}
