// The fields that are not handed back to Helm, since a template's conditions may leave them out of the next render.
import { cached, once } from '../core/collections.ts';
import type { KubeObject } from '../manifest/object.ts';
import { groupKind } from '../manifest/object.ts';
import { lookupsIn } from './lookups.ts';
import type { Revision } from './model.ts';
import type { StoredTemplate, TemplateSource } from './templates.ts';
import {
  missingHelperOf,
  revisionOf,
  TEMPLATE_ACTION,
  templateFilesOf,
  templatePathIn,
  templateReader,
} from './templates.ts';

const OF_THE_OPERATION = /\bRelease\.(IsInstall|IsUpgrade|Revision)\b/;
const OF_THE_REVISION = /\bRelease\.Revision\b/;
const PARTS = /^\s*(?:(if|with|range|define|block|else|end)\b)?\s*(?:(\$\w+)\s*:?=)?([\s\S]*)/;
const KEY = /^([\s-]*)["']?([\w./-]+)["']?\s*:/;
/** Takes the place of an action that prints. */
const PRINTED = '\u0001';

export interface ConditionalFields {
  /** Such as "uses .Release.IsInstall". Absent where the template is not in the record. */
  cause?: string;
  /** The names of the fields that are under a condition. */
  keys: Set<string>;
}

const isRenderedByInstall = ({ revision, description }: Pick<Revision, 'revision' | 'description'>) =>
  revision === 1 || /^(Install complete|Rollback to 1)$/.test(description);

/** The key under which `text` is written, if it follows `before`. */
function keyAround(before: string, text: string): string[] {
  const lines = before.split('\n').filter((line) => KEY.test(line));
  const indent = /^( +)\S/m.exec(text)?.[1]?.length ?? Number.POSITIVE_INFINITY;
  const parent = lines.findLast((line) => line.search(/\S/) < indent && /:\s*$/.test(line));
  return KEY.exec(parent ?? '')?.slice(2) ?? [];
}

/** Whether `code` has a lookup that may be of `object`. */
const looksItselfUp = (code: string, object: KubeObject) =>
  lookupsIn(code).some(({ kind, name }) => kind === object.kind && (!name || name === object.metadata.name));

function conditionalIn(
  template: StoredTemplate,
  object: KubeObject,
  isInstall: boolean,
): ConditionalFields | undefined {
  const isSecret = groupKind(object) === 'Secret';
  const found: ConditionalFields = { keys: new Set() };
  if (!template.text) return isInstall && isSecret ? found : undefined;

  const operation = isInstall ? OF_THE_OPERATION : OF_THE_REVISION;
  const kindLine = new RegExp(`^["']?kind["']?: *["']?${object.kind}\\b`, 'm');
  /** For each variable, the words of its value that matter here. */
  const variables = new Map<string, string>();
  const blocks: { code: string; starts: number[] }[] = [];
  let output = '';
  const note = (cause: string, from: number, text: string) => {
    const isAnothers = /^kind: *\w/m.test(text) && !kindLine.test(text);
    if (!text.trim() || isAnothers) return;
    found.cause ??= cause;
    const keys = text.split('\n').flatMap((line) => KEY.exec(line)?.[2] ?? []);
    for (const key of keys.length > 0 ? keys : keyAround(output.slice(0, from), text)) found.keys.add(key);
  };
  for (const [at, piece] of template.text.split(TEMPLATE_ACTION).entries()) {
    if (at % 2 === 0) {
      output += piece;
      continue;
    }
    const [, keyword, name, rest = ''] = PARTS.exec(piece) ?? [];
    const inherited = (rest.match(/\$\w+/g) ?? []).map((used) => variables.get(used) ?? '');
    const code = [template.withHelpers(rest), ...new Set(inherited)].join(' ');
    if (name) {
      const words = [operation.exec(code)?.[0], ...lookupsIn(code).flatMap(({ kind, text }) => (kind ? text : []))];
      variables.set(name, [...new Set(words)].filter(Boolean).join(' '));
    }
    const block = blocks.at(-1);
    if (!keyword) output += name ? '' : PRINTED;
    else if (keyword === 'else' && block) {
      block.starts.push(output.length);
      block.code += ` ${code}`;
    } else if (keyword !== 'end') blocks.push({ code, starts: [output.length] });
    else if (block) {
      blocks.pop();
      const [start = 0, middle = output.length] = block.starts;
      const [first, second] = [output.slice(start, middle), output.slice(middle)];
      const used = operation.exec(block.code)?.[0];
      const printing = [first, second].filter((branch) => /^\s*[^\s#]/m.test(branch));
      if (used) note(`uses .${used}`, start, `${first}\n${second}`);
      // The usual lookup prints in both branches: the live value, or a new one.
      else if (printing.length === 1 && looksItselfUp(block.code, object))
        note('renders it, or a part of it, depending on a lookup', start, printing.join());
    }
  }
  // A Secret's keys are also made in variables and dictionaries, which no block shows.
  const used = isSecret && isInstall && operation.exec(template.text)?.[0];
  if (used) found.cause ??= `uses .${used}`;
  return found.cause && (isSecret || found.keys.size > 0) ? found : undefined;
}

const readers = new WeakMap<TemplateSource, (object: KubeObject) => ConditionalFields | undefined>();

/** Undefined where the next render keeps every field, as far as the record tells. */
export function conditionalFieldsOf(source: TemplateSource, object: KubeObject): ConditionalFields | undefined {
  const revision = revisionOf(source);
  if (revision.storage !== 'helm3') return undefined;
  if (!readers.has(source)) {
    const templateOf = once(() => templateReader(source));
    const known = new Map<KubeObject, ConditionalFields | undefined>();
    const judge = (one: KubeObject) =>
      templatePathIn(revision, one) === undefined
        ? undefined
        : conditionalIn(templateOf()(one), one, isRenderedByInstall(revision));
    readers.set(source, (one) => cached(known, one, () => judge(one)));
  }
  return readers.get(source)?.(object);
}

const unseenReaders = new WeakMap<TemplateSource, (object: KubeObject) => string | undefined>();

/** Why the record of an install cannot show which of the object's fields an upgrade renders too. */
export function whyUnseen(source: TemplateSource, object: KubeObject): string | undefined {
  const revision = revisionOf(source);
  if (revision.storage !== 'helm3' || !isRenderedByInstall(revision)) return undefined;
  if (!unseenReaders.has(source)) {
    const templateOf = templateReader(source);
    const known = new Map<KubeObject, string | undefined>();
    const testsOperation = once(() =>
      [...templateFilesOf(source).values()].some((text) => OF_THE_OPERATION.test(text)),
    );
    const judge = (one: KubeObject) => {
      // A post-renderer may drop the comments that name the templates.
      if (templatePathIn(revision, one) === undefined)
        return testsOperation() ? 'is not named in the manifest' : undefined;
      const template = templateOf(one);
      if (!template.text) return 'is not in the record';
      const helper = missingHelperOf(template);
      return helper && `includes ${helper}, which is not in the record`;
    };
    unseenReaders.set(source, (one) => cached(known, one, () => judge(one)));
  }
  return unseenReaders.get(source)?.(object);
}

/** Whether the next render may lack a field. A reverted one was Helm's before the edit, so only a known doubt counts. */
export function mayLackField(
  source: TemplateSource,
  object: KubeObject,
  trail: readonly string[],
  isReverted = false,
): boolean {
  return (
    (!isReverted && whyUnseen(source, object) !== undefined) ||
    isConditionalField(conditionalFieldsOf(source, object), object, trail)
  );
}

/** `trail` is as in `managedFields`. All of a Secret's data counts, since a lost key cannot be made again. */
function isConditionalField(
  conditional: ConditionalFields | undefined,
  object: KubeObject,
  trail: readonly string[],
): boolean {
  if (!conditional) return false;
  if (groupKind(object) === 'Secret' && trail[0] === 'f:data') return true;
  return trail.some((step) => step.startsWith('f:') && conditional.keys.has(step.slice(2)));
}
