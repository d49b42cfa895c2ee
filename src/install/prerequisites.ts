// What the release needs before its objects can be made, and which of that it brings itself.
import type { Located } from '../cluster/live-objects.ts';
import { isServed } from '../cluster/live-objects.ts';
import { CRDS, NAMESPACES } from '../cluster/resource.ts';
import { schemaFromCrd } from '../compare/schema-shapes.ts';
import { someOf } from '../core/text.ts';
import { formatPath } from '../manifest/field-path.ts';
import { isCrd, kindDefinedBy } from '../manifest/kinds.ts';
import { withMarks } from '../manifest/marks.ts';
import { groupKind, identityOf, type KubeObject, nameOf, refOf } from '../manifest/object.ts';
import { removalOf } from '../manifest/removed-apis.ts';
import type { Plan, Problem, Step } from '../plan/steps.ts';
import { joinPlans } from '../plan/steps.ts';
import type { UpgradeTarget } from '../preview/model.ts';
import { fieldsNeedingNewerCrd } from '../preview/prediction/predict-upgrade.ts';
import { STALE_CRD_REMEDY } from '../preview/prediction/remedies.ts';
import type { InstallFacts, InstallPlan } from './model.ts';

export function planNamespaces({ upgrade: { request, targets }, hooks, absentNamespaces }: InstallFacts): Plan {
  const plans = absentNamespaces.map((name): Partial<InstallPlan> => {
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
            phase: 'namespace',
          },
        ],
      };
    }
    const message = 'the chart puts objects into it, and it does not exist';
    return isTemplated
      ? {}
      : { problems: [{ id: 'missing-namespace', object: refOf(namespace), message, remedy: 'create it' }] };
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
  const problems = targets.flatMap(staleCrdProblem);
  const early = new Set<KubeObject>();
  for (const entry of [...targets, ...extras].filter((entry) => !isServed(entry) && !entry.error)) {
    const defines = (crd: KubeObject) =>
      isCrd(crd) && kindDefinedBy(crd) === groupKind(entry.object) && schemaFromCrd(crd, entry.object);
    if (extras.includes(entry) && [...templated, ...extras.map(({ object }) => object)].some(defines)) continue;
    if (crdUpgrades.some(({ object }) => defines(object))) continue;
    const crd = [...templated, ...shippedCrds].find(defines);
    if (!crd || entry.resource) problems.push(missingKind(entry, crd !== undefined));
    else if (inspection || !shippedCrds.includes(crd)) early.add(crd);
  }
  const steps = [...early].map((object): Step => {
    const description = `create ${nameOf(object)} ahead of the objects that need it`;
    return { ...AS_HELM, action: method.kind === 'apply' ? 'apply' : 'create', resource: CRDS, object, description };
  });
  return { steps, problems, warnings: [] };
}

function staleCrdProblem(target: UpgradeTarget): Problem[] {
  const fields = fieldsNeedingNewerCrd(target).map((path) => formatPath(path));
  const message = `it sets ${someOf(fields)}, which only the chart's newer CRD has`;
  return fields.length > 0
    ? [{ id: 'missing-crd', object: refOf(target.object), message, remedy: STALE_CRD_REMEDY }]
    : [];
}

function missingKind({ object, resource }: Located, chartHasIt: boolean): Problem {
  const removal = removalOf(object);
  const message = `the cluster does not serve ${object.kind} in ${object.apiVersion}${resource ? `, only in ${resource.apiVersion}` : ''}`;
  const forCustomKind = chartHasIt ? STALE_CRD_REMEDY : 'install its CRD first, or switch the object off in the values';
  const remedy = removal ? `Kubernetes 1.${removal.minor} removed it; use a newer chart` : forCustomKind;
  return { id: 'missing-crd', object: refOf(object), message, remedy };
}
