// What is lost with the hooks that the next upgrade makes anew. The effects are the preview's, and its rules judge them.
import { isCustom } from '../cluster/absence.ts';
import { findChanges } from '../compare/changes.ts';
import { groupBy, indexBy, unique } from '../core/collections.ts';
import { someOf } from '../core/text.ts';
import { PathSet } from '../manifest/field-path.ts';
import { dataHeldBy, isJobOrPod } from '../manifest/kinds.ts';
import { byObject, groupKind, identityOf, identityOfRef, nameOf } from '../manifest/object.ts';
import { podSpecOf } from '../manifest/pod-spec.ts';
import { effectsOfHooks } from '../preview/effects.ts';
import type { DueHook } from '../preview/extras.ts';
import type { Method } from '../preview/model.ts';
import { templateReader } from '../release/templates.ts';
import type { Effect } from '../risk/effect.ts';
import { changesIn, withRecreationsJoined } from '../risk/effect.ts';
import type { Risk } from '../risk/risk.ts';
import { toRiskResult } from '../risk/risk.ts';
import { credentialsAt } from '../secrets/credentials.ts';
import { assessIn } from '../survey/survey.ts';
import { comesBack, erasesData, holdsKeys, isLossIn, upgradeLoss, upgradeOf } from './effects.ts';
import type { HealthFinding, Inspected, ReleaseScope } from './model.ts';

/** An operator may keep claims and Secrets for a custom resource. */
const mayHoldData = ({ object, resource }: DueHook) => Boolean(dataHeldBy(object) || (resource && isCustom(resource)));

const serves = ({ object }: DueHook) =>
  groupKind(object) === 'Service' || (podSpecOf(object) !== undefined && !isJobOrPod(object));

/** The rules list what a deleted object may own, which is not worth the requests for an ordinary hook. */
function hasSomethingToLose(entry: DueHook): boolean {
  const { object, live } = entry;
  if (!live || isJobOrPod(object)) return false;
  return (
    mayHoldData(entry) ||
    serves(entry) ||
    findChanges(object, live, 'second').some(
      ({ path, to }) =>
        to !== undefined &&
        ((holdsKeys(object) && path[0] !== 'metadata') || credentialsAt(object.kind, path, to).length > 0),
    )
  );
}

/** The drift check has read the hooks that ran in the deployed revision. */
async function withLive({ snapshot, gaps }: ReleaseScope, { observedHooks }: Inspected, hooks: DueHook[]) {
  const named = hooks.filter(({ object }) => object.metadata.name);
  const known = byObject(observedHooks ?? []);
  const unread = named.filter(
    (entry) => !known.has(identityOf(entry.object)) && (holdsKeys(entry.object) || mayHoldData(entry) || serves(entry)),
  );
  for (const entry of await snapshot.observe(unread)) known.set(identityOf(entry.object), entry);
  return named.map((entry) => {
    const { live, error } = known.get(identityOf(entry.object)) ?? {};
    if (error && (holdsKeys(entry.object) || mayHoldData(entry)))
      gaps.messages.push(`${nameOf(entry.object)}: ${error}`);
    return { ...entry, live };
  });
}

export async function findHookLosses(
  scope: ReleaseScope,
  inspected: Inspected,
  due: DueHook[],
  method: Method,
): Promise<HealthFinding[]> {
  const hooks = (await withLive(scope, inspected, due)).filter(hasSomethingToLose);
  if (hooks.length === 0) return [];
  const { snapshot } = scope;
  const { masker } = snapshot;
  const { current } = inspected;
  const { release } = current;
  const effects = ['pre-upgrade', 'post-upgrade'].flatMap((event) => effectsOfHooks(hooks, event, method));
  const all = await assessIn(snapshot, { release, revisions: [current], ownsAll: true }, effects);
  const risksOf = groupBy(all, ({ object }) => (object ? identityOfRef(object) : ''));
  const effectsOf = groupBy(withRecreationsJoined(effects), ({ object }) => identityOf(object));
  const driftOf = indexBy([...inspected.objects, ...inspected.hooks], ({ ref }) => identityOfRef(ref));
  const audience = { command: 'health', namespace: release.namespace, masker } as const;
  const templateOf = templateReader(current);
  return [...effectsOf].flatMap(([identity, own]) => {
    const { object } = own[0] as Effect;
    const isLoss = (risk: Risk) => own.some((effect) => isLossIn(effect, risk));
    const risks = (risksOf.get(identity) ?? []).filter((risk) => isLoss(risk) || risk.id === 'recreated');
    const edited = new PathSet(driftOf.get(identity)?.findings?.filter((finding) => !comesBack(finding)));
    const keys = own.flatMap((effect) =>
      changesIn(effect).filter((change) => edited.overlaps(change.path) && erasesData(effect, change)),
    );
    if (risks.length + keys.length === 0) return [];
    const erased = keys.length > 0 ? ` and erases ${someOf(unique(keys.map(({ path }) => masker.path(path))))}` : '';
    const consent = risks.some(({ id }) => id === 'data-loss') ? ' --allow-data-loss' : '';
    const { caveat, ...weight } =
      keys.length > 0 || risks.some(isLoss)
        ? upgradeLoss(own, risks, keys, templateOf(object))
        : ({ id: 'release-upgrade-change', severity: 'info', caveat: '' } as const);
    return {
      ...weight,
      object: nameOf(object),
      message: [
        `${caveat}the next upgrade runs this hook again${erased}, even with the same chart`,
        ...unique(risks.map((risk) => toRiskResult(risk, audience).message)),
      ].join('; '),
      remedy: `To keep what is live, take pre-upgrade and post-upgrade out of its helm.sh/hook in the chart, or upgrade with --no-hooks, which skips every hook. To give it up, upgrade with install ${upgradeOf(inspected, scope)}${consent}, which first saves a credential that no record holds`,
    };
  });
}
