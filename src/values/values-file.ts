// Writes values into the user's file, and leaves its comments, its order and all its other keys as they are.

import { diffArrays } from 'diff';
import {
  Document,
  isAlias,
  isCollection,
  isMap,
  isNode,
  isPair,
  isScalar,
  isSeq,
  type Node,
  type Pair,
  visit,
  type YAMLMap,
} from 'yaml';
import { ifPossible, UserError } from '../core/errors.ts';
import { dig, isObject, isZero, type Json, type JsonObject, jsonEqual, listAt, own, stringAt } from '../core/json.ts';
import * as onDemand from '../core/on-demand.cjs';
import { printable } from '../core/text.ts';
import { readYamlDocument } from '../core/yaml.ts';
import { parseDocuments, withSourceName } from '../manifest/yaml/documents.ts';
import { quoteAmbiguous } from '../manifest/yaml/quoting.ts';
import { mapKeyText, resolvePlain } from '../manifest/yaml/resolve.ts';
import { type Assignment, assigned, type ValuePath } from './assignments.ts';

/** As Helm reads them. */
export function valuesInFile(text: string, file: string): JsonObject {
  const [first, second] = withSourceName(file, () => parseDocuments(text));
  if (second)
    throw new UserError(
      `${file}: line ${second.line()}: another document starts here, which Helm 4 merges and Helm 3 ignores; join the documents, or name another file`,
    );
  const values = first?.value ?? {};
  if (!isObject(values)) throw new UserError(`${file} is no values file: it does not hold a map of keys`);
  // The values of a SOPS file are ciphertext, and our edit would break its checksum.
  if (stringAt(values, 'sops', 'mac')) throw new UserError(`${file} is encrypted by SOPS; name a plain values file`);
  return values;
}

/** Is told of each alias that gives way to a copy. */
type OnCopy = (path: ValuePath, anchor: string) => void;

/** `text` is empty for a new file. */
export function withAssignments(
  text: string,
  file: string,
  assignments: Assignment[],
  onCopy: OnCopy = () => {},
): string {
  const source = text.replaceAll('\r\n', '\n');
  const values = valuesInFile(source, file);
  const wanted = assigned(
    values,
    assignments.filter(({ path, value }) => value !== undefined || dig(values, ...path) !== undefined),
  );
  const candidates = isJsonFile(source, file)
    ? [ifPossible(() => editedJson(source, values, wanted)) ?? source]
    : editedYaml(withFinalNewline(source, file), file, values, wanted, onCopy);
  // Helm's dialect is not the library's, so what Helm will read is checked.
  const edited = candidates.find((candidate) =>
    jsonEqual(
      ifPossible(() => valuesInFile(candidate, file)),
      wanted,
    ),
  );
  if (edited === undefined)
    throw new UserError(`cannot change ${file} without changing its other values; pass --dry-run, and edit it by hand`);
  return text.includes('\r\n') ? edited.replaceAll('\n', '\r\n') : edited;
}

/** The candidate texts for the edited file, the one that changes least first. */
function editedYaml(source: string, file: string, values: JsonObject, wanted: JsonObject, onCopy: OnCopy): string[] {
  const document = readYamlDocument(source, file) ?? new Document();
  const indent = /^[^\s#].*:\s*\n(?:\s*#.*\n)*( +)[^\s#-]/m.exec(source)?.[1]?.length ?? 2;
  const indentSeq = !/^( *)[^\s#-].*:\s*\n(?: *#.*\n)*\1- /m.test(source);
  const print = () =>
    printable(document.toString({ lineWidth: 0, indent, indentSeq, flowCollectionPadding: /[{[] /.test(source) }));

  const hasKeys = isMap(document.contents);
  const before = print();
  if (hasKeys) document.contents = new Editor(document, source, onCopy).update(document.contents, values, wanted);
  return hasKeys ? [withOriginalLines(source, before, print()), print()] : [source + printed(wanted), printed(wanted)];
}

/** A block of text that ends the file would take the newline for its own, unless its header says otherwise. */
function withFinalNewline(source: string, file: string): string {
  if (source === '' || source.endsWith('\n')) return source;
  const ended = `${source}\n`;
  if (jsonEqual(valuesInFile(ended, file), valuesInFile(source, file))) return ended;
  let header = 0;
  visit(readYamlDocument(source, file) ?? null, {
    Scalar(_key, { range }) {
      header = range?.[0] ?? header;
    },
  });
  return ended.slice(0, header) + ended.slice(header).replace(/^([|>]\d?)\+?/, '$1-');
}

function printed(values: JsonObject): string {
  const document = new Document(values, { aliasDuplicateObjects: false });
  quoteAmbiguous(document);
  return printable(document.toString({ lineWidth: 0 }));
}

/** Edits in the document's order, so that an anchor has its new value before its aliases are looked at. */
class Editor {
  private readonly document: Document;
  private readonly source: string;
  private readonly onCopy: OnCopy;
  private readonly targets = new Map<unknown, Node | undefined>();
  /** The anchored nodes that have changed. One that is gone has no `to`. */
  private readonly changed = new Map<Node | undefined, { from?: Json; to?: Json }>();

  constructor(document: Document, source: string, onCopy: OnCopy) {
    this.source = source;
    this.document = document;
    this.onCopy = onCopy;
    const anchors = new Map<string, Node>();
    visit(document, {
      Node: (_key, node) => {
        if (isAlias(node)) this.targets.set(node, anchors.get(node.source));
        else if (node.anchor) anchors.set(node.anchor, node);
      },
    });
  }

  /** The node that holds `to`: the given one, changed in place, wherever that can be. */
  update(node: unknown, from: Json | undefined, to: Json, path: ValuePath = []): Node {
    const isSame = jsonEqual(from, to);
    if (isAlias(node)) {
      if (jsonEqual((this.changed.get(this.targets.get(node)) ?? { to: from }).to, to)) return node;
      this.onCopy(path, node.source);
    } else if (isNode(node) && isSame && (isScalar(node) || this.changed.size === 0)) return node;
    if (isNode(node) && node.anchor && !isSame) this.changed.set(node, { from, to });
    if (isCollection(node) && node.items.length === 0 && !isSame) node.flow = false;
    if (isMap(node) && isObject(from) && isObject(to)) return this.updateMap(node, from, to, path);
    if (isSeq(node) && Array.isArray(to)) {
      const [items, earlier] = [node.items, listAt(from)];
      const origins = isSame ? [...to.keys()] : originsOf(to, earlier);
      if (origins[0] !== 0 && isNode(items[0])) items[0].commentBefore ??= this.takeFirstComment(node);
      for (const [at, item] of items.entries()) if (!origins.includes(at)) this.drop(item);
      node.items = to.map((item, at) => this.update(items[origins[at] ?? -1], earlier[origins[at] ?? -1], item, path));
      return node;
    }
    if (isCollection(node)) for (const item of node.items) this.drop(isPair(item) ? item.value : item);
    const fresh = this.nodeOf(to);
    if (
      isScalar(node) &&
      isScalar(fresh) &&
      /^QUOTE/.test(node.type ?? '') &&
      /^.*$/.test(String(to)) &&
      typeof to === 'string'
    )
      fresh.type ??= node.type;
    if (!isNode(node)) return fresh;
    return Object.assign(fresh, { anchor: node.anchor, comment: node.comment, commentBefore: node.commentBefore });
  }

  /** A key that a `<<` gives wrongly is overridden beside it. The `<<` goes only if it gives a key too many. */
  private updateMap(map: YAMLMap, from: JsonObject, to: JsonObject, path: ValuePath): YAMLMap {
    const pairs = new Map(map.items.map((pair) => [keyAsHelmReads(pair), pair]));
    const merges = map.items.filter((pair) => keyAsHelmReads(pair) === '<<');
    const sources = merges.flatMap(({ value }) => (isSeq(value) ? value.items : [value]));
    for (const [key = '<<', pair] of pairs) {
      const after = own(to, key);
      if (after !== undefined) pair.value = this.update(pair.value, own(from, key), after, [...path, key]);
      else if (own(from, key) !== undefined) this.remove(map, pair);
    }
    const changes = sources.flatMap((source) => this.changed.get(this.targets.get(source)) ?? []);
    const keys = Object.keys(Object.assign({}, from, to, ...changes.map((change) => change.to)));
    const isWrong = (key: string) => {
      const change = changes.find((one) => !jsonEqual(own(one.from, key), own(one.to, key)));
      return (change && sources.length > 1) || !jsonEqual(own(change ? change.to : from, key), own(to, key));
    };
    const isMerged = (key: string) =>
      !pairs.has(key) ||
      sources.some((source) => {
        const target = this.targets.get(source) ?? source;
        return isMap(target) && target.has(key);
      });
    const dropsMerges =
      changes.some((change) => !isObject(change.to)) ||
      keys.some((key) => own(to, key) === undefined && isMerged(key) && isWrong(key));
    if (dropsMerges) {
      for (const pair of merges) this.remove(map, pair);
      for (const source of sources) if (isAlias(source)) this.onCopy(path, source.source);
    }
    for (const [key, value = null] of Object.entries(to))
      if (!pairs.has(key) && (dropsMerges || isWrong(key)))
        map.items.push(this.document.createPair(this.nodeOf(key), this.nodeOf(value)));
    return map;
  }

  private remove(map: YAMLMap, pair: Pair): void {
    if (pair === map.items[0]) this.takeFirstComment(map);
    map.items = map.items.filter((item) => item !== pair);
    this.drop(pair.value);
  }

  private drop(node: unknown): void {
    if (isNode(node)) visit(node, { Node: (_key, inner) => void (inner.anchor && this.changed.set(inner, {})) });
  }

  /** The library gives a collection the comment above its first item, together with any that follows its key. */
  private takeFirstComment(node: Node): string | undefined {
    const above = this.source
      .slice(0, node.range?.[0] ?? 0)
      .split('\n')
      .slice(0, -1);
    const count = above.length - 1 - above.findLastIndex((line) => !/^\s*#/.test(line));
    if (!node.commentBefore || count === 0) return undefined;
    const lines = node.commentBefore.split('\n');
    const taken = lines.splice(-count).join('\n');
    node.commentBefore = lines.join('\n') || undefined;
    node.range = undefined;
    return taken;
  }

  private nodeOf(value: Json): Node {
    const node = this.document.createNode(value, { aliasDuplicateObjects: false });
    quoteAmbiguous(node);
    return node;
  }
}

/** Without quotes, `on` and `y` are the key "true". */
function keyAsHelmReads({ key }: Pair): string | undefined {
  if (!isScalar(key)) return undefined;
  const text = key.source ?? String(key.value);
  return key.type === 'PLAIN' ? mapKeyText(resolvePlain(text) ?? text) : text;
}

/** For each item, the position of the earlier one whose comments it keeps: its equal, its namesake, or what it replaces. */
function originsOf(items: Json[], earlier: Json[]): (number | undefined)[] {
  const unclaimed = new Map(earlier.entries());
  const nameOf = (item: Json) => own(item, 'name');
  const likenesses: ((item: Json, other: Json) => boolean)[] = [
    jsonEqual,
    (item, other) => nameOf(item) !== undefined && nameOf(item) === nameOf(other),
    (item) => nameOf(item) === undefined && items.length === earlier.length,
  ];
  const origins: (number | undefined)[] = [];
  for (const isLike of likenesses) {
    for (const [at, item] of items.entries()) {
      origins[at] ??= [...unclaimed].find(([, other]) => isLike(item, other))?.[0];
      unclaimed.delete(origins[at] ?? -1);
    }
  }
  return origins;
}

/** The library prints every line in its own way. Those that the edit did not touch are taken from the source again. */
function withOriginalLines(source: string, before: string, after: string): string {
  const [original, printed, edited] = [source, before, after].map((text) => text.trimEnd().split('\n')) as [
    string[],
    string[],
    string[],
  ];
  const sameWords = (a: string, b: string) => a.replace(/\s/g, '') === b.replace(/\s/g, '');
  /** For each printed line: the lines of the source that it stands for, and those before it that were not printed. */
  const sources: { above: string[]; own: string[] }[] = [];
  let unprinted: string[] = [];
  for (const { added, removed, count } of diffArrays([...original], printed, { comparator: sameWords })) {
    if (removed) unprinted = original.splice(0, count);
    for (let line = 0; line < count && !removed; line++)
      sources.push(
        added ? { above: [], own: unprinted.splice(0) } : { above: unprinted.splice(0), own: original.splice(0, 1) },
      );
  }
  const lines = diffArrays(printed, edited).flatMap(({ added, removed, count, value }) =>
    added ? value : sources.splice(0, count).flatMap(({ above, own }) => (removed ? above : [...above, ...own])),
  );
  return `${[...lines, ...unprinted].join('\n')}\n`;
}

/** An empty file counts as JSON if its name ends in `.json`. */
function isJsonFile(source: string, file: string): boolean {
  const data = ifPossible(() => JSON.parse(source.trim() || '{}'));
  return isObject(data) && (!isZero(data) || /\.json$/i.test(file));
}

/** Edits a values file that is JSON, so that it stays JSON. */
function editedJson(source: string, from: JsonObject, to: JsonObject): string {
  const { modify, applyEdits } = onDemand.json();
  const indent = /^[ \t]+(?=")/m.exec(source)?.[0] ?? '  ';
  const isOneLine = !isZero(from) && !source.trim().includes('\n');
  const formattingOptions = isOneLine ? undefined : { insertSpaces: indent[0] === ' ', tabSize: indent.length };
  function edit(text: string, path: string[], before: Json | undefined, after: Json | undefined): string {
    if (jsonEqual(before, after)) return text;
    if (!isObject(before) || !isObject(after))
      return applyEdits(text, modify(text, path, after, { formattingOptions }));
    return Object.keys({ ...before, ...after }).reduce(
      (result, key) => edit(result, [...path, key], own(before, key), own(after, key)),
      text,
    );
  }
  return printable(edit(source.trim() ? source : '{}\n', [], from, to));
}
