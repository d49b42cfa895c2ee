import { cached, compareText, groupBy, unique } from '../core/collections.ts';
import { jsonEqual, stringAt } from '../core/json.ts';
import type { KubeObject, ObjectRef } from '../manifest/object.ts';
import { annotationOf, groupOf, nameOf, refOf } from '../manifest/object.ts';
import { survivesPruning } from '../manifest/resource-policy.ts';
import type { SourcedObject } from './documents.ts';
import { headerLabel } from './entry.ts';
import { withDataAlone } from './secret-data.ts';
import { isEdit, unifiedLines, yamlLines } from './unified.ts';

// Which objects of two sides belong together, and which of those differ.

/** One object before and after, not yet masked. */
export interface ObjectPair {
  before?: SourcedObject;
  after?: SourcedObject;
  /** The object in the record, set where `before` may be the live one. */
  recorded?: KubeObject;
  /** Stands in for the object's name in a header. */
  label?: string;
  /** In place of a change of content: from one release to another, as `NAMESPACE/RELEASE`. */
  owners?: [from: string, to: string];
}

/** What a subcommand finds. */
export interface FoundChanges {
  /** The namespace of objects that name none. */
  namespace: string;
  pairs: ObjectPair[];
  warnings?: string[];
}

export interface PairingOptions {
  namespace: string;
  /** Pairs objects by template, for two releases, whose objects have different names. */
  byTemplate?: boolean;
}

const BASE_NAME_ANNOTATION = 'helm-diff/base-name';

export function headerRef(object: KubeObject, namespace: string): ObjectRef {
  const { metadata } = object;
  const name = annotationOf(object, BASE_NAME_ANNOTATION) ?? (metadata.name || stringAt(metadata, 'generateName'));
  return { ...refOf(object), name: name ?? '', namespace: metadata.namespace || namespace };
}

/** Objects that share a key, such as a hook and the object that later replaces it, pair in order. */
export function changedPairs(before: SourcedObject[], after: SourcedObject[], options: PairingOptions): ObjectPair[] {
  const nameOfObject = ({ object }: SourcedObject) => headerLabel(headerRef(object, options.namespace));
  const keyOf = (document: SourcedObject) =>
    options.byTemplate ? (document.source ?? document.object.kind) : nameOfObject(document);
  const [from, to] = [before, after].map((side) =>
    groupBy(
      side.toSorted((a, b) => compareText(nameOfObject(a), nameOfObject(b))),
      keyOf,
    ),
  ) as [Map<string, SourcedObject[]>, Map<string, SourcedObject[]>];
  return unique([...from.keys(), ...to.keys()]).flatMap((key) => {
    const [earlier = [], later = []] = [from.get(key), to.get(key)];
    const labelAt = (index: number) => (index === 0 ? key : `${key} ${index + 1}`);
    return Array.from({ length: Math.max(earlier.length, later.length) }, (_, index) => ({
      before: earlier[index],
      after: later[index],
      label: options.byTemplate ? labelAt(index) : undefined,
    })).filter(isChange);
  });
}

/** Gives each pair its object in the record. A cluster-scoped object loses the namespace that its template gave it. */
export function withRecorded(pairs: ObjectPair[], documents: SourcedObject[], namespace: string): ObjectPair[] {
  const namesakes = groupBy(
    documents.map(({ object }) => object),
    nameOf,
  );
  return pairs.map((pair) => {
    const live = pair.before?.object;
    if (!live) return pair;
    const place = live.metadata.namespace;
    const isSame = (object: KubeObject) =>
      groupOf(object) === groupOf(live) && (!place || (object.metadata.namespace || namespace) === place);
    return { ...pair, recorded: namesakes.get(nameOf(live))?.find(isSame) };
  });
}

function isChange({ before, after }: ObjectPair): boolean {
  if (before && after) return !jsonEqual(withDataAlone(before.object), withDataAlone(after.object));
  return !(before && survivesPruning(before.object));
}

/** Joins a removed object and an added one of its kind, where less than `threshold` of their lines differ. */
export function withRenames(pairs: ObjectPair[], threshold: number): ObjectPair[] {
  if (threshold <= 0) return pairs;
  const texts = new Map<KubeObject, string[]>();
  const linesOf = ({ object }: SourcedObject) => cached(texts, object, () => yamlLines(object));
  const added = new Set(pairs.filter(({ before }) => !before));
  const others = pairs
    .filter((pair) => !added.has(pair))
    .map((pair) => {
      const { before, after } = pair;
      if (!before || after) return pair;
      const [closest] = [...added]
        .filter((candidate) => candidate.after?.object.kind === before.object.kind)
        .map((candidate) => {
          const lines = unifiedLines(linesOf(before), linesOf(candidate.after as SourcedObject));
          return { candidate, share: lines.filter(isEdit).length / lines.length };
        })
        .sort((a, b) => a.share - b.share);
      if (!closest || closest.share >= threshold) return pair;
      added.delete(closest.candidate);
      return { ...pair, after: closest.candidate.after };
    });
  return [...others, ...added];
}
