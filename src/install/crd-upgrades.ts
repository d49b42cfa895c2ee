// `--upgrade-crds`: the chart's `crds/` are applied before Helm runs, which would pass them over.
import type { Observed } from '../cluster/live-objects.ts';
import { CRDS } from '../cluster/resource.ts';
import { listAt, valuesAlong } from '../core/json.ts';
import { isCrd } from '../manifest/kinds.ts';
import { byObject, nameOf, refOf } from '../manifest/object.ts';
import type { Plan } from '../plan/steps.ts';
import { joinPlans } from '../plan/steps.ts';
import { crdUpdates } from '../preview/crds.ts';
import { TAKE_OWNERSHIP } from '../preview/losses.ts';
import type { Upgrade } from '../preview/model.ts';
import { UPGRADE_CRDS } from '../preview/prediction/remedies.ts';
import type { Loss } from '../release/loss.ts';
import { ownershipOf } from '../release/ownership.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { InstallFacts } from './model.ts';

export async function findCrdUpgrades(snapshot: Snapshot, upgrade: Upgrade): Promise<Observed[]> {
  if (!upgrade.request.upgradeCrds) return [];
  const observed = await snapshot.observeWritten(await upgrade.allCrds(), upgrade.request.namespace);
  return [...byObject(observed).values()].filter(
    ({ object, live }) => isCrd(object) && (!live || crdUpdates(object, live).length > 0),
  );
}

/**
 * Where the server does not validate fields, Helm does, before it writes anything. It goes by the server's OpenAPI
 * document, which shows an upgraded CRD only after a while.
 */
export function mayHaveMetOldSchema({ crdUpgrades }: InstallFacts, helmError: string): boolean {
  // Helm validates a hook only when its turn has come.
  const isAboutHook = /unable to build kubernetes object for/.test(helmError);
  return crdUpgrades.length > 0 && /error validating data/.test(helmError) && !isAboutHook;
}

export function planCrdUpgrades({ crdUpgrades, upgrade: { request } }: InstallFacts): Plan {
  const plans = crdUpgrades.map(({ object, live }): Partial<Plan> => {
    const kept = valuesAlong(object.spec, 'versions.name');
    const dropped = listAt(live, 'status', 'storedVersions').filter((version) => !kept.includes(version));
    if (dropped.length > 0) {
      const message = `the chart's CRD drops ${dropped.join(' and ')}, in which resources may still be stored`;
      const remedy =
        'first upgrade to a chart that has both versions, write each resource again, and take the old version out of status.storedVersions';
      return { problems: [{ id: 'data-loss', object: refOf(object), message, remedy }] };
    }
    // A CRD from crds/ has no marks, and people upgrade them by hand. Only one that another release claims is not ours.
    const ownership = live && ownershipOf(live, request);
    const losses: Loss[] =
      ownership?.verdict === 'other-release'
        ? [
            {
              object: refOf(object),
              message: `${UPGRADE_CRDS} would write over it, and it`,
              ownership,
              flag: TAKE_OWNERSHIP,
              avoid: 'upgrade it with that release',
            },
          ]
        : [];
    const description = `${live ? 'upgrade' : 'create'} ${nameOf(object)} from crds/`;
    return { steps: [{ action: 'apply', resource: CRDS, object, manager: 'helm', force: true, description, losses }] };
  });
  return joinPlans(...plans);
}
