// Finds known bugs of the installed Helm version that this upgrade would hit. A harmful one is refused, not predicted
// in detail.
import type { Observed } from '../cluster/live-objects.ts';
import type { Helm } from '../helm/helm.ts';
import type { HelmBehaviour } from '../helm/versions.ts';
import { HELM_BEHAVIOURS } from '../helm/versions.ts';
import type { KubeObject } from '../manifest/object.ts';
import { identityOf } from '../manifest/object.ts';
import type { Obstacle } from '../risk/risk.ts';
import { obstacle } from '../risk/risk.ts';
import type { Upgrade } from './model.ts';

type Defect = {
  [B in HelmBehaviour]: (typeof HELM_BEHAVIOURS)[B] extends { until: string } ? B : never;
}[HelmBehaviour];

const withoutGroup = ({ kind, metadata }: KubeObject) => `${kind}/${metadata.namespace ?? ''}/${metadata.name}`;

/** `recorded` are the objects of the revision that Helm goes from, by their identity. */
export async function findHelmDefects(
  helm: Pick<Helm, 'behaves' | 'version'>,
  { targets, dropped, method }: Pick<Upgrade, 'targets' | 'dropped' | 'method'>,
  recorded: Map<string, Observed>,
): Promise<Pick<Upgrade, 'defects' | 'unpruned'>> {
  // Asking for the version starts a process, so only an upgrade that would meet the defect asks.
  async function meeting(defect: Defect, entries: Observed[], id: Obstacle['id'], what: string): Promise<Obstacle[]> {
    if (entries.length === 0 || !(await helm.behaves(defect))) return [];
    const message = `Helm ${await helm.version()} ${what}`;
    const remedy = `name Helm ${HELM_BEHAVIOURS[defect].until} or later in HELM_BIN`;
    return entries.map(({ object }) => obstacle(id, message, remedy, object));
  }

  const existing = targets.filter(({ live }) => live);
  // A version that is no longer served is mapped to that of `resource` before Helm reads the record.
  const inAnotherVersion = existing.filter(({ object }) => {
    const earlier = recorded.get(identityOf(object))?.resource;
    return earlier && earlier.apiVersion !== object.apiVersion;
  });
  const adopted = method.kind === 'apply' && method.takesOver ? existing.filter((target) => !target.recorded) : [];
  const names = new Set(targets.map(({ object }) => withoutGroup(object)));
  const regrouped = dropped.filter(({ object, live }) => live && names.has(withoutGroup(object)));

  const [pruned, unwritten, left] = await Promise.all([
    meeting('prunesEarlierVersion', inAnotherVersion, 'helm-version', 'deletes it, because its apiVersion changes'),
    meeting('appliesAdoptedAsLive', adopted, 'helm-version', "adopts it without writing the chart's content"),
    meeting(
      'ignoresGroup',
      regrouped,
      'unexpected',
      'leaves it behind, taking it for its namesake in another API group',
    ),
  ]);
  return {
    defects: [...pruned, ...unwritten, ...left],
    unpruned: new Set(left.length > 0 ? regrouped.map(({ object }) => identityOf(object)) : []),
  };
}
