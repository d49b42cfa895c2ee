// What `helm uninstall` will do, as Flux and helmfile run it.
import { locate, type Observed } from '../cluster/live-objects.ts';
import { toObjectResult } from '../compare/policy.ts';
import { outcomeOf, type ReleaseResult, type UpgradeResult } from '../compare/result.ts';
import { annotationOf, type KubeObject, refOf } from '../manifest/object.ts';
import { RESOURCE_POLICY_ANNOTATION } from '../manifest/resource-policy.ts';
import { locateHooks } from '../release/hooks.ts';
import { newestRecord, type Release } from '../release/model.ts';
import type { Effect } from '../risk/effect.ts';
import { summaryFrom } from '../risk/rulings.ts';
import { assessIn } from '../survey/survey.ts';
import { effectsOfHooks } from './effects.ts';
import { dueHooks } from './extras.ts';
import type { UpgradeContext } from './model.ts';

export interface UninstallOptions {
  noHooks?: boolean;
  /** The objects' dependants stay, as with `--cascade orphan`. */
  orphans?: boolean;
  /** The live Namespaces that are deleted along with the release. */
  namespaces?: KubeObject[];
  /** Where Helm looks for the objects that name no namespace, if not in the release's. */
  defaultNamespace?: string;
}

export interface UninstallPreview {
  result: ReleaseResult & { upgrade: UpgradeResult };
  deleted: KubeObject[];
  effects: Effect[];
}

/** Helm goes by the newest record alone, and reads the policy there and not on the live object. */
export async function previewUninstall(
  { snapshot, policy, helm }: UpgradeContext,
  release: Release,
  { noHooks, orphans, namespaces = [], defaultNamespace = release.namespace }: UninstallOptions = {},
): Promise<UninstallPreview> {
  const { cluster, masker } = snapshot;
  const { name, namespace } = release;
  const stored = await snapshot.read(release, newestRecord(release));
  const [observed, hooks] = await Promise.all([
    locate(cluster, stored.objects, defaultNamespace).then((located) => snapshot.observe(located)),
    locateHooks(cluster, noHooks ? [] : stored.hooks, defaultNamespace).then((all) =>
      dueHooks(snapshot, all, 'delete'),
    ),
  ]);
  const isKept = ({ object }: Observed) => annotationOf(object, RESOURCE_POLICY_ANNOTATION) !== undefined;
  const going = observed.filter((entry) => !isKept(entry) && (entry.live || entry.error));
  const effects: Effect[] = [
    ...effectsOfHooks(hooks, 'pre-delete', { kind: 'patch' }),
    ...going.toReversed().map(
      ({ object, resource, live }): Effect => ({
        action: 'delete',
        object,
        resource,
        before: live,
        isUnread: !live,
        origin: 'manifest',
        isUninstall: true,
        orphans,
      }),
    ),
    ...effectsOfHooks(hooks, 'post-delete', { kind: 'patch' }),
    ...namespaces.map((live): Effect => ({ action: 'delete', object: live, before: live })),
  ];
  const isAboutPruning = ({ id, object }: { id: string; object?: { kind: string } }) =>
    id === 'not-owned' && object?.kind === 'Namespace' && namespaces.length > 0;
  const risks = (await assessIn(snapshot, { release: { name, namespace }, revisions: [stored] }, effects)).filter(
    (risk) => !isAboutPruning(risk),
  );
  const objects = going.map(({ object, error }) =>
    toObjectResult({ ref: refOf(object), state: error ? 'unchecked' : 'missing', note: error }, name, {
      ...policy,
      ignore: [],
    }),
  );
  const kept = observed
    .filter((entry) => isKept(entry) && entry.live)
    .map(({ object }) => `${object.kind}/${object.metadata.name}`);
  const { revision, chart, storage } = stored.revision;
  const upgrade: UpgradeResult = {
    operation: 'uninstall',
    chart,
    helm: await helm.version(),
    attention: summaryFrom(risks, { command: 'plan', flags: [] }, { command: 'plan', namespace, masker }),
    defaults: [],
    objects,
    hooks: [],
    crds: [],
  };
  const result = outcomeOf(objects) === 'incomplete' ? 'incomplete' : 'different';
  const notes = kept.length > 0 ? [`their resource policy keeps ${kept.join(', ')}`] : [];
  return {
    result: { name, namespace, revision, chart, storage, result, objects: [], upgrade, notes },
    deleted: going.flatMap(({ live }) => live ?? []),
    effects,
  };
}
