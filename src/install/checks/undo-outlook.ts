// What would stop the undo of `--atomic`, or make it harmful. The undo's own effects are judged before the first write,
// in the cluster as the deploy will leave it.
import type { Observed } from '../../cluster/live-objects.ts';
import { cached, groupBy, unique } from '../../core/collections.ts';
import { listAt, objectAt, own } from '../../core/json.ts';
import { isCrd } from '../../manifest/kinds.ts';
import { withMarks } from '../../manifest/marks.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { byObject, groupKind, identityOf, identityOfRef, nameOf } from '../../manifest/object.ts';
import { outlivesPruning } from '../../preview/effects.ts';
import type { DueHook } from '../../preview/extras.ts';
import { dueHooks } from '../../preview/extras.ts';
import { madeByThisRun } from '../../preview/made-by-run.ts';
import type { Upgrade } from '../../preview/model.ts';
import { consentIn, subjectOf } from '../../preview/risks.ts';
import { locateHooks } from '../../release/hooks.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import { assess } from '../../risk/assess.ts';
import { givenFlags } from '../../risk/consent.ts';
import { changesIn } from '../../risk/effect.ts';
import { findImmutable } from '../../risk/immutable.ts';
import { QUOTAS } from '../../risk/needs/quotas.ts';
import { isStranding } from '../../risk/needs/stranded.ts';
import type { Risk } from '../../risk/risk.ts';
import { riskLine, toRiskResult } from '../../risk/risk.ts';
import { findDowngrades } from '../../risk/rules/downgrades.ts';
import { rulingOn } from '../../risk/rulings.ts';
import type { Answer, Surroundings } from '../../risk/surroundings.ts';
import type { Masker } from '../../secrets/masker.ts';
import { survey } from '../../survey/survey.ts';
import type { InstallFacts, InstallRequest } from '../model.ts';
import { effectsOfUndo, whyNoUndo } from '../undo.ts';

const WILL_NOT = '--atomic will not undo a failure';

export async function undoWarnings(
  snapshot: Snapshot,
  facts: InstallFacts,
  request: InstallRequest,
): Promise<string[]> {
  const { upgrade } = facts;
  const stop = whyNoUndo(facts, request);
  if (stop) return [`${WILL_NOT}: ${stop.reason}`];
  const earlier = upgrade.inspection?.current;
  const located = earlier ? await locateHooks(snapshot.cluster, earlier.hooks, request.namespace) : upgrade.hooks;
  const hooks = request.chart.noHooks ? [] : await dueHooks(snapshot, located, earlier ? 'rollback' : 'delete');
  return survey(snapshot, { ...subjectOf(upgrade), ownsAll: true }, (surroundings) =>
    foreseeUndo(upgrade, hooks, request, surroundings, snapshot.masker),
  );
}

export function foreseeUndo(
  upgrade: Upgrade,
  hooks: DueHook[],
  { allowDataLoss, skipChecks, namespace }: InstallRequest,
  today: Surroundings,
  masker: Masker,
): string[] {
  const { targets, dropped, inspection, method, request } = upgrade;
  const failed = targets
    .filter(({ object, error }) => object.metadata.name && !error)
    .map((target) => ({ ...target, live: asStored(target.prediction?.stored ?? target.object, target.live) }));
  const pruned = dropped.map(({ object, resource, live }) => ({
    object,
    resource,
    live: live && outlivesPruning(upgrade, live) ? live : undefined,
  }));
  const restored = failed.flatMap(({ recorded, resource, live }) =>
    recorded ? { object: withMarks(recorded, request), resource, live } : [],
  );
  const known = byObject(targets);
  const isAdopted = (object: KubeObject) => {
    const { live, recorded } = known.get(identityOf(object)) ?? {};
    return live !== undefined && !recorded;
  };
  const effects = effectsOfUndo(
    { earlier: inspection?.current, observed: { failed, earlier: [...restored, ...pruned] }, hooks },
    { serverSide: method.kind === 'apply' },
    isAdopted,
  );
  const surroundings = afterDeploy(today, [...failed, ...pruned]);
  const shared = consentIn(upgrade, 'install');
  const consent = {
    ...shared,
    flags: [...shared.flags, ...givenFlags({ '--allow-data-loss': allowDataLoss, '--skip-checks': skipChecks })],
    isMadeByThisRun: madeByThisRun(
      upgrade,
      undefined,
      failed.map(({ live }) => live),
    ),
  };
  const line = (risk: Risk) =>
    riskLine({ ...toRiskResult(risk, { command: 'install', namespace, masker }), remedy: undefined }, namespace);
  const risks = assess(effects, surroundings);
  // The undo returns to what runs now, so of its warnings only those about data are news.
  const harms = [
    ...risks.filter((risk) => risk.id === 'data-loss' && rulingOn(risk, consent) === 'warning'),
    ...assess(effects, surroundings, [findDowngrades]),
  ];
  const rejections = effects.flatMap((effect) => {
    const { object, before, hook } = effect;
    if (!before || hook || known.get(identityOf(object))?.isRecreated) return [];
    const [fault] = findImmutable(changesIn(effect), before);
    return fault ? `${nameOf(object, namespace)}: ${masker.path(fault.path)} ${fault.message}` : [];
  });
  return [
    ...risks
      .filter((risk) => rulingOn(risk, consent) === 'refused')
      .map((risk) => `${WILL_NOT}${isStranding(risk) ? ' once the new pods have been ready' : ''}: ${line(risk)}`),
    ...rejections.map((rejection) => `--atomic cannot undo this: ${rejection}`),
    ...harms.map((risk) => `if --atomic undoes a failure: ${line(risk)}`),
  ];
}

/** The server keeps an object's status, and adds a CRD's new storage version to it at once. */
function asStored(written: KubeObject, live: KubeObject | undefined): KubeObject {
  const status = objectAt(live, 'status');
  if (!live?.status) return written;
  if (!isCrd(written)) return { ...written, status };
  const storage = listAt(written, 'spec', 'versions').flatMap((version) =>
    own(version, 'storage') === true ? [own(version, 'name') ?? null] : [],
  );
  return {
    ...written,
    status: { ...status, storedVersions: unique([...listAt(status, 'storedVersions'), ...storage]) },
  };
}

function afterDeploy(today: Surroundings, written: Observed[]): Surroundings {
  const states = byObject(written);
  const byKind = groupBy(written, ({ object }) => groupKind(object));
  const lists = new Map<string, Answer<KubeObject[]>>();
  return {
    release: today.release,
    history: () => today.history(),
    kinds: () => today.kinds(),
    ownershipOf: (live, coming) => today.ownershipOf(live, coming),
    listingsOf(object) {
      const state = states.get(identityOf(object));
      return [
        ...today.listingsOf(object),
        ...(state?.live ? [{ object: state.object, origin: 'manifest' as const }] : []),
      ];
    },
    get(ref) {
      const state = states.get(identityOfRef(ref));
      return state ? { found: state.live } : today.get(ref);
    },
    list: (kind, namespace, options) =>
      cached(lists, JSON.stringify([kind.apiVersion, kind.kind, namespace, options]), () => {
        // What a quota will have counted by then is unknown, and it holds what runs now.
        if (groupKind(kind) === QUOTAS.kind) return { found: [] };
        const { found, unread } = today.list(kind, namespace, options);
        const ours = (byKind.get(groupKind(kind)) ?? []).flatMap(({ live }) =>
          live && (!namespace || live.metadata.namespace === namespace) ? live : [],
        );
        return { found: [...found.filter((live) => !states.has(identityOf(live))), ...ours], unread };
      }),
  };
}
