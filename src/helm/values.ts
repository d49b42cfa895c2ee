// Prepares the user's values flags. Pipes are copied so that Helm can read them more than once, and the masker learns
// the secrets before Helm can quote them.
import { statSync } from 'node:fs';
import { cached, once } from '../core/collections.ts';
import { type Json, objectAt, parseJson } from '../core/json.ts';
import { privateFolder } from '../core/private-folder.ts';
import { readTextFile } from '../core/text-file.ts';
import { parseDocuments } from '../manifest/yaml/documents.ts';
import type { Masker } from '../secrets/masker.ts';
import { sensitivityUnder } from '../secrets/names.ts';
import { secretSpans } from '../secrets/spans.ts';

import { type Chart, flag } from './chart.ts';

export interface ValueFlags {
  values?: string[];
  set?: string[];
  setString?: string[];
  setJson?: string[];
  setFile?: string[];
  setLiteral?: string[];
}

const isUrl = (path: string) => /^[a-z][a-z\d+.-]+:\/\//i.test(path);
const SETS_NOTHING = /^\s*(\{\s*\}\s*)?$/;
const UNESCAPED_COMMA = /(?<!\\),/;

export function prepareValues(
  flags: ValueFlags,
  masker: Masker,
): Required<Pick<Chart, 'valueArgs' | 'areValueArgsEmpty' | 'copies'>> {
  const copies = new Map<string, string>();
  const folder = once(privateFolder);
  const texts = new Map<string, string>();
  const read = (path: string) => cached(texts, path, () => readTextFile(path));
  function copyOf(path: string): string {
    const copy = folder().write(`values-${copies.size}.copy`, read(path));
    copies.set(copy, path === '-' ? 'standard input' : path);
    // A backslash is an escape in --set-file.
    return copy.replaceAll('\\', '/');
  }

  const paths = (flags.values ?? []).flatMap(splitFileList);
  const contents = paths.map((path) => (isUrl(path) ? undefined : learnDocuments(read(path), masker)));
  const files = paths.map((path) => (!isUrl(path) && isStream(path) ? copyOf(path) : path));
  const setFile = flags.setFile?.map((list) => {
    const assignments = list.split(UNESCAPED_COMMA).map((assignment) => {
      const [key, path] = splitAssignment(assignment);
      if (!path || isUrl(path)) return assignment;
      if (namesSecret(key)) learnText(path, read, masker);
      return isStream(path) ? `${key}=${copyOf(path)}` : assignment;
    });
    return assignments.join(',');
  });
  for (const list of [...(flags.set ?? []), ...(flags.setString ?? [])])
    learnAssignments(list.split(UNESCAPED_COMMA), masker);
  for (const assignment of flags.setLiteral ?? []) learnAssignments([assignment], masker);
  for (const assignment of flags.setJson ?? []) learnJson(assignment, masker);
  const valueArgs = [
    // Helm reads this flag as CSV.
    ...flag(
      'values',
      files.map((path) => (/[",]/.test(path) ? `"${path.replaceAll('"', '""')}"` : path)),
    ),
    ...flag('set', flags.set),
    ...flag('set-string', flags.setString),
    ...flag('set-json', flags.setJson),
    ...flag('set-file', setFile),
    ...flag('set-literal', flags.setLiteral),
  ];
  const { set = [], setString = [], setJson = [], setLiteral = [] } = flags;
  const areValueArgsEmpty =
    contents.every((documents) => documents?.every((values) => Object.keys(objectAt(values)).length === 0)) &&
    [set, setString, setJson, setLiteral, setFile ?? []].flat().every((text) => SETS_NOTHING.test(text));
  return { valueArgs, areValueArgsEmpty, copies };
}

function splitFileList(list: string): string[] {
  return statSync(list, { throwIfNoEntry: false }) ? [list] : list.split(',');
}

/** Whether Helm could not read the path a second time, or at all: a child process does not inherit `<(...)`. */
function isStream(path: string): boolean {
  return (
    path === '-' || /^\/(dev|proc\/self)\//.test(path) || statSync(path, { throwIfNoEntry: false })?.isFIFO() === true
  );
}

function splitAssignment(assignment: string): [key: string, value: string | undefined] {
  const at = assignment.indexOf('=');
  return at < 0 ? [assignment, undefined] : [assignment.slice(0, at), assignment.slice(at + 1)];
}

function namesSecret(key: string): boolean {
  return sensitivityUnder(key.replace(/\[\d+\]/g, '').split('.')) !== 'none';
}

function learnText(path: string, read: (path: string) => string, masker: Masker): void {
  try {
    masker.learnSecret(read(path));
  } catch {
    // The file may be binary. If it is missing, Helm reports that itself.
  }
}

function learnAssignments(assignments: string[], masker: Masker): void {
  let path: string[] = [];
  for (const assignment of assignments) {
    const [key, value] = splitAssignment(assignment);
    // A piece without a key is the rest of a value that holds a comma.
    if (value !== undefined) path = key.replace(/\[\d+\]/g, '').split('.');
    const text = (value ?? key).replace(/\\(.)/g, '$1');
    masker.learnValues(path.reduceRight<Json>((inner, name) => ({ [name]: inner }), text));
  }
}

function learnJson(assignment: string, masker: Masker): void {
  const [key, value] = assignment.trimStart().startsWith('{') ? ['', assignment] : splitAssignment(assignment);
  try {
    masker.learnValues({ [key.split('.').at(-1) ?? '']: parseJson(value ?? '') });
  } catch {
    learnSpans(assignment, masker);
  }
}

/** Teaches the masker the secrets in a values file. Gives its documents, or `undefined` if it does not parse. */
function learnDocuments(text: string, masker: Masker): Json[] | undefined {
  try {
    const documents = parseDocuments(text, {}).map(({ value }) => value);
    for (const values of documents) masker.learnValues(values);
    return documents;
  } catch {
    // Helm reports the syntax error itself, and may quote the text when it does.
    learnSpans(text, masker);
    return undefined;
  }
}

function learnSpans(text: string, masker: Masker): void {
  for (const span of secretSpans(text)) masker.learnSecret(text.slice(...span).replace(/^[*&!]+/, ''));
}
