// What the rest of a merge settles for its plain objects, which `assess` cannot see in their writes alone.
import { builtinScope } from '../../compare/builtin-shapes.ts';
import { indexBy } from '../../core/collections.ts';
import { identityOf, identityOfRef, type ObjectRef } from '../../manifest/object.ts';
import { keysOf } from '../../risk/needs/missing.ts';
import type { Risk } from '../../risk/risk.ts';
import { ciphertextsIn } from './encrypted.ts';
import type { Merge } from './merge.ts';
import { specOf } from './objects.ts';
import type { ForeseenRelease, PlainWrite } from './prerequisites.ts';
import { afterMerge, comingFor, isStuckBehind } from './waiting.ts';

export interface Supplies {
  /** Whether a release, or a build that failed, may create or change the object, while `needer` waits for that. */
  mayBring(needed: ObjectRef, needer?: string, hasApplied?: boolean): boolean;
  /** Whether a release deletes the object. */
  removes(object: ObjectRef): boolean;
  /** Whether the risk is a lack that another part of the merge makes up for. */
  settles(risk: Risk): boolean;
}

const MADE_BY_OPERATORS = ['Secret', 'Deployment', 'StatefulSet', 'DaemonSet'];
const REFERENCE_OF_PODS = /\b(env|envFrom|volumes|imagePullSecrets|serviceAccountName)\b/;

export function suppliesOf(merge: Merge, writes: PlainWrite[], releases: ForeseenRelease[]): Supplies {
  const planned = releases.map((release) => release.planned);
  const changed = planned.flatMap(({ upgrade }) => upgrade?.objects ?? []);
  const ofReleases = indexBy(changed, identityOfRef);
  const hooksAndCrds = new Set(
    planned.flatMap(({ upgrade }) => (upgrade ? [...upgrade.hooks, ...upgrade.crds] : [])).map(identityOfRef),
  );
  const plain = indexBy(
    writes.map(({ object }) => object),
    identityOf,
  );
  const hasFailedBuild = [...merge.outcomes.values()].some(({ state }) => state === 'failed');
  const unknownPlaces = new Set(planned.flatMap(({ action, namespace }) => (action === 'unchecked' ? namespace : [])));
  // An operator may make a Secret or a workload for a chart's new custom resource.
  const placesOfOperators = new Set(
    changed
      .filter(({ status, apiVersion, kind }) => status === 'extra' && !builtinScope({ apiVersion, kind }))
      .map(({ namespace }) => namespace),
  );

  const writerOf = new Map([
    ...writes.map(({ object, by }) => [identityOf(object), by] as const),
    ...releases.flatMap(({ intent, planned }) =>
      (planned.upgrade?.objects ?? []).map((object) => [identityOfRef(object), intent.key] as const),
    ),
  ]);

  function mayBring(needed: ObjectRef, needer?: string, hasApplied?: boolean): boolean {
    if (hasFailedBuild || unknownPlaces.has(needed.namespace) || hooksAndCrds.has(identityOfRef(needed))) return true;
    const written = ofReleases.get(identityOfRef(needed));
    const writer = writerOf.get(identityOfRef(needed));
    if (written && writer && needer && isStuckBehind(merge, writer, needer, hasApplied)) return false;
    if (written) return written.status === 'extra' || (written.status !== 'missing' && written.differences.length > 0);
    return MADE_BY_OPERATORS.includes(needed.kind) && placesOfOperators.has(needed.namespace);
  }

  function settles({ id, facts, object }: Risk): boolean {
    if (id === 'in-use' && facts.related?.length)
      return facts.related.every((user) => {
        const written = ofReleases.get(identityOf(user));
        return written?.status === 'missing' || written?.differences.some(({ path }) => REFERENCE_OF_PODS.test(path));
      });
    const { needed, keys } = facts as { needed?: ObjectRef; keys?: string[] };
    if (id !== 'missing-reference' || !needed) return false;
    // Pods that lack something stop their Kustomization only if it waits for their health.
    const by = object && writerOf.get(identityOfRef(object));
    const needer = by && specOf(afterMerge(merge, by)).wait ? by : undefined;
    const coming = needer ? comingFor(merge, needer, true) : merge.coming;
    if (!keys) return coming.has(identityOfRef(needed)) || mayBring(needed, needer, true);
    const written = plain.get(identityOfRef(needed));
    if (!written) return mayBring(needed);
    // The prediction leaves out a new key whose value is encrypted.
    return ciphertextsIn(written).length > 0 && keys.every((key) => keysOf(written).includes(key));
  }
  return { mayBring, settles, removes: (object) => ofReleases.get(identityOfRef(object))?.status === 'missing' };
}
