// Plans the namespaces and CRDs that must exist before Helm creates the release's objects.
import { CRDS, NAMESPACES } from '../cluster/resource.ts';
import { withMarks } from '../manifest/marks.ts';
import { identityOf, type KubeObject, nameOf } from '../manifest/object.ts';
import type { UpgradeTarget } from '../preview/model.ts';
import { fieldsNeedingNewerCrd } from '../preview/prediction/predict-upgrade.ts';
import { missingKind } from '../preview/unserved.ts';
import { STALE_CRD } from '../risk/failures.ts';
import type { Obstacle } from '../risk/risk.ts';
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

// Written under Helm's field manager, since Helm adopts these objects and its later applies must not conflict with us.
const AS_HELM = { manager: 'helm', ifAbsent: true };

/** A CRD that the chart brings is created ahead of Helm, unless Helm itself creates it in time and waits for it. */
export function planKinds({ upgrade: { targets, method }, unserved, helmAwaitsCrds }: InstallFacts): Plan {
  const obstacles = targets.flatMap(staleCrdObstacle);
  const early = new Set<KubeObject>();
  for (const entry of unserved) {
    const { crd, resource, isCrdInTime, isCrdTemplated } = entry;
    if (!crd || resource) obstacles.push(...(isCrdInTime ? [] : [missingKind(entry)]));
    else if (!isCrdInTime || isCrdTemplated || !helmAwaitsCrds) early.add(crd);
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
