// A chart's `lookup` finds today's objects in our render. In Flux's, other parts of the merge may have arrived first.
import { startReadRelay, type View } from '../../cluster/read-relay.ts';
import type { ObjectResult, ReleaseResult } from '../../compare/result.ts';
import { foldStringData } from '../../compare/server-rewrites.ts';
import { compareText, indexBy, unique } from '../../core/collections.ts';
import { isUserError, orUserError } from '../../core/errors.ts';
import { canonicalJson, type Json } from '../../core/json.ts';
import { someOf } from '../../core/text.ts';
import { clusterReadsOf } from '../../helm/cluster-reads.ts';
import { Helm, helmProgram } from '../../helm/helm.ts';
import { groupKind, identityOf, identityOfRef, type KubeObject, type ObjectRef, refOf } from '../../manifest/object.ts';
import type { Effect } from '../../risk/effect.ts';
import type { PlannedRelease } from '../model.ts';
import { fluxName } from './objects.ts';
import type { ForeseenRelease } from './prerequisites.ts';
import { type FluxContext, previewIntent } from './preview.ts';

export interface ChangedObject extends ObjectRef {
  /** Absent for a deletion. A release's preview does not hold the whole of an object that it updates. */
  after?: KubeObject | 'unknown';
  /** Absent for a plain object. */
  by?: PlannedRelease;
}

export function changedObjects(plain: Effect[], releases: ForeseenRelease[]): ChangedObject[] {
  const ofRelease = (by: PlannedRelease, { status, content, differences, ...ref }: ObjectResult) => {
    if (status === 'missing') return { ...ref, by };
    const { apiVersion, kind, namespace, name } = ref;
    if (status === 'extra')
      return { ...ref, by, after: { apiVersion, kind, ...content, metadata: { namespace, name } } };
    // A new chart relabels all its objects.
    return differences.some(({ path }) => !path.startsWith('metadata.'))
      ? { ...ref, by, after: 'unknown' as const }
      : [];
  };
  return [
    ...releases.flatMap(({ intent: { namespaces = [] } }) => namespaces.map(refOf)),
    ...releases.flatMap(({ planned: by }) => {
      const { objects = [], crds = [], appliesCrds } = by.upgrade ?? {};
      const written = [...objects, ...crds.filter(({ status }) => appliesCrds || status === 'extra')];
      return written.flatMap((object): ChangedObject | never[] => ofRelease(by, object));
    }),
    ...plain.map(({ object, after }) => ({ ...refOf(object), after })),
  ];
}

/** Why the preview of a release cannot be trusted. It is made again only if its chart looks up a kind that changes. */
export async function whyLookupsMayDiffer(
  context: FluxContext,
  { intent, planned }: ForeseenRelease,
  changed: ChangedObject[],
): Promise<string | undefined> {
  const { inputs, action } = intent;
  const others = changed.filter(({ by }) => by !== planned);
  if (!inputs || action === 'none' || !planned.upgrade || others.length === 0) return undefined;
  const { looksUp } = clusterReadsOf((await inputs.chart.folder()).files, inputs.values.values);
  const candidates = indexBy(
    others.filter(({ kind }) => looksUp(kind)),
    identityOfRef,
  );
  const prunedNamespaces = new Set(
    others.flatMap(({ kind, name, after }) => (kind === 'Namespace' && !after ? name : [])),
  );
  if (candidates.size === 0 && !(prunedNamespaces.size > 0 && looksUp())) return undefined;

  const seen: ChangedObject[] = [];
  const afterMerge: View = ({ resource, namespace, name }, today) => {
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
  const relayed = new Helm(helmProgram(), cluster, masker, log, startReadRelay(cluster, afterMerge));
  const preview = (helm: Helm) =>
    orUserError(previewIntent({ ...context, helm }, { ...intent, withoutMerge: undefined }).then(outcomeOf));
  const later = await preview(relayed);
  if (seen.length === 0) return isUserError(later) ? later.message : undefined;
  // Today's preview is made again too, because the masker has learnt more since the first.
  if (seen.every(({ after }) => after !== 'unknown') && later === (await preview(context.helm))) return undefined;
  return `its chart looks up ${someOf(unique(seen.map(fluxName)))}, which the merge creates, changes or deletes, so Flux may render other objects; merge that first`;
}

const asStored = (object: KubeObject) => (object.kind === 'Secret' ? (foldStringData(object) as KubeObject) : object);

const outcomeOf = ({ upgrade }: ReleaseResult) =>
  canonicalJson([upgrade?.objects, upgrade?.attention.map(({ id }) => id)] as unknown as Json);
