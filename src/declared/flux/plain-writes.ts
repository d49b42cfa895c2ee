// What kustomize-controller's apply does to plain objects, by the same prediction as for a chart's objects.
import { isServed } from '../../cluster/live-objects.ts';
import { unique } from '../../core/collections.ts';
import { jsonEqual } from '../../core/json.ts';
import { someOf } from '../../core/text.ts';
import { isCrd } from '../../manifest/kinds.ts';
import { groupOf, type KubeObject, nameOf } from '../../manifest/object.ts';
import type { Prediction, UpgradeTarget } from '../../preview/model.ts';
import { predictTargets } from '../../preview/prediction/predict-upgrade.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import type { Effect } from '../../risk/effect.ts';
import { blameOf, type FieldFault } from '../../risk/failures.ts';
import type { Obstacle } from '../../risk/risk.ts';
import { applyOf, FLUX_APPLY, type FluxApply } from './apply.ts';
import { withMetadata } from './build.ts';
import { ciphertextsIn, decryptedAsFarAsKnown } from './encrypted.ts';
import type { HandEdits } from './hand-edits.ts';
import { isFluxInput } from './live.ts';
import type { FluxWrite } from './losses.ts';
import type { BuildOutcome } from './merge.ts';
import { applierLabels, FLUX_KINDS, hasSwitch, isAmong, isNotApplied, keyOfObject, specOf } from './objects.ts';
import { plainDrift } from './overwritten.ts';
import type { ForeseenRelease, PlainWrite } from './prerequisites.ts';

export type AppliedWrite = FluxWrite & PlainWrite;

interface PlainTarget extends UpgradeTarget {
  kustomization: KubeObject;
  /** As it is in Git. `object` is what Flux sends. */
  built: KubeObject;
  apply: FluxApply;
  /** Some of its encrypted values are unknown. */
  isIncomplete?: boolean;
}

const CORRECT_IT = 'correct it in Git';

export const failsOn = (kustomization: string) => `${kustomization} fails on it, which holds back its other changes`;

export async function appliedObjects(
  snapshot: Snapshot,
  edits: HandEdits,
  builds: Pick<BuildOutcome, 'kustomization' | 'objects'>[],
  releases: Promise<ForeseenRelease[]>,
  errors: string[],
): Promise<AppliedWrite[]> {
  const targets = await plainTargets(snapshot, edits, builds, errors);
  const changedCrds = crdsChangedBy(await releases);
  const crds = targets.filter(({ object }) => isCrd(object));
  async function predict(some: UpgradeTarget[], method = FLUX_APPLY) {
    // Flux tries again once a release has changed the CRD, so today's schema says nothing.
    const asked = some.map((target) =>
      changedCrds.has(`${target.resource?.plural}.${groupOf(target.object)}`)
        ? { ...target, resource: undefined }
        : target,
    );
    const allCrds = async () => crds.map(({ object }) => object);
    const writing = { targets: asked, method, request: { upgradeCrds: true }, allCrds };
    return (await predictTargets(snapshot, writing)).map(({ prediction }) => prediction);
  }
  async function afterCleanUp({ live, apply: { cleaned, method }, ...target }: PlainTarget, dryRun?: Prediction) {
    // A dry run that fails stops Flux before the clean-up.
    if (!live || dryRun?.failures.length) return dryRun;
    if (method === FLUX_APPLY && jsonEqual(cleaned?.metadata, live.metadata)) return dryRun;
    const [prediction] = await predict([{ ...target, live: cleaned }], method);
    return prediction;
  }
  const dryRuns = await predict(targets);
  const writes = targets.map(async (target, index) =>
    writeOf(snapshot, { ...target, prediction: await afterCleanUp(target, dryRuns[index]) }, async () => {
      const [anew] = await predict([{ ...target, live: undefined }]);
      return anew?.failures ?? [];
    }),
  );
  return (await Promise.all(writes)).flat();
}

function crdsChangedBy(releases: ForeseenRelease[]): Set<string> {
  const written = releases.flatMap(({ planned: { upgrade } }) =>
    upgrade ? [...upgrade.objects, ...(upgrade.appliesCrds ? upgrade.crds : [])] : [],
  );
  return new Set(written.filter((object) => isCrd(object) && object.status !== 'same').map(({ name }) => name));
}

async function plainTargets(
  snapshot: Snapshot,
  edits: HandEdits,
  builds: Pick<BuildOutcome, 'kustomization' | 'objects'>[],
  errors: string[],
): Promise<PlainTarget[]> {
  const written = builds.flatMap(({ kustomization, objects }) =>
    [...(objects?.values() ?? [])]
      .filter((object) => !isAmong(FLUX_KINDS, object) && !isNotApplied(object, false))
      .map((object) => ({ object: withMetadata(object, { labels: applierLabels(kustomization) }), kustomization })),
  );
  const observed = await snapshot.observeWritten(
    written.map(({ object }) => object),
    '',
  );
  return observed.flatMap(({ object: built, resource, live, error }, index): PlainTarget[] => {
    const { kustomization } = written[index] as (typeof written)[number];
    if (error && !isFluxInput(built))
      errors.push(`the merge may change ${nameOf(built)}, which cannot be read: ${error}`);
    if (error) return [];
    const { object, secrets, isComplete } =
      live && ciphertextsIn(built).length > 0
        ? decryptedAsFarAsKnown(built, live)
        : { object: built, secrets: [], isComplete: true };
    for (const secret of secrets) snapshot.masker.learnWhole(secret);
    const apply = applyOf(edits, kustomization, object, live);
    if (!apply) return [];
    return [{ object: apply.sent, apply, built, resource, live, kustomization, isIncomplete: !isComplete }];
  });
}

/** The server cannot parse the apply, so it never gets to compare or validate. */
const isUnparsable = (failure: Obstacle) => blameOf(failure) === 'apply';

/** Under `force`, Flux recreates what the server calls invalid, and not what it cannot parse or forbids. */
function isCalledInvalid(failures: Obstacle[]): boolean {
  const faults = failures.flatMap(({ facts }) => (facts as { faults?: FieldFault[] }).faults ?? []);
  return !failures.some(isUnparsable) && faults.some(({ isForbidden }) => !isForbidden);
}

async function writeOf(
  snapshot: Snapshot,
  { object, built, resource, live, kustomization, isIncomplete, prediction }: PlainTarget,
  failuresAnew: () => Promise<Obstacle[]>,
): Promise<AppliedWrite[]> {
  const by = keyOfObject(kustomization);
  const [about, write] = [
    { object, resource },
    { object: built, resource, by, isNew: !live },
  ];
  // `prerequisites.ts` tells whether the merge brings that version.
  const inUnservedVersion: AppliedWrite[] =
    live && !isServed(about)
      ? [{ ...write, effects: [{ ...about, action: 'update', before: live, after: live }], why: `${by} changes it` }]
      : [];
  if (!prediction) return inUnservedVersion;
  const { stored, changes, failures, shape } = prediction;
  // A ciphertext stands where the real value may be of any type, so a new object that has one is not judged.
  const isEncrypted = ciphertextsIn(object).length > 0;
  if (!live) {
    const effects: Effect[] = [{ ...about, action: 'create', after: object }];
    if (failures.length === 0 || isEncrypted) return [{ ...write, effects, why: `${by} creates it` }];
    return [{ ...write, effects, failures, why: failsOn(by), remedy: CORRECT_IT }];
  }
  if (changes.length === 0 && !isIncomplete && !failures.some(isUnparsable)) return inUnservedVersion;
  if (failures.length === 0) {
    const drift = await plainDrift(snapshot, { ...about, live }, changes);
    const effects: Effect[] = [{ ...about, action: 'update', before: live, after: stored, changes, shape, drift }];
    return [{ ...write, effects, why: `${by} changes it` }];
  }
  const isImmutable = failures.every(({ id }) => id === 'immutable');
  const isForced = specOf(kustomization).force || [object, live].some((side) => hasSwitch(side, 'force', 'enabled'));
  if (!isForced || !isCalledInvalid(failures))
    return [
      {
        ...write,
        effects: [{ ...about, action: 'update', before: live, after: live }],
        failures,
        why: failsOn(by),
        remedy: isImmutable ? 'leave the field as it is in the cluster' : CORRECT_IT,
      },
    ];
  const refused = failures.flatMap(({ facts }) => facts.paths ?? []).map((path) => snapshot.masker.path(path));
  return [
    {
      ...write,
      effects: [
        { ...about, action: 'delete', before: live },
        { ...about, action: 'create', after: object, drift: await plainDrift(snapshot, { ...about, live }) },
      ],
      failures: isEncrypted ? [] : await failuresAnew(),
      why: `the server refuses the change of ${someOf(unique(refused))}, and Flux is told to force it`,
      remedy: isImmutable ? 'leave the field as it is, or turn off force in Git, and merge that first' : CORRECT_IT,
    },
  ];
}
