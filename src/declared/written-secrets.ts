// The secrets that files spell out. A build that fails makes no Secret to learn them from, and its error may quote them.
import { posix } from 'node:path';
import { ifPossible } from '../core/errors.ts';
import { isObject, type Json, listAt, own, stringAt } from '../core/json.ts';
import type { KubeObject } from '../manifest/object.ts';
import { parseDocuments } from '../manifest/yaml/documents.ts';
import { scalarsAndKeysIn } from '../secrets/learned-secrets.ts';
import type { Masker } from '../secrets/masker.ts';
import { SECRET_SECTIONS } from '../secrets/spans.ts';

const MANIFEST_FILE = /(\.ya?ml|\.json|\.gotmpl|(^|\/)Kustomization)$/;
const NAMES_SECRET = /\bSecret\b|secretGenerator/i;
/** In a text that does not parse: a section of a Secret or a generator, with the lines that are indented below it. */
const SECTION = /^( *)(?:data|stringData|literals):(.*(?:\n\1[ -].*)*)/gm;

/** `read` is asked only for files among `paths`. */
export function learnWrittenSecrets(paths: Set<string>, read: (path: string) => string, masker: Masker): void {
  const learn = (key: string, value: Json | undefined, section = 'stringData') =>
    masker.learnObjects([{ kind: 'Secret', [section]: { [key]: value } } as KubeObject]);
  const textOf = (path: string) => (paths.has(path) && ifPossible(() => read(path))) || '';

  /** Without a `=`, the whole text may be the value. */
  function learnAssignment(text: string): void {
    const [, key = '', value = ''] = /^(?:([^=]*)=)?(.*)$/s.exec(text) ?? [];
    learn(key, value.trim().replace(/^(["'])(.*)\1$/s, '$2'));
  }

  function inGenerator(generator: Json | undefined, folder: string): void {
    for (const [field, value = null] of Object.entries(isObject(generator) ? generator : {})) {
      const fileAt = (name: string) => textOf(posix.join(folder, name));
      for (const entry of scalarsAndKeysIn(value)) {
        if (/^literals$/i.test(field)) learnAssignment(entry);
        else if (/^files$/i.test(field)) learn('', fileAt(entry.replace(/^[^=]*=/, '')));
        else if (/^envs?$/i.test(field))
          for (const [line] of fileAt(entry).matchAll(/^[^#\n].*/gm)) learnAssignment(line);
      }
    }
  }

  /** `isSecret`: the value is a patch for a Secret, which need not say so itself. */
  function inValue(value: Json | undefined, folder: string, isSecret: boolean): void {
    if (Array.isArray(value)) for (const item of value) inValue(item, folder, isSecret);
    // A patch, or the configuration of a generator, may be written inline.
    else if (typeof value === 'string' && /\n|: /.test(value) && NAMES_SECRET.test(value)) inText(value, folder, false);
    if (!isObject(value)) return;
    if (value.kind === 'SecretGenerator') inGenerator(value, folder);
    if (isSecret || value.kind === 'Secret')
      for (const section of SECRET_SECTIONS)
        masker.learnObjects([{ kind: 'Secret', [section]: value[section] } as KubeObject]);
    const [, section, key = ''] = /^\/(data|stringData)\b\/?(.*)/.exec(stringAt(value, 'path') ?? '') ?? [];
    if (isSecret && section) learn(key, value.value, section);
    if (stringAt(value, 'target', 'kind') === 'Secret') {
      inText(stringAt(value, 'patch') ?? textOf(posix.join(folder, stringAt(value, 'path') ?? '')), folder, true);
      inValue(own(value, 'patch'), folder, true);
    }
    for (const [field, item] of Object.entries(value)) {
      if (/^secretGenerator$/i.test(field)) for (const generator of listAt(item)) inGenerator(generator, folder);
      else inValue(item, folder, false);
    }
  }

  const seen = new Set<string>();
  function inText(text: string, folder: string, isSecret: boolean): void {
    const key = `${isSecret} ${folder} ${text}`;
    if (seen.has(key)) return;
    seen.add(key);
    const documents = ifPossible(() => parseDocuments(text));
    for (const { value } of documents ?? []) inValue(value, folder, isSecret);
    for (const [, , lines = ''] of documents ? [] : text.matchAll(SECTION))
      for (const line of lines.split('\n').filter((each) => !each.includes('{{')))
        learnAssignment(line.replace(/^[\s-]*/, '').replace(/^([\w.-]+): +[*&!]?/, '$1='));
  }

  for (const path of paths) {
    const text = MANIFEST_FILE.test(path) ? textOf(path) : '';
    if (NAMES_SECRET.test(text)) inText(text, posix.dirname(path), false);
  }
}
