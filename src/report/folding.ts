// Says once what repeats in the objects of a report.
import type { Difference, ObjectResult } from '../compare/result.ts';
import { groupBy, unique } from '../core/collections.ts';
import { stringifyJson } from '../core/json.ts';

export interface Fold {
  difference: Difference;
  objects: ObjectResult[];
  /** A version label or a checksum, which follows from other changes. */
  isRoutine: boolean;
}

const FEWEST_REPEATS = 3;
const VERSION_LABEL = /(?:^|\.)labels(\.chart|\.version|\["(?:helm\.sh\/chart|app\.kubernetes\.io\/version)"\])$/;
const CHECKSUM = /(?:^|\.)annotations(?:\.|\[")[\w./-]*checksum[\w./-]*(?:"\])?$/i;
const METADATA_KEY = /(?:^|\.)metadata\.((?:labels|annotations)(?:\.[\w$-]+|\["[^"]*"\]))$/;

/** `rest` are the objects without what was folded. One that has nothing else to say is left out. */
export function foldRepeats(objects: ObjectResult[]): { folds: Fold[]; rest: ObjectResult[] } {
  const all = objects.flatMap((object) =>
    object.differences.map((original) => ({ object, original, ...generalized(original) })),
  );
  const groups = [...groupBy(all, ({ difference }) => stringifyJson(difference)).values()];
  const folded = new Set<Difference>();
  const folds = groups.flatMap((group): Fold[] => {
    const [{ difference, isRoutine }, holders] = [
      group[0] as (typeof all)[number],
      unique(group.map(({ object }) => object)),
    ];
    if (holders.length < (isRoutine ? 2 : FEWEST_REPEATS)) return [];
    for (const { original } of group) folded.add(original);
    const paths = unique(group.map(({ original }) => original.path));
    return [
      {
        difference: paths.length === 1 ? { ...difference, path: paths[0] as string } : difference,
        objects: holders,
        isRoutine,
      },
    ];
  });
  const rest = objects.flatMap((object) => {
    const differences = object.differences.filter((difference) => !folded.has(difference));
    if (differences.length === object.differences.length) return [object];
    return differences.length > 0 || object.expected.length > 0 || object.note || object.schema
      ? [{ ...object, differences }]
      : [];
  });
  return { folds, rest };
}

/**
 * A difference without the details that vary between objects: the container's name, a label's place, the time of the
 * write.
 */
function generalized({ rule: _rule, by, ...difference }: Difference): Omit<Fold, 'objects'> {
  const common = { ...difference, by: by && { manager: by.manager } };
  const { path, change } = difference;
  if (change === 'modified' && CHECKSUM.test(path)) {
    return {
      difference: { ...common, path: 'checksums in annotations', from: undefined, to: undefined },
      isRoutine: true,
    };
  }
  const general = METADATA_KEY.exec(path)?.[1] ?? path.replace(/(?<=[cC]ontainers\[)name=[^\]]*/, '*');
  return { difference: { ...common, path: general }, isRoutine: change === 'modified' && VERSION_LABEL.test(path) };
}

const MOST_SCHEMA_DIFFERENCES = 5;
const IN_SCHEMA = /^spec\.versions\[[^\]]*\](\.schema\.openAPIV3Schema|$)/;

/**
 * Drops a CRD's schema differences in favour of their summary, if they are many, or change versions or descriptions.
 */
export function withSchemaSummed(object: ObjectResult): ObjectResult {
  const { schema, differences } = object;
  if (!schema) return object;
  const versions = [...schema.versions.added, ...schema.versions.removed].map(
    (version) => `spec.versions[name=${version}]`,
  );
  const others = differences.filter(
    ({ path }) => !IN_SCHEMA.test(path) && !versions.some((version) => path.startsWith(version)),
  );
  const isWorthIt =
    schema.descriptions > 0 || versions.length > 0 || differences.length - others.length > MOST_SCHEMA_DIFFERENCES;
  return isWorthIt && others.length < differences.length
    ? { ...object, differences: others }
    : { ...object, schema: undefined };
}

// Splits a path inside a list element into its parent and last field. A container's own fields do not match.
const FIELD_OF_A_PART = /^(.*\](?<![cC]ontainers\[[^\]]*\])|.*\]\..+)\.([\w$-]+)$/;

/** The fields of one new part, such as an env entry's source, as one addition. */
export function withAdditionsJoined(object: ObjectResult): ObjectResult {
  const entries = object.differences.map((difference, index) => {
    const { path, to: _to, ...rest } = difference;
    const [, part, field = ''] = (difference.change === 'added' && FIELD_OF_A_PART.exec(path)) || [];
    return { difference, part, field, key: part ? part + stringifyJson(rest) : String(index) };
  });
  const differences = [...groupBy(entries, ({ key }) => key).values()].map((group) => {
    const [{ difference, part = '' }] = group as [(typeof entries)[number]];
    return group.length === 1
      ? difference
      : { ...difference, path: part, to: Object.fromEntries(group.map((entry) => [entry.field, entry.difference.to])) };
  });
  return { ...object, differences };
}
