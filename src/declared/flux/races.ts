// One commit reaches Flux's objects by several ways, and each controller acts on whatever has arrived. These are the
// states in between, for a Kustomization or a HelmRelease and the objects that it reads.
import { unless } from '../../cluster/api-error.ts';
import { indexBy } from '../../core/collections.ts';
import { isUserError, orUserError, UserError } from '../../core/errors.ts';
import { dig, listAt, own } from '../../core/json.ts';
import { identityOf, type KubeObject } from '../../manifest/object.ts';
import { applyOf } from './apply.ts';
import { ciphertextsIn, decryptedLike } from './encrypted.ts';
import type { Merge } from './merge.ts';
import {
  applierOf,
  contentOf,
  type FluxReference,
  fluxName,
  isSameSpec,
  keyOfObject,
  type ObjectLookup,
  referenceIn,
  specOf,
} from './objects.ts';

const MOST_STATES = 128;

export interface IntermediateState {
  /** The Kustomization or HelmRelease. */
  object: KubeObject;
  lookup: ObjectLookup;
  /** What has not arrived yet, such as "the old ConfigMap/shop/values". Empty for the final state. */
  lags: string[];
  /** The first of `lags` is the object's own old spec. */
  hasOldSpec: boolean;
  /** What early builds filled in from Secrets. */
  secrets: string[];
}

/** One form that an object takes on its way. */
interface Stage {
  key: string;
  object?: KubeObject;
  /** The Kustomization that changes the object. */
  by?: string;
  is: 'old' | 'passing' | 'final';
  lag?: string;
  secrets?: string[];
}

/** Every state that Flux's own order allows, the final one first. */
export async function intermediateStates(merge: Merge, reference: FluxReference): Promise<IntermediateState[]> {
  const states: IntermediateState[] = [];
  const readers = await stagesOf(merge, reference);
  for (const stage of readers) {
    const { object } = stage;
    if (!object || specOf(object).suspend) continue;
    if (stage.is === 'old' && waitsFor(merge, object, stage.by)) continue;
    const inputs = await Promise.all(inputsOf(object).map((input) => stagesOf(merge, input)));
    const choices = inputs
      .filter(({ length }) => length > 1)
      .map((stages) =>
        stages.filter((input) =>
          readers.length === 1 ? !isAwaited(merge, stage, input) : canMeet(merge, stage, input),
        ),
      );
    if (choices.reduce((count, { length }) => count * length, 1) > MOST_STATES)
      throw new UserError(
        `too many inputs of ${stage.key} change at once to tell what happens in between; merge them in steps`,
      );
    const mixes = choices.reduce<Stage[][]>(
      (all, stages) => all.flatMap((mix) => stages.map((one) => [...mix, one])),
      [[]],
    );
    for (const mix of mixes) {
      const byKey = indexBy(mix, ({ key }) => key);
      states.push({
        object,
        lookup: async (input) =>
          byKey.has(fluxName(input)) ? byKey.get(fluxName(input))?.object : merge.lookup(input),
        lags: [stage, ...mix].flatMap(({ lag }) => lag ?? []),
        hasOldSpec: stage.is === 'old',
        secrets: [stage, ...mix].flatMap(({ secrets = [] }) => secrets),
      });
    }
  }
  return states;
}

function inputsOf(object: KubeObject): FluxReference[] {
  const { sourceRef, chartRef, chart, valuesFrom, postBuild } = specOf(object);
  const written = [
    sourceRef,
    chartRef,
    dig(chart, 'spec', 'sourceRef'),
    ...listAt(valuesFrom),
    ...listAt(postBuild, 'substituteFrom'),
  ];
  return [
    ...indexBy(
      written.flatMap((entry) => (entry ? referenceIn(object, entry) : [])),
      fluxName,
    ).values(),
  ];
}

/**
 * The forms that an object takes. Empty if its final form is unknown, which makes the releases that need it
 * `unchecked`.
 */
async function stagesOf(merge: Merge, reference: FluxReference): Promise<Stage[]> {
  const key = fluxName(reference);
  const [final, live] = await Promise.all([
    orUserError(merge.lookup(reference)),
    unless(isUserError, merge.live.lookup(reference)),
  ]);
  if (isUserError(final)) return [];
  const by = merge.applied(key)?.by ?? (live && applierOf(live));
  const known = final ?? live;
  const early = (merge.earlyBuilds.get(by ?? '') ?? []).flatMap(
    ({ kustomization, objects, race, secrets }): Stage[] => {
      const written = known && objects.get(identityOf(known));
      if (!written) return [];
      const plain =
        ciphertextsIn(written).length > 0 ? live && decryptedLike(written, live) : { object: written, secrets: [] };
      const apply = plain && applyOf(merge.live.edits, kustomization, plain.object, live);
      return apply
        ? [
            {
              key,
              by,
              is: 'passing',
              object: apply.stored(),
              lag: `${key} as it comes from ${race}`,
              secrets: [...secrets, ...plain.secrets],
            },
          ]
        : [];
    },
  );
  const stages: Stage[] = [
    { key, by, is: 'final', object: final },
    { key, by, is: 'old', object: live, lag: live ? `the old ${key}` : `no ${key} yet` },
    ...early,
    ...(live && merge.whyAtRisk(live) ? [{ key, is: 'passing', lag: `${key} pruned for a moment` } as const] : []),
  ];
  const isSame = (one?: KubeObject, other?: KubeObject) =>
    one === other || (one && other && isSameSpec(contentOf(one), contentOf(other)));
  return stages.filter(
    ({ object }, index) => !stages.slice(0, index).some((earlier) => isSame(earlier.object, object)),
  );
}

/** Whether the reader's own `dependsOn` keeps it from this stage of an input. */
function isAwaited(merge: Merge, reader: Stage, input: Stage): boolean {
  return input.is === 'old' && waitsFor(merge, reader.object, input.by);
}

/**
 * Whether a changed reader and its input can be at these stages at once. A Kustomization applies ConfigMaps and Secrets
 * first, and prunes last.
 */
function canMeet(merge: Merge, reader: Stage, input: Stage): boolean {
  if (isAwaited(merge, reader, input)) return false;
  const comesAfter = (later: Stage, earlier: Stage) =>
    waitsFor(merge, merge.live.objects.get(later.by ?? ''), earlier.by);
  const isAppliedTogether = input.by !== undefined && input.by === reader.by;
  if (reader.is === 'old')
    return input.is !== 'final' || !(comesAfter(input, reader) || (isAppliedTogether && !input.object));
  return (
    input.is !== 'old' || !(comesAfter(reader, input) || (isAppliedTogether && /^(ConfigMap|Secret)\//.test(input.key)))
  );
}

/**
 * Whether `waiting` builds a commit only after the Kustomization `key` has applied it. Both need the same source for
 * that.
 */
function waitsFor(
  merge: Merge,
  waiting: KubeObject | undefined,
  key: string | undefined,
  seen = new Set<string>(),
): boolean {
  if (waiting?.kind !== 'Kustomization') return false;
  const sourceOf = (object: KubeObject) => fluxName(referenceIn(object, specOf(object).sourceRef));
  return listAt(waiting, 'spec', 'dependsOn').some((entry) => {
    const name = fluxName(referenceIn(waiting, entry, waiting.kind));
    const other = merge.live.objects.get(name) ?? merge.applied(name)?.object;
    if (!other || own(entry, 'readyExpr') || sourceOf(other) !== sourceOf(waiting) || seen.has(name)) return false;
    return keyOfObject(other) === key || waitsFor(merge, other, key, seen.add(name));
  });
}
