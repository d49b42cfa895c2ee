// Objects of a kind that the cluster does not serve yet, and whether the chart brings their CRD before Helm needs it.
import type { Located } from '../cluster/live-objects.ts';
import { isServed } from '../cluster/live-objects.ts';
import { schemaFromCrd } from '../compare/schema-shapes.ts';
import { unique } from '../core/collections.ts';
import { isCrd, kindDefinedBy } from '../manifest/kinds.ts';
import type { KubeObject } from '../manifest/object.ts';
import { groupKind } from '../manifest/object.ts';
import { removalOf } from '../manifest/removed-apis.ts';
import { hooksOfEvent } from '../release/hooks.ts';
import { staleCrdRemedy } from '../risk/failures.ts';
import type { Cause, Obstacle } from '../risk/risk.ts';
import { riskOf } from '../risk/risk.ts';
import type { HelmExtras } from './extras.ts';
import type { Upgrade } from './model.ts';

/** `resource` is set where the kind is served in another version. */
export interface Unserved extends Located {
  /** The chart's CRD for the object's kind. */
  crd?: KubeObject;
  isCrdTemplated?: boolean;
  /** Helm writes that CRD before it looks up the kind. */
  isCrdInTime?: boolean;
}

const lacksItsKind = (entry: Located) => !isServed(entry) && !entry.error;

/** Helm looks up the kinds of the whole manifest before it writes any of it, and a hook's when that runs. */
export async function findUnserved(upgrade: Upgrade, { hooks, crds, crdUpgrades }: HelmExtras): Promise<Unserved[]> {
  const { targets, operation } = upgrade;
  const lacking = [...targets, ...hooks, ...crds].filter(lacksItsKind);
  const shipped = lacking.length > 0 ? (await upgrade.allCrds()).map((object) => ({ object })) : [];
  const [ofManifest, preHooks] = [new Set<Located>(targets), new Set<Located>(hooksOfEvent(hooks, `pre-${operation}`))];
  return lacking.flatMap((entry): Unserved | [] => {
    const { object, resource } = entry;
    const crdAmong = (entries: { object: KubeObject }[]) =>
      entries
        .map((other) => other.object)
        .find((crd) => isCrd(crd) && kindDefinedBy(crd) === groupKind(object) && schemaFromCrd(crd, object));
    if (crdAmong(crdUpgrades) || (!ofManifest.has(entry) && crdAmong(hooks))) return [];
    const [sent, templated] = [crdAmong(crds), crdAmong(targets)];
    if (sent) return { object, resource, crd: sent, isCrdInTime: true };
    if (!templated) return { object, resource, crd: crdAmong(shipped) };
    const isCrdInTime = !ofManifest.has(entry) && !preHooks.has(entry);
    return { object, resource, crd: templated, isCrdTemplated: true, isCrdInTime };
  });
}

const KIND_MISSING: Cause<Unserved, 'missing-crd'> = {
  id: 'missing-crd',
  message: ({ object, resource }) =>
    `the cluster does not serve ${object.kind} in ${object.apiVersion}${resource ? `, only in ${resource.apiVersion}` : ''}`,
  remedy({ object, resource, crd, isCrdTemplated }, wording) {
    const removal = removalOf(object);
    if (removal) return `Kubernetes 1.${removal.minor} removed it; use a newer chart`;
    if (!crd) return 'install its CRD first, or switch the object off in the values';
    if (!resource) return "Helm does not create the chart's CRD in time; run install, which creates it first";
    return isCrdTemplated
      ? "Helm looks up the version before it writes the chart's CRD; upgrade once without this object"
      : staleCrdRemedy(wording);
  },
};

export const missingKind = (entry: Unserved): Obstacle => riskOf(KIND_MISSING, entry.object, entry);

/**
 * Notes on kinds that are not served. They are no failures, since another release of the plan may bring the CRD first.
 */
export async function unservedKinds({ targets, allCrds, inspection, request }: Upgrade): Promise<string[]> {
  const unserved = targets.filter(lacksItsKind).map(({ object }) => object);
  // The helm program creates what is in crds/ only at an install.
  const coming = new Set(
    unserved.length > 0 && (!inspection || request.deployer) ? (await allCrds()).map(kindDefinedBy) : [],
  );
  return unique(
    unserved
      .filter((object) => !coming.has(groupKind(object)))
      .map(
        ({ kind, apiVersion }) => `the upgrade will fail unless the cluster serves ${kind} in ${apiVersion} by then`,
      ),
  );
}
