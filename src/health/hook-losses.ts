// What is lost with the hooks that the next upgrade makes anew. The effects are the preview's, and its rules judge them.
import { isCustom } from '../cluster/absence.ts';
import { findChanges } from '../compare/changes.ts';
import { groupBy, indexBy, once, unique } from '../core/collections.ts';
import { someOf } from '../core/text.ts';
import { type FieldPath, PathSet } from '../manifest/field-path.ts';
import { dataHeldBy, isJobOrPod } from '../manifest/kinds.ts';
import { byObject, groupKind, identityOf, identityOfRef, nameOf } from '../manifest/object.ts';
import { podSpecOf } from '../manifest/pod-spec.ts';
import { effectsOfHooks } from '../preview/effects.ts';
import type { DueHook } from '../preview/extras.ts';
import type { Method } from '../preview/model.ts';
import type { Effect } from '../risk/effect.ts';
import { changesIn, withRecreationsJoined } from '../risk/effect.ts';
import { identityOfRisk } from '../risk/identity.ts';
import type { Risk } from '../risk/risk.ts';
import { failsTheChecks } from '../risk/rulings.ts';
import {
  assessAmong,
  type ComingRender,
  caveatOf,
  comesBack,
  consequenceOf,
  erasesData,
  holdsKeys,
  isLossIn,
  regeneratedBy,
  TO_REVIEW,
  UPGRADE_CHANGE,
  UPGRADE_LOSS,
  upgradeOf,
} from './effects.ts';
import { deletesTarget, RENAME_THE_HOOK, whyForeign } from './hook-targets.ts';
import type { HealthFinding, Inspected, ReleaseScope } from './model.ts';

/** An operator may keep claims and Secrets for a custom resource. */
const mayHoldData = ({ object, resource }: DueHook) => Boolean(dataHeldBy(object) || (resource && isCustom(resource)));

const serves = ({ object }: DueHook) =>
  groupKind(object) === 'Service' || (podSpecOf(object) !== undefined && !isJobOrPod(object));

/** The rules list what a deleted object may own, which is not worth the requests for an unedited hook. */
function hasSomethingToLose(entry: DueHook): boolean {
  const { object, live } = entry;
  if (!live || isJobOrPod(object)) return false;
  return mayHoldData(entry) || serves(entry) || findChanges(object, live, 'second').length > 0;
}

/** `due` come with their live objects. */
export async function findHookLosses(
  scope: ReleaseScope,
  inspected: Inspected,
  coming: ComingRender,
  due: DueHook[],
  method: Method,
): Promise<HealthFinding[]> {
  for (const entry of due)
    if (entry.error && (holdsKeys(entry.object) || mayHoldData(entry)))
      scope.gaps.messages.push(`${nameOf(entry.object)}: ${entry.error}`);
  const manifest = once(() => byObject(coming.objects));
  const foreign = new Map(
    due.filter(deletesTarget).flatMap((entry) => {
      const isDeletedForGood =
        entry.hook.events.includes('post-upgrade') && entry.hook.deletePolicies.includes('hook-succeeded');
      const isInManifest = isDeletedForGood && entry.live && manifest().has(identityOf(entry.object));
      const reason = whyForeign(entry, inspected) ?? (isInManifest && "is in the release's own manifest too");
      return reason ? [[identityOf(entry.object), reason] as const] : [];
    }),
  );
  const hooks = due.filter((entry) => foreign.has(identityOf(entry.object)) || hasSomethingToLose(entry));
  if (hooks.length === 0) return [];
  const { masker } = scope.snapshot;
  const driftOf = indexBy([...inspected.objects, ...inspected.hooks], ({ ref }) => identityOfRef(ref));
  const effects = ['pre-upgrade', 'post-upgrade']
    .flatMap((event) => effectsOfHooks(hooks, event, method))
    .map((effect) => (effect.after ? { ...effect, drift: driftOf.get(identityOf(effect.object))?.findings } : effect));
  const all = await assessAmong(scope, inspected, coming, effects);
  const risksOf = groupBy(all, ({ object }) => (object ? identityOfRef(object) : ''));
  const effectsOf = groupBy(withRecreationsJoined(effects), ({ object }) => identityOf(object));
  return [...effectsOf].flatMap(([identity, own]) => {
    const { object } = own[0] as Effect;
    // What is rejected whatever is live is left to `unmet-needs.ts`.
    const isLoss = (risk: Risk) =>
      (failsTheChecks(risk) && risk.id !== 'rejected') || own.some((effect) => isLossIn(effect, risk));
    const risks = (risksOf.get(identity) ?? []).filter(
      (risk) => isLoss(risk) || risk.id === 'recreated' || risk.id === 'scale-down',
    );
    if (foreign.has(identity))
      return {
        ...UPGRADE_LOSS,
        object: nameOf(object),
        risks: risks.map(identityOfRisk),
        message: [
          `the next upgrade deletes it for a hook of that name, even with the same chart, but it ${foreign.get(identity)}`,
          ...unique(risks.map((risk) => consequenceOf(risk, object, scope, inspected))),
        ].join('; '),
        remedy: RENAME_THE_HOOK,
      };
    const edited = new PathSet(driftOf.get(identity)?.findings?.filter((finding) => !comesBack(finding)));
    const isAnew = coming.differs(object);
    const keys = own.flatMap((effect) =>
      changesIn(effect).filter((change) => (isAnew || edited.overlaps(change.path)) && erasesData(effect, change)),
    );
    const regenerated = isAnew ? own.map((effect) => regeneratedBy(effect, inspected, all)) : [];
    const passwords = regenerated.flatMap((one) => one.keys).map((key) => ({ path: ['data', key] }));
    const consumers = regenerated.flatMap((one) => one.consumers);
    if (risks.length + keys.length + passwords.length === 0) return [];
    const andAlso = (verb: string, fields: { path: FieldPath }[]) =>
      fields.length > 0 ? ` and ${verb} ${someOf(unique(fields.map(({ path }) => masker.path(path))))}` : '';
    const erased = andAlso('erases', keys) + andAlso('changes', passwords);
    const consent = risks.some(({ id }) => id === 'data-loss') ? ' --allow-data-loss' : '';
    const counts = keys.length + consumers.length > 0 || risks.some(isLoss);
    const caveat = counts ? caveatOf(coming, object) : '';
    return {
      ...(counts ? UPGRADE_LOSS : passwords.length > 0 ? TO_REVIEW : UPGRADE_CHANGE),
      object: nameOf(object),
      risks: [...risks, ...consumers].map(identityOfRisk),
      message: [
        `${caveat}the next upgrade runs this hook again${erased}, even with the same chart`,
        ...unique([...risks, ...consumers].map((risk) => consequenceOf(risk, object, scope, inspected))),
      ].join('; '),
      remedy: `To keep what is live, take pre-upgrade and post-upgrade out of its helm.sh/hook in the chart, or upgrade with --no-hooks, which skips every hook. To give it up, upgrade with install ${upgradeOf(inspected, scope)}${consent}, which first saves a credential that no record holds`,
    };
  });
}
