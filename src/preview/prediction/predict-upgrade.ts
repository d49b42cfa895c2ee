// The prediction for every object of an upgrade, with the schemas that this needs.
import { STORAGE_CLASSES } from '../../cluster/resource.ts';
import { builtinShape, shapeOf } from '../../compare/builtin-shapes.ts';
import type { Finding } from '../../compare/findings.ts';
import { shapeFromCrd } from '../../compare/schema-shapes.ts';
import type { Shape } from '../../compare/shape.ts';
import { indexBy } from '../../core/collections.ts';
import { isUserError, orUserError } from '../../core/errors.ts';
import { jsonEqual, own, stringAt } from '../../core/json.ts';
import type { FieldPath } from '../../manifest/field-path.ts';
import { PathSet } from '../../manifest/field-path.ts';
import { spellingsOfKind } from '../../manifest/kind-names.ts';
import { isClaim, isCrd, isJobOrPod, kindDefinedBy } from '../../manifest/kinds.ts';
import { withoutMarks } from '../../manifest/marks.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind, identityOf, identityOfRef } from '../../manifest/object.ts';
import { withPostRenderMarks } from '../../release/deployers.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import type { FieldFault } from '../../risk/failures.ts';
import { STALE_CRD } from '../../risk/failures.ts';
import { claimGrowthIn } from '../../risk/immutable.ts';
import type { Obstacle } from '../../risk/risk.ts';
import { riskOf } from '../../risk/risk.ts';
import type { Method, Prediction, Upgrade, UpgradeRequest, UpgradeTarget } from '../model.ts';
import { findUnpatchable, patched } from './client-side-patch.ts';
import { immutabilityOf, predictWrite, rejectionOf } from './predict.ts';
import { asRecreated } from './recreated.ts';
import { findSchemaViolations } from './validation.ts';

/** As much of an upgrade as a prediction needs. A Kustomization's apply has that too. */
type Writing = Pick<Upgrade, 'targets' | 'method' | 'inspection' | 'allCrds'> & {
  request: Pick<UpgradeRequest, 'upgradeCrds' | 'recreate'>;
};

export function predictTargets(snapshot: Snapshot, upgrade: Writing): Promise<UpgradeTarget[]> {
  const drift = indexBy(upgrade.inspection?.objects ?? [], ({ ref }) => identityOfRef(ref));
  const templatedCrds = indexBy(upgrade.targets.map(({ object }) => object).filter(isCrd), kindDefinedBy);
  return Promise.all(
    upgrade.targets.map(async (target) => {
      const { recorded, live, error } = target;
      const findings = drift.get(identityOf(target.object))?.findings ?? [];
      const next = withPostRenderMarks(target.object, recorded);
      if (error || (live && findings.length === 0 && isLeftAlone(target, upgrade.method))) return target;

      const shape = await shapeAtWrite(snapshot, upgrade, target, templatedCrds.get(groupKind(next)));
      const admitted = findings.filter(isSetAgainByWebhook);
      const written = predictWrite({ next, recorded, live, admitted }, upgrade.method, shape);
      const violations = await schemaViolations(snapshot, upgrade, target, shape);
      const fixedSize = live ? immutabilityOf(live, await fixedClaimSize(snapshot, written, live)) : [];
      const failures = [...written.failures, ...violations.failures, ...fixedSize];
      const predicted = { ...target, prediction: { ...written, pruned: violations.pruned, failures } };
      const isWanted = upgrade.request.recreate?.some((name) => namesObject(name, next));
      const mustBeNew = live?.metadata.deletionTimestamp || failures.some(({ id }) => id === 'immutable');
      return isWanted && mustBeNew ? asRecreated(predicted, upgrade.method) : predicted;
    }),
  );
}

export const isSetAgainByWebhook = ({ reason, mayBeAdmission, mayBeLeftOver }: Finding) =>
  reason === 'admission' || (mayBeAdmission && !mayBeLeftOver);

/** Why the server will refuse to create an object that is not in the manifest, such as a hook. */
export async function failuresOfCreation(
  snapshot: Snapshot,
  upgrade: Upgrade,
  { object, resource }: UpgradeTarget,
): Promise<Obstacle[]> {
  const templated = upgrade.targets.find((crd) => isCrd(crd.object) && kindDefinedBy(crd.object) === groupKind(object));
  const shape = await shapeAtWrite(snapshot, upgrade, { object, resource }, templated?.object);
  const { failures } = await schemaViolations(snapshot, upgrade, { object, resource }, shape);
  return [...predictWrite({ next: object }, upgrade.method, shape).failures, ...failures];
}

/** Whether the upgrade cannot affect the object: the chart has not changed it, and no write can change it or conflict. */
export function isLeftAlone({ object, recorded, live }: UpgradeTarget, method: Method): boolean {
  if (!live || !recorded || method.kind === 'replace' || method.takesOver) return false;
  if (object.metadata.uid || object.metadata.resourceVersion) return false;
  if (!jsonEqual(withoutMarks(recorded), withoutMarks(object))) return false;
  const sides = { next: object, recorded, live };
  // A null or an empty value is no drift, yet Helm sends it, and it erases what the cluster has put there.
  if (method.kind === 'patch') return findUnpatchable(sides).length === 0 && jsonEqual(live, patched(sides, method));
  if (isClaim(live) || isJobOrPod(live)) return false;
  const entries = live.metadata.managedFields ?? [];
  return (
    entries.length > 0 &&
    entries.every(
      ({ manager, operation, subresource }) =>
        subresource === 'status' || (manager === (method.manager ?? 'helm') && operation === 'Apply'),
    )
  );
}

/** The schema of an object. For a custom resource, that of the CRD which is installed by the time Helm writes it. */
async function shapeAtWrite(
  { schemas }: Snapshot,
  upgrade: Writing,
  { object, resource }: UpgradeTarget,
  templated?: KubeObject,
): Promise<Shape> {
  const builtin = builtinShape(object);
  if (builtin) return builtin;
  const crd = templated ?? (upgrade.request.upgradeCrds || !resource ? await shippedCrdOf(upgrade, object) : undefined);
  return (crd ? shapeFromCrd(crd, object) : resource && (await schemas.shapeOf(resource))) ?? shapeOf(object);
}

export async function shippedCrdOf(upgrade: Writing, object: KubeObject): Promise<KubeObject | undefined> {
  return (await upgrade.allCrds()).find((crd) => isCrd(crd) && kindDefinedBy(crd) === groupKind(object));
}

async function schemaViolations(
  { schemas }: Snapshot,
  upgrade: Writing,
  { object, resource, live }: UpgradeTarget,
  shape: Shape,
): Promise<Pick<Prediction, 'failures' | 'pruned'>> {
  const isApplied = upgrade.method.kind === 'apply';
  const isStrict = isApplied || (live !== undefined && upgrade.method.replacesStrictly === true);
  const isBuiltin = builtinShape(object) !== undefined;
  const { repeated, undeclared: suspected } =
    isStrict || !isBuiltin ? findSchemaViolations(object, shape) : { repeated: [], undeclared: [] };
  // The server may be newer than our tables.
  const isDecoded = upgrade.method.dropsUnknownFields && !isCrd(object);
  const served =
    isBuiltin && !isDecoded && suspected.length > 0 && resource ? await schemas.shapeOf(resource) : undefined;
  const undeclared = isBuiltin ? (served ? findSchemaViolations(object, served).undeclared : []) : suspected;
  const shipped = isBuiltin || undeclared.length === 0 ? undefined : await shippedCrdOf(upgrade, object);
  const newer = shipped && shapeFromCrd(shipped, object);
  const stillUndeclared = new PathSet(
    (newer ? findSchemaViolations(object, newer).undeclared : undeclared).map((path) => ({ path })),
  );
  const fields = undeclared.map((path) => ({ path, isInNewerCrd: !stillUndeclared.overlaps(path) }));
  if (!isStrict) return { failures: [], pruned: fields };
  const paths = fields.filter(({ isInNewerCrd }) => isInNewerCrd).map(({ path }) => path);
  const faults = [
    ...fields.flatMap(({ path, isInNewerCrd }) => (isInNewerCrd ? [] : { path, message: 'is not in the schema' })),
    ...(isApplied ? repeated : []).map((path) => ({
      path,
      message: 'is there twice, which server-side apply refuses',
    })),
  ];
  return {
    failures: [
      ...(paths.length > 0 ? [riskOf(STALE_CRD, object, { paths })] : []),
      ...rejectionOf(object, faults, isApplied && !holdsDirective(faults) ? 'apply' : 'chart'),
    ],
  };
}

/** A client-side patch would obey a key such as `$patch`, so it is no way round the refusal. */
const holdsDirective = (faults: FieldFault[]) => faults.some(({ path }) => String(path.at(-1)).startsWith('$'));

/** The fields that the chart sets, and that only its newer CRD has. */
export function fieldsNeedingNewerCrd({ prediction }: UpgradeTarget): FieldPath[] {
  const { failures = [], pruned = [] } = prediction ?? {};
  return [
    ...failures.flatMap(({ cause, facts }) => (cause === STALE_CRD && facts.paths) || []),
    ...pruned.filter(({ isInNewerCrd }) => isInNewerCrd).map(({ path }) => path),
  ];
}

async function fixedClaimSize(snapshot: Snapshot, { changes }: Prediction, live: KubeObject): Promise<FieldFault[]> {
  const growth = claimGrowthIn(changes, live);
  if (!growth) return [];
  const name = stringAt(live, 'spec', 'storageClassName');
  const storageClass = name && (await orUserError(snapshot.get(STORAGE_CLASSES, '', name)));
  const mayGrow = isUserError(storageClass) || own(storageClass, 'allowVolumeExpansion') === true;
  if (mayGrow && stringAt(live, 'status', 'phase') === 'Bound') return [];
  return [
    {
      path: growth.path,
      message: mayGrow ? 'can grow only once the claim is bound' : 'cannot grow in this storage class',
      isForbidden: !mayGrow,
    },
  ];
}

/** `KIND/NAME`, with the kind as kubectl takes it. */
export function namesObject(text: string, object: KubeObject): boolean {
  const [kind = '', ...name] = text.toLowerCase().split('/');
  return name.join('/') === object.metadata.name?.toLowerCase() && spellingsOfKind(object).includes(kind);
}
