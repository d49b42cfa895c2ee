// What does not stop an install, and yet surprises people afterwards.
import { isForbidden, unless } from '../../cluster/api-error.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import { CONFIG_MAPS, SECRETS, SERVICE_ACCOUNTS } from '../../cluster/resource.ts';
import { findValueChanges } from '../../compare/changes.ts';
import { groupBy, unique } from '../../core/collections.ts';
import { stringAt } from '../../core/json.ts';
import { someOf } from '../../core/text.ts';
import { displayName, type KubeObject, nameOf } from '../../manifest/object.ts';
import { referencesOf } from '../../manifest/references.ts';
import { keepPolicyOf } from '../../manifest/resource-policy.ts';
import { markUnstable, objectChanges } from '../../preview/changes.ts';
import { predictDriftOutcomes, rotationWarnings } from '../../preview/effects.ts';
import { methodNotes } from '../../preview/preview.ts';
import type { Upgrade } from '../../preview/upgrade.ts';
import type { Masker } from '../../secrets/masker.ts';
import type { DueHook, InstallContext } from '../model.ts';

const NEEDED = { Secret: SECRETS, ConfigMap: CONFIG_MAPS, ServiceAccount: SERVICE_ACCOUNTS };
const IN_EVERY_NAMESPACE = ['ServiceAccount/default', 'ConfigMap/kube-root-ca.crt'];
const MOST_NAMED = 10;

export async function findWarnings(context: InstallContext, upgrade: Upgrade, hooks: DueHook[]): Promise<string[]> {
  const { snapshot, policy } = context;
  const [absent, scaling, rotated] = await Promise.all([
    absentReferences(snapshot.cluster, upgrade, hooks),
    predictDriftOutcomes(snapshot, upgrade),
    rotatedSecrets(context, upgrade),
  ]);
  return [
    ...methodNotes(upgrade),
    ...droppedValues(upgrade, policy.masker),
    ...absent,
    ...scaling,
    ...revertedDrift(upgrade, policy.masker),
    ...rotated,
  ];
}

function listed(names: string[]): string {
  return someOf(names, MOST_NAMED);
}

function droppedValues({ inspection, rendered, request }: Upgrade, masker: Masker): string[] {
  const changes = findValueChanges(inspection?.current.revision.values ?? {}, rendered.values);
  // Lists are given whole, so a shorter one is a new value and not a forgotten one.
  const dropped = changes.filter(
    ({ change, path }) => change === 'removed' && path.every((step) => typeof step === 'string'),
  );
  if (dropped.length === 0) return [];
  const advice = request.chart.earlierValues ? '' : '; to keep them, pass --reset-then-reuse-values';
  return [
    `this call drops values that revision ${inspection?.current.revision.revision} set: ${listed(dropped.map(({ path }) => masker.path(path)))}${advice}`,
  ];
}

function revertedDrift({ inspection, request }: Upgrade, masker: Masker): string[] {
  return (inspection?.objects ?? []).flatMap(({ ref, findings = [] }) => {
    const paths = findings
      .filter(({ onUpgrade, reason }) => onUpgrade === 'revert' && !reason)
      .map(({ path }) => masker.path(path));
    return paths.length > 0
      ? [`the upgrade reverts changes to ${displayName(ref, request.namespace)}: ${listed(paths)}`]
      : [];
  });
}

/** A second render is worth its time only where a Secret changes. */
async function rotatedSecrets(context: InstallContext, upgrade: Upgrade): Promise<string[]> {
  const { request, inspection, rendered } = upgrade;
  if (!inspection || inspection.current.revision.manifest === rendered.manifest) return [];
  const changes = objectChanges(upgrade).filter(
    ({ ref, findings = [] }) => ref.kind === 'Secret' && findings.some(({ path }) => path[0] === 'data'),
  );
  if (changes.length === 0) return [];
  await markUnstable(context, upgrade, changes);
  return rotationWarnings(changes, request.namespace, context.policy.masker);
}

async function absentReferences(
  cluster: Cluster,
  { request, targets, dropped }: Upgrade,
  hooks: DueHook[],
): Promise<string[]> {
  const objects = [...targets, ...hooks].map(({ object }) => object);
  const keyOf = (kind: string, name: string, { metadata }: KubeObject) => `${kind}/${name}/${metadata.namespace}`;
  const ownKey = (object: KubeObject) => keyOf(object.kind, object.metadata.name, object);
  const made = new Set(
    objects.flatMap((object) => [
      ownKey(object),
      ...secretsOrderedBy(object).map((name) => keyOf('Secret', name, object)),
    ]),
  );
  const pruned = new Set(dropped.filter(({ live }) => live && !keepPolicyOf(live)).map(({ object }) => ownKey(object)));
  const needs = objects.flatMap((user) =>
    referencesOf(user).flatMap(({ kind, name, optional }) => {
      const key = keyOf(kind, name, user);
      const isMet = optional || made.has(key) || IN_EVERY_NAMESPACE.includes(`${kind}/${name}`);
      return isMet || kind === 'PersistentVolumeClaim' ? [] : [{ key, kind, name, user }];
    }),
  );
  const runsHooks = hooks.some(({ object }) => referencesOf(object).length > 0);
  const warnings = [...groupBy(needs, ({ key }) => key).values()].map(async (group) => {
    const { key, kind, name, user } = group[0] as (typeof needs)[number];
    const exists =
      !pruned.has(key) &&
      (await unless(isForbidden, cluster.get(NEEDED[kind], user.metadata.namespace ?? '', name).then(Boolean)));
    const users = listed(unique(group.map((need) => nameOf(need.user, request.namespace))));
    const fate = pruned.has(key)
      ? 'which this upgrade deletes'
      : `which does not exist and is not in the chart${runsHooks ? ' (unless a hook makes it)' : ''}`;
    return exists === false ? [`the pods of ${users} need ${kind}/${name}, ${fate}`] : [];
  });
  return (await Promise.all(warnings)).flat();
}

/** Custom resources such as certificates and sealed or external secrets have an operator make a Secret. */
function secretsOrderedBy({ kind, metadata, spec }: KubeObject): string[] {
  const named = stringAt(spec, 'secretName') ?? stringAt(spec, 'target', 'name');
  return named ? [named] : /.Secret$/.test(kind) ? [metadata.name] : [];
}
