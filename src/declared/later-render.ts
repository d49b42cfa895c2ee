// A chart's `lookup` and `.Capabilities` get today's answers in our render. In the real one, other parts of the plan
// may have arrived first.
import { type ApiChange, startReadRelay, type View } from '../cluster/read-relay.ts';
import type { ObjectResult, ReleaseResult } from '../compare/result.ts';
import { foldStringData } from '../compare/server-rewrites.ts';
import { compareText, indexBy, unique } from '../core/collections.ts';
import { isUserError, orUserError } from '../core/errors.ts';
import { canonicalJson, type Json, stringAt } from '../core/json.ts';
import { someOf } from '../core/text.ts';
import type { ClusterReads } from '../helm/cluster-reads.ts';
import { Helm, helmProgram } from '../helm/helm.ts';
import { isCrd } from '../manifest/kinds.ts';
import { groupKind, identityOf, identityOfRef, type KubeObject, type ObjectRef, refOf } from '../manifest/object.ts';
import { apiVersionsServedBy } from '../preview/coming-apis.ts';
import type { UpgradeContext } from '../preview/model.ts';
import type { Effect } from '../risk/effect.ts';
import type { PlannedRelease } from './model.ts';

export interface ChangedObject extends ObjectRef {
  /** Absent for a deletion. A release's preview does not hold the whole of an object that it updates. */
  after?: KubeObject | 'unknown';
}

/** What a part of the plan changes of the answers that a template gets. */
export interface ClusterChanges {
  objects: ChangedObject[];
  apis: ApiChange[];
}

export const allChanges = (parts: ClusterChanges[]): ClusterChanges => ({
  objects: parts.flatMap(({ objects }) => objects),
  apis: parts.flatMap(({ apis }) => apis),
});

export function objectsChangedBy({ upgrade }: PlannedRelease): ChangedObject[] {
  const { objects = [], crds = [], appliesCrds } = upgrade ?? {};
  const written: ObjectResult[] = [...objects, ...crds.filter(({ status }) => appliesCrds || status === 'extra')];
  return written.flatMap(({ status, content, differences, apiVersion, kind, namespace, name }): ChangedObject[] => {
    const ref = { apiVersion, kind, namespace, name };
    if (status === 'missing') return [ref];
    if (status === 'extra') return [{ ...ref, after: { apiVersion, kind, ...content, metadata: { namespace, name } } }];
    // A new chart relabels all its objects.
    return differences.some(({ path }) => !path.startsWith('metadata.')) ? [{ ...ref, after: 'unknown' }] : [];
  });
}

export function apisChangedBy(effects: Effect[]): ApiChange[] {
  return [
    ...indexBy(
      effects.filter(({ object }) => isCrd(object)),
      ({ object }) => identityOf(object),
    ).values(),
  ].flatMap(({ object, before, after, isUnread }) => {
    const [was, will] = [apiVersionsServedBy(before), apiVersionsServedBy(after)];
    const [kind = '', plural = ''] = ['kind', 'plural'].map((name) => stringAt(object, 'spec', 'names', name));
    const namespaced = stringAt(object, 'spec', 'scope') === 'Namespaced';
    return [...was, ...will]
      .filter((apiVersion) => !isUnread && was.includes(apiVersion) !== will.includes(apiVersion))
      .map((apiVersion) => ({ apiVersion, kind, plural, namespaced, isServed: will.includes(apiVersion) }));
  });
}

const isPrunedNamespace = ({ kind, after }: ChangedObject) => kind === 'Namespace' && !after;

/** Those of the changes that a chart may ask about. `undefined` where there are none. */
export function changesRead(
  { looksUp, asksFor }: Pick<ClusterReads, 'looksUp' | 'asksFor'>,
  changes: ClusterChanges,
): ClusterChanges | undefined {
  const objects = changes.objects.filter((object) => looksUp(object.kind) || (isPrunedNamespace(object) && looksUp()));
  const apis = changes.apis.filter(({ apiVersion }) => asksFor(apiVersion));
  return objects.length + apis.length > 0 ? { objects, apis } : undefined;
}

/** Why a preview cannot be trusted. It is made again, against the cluster as `changesRead` leave it. */
export async function whyRenderMayDiffer(
  context: UpgradeContext,
  { objects, apis }: ClusterChanges,
  previewWith: (helm: Helm) => Promise<ReleaseResult>,
  [plan, remedy]: [plan: string, remedy: string],
): Promise<string | undefined> {
  const candidates = indexBy(objects, identityOfRef);
  const prunedNamespaces = new Set(objects.filter(isPrunedNamespace).map(({ name }) => name));
  const seen: ChangedObject[] = [];
  const afterPlan: View = ({ resource, namespace, name }, today) => {
    const asked = [...candidates.values()].filter(
      (each) =>
        groupKind(each) === groupKind(resource) &&
        (!namespace || each.namespace === namespace) &&
        (!name || each.name === name),
    );
    const isLost = ({ metadata }: KubeObject) => prunedNamespaces.has(metadata.namespace ?? '');
    seen.push(...asked, ...today.filter(isLost).map(refOf));
    return [
      ...today.filter((object) => !candidates.has(identityOf(object)) && !isLost(object)),
      ...asked.flatMap(({ after }) => (typeof after === 'object' ? asStored(after) : [])),
    ].sort((a, b) => compareText(identityOf(a), identityOf(b)));
  };
  const { cluster, masker, log } = context.snapshot;
  const relayed = new Helm(helmProgram(), cluster, masker, log, startReadRelay(cluster, afterPlan, apis));
  const preview = (helm: Helm) => orUserError(previewWith(helm).then(outcomeOf));
  const later = await preview(relayed);
  if (seen.length + apis.length === 0) return isUserError(later) ? later.message : undefined;
  // Today's preview is made again too, because the masker has learnt more since the first.
  if (seen.every(({ after }) => after !== 'unknown') && later === (await preview(context.helm))) return undefined;
  const names = seen.map(({ kind, namespace, name }) => [kind, namespace, name].filter(Boolean).join('/'));
  const questions = [
    ...(seen.length > 0 ? [`looks up ${someOf(unique(names))}`] : []),
    ...(apis.length > 0 ? [`asks .Capabilities for ${someOf(unique(apis.map(({ apiVersion }) => apiVersion)))}`] : []),
  ];
  return `its chart ${questions.join(' and ')}, which ${plan} creates, changes or deletes, so it may render other objects; ${remedy}`;
}

const asStored = (object: KubeObject) => (object.kind === 'Secret' ? (foldStringData(object) as KubeObject) : object);

const outcomeOf = ({ upgrade }: ReleaseResult) =>
  canonicalJson([upgrade?.objects, upgrade?.attention.map(({ id }) => id)] as unknown as Json);
