// Checks the `--ignore` and `--only` flags of a command that writes. A rule that misses its object would let the wrong
// thing be written.
import type { Cluster } from '../cluster/cluster.ts';
import type { IgnoreRule } from '../compare/ignore.ts';
import { isAboutObject } from '../compare/ignore.ts';
import { groupBy, unique } from '../core/collections.ts';
import { UserError } from '../core/errors.ts';
import { globPattern, someOf } from '../core/text.ts';
import { spellingsOfKind } from '../manifest/kind-names.ts';
import type { ObjectRef } from '../manifest/object.ts';

// Fields at the top of some object that are also spellings of a kind.
const FIELDS_NAMED_LIKE_KINDS = ['secrets', 'endpoints'];

/** Adds a rule for each custom kind that one names by a plural or short name which only the cluster knows. */
export async function withServedSpellings(cluster: Cluster, rules: IgnoreRule[]): Promise<IgnoreRule[]> {
  const named = rules.filter(({ kind }) => kind && !kind.source.includes('*'));
  const { resources } = named.length > 0 ? await cluster.discovery.all() : { resources: [] };
  const further = named.flatMap((rule) => {
    const fits = (spellings: string[]) => spellings.some((spelling) => rule.kind?.test(spelling));
    return resources
      .filter(
        ({ apiVersion, kind, ...names }) =>
          fits(spellingsOfKind({ apiVersion, kind, ...names })) && !fits(spellingsOfKind({ apiVersion, kind })),
      )
      .map(({ kind }) => ({ ...rule, kind: globPattern(kind.toLowerCase()) }));
  });
  return [...rules, ...further];
}

export function requireObjectsNamed(flag: string, rules: IgnoreRule[], objects: ObjectRef[]): void {
  for (const [typed, readings] of groupBy(rules, (rule) => rule.typed ?? '')) {
    if (!typed) continue;
    const kindMeant =
      !FIELDS_NAMED_LIKE_KINDS.includes(typed) && objects.find((ref) => spellingsOfKind(ref).includes(typed));
    if (kindMeant && readings.every(({ kind }) => !kind))
      throw new UserError(
        `${flag} ${typed} matches no object, since a lower-case word is a field; for the kind, write ${kindMeant.kind}`,
      );
    const aboutObjects = readings.filter(({ kind }) => kind);
    if (aboutObjects.length === 0 || aboutObjects.some((rule) => objects.some((ref) => isAboutObject(rule, ref))))
      continue;
    const alike = objects.filter((ref) =>
      aboutObjects.some(({ kind, name }) => isAboutObject({ kind }, ref) || (name && isAboutObject({ name }, ref))),
    );
    const names = unique((alike.length > 0 ? alike : objects).map(({ kind, name }) => `${kind}/${name}`));
    throw new UserError(
      `${flag} ${typed} matches no object, so nothing was changed${names.length > 0 ? `; did you mean one of ${someOf(names, 5)}?` : ''}`,
    );
  }
}
