// Finds the references to Secrets that someone has changed by hand, and that a write changes back.
import { SECRETS } from '../../cluster/resource.ts';
import { indexBy, once } from '../../core/collections.ts';
import { type FieldPath, PathSet } from '../../manifest/field-path.ts';
import type { KubeObject, ObjectRef } from '../../manifest/object.ts';
import { groupKind, identityOfRef, refOf } from '../../manifest/object.ts';
import { podSpecOf } from '../../manifest/pod-spec.ts';
import { changesIn, type Effect } from '../effect.ts';
import { needsOfPods } from '../needs/graph.ts';
import { overridesVariable } from '../needs/variables.ts';
import type { Surroundings } from '../surroundings.ts';

interface SecretInUse {
  ref: ObjectRef;
  isGivenUp(key: string): boolean;
}

/** Such as `secretName`, `imagePullSecrets`, `certificateRefs`, or a custom resource's `existingSecret`. */
const NAMES_A_SECRET = /secret|credential|^certificateRefs$/i;

/** The part of a path that holds a reference. For a variable that is its whole entry, which may have had a `value`. */
function referenceIn(path: FieldPath): FieldPath | undefined {
  const at = path.findIndex((step) => typeof step === 'string' && NAMES_A_SECRET.test(step));
  return at < 0 ? undefined : path.slice(0, path[at - 1] === 'valueFrom' ? at - 1 : at + 1);
}

export function repointedIn(
  effect: Effect,
  surroundings: Surroundings,
): { paths: FieldPath[]; secrets: SecretInUse[] } {
  const { before, after, drift = [] } = effect;
  // What a Secret or ConfigMap holds under such a name is a value, not a reference.
  if (!before || !after || [SECRETS.kind, 'ConfigMap'].includes(groupKind(before))) return { paths: [], secrets: [] };
  const edits = drift.flatMap((edit) => {
    const path = edit.reason ? undefined : referenceIn(edit.path);
    return path ? { ...edit, path } : [];
  });
  const removed = new PathSet(edits.filter(({ change }) => change === 'removed'));
  const overrides = once(() => overridesVariable(before, after, surroundings));
  // An added reference is a rotation only where it takes another's place, in its list or for a variable.
  const rotations = edits.filter(
    ({ change, path }) => change === 'modified' || (change === 'added' && (removed.overlaps(path) || overrides())),
  );
  const repointed = new PathSet(rotations);
  const paths =
    rotations.length > 0 ? changesIn(effect).flatMap(({ path }) => (repointed.overlaps(path) ? [path] : [])) : [];
  if (paths.length === 0) return { paths, secrets: [] };
  if (podSpecOf(before)) return { paths, secrets: secretsOfPods(before, after) };
  const { namespace = surroundings.release.namespace } = before.metadata;
  // The Secrets are listed, since a value that is a password after all must not travel in a URL.
  const values = new Set(rotations.map(({ to }) => to));
  const named = surroundings
    .list(SECRETS, namespace, { metadataOnly: true })
    .found.filter(({ metadata }) => values.has(metadata.name));
  return { paths, secrets: named.map((secret) => ({ ref: refOf(secret), isGivenUp: () => true })) };
}

function secretsOfPods(before: KubeObject, after: KubeObject): SecretInUse[] {
  const kept = indexBy(needsOfPods(after), ({ needed }) => identityOfRef(needed));
  return needsOfPods(before)
    .filter(({ needed }) => needed.kind === SECRETS.kind)
    .map(({ needed, keys }) => {
      const next = kept.get(identityOfRef(needed));
      return { ref: needed, isGivenUp: (key) => !next || (keys.includes(key) && !next.keys.includes(key)) };
    });
}
