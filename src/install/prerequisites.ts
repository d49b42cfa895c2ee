// What the release needs before its objects can be made, and which of that it brings itself.
import type { Located } from '../cluster/live-objects.ts';
import { isServed } from '../cluster/live-objects.ts';
import { CRDS, NAMESPACES } from '../cluster/resource.ts';
import { schemaFromCrd } from '../compare/schema-shapes.ts';
import { isCrd, kindDefinedBy } from '../manifest/kinds.ts';
import { withMarks } from '../manifest/marks.ts';
import { groupKind, identityOf, type KubeObject, nameOf } from '../manifest/object.ts';
import { removalOf } from '../manifest/removed-apis.ts';
import type { UpgradeTarget } from '../preview/model.ts';
import { fieldsNeedingNewerCrd } from '../preview/prediction/predict-upgrade.ts';
import { STALE_CRD, staleCrdRemedy } from '../risk/failures.ts';
import type { Cause, Obstacle } from '../risk/risk.ts';
import { obstacle, riskOf } from '../risk/risk.ts';
import type { Plan, Step } from '../run/steps.ts';
import { joinPlans } from '../run/steps.ts';
import type { InstallFacts } from './model.ts';

export function planNamespaces({ upgrade: { request, targets }, hooks, absentNamespaces }: InstallFacts): Plan {
  const plans = absentNamespaces.map((name): Partial<Plan> => {
    const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name } };
    const isTemplated = [...targets, ...hooks].some(({ object }) => identityOf(object) === identityOf(namespace));
    if (name === request.namespace) {
      // Helm needs the namespace for its record first, and then adopts only a marked one as the chart's.
      const object = isTemplated ? withMarks(namespace, request) : namespace;
      return {
        steps: [
          {
            ...AS_HELM,
            action: 'create',
            resource: NAMESPACES,
            object,
            description: `create the namespace ${name}`,
            isBeforeLock: true,
          },
        ],
      };
    }
    const message = 'the chart puts objects into it, and it does not exist';
    return isTemplated ? {} : { obstacles: [obstacle('missing-namespace', message, 'create it', namespace)] };
  });
  return joinPlans(...plans);
}

// Under Helm's name, since Helm adopts these, and its later applies must not conflict with us.
const AS_HELM = { manager: 'helm', ifAbsent: true };

/** Helm resolves every kind before it creates anything, apart from crds/ at a first install. */
export function planKinds({ upgrade, hooks, crds, shippedCrds, crdUpgrades }: InstallFacts): Plan {
  const { targets, inspection, method } = upgrade;
  const templated = targets.map(({ object }) => object).filter(isCrd);
  const extras: Located[] = [...hooks, ...crds];
  const obstacles = targets.flatMap(staleCrdObstacle);
  const early = new Set<KubeObject>();
  for (const entry of [...targets, ...extras].filter((entry) => !isServed(entry) && !entry.error)) {
    const defines = (crd: KubeObject) =>
      isCrd(crd) && kindDefinedBy(crd) === groupKind(entry.object) && schemaFromCrd(crd, entry.object);
    if (extras.includes(entry) && [...templated, ...extras.map(({ object }) => object)].some(defines)) continue;
    if (crdUpgrades.some(({ object }) => defines(object))) continue;
    const crd = [...templated, ...shippedCrds].find(defines);
    if (!crd || entry.resource)
      obstacles.push(riskOf(KIND_MISSING, entry.object, { ...entry, chartHasIt: crd !== undefined }));
    else if (inspection || !shippedCrds.includes(crd)) early.add(crd);
  }
  const steps = [...early].map((object): Step => {
    const description = `create ${nameOf(object)} ahead of the objects that need it`;
    const write = { ...AS_HELM, resource: CRDS, object, description };
    return method.kind === 'apply' ? { ...write, action: 'apply', live: undefined } : { ...write, action: 'create' };
  });
  return { steps, obstacles, warnings: [] };
}

function staleCrdObstacle(target: UpgradeTarget): Obstacle[] {
  const paths = fieldsNeedingNewerCrd(target);
  return paths.length > 0 ? [riskOf(STALE_CRD, target.object, { paths })] : [];
}

const KIND_MISSING: Cause<Located & { chartHasIt: boolean }, 'missing-crd'> = {
  id: 'missing-crd',
  message: ({ object, resource }) =>
    `the cluster does not serve ${object.kind} in ${object.apiVersion}${resource ? `, only in ${resource.apiVersion}` : ''}`,
  remedy({ object, chartHasIt }, wording) {
    const removal = removalOf(object);
    if (removal) return `Kubernetes 1.${removal.minor} removed it; use a newer chart`;
    return chartHasIt ? staleCrdRemedy(wording) : 'install its CRD first, or switch the object off in the values';
  },
};
