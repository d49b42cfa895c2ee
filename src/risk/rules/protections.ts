// Finds writes that remove a protection from deletion, such as a finalizer or `helm.sh/resource-policy: keep`.
import type { Change } from '../../compare/changes.ts';
import { findChanges } from '../../compare/changes.ts';
import { dig } from '../../core/json.ts';
import type { FieldPath } from '../../manifest/field-path.ts';
import { PathSet } from '../../manifest/field-path.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { pathPattern } from '../../manifest/path-pattern.ts';
import { keepPolicyOf, survivesPruning, uninstallPolicyOf } from '../../manifest/resource-policy.ts';
import type { Effect } from '../effect.ts';
import { changesIn, isPassingHook } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import type { Surroundings } from '../surroundings.ts';
import { howToName, leftUnlessNamed } from './credentials.ts';

const annotation = (key: string) => `metadata.annotations|labels["${key}"]`;

/** A field, and the values of it that protect. */
const PROTECTIONS: [pattern: string, protects: RegExp][] = [
  [annotation('helm.sh/resource-policy'), /^(?!delete$)./],
  [annotation('werf.io/resource-policy'), /keep|skip-delete/],
  [annotation('werf.io/ownership'), /^anyone$/],
  [annotation('argocd.argoproj.io/sync-options'), /(Prune|Delete)=(false|confirm)/],
  [annotation('kustomize.toolkit.fluxcd.io/prune'), /^disabled$/i],
  [annotation('kapp.k14s.io/delete-strategy'), /^orphan$/],
  [annotation('cnrm.cloud.google.com/deletion-policy|services.k8s.aws/deletion-policy'), /^(abandon|retain)$/],
  [annotation('*deletion-protect*|*delete-protect*|*do-not-delete*'), /^(?!false$)./i],
  ['metadata.finalizers[]', /./],
  ['spec.persistentVolumeClaimRetentionPolicy.*', /^Retain$/],
  ['**.*eclaimPolicy|*eletionPolicy|terminationPolicy', /^(Retain|Orphan|DoNotTerminate|Halt)$/i],
  ['spec.**.deletionProtection*|keepAfterDelete', /^true$/],
];
const RULES = PROTECTIONS.map(([pattern, protects]) => ({ fits: pathPattern(pattern), protects }));

const PROTECTION_REMOVED: Cause<{ paths: FieldPath[]; isRecorded: boolean }> = {
  id: 'protection',
  ruling: ({ isRecorded }, consent, object) => (isRecorded ? undefined : leftUnlessNamed(consent, object)),
  isSaved: ({ isRecorded }) => !isRecorded,
  message: ({ paths }, wording) => `the write would take away what protects it from deletion: ${wording.fields(paths)}`,
  remedy: ({ isRecorded }, wording) => (isRecorded ? undefined : howToName(wording)),
};

const PROTECTED_OBJECT_DELETED: Cause<{ paths: FieldPath[] }> = {
  id: 'protection',
  ruling: (_, consent, object) => leftUnlessNamed(consent, object),
  isSaved: () => true,
  message: ({ paths }, wording) => `it is deleted, though someone has marked it to be kept: ${wording.fields(paths)}`,
  remedy: (_, wording) => howToName(wording),
};

const POLICY_UNREAD: Cause<{ policy: string }> = {
  id: 'protection',
  message: ({ policy }) =>
    `Helm itself would delete it, since it reads no policy but exactly "keep", and this has ${policy}`,
  remedy: (_, wording) => `${wording.keepIt()}${wording.deployer ? '' : '; install does that by itself'}`,
};

const POLICY_OVERRULED: Cause<{ policy: string; related: KubeObject[] }> = {
  id: 'protection',
  message: ({ policy, related }, wording) =>
    `the garbage collector deletes it with its owner ${wording.names(related)}, though it has ${policy}`,
  remedy: (_, { deployer }) =>
    `to keep it, remove its ownerReferences${deployer ? '' : '; install does that by itself'}`,
};

export function findLostProtections({ effects, surroundings, cascade }: RuleContext): Risk[] {
  return effects.flatMap((effect): Risk[] => {
    const { action, origin, before } = effect;
    if (!before || isPassingHook(effect)) return [];
    const policy = action === 'delete' && origin === 'manifest' && keepPolicyOf(before);
    // An uninstall reads the policy in the record, and the loss's own remedy says so.
    if (policy && !survivesPruning(before)) return [riskOf(POLICY_UNREAD, before, { policy })];
    const fate = policy ? cascade.fateOf(before) : undefined;
    if (policy && fate?.is === 'collected' && !effect.isUninstall)
      return [riskOf(POLICY_OVERRULED, before, { policy, related: [fate.with] })];
    const marks = action === 'delete' && !effect.isUndo ? unrecordedKeepMarks(before, surroundings) : [];
    if (marks.length > 0) return [riskOf(PROTECTED_OBJECT_DELETED, before, { paths: marks })];
    const paths = changesIn(effect)
      .filter((change) => removesProtection(change, effect))
      .map(({ path }) => path);
    return paths.length > 0
      ? [riskOf(PROTECTION_REMOVED, before, { paths, isRecorded: isRecorded(paths, effect, surroundings) })]
      : [];
  });
}

/** The marks of other tools that keep an object, which Helm does not read. Those that the chart has are no news. */
function unrecordedKeepMarks(live: KubeObject, surroundings: Surroundings): FieldPath[] {
  // An object with a policy of Helm's or werf's is deleted only by a flag that says so.
  if (uninstallPolicyOf(live)) return [];
  const marks = (['annotations', 'labels'] as const).flatMap((section) =>
    Object.entries(live.metadata[section] ?? {})
      .map(([key, value]) => ({ path: ['metadata', section, key], value }))
      .filter(({ path, value }) => RULES.some(({ fits, protects }) => protects.test(String(value)) && fits(path))),
  );
  const recorded = marks.length > 0 ? surroundings.listingsOf(live).at(-1)?.object : undefined;
  return marks.filter(({ path, value }) => dig(recorded, ...path) !== value).map(({ path }) => path);
}

function removesProtection({ path, from, to, fallback }: Change, { action }: Effect): boolean {
  // A recreated object loses no finalizer: its deletion waits for them to run.
  if (from === undefined || typeof from === 'object' || (action === 'recreate' && path[1] === 'finalizers'))
    return false;
  return RULES.some(
    ({ fits, protects }) => protects.test(String(from)) && !protects.test(String(to ?? fallback ?? '')) && fits(path),
  );
}

function isRecorded(paths: FieldPath[], { object, before = object }: Effect, surroundings: Surroundings): boolean {
  const recorded = surroundings.listingsOf(before).at(-1)?.object;
  const drift = recorded && new PathSet(findChanges(recorded, before, 'second'));
  return drift !== undefined && !paths.some((path) => drift.overlaps(path));
}
