// The prediction for every object of an upgrade, with the schemas that this needs.
import { STORAGE_CLASSES } from '../../cluster/resource.ts';
import { builtinShape, shapeOf } from '../../compare/builtin-shapes.ts';
import { findChanges } from '../../compare/changes.ts';
import { shapeFromCrd } from '../../compare/schema-shapes.ts';
import type { Shape } from '../../compare/shape.ts';
import { reversed } from '../../compare/sides.ts';
import { indexBy } from '../../core/collections.ts';
import { isUserError, orUserError } from '../../core/errors.ts';
import { jsonEqual, own, stringAt } from '../../core/json.ts';
import type { FieldPath } from '../../manifest/field-path.ts';
import { PathSet } from '../../manifest/field-path.ts';
import { isCrd, kindDefinedBy } from '../../manifest/kinds.ts';
import { withoutMarks } from '../../manifest/marks.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind, identityOf, identityOfRef } from '../../manifest/object.ts';
import { withPostRenderMarks } from '../../release/deployers.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import type { Failure, Method, Prediction, Upgrade, UpgradeTarget } from '../model.ts';
import { claimGrowthIn } from './immutable.ts';
import { predictWrite } from './predict.ts';
import { findUnfit } from './validation.ts';

export async function predictUpgrade(snapshot: Snapshot, upgrade: Upgrade): Promise<void> {
  const drift = indexBy(upgrade.inspection?.objects ?? [], ({ ref }) => identityOfRef(ref));
  const templatedCrds = indexBy(upgrade.targets.map(({ object }) => object).filter(isCrd), kindDefinedBy);
  await Promise.all(
    upgrade.targets.map(async (target) => {
      const { recorded, live, error } = target;
      const findings = drift.get(identityOf(target.object))?.findings ?? [];
      const next = withPostRenderMarks(target.object, recorded);
      if (error || (live && findings.length === 0 && isLeftAlone(target, upgrade.method))) return;

      const shape = await shapeAtWrite(snapshot, upgrade, target, templatedCrds.get(groupKind(next)));
      const admitted = findings.filter(({ reason }) => reason === 'admission');
      // Helm takes an object that it adopts to be as the chart has it, except at an install with --take-ownership.
      const { apiVersion, kind, metadata } = next;
      const adopted =
        !upgrade.inspection && upgrade.request.apply.takeOwnership
          ? { apiVersion, kind, metadata: { name: metadata.name } }
          : undefined;
      const prediction = predictWrite({ next, recorded: recorded ?? adopted, live, admitted }, upgrade.method, shape);
      const unfit = await unfitFields(snapshot, upgrade, target, shape);
      prediction.pruned = unfit.pruned;
      prediction.failures.push(...unfit.failures, ...(await fixedClaimSize(snapshot, prediction, live)));
      const isWanted = upgrade.request.recreate?.some((name) => namesObject(name, next));
      target.prediction = prediction;
      if (isWanted && (live?.metadata.deletionTimestamp || prediction.failures.some(({ id }) => id === 'immutable')))
        markRecreated(target);
    }),
  );
}

/** The chart has not changed it, and no apply can meet another manager there. */
export function isLeftAlone({ object, recorded, live }: UpgradeTarget, method: Method): boolean {
  if (!live || !recorded || method.kind === 'replace' || method.takesOver) return false;
  const entries = live.metadata.managedFields ?? [];
  const isHelmsAlone =
    entries.length > 0 &&
    entries.every(
      ({ manager, operation, subresource }) =>
        subresource === 'status' || (manager === 'helm' && operation === 'Apply'),
    );
  return (method.kind === 'patch' || isHelmsAlone) && jsonEqual(withoutMarks(recorded), withoutMarks(object));
}

/** A custom resource is judged by the CRD that stands when Helm writes it. */
async function shapeAtWrite(
  { schemas }: Snapshot,
  upgrade: Upgrade,
  { object, resource }: UpgradeTarget,
  templated?: KubeObject,
): Promise<Shape> {
  const builtin = builtinShape(object);
  if (builtin) return builtin;
  const crd = templated ?? (upgrade.request.upgradeCrds || !resource ? await shippedCrdOf(upgrade, object) : undefined);
  return (crd ? shapeFromCrd(crd, object) : resource && (await schemas.shapeOf(resource))) ?? shapeOf(object);
}

export async function shippedCrdOf(upgrade: Upgrade, object: KubeObject): Promise<KubeObject | undefined> {
  return (await upgrade.allCrds()).find((crd) => isCrd(crd) && kindDefinedBy(crd) === groupKind(object));
}

async function unfitFields(
  { schemas }: Snapshot,
  upgrade: Upgrade,
  { object, resource }: UpgradeTarget,
  shape: Shape,
): Promise<Pick<Prediction, 'failures' | 'pruned'>> {
  const isStrict = upgrade.method.kind === 'apply';
  const isBuiltin = builtinShape(object) !== undefined;
  const { repeated, undeclared: suspected } =
    isStrict || !isBuiltin ? findUnfit(object, shape) : { repeated: [], undeclared: [] };
  // The server may be newer than our tables.
  const served = isBuiltin && suspected.length > 0 && resource ? await schemas.shapeOf(resource) : undefined;
  const undeclared = isBuiltin ? (served ? findUnfit(object, served).undeclared : []) : suspected;
  const shipped = isBuiltin || undeclared.length === 0 ? undefined : await shippedCrdOf(upgrade, object);
  const newer = shipped && shapeFromCrd(shipped, object);
  const stillUndeclared = new PathSet(
    (newer ? findUnfit(object, newer).undeclared : undeclared).map((path) => ({ path })),
  );
  const fields = undeclared.map((path) => ({ path, isInNewerCrd: !stillUndeclared.overlaps(path) }));
  if (!isStrict) return { failures: [], pruned: fields };
  const failures = [
    ...fields.map(
      ({ path, isInNewerCrd }): Failure =>
        isInNewerCrd
          ? { id: 'stale-crd', path, message: "is only in the chart's newer CRD" }
          : { id: 'rejected', path, message: 'is not in the schema' },
    ),
    ...repeated.map(
      (path): Failure => ({ id: 'rejected', path, message: 'is there twice, which server-side apply refuses' }),
    ),
  ];
  return { failures };
}

/** The fields that the chart sets, and that only its newer CRD has. */
export function fieldsNeedingNewerCrd({ prediction }: UpgradeTarget): FieldPath[] {
  const { failures = [], pruned = [] } = prediction ?? {};
  return [...failures.filter(({ id }) => id === 'stale-crd'), ...pruned.filter(({ isInNewerCrd }) => isInNewerCrd)].map(
    ({ path }) => path,
  );
}

async function fixedClaimSize(
  snapshot: Snapshot,
  { changes }: Prediction,
  live: KubeObject | undefined,
): Promise<Failure[]> {
  const growth = live && claimGrowthIn(changes, live);
  if (!growth) return [];
  const name = stringAt(live, 'spec', 'storageClassName');
  const storageClass = name && (await orUserError(snapshot.get(STORAGE_CLASSES, '', name)));
  const mayGrow = isUserError(storageClass) || own(storageClass, 'allowVolumeExpansion') === true;
  if (mayGrow && stringAt(live, 'status', 'phase') === 'Bound') return [];
  return [
    {
      id: 'immutable',
      path: growth.path,
      message: mayGrow ? 'can grow only once the claim is bound' : 'cannot grow in this storage class',
    },
  ];
}

/** `KIND/NAME`, with the kind in any case. */
export function namesObject(name: string, { kind, metadata }: KubeObject): boolean {
  return name.toLowerCase() === `${kind}/${metadata.name}`.toLowerCase();
}

export function markRecreated(target: UpgradeTarget): void {
  const { object, live = object, prediction: { shape = shapeOf(object) } = {} } = target;
  const changes = findChanges(object, live, 'second', shape).map(reversed);
  Object.assign(target, { isRecreated: true, prediction: { stored: object, changes, failures: [], shape } });
}
