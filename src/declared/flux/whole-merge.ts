// What the releases and the plain objects of one merge do to each other.
import { indexBy } from '../../core/collections.ts';
import { clusterReadsOf } from '../../helm/cluster-reads.ts';
import { refOf } from '../../manifest/object.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import type { Effect } from '../../risk/effect.ts';
import { allChanges, apisChangedBy, changesRead, objectsChangedBy, whyRenderMayDiffer } from '../later-render.ts';
import { inDoubt, type PlannedRelease } from '../model.ts';
import { inOrder } from '../needs.ts';
import { type PlanPart, risksTogether, withRisks } from '../together.ts';
import type { BeyondReleases } from './beyond-releases.ts';
import { dependenciesOf } from './dependencies.ts';
import type { ForeseenRelease } from './prerequisites.ts';
import { type FluxContext, previewIntent } from './preview.ts';

/** Adds the risks that only the whole merge has. The releases keep their order. */
export async function withRisksOfMerge(snapshot: Snapshot, releases: ForeseenRelease[], beyond: BeyondReleases) {
  const plain: PlanPart = {
    uninstall: [],
    deploy: beyond.effects,
    told: beyond.attention,
    deployer: 'Kustomization',
    namespace: '',
  };
  const parts = releases.map((release) => {
    const { upgrade, namespace } = release.planned;
    return { ...release.writes, release, told: upgrade?.attention ?? [], deployer: 'HelmRelease' as const, namespace };
  });
  const byKey = indexBy(parts, ({ release }) => release.intent.key);
  const ordered = inOrder(parts, ({ release: { intent } }) =>
    (intent.inputs ? dependenciesOf(intent.inputs.helmRelease) : []).flatMap((key) => byKey.get(key) ?? []),
  );
  const added = await risksTogether(snapshot, [plain, ...ordered]);
  return {
    releases: parts.map((part) => ({ ...part.release, planned: withRisks(part.release.planned, added.get(part)) })),
    attention: [...beyond.attention, ...(added.get(plain) ?? [])],
  };
}

/** Gives a release's preview, as `unchecked` if the rest of the merge may change its render. */
export function renderCheck(context: FluxContext, releases: ForeseenRelease[], plain: Effect[]) {
  const namespaces = releases.flatMap(({ intent }) => intent.namespaces ?? []).map(refOf);
  const ofReleases = releases.map(({ planned, writes }) => ({
    planned,
    objects: objectsChangedBy(planned),
    apis: apisChangedBy([...writes.uninstall, ...writes.deploy]),
  }));
  const changing = ofReleases.filter(({ objects, apis }) => objects.length + apis.length > 0);
  const ofPlain = {
    objects: plain.map(({ object, after }) => ({ ...refOf(object), after })),
    apis: apisChangedBy(plain),
  };
  return async ({ intent, planned }: ForeseenRelease): Promise<PlannedRelease> => {
    const { inputs, action } = intent;
    if (!inputs || action === 'none' || !planned.upgrade) return planned;
    const others = changing.filter((other) => other.planned !== planned);
    const all = allChanges([{ objects: namespaces, apis: [] }, ...others, ofPlain]);
    if (all.objects.length + all.apis.length === 0) return planned;
    const read = changesRead(clusterReadsOf((await inputs.chart.folder()).files, inputs.values.values), all);
    const doubt =
      read &&
      (await whyRenderMayDiffer(
        context,
        read,
        (helm) => previewIntent({ ...context, helm }, { ...intent, withoutMerge: undefined }),
        ['the merge', 'merge that first'],
      ));
    return doubt ? inDoubt(planned, doubt) : planned;
  };
}
