// What is written besides the manifest: the hooks that run, and the chart's crds/.
import type { Observed } from '../cluster/live-objects.ts';
import { isServed } from '../cluster/live-objects.ts';
import { unique } from '../core/collections.ts';
import { isCrd } from '../manifest/kinds.ts';
import { byObject } from '../manifest/object.ts';
import type { LocatedHook } from '../release/hooks.ts';
import { hooksOfEvent } from '../release/hooks.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { crdUpdates, withControllersWrites } from './crds.ts';
import type { Upgrade } from './model.ts';

export type DueHook = Observed & LocatedHook;

export interface HelmExtras {
  /** The hooks that will run, each with the live object of its name. */
  hooks: DueHook[];
  /** The objects in `crds/`, subcharts included, that Helm will create or change. */
  crds: Observed[];
  /** Under `--upgrade-crds`: the CRDs in `crds/` that are missing from the cluster or differ there. */
  crdUpgrades: Observed[];
}

export async function readExtras(snapshot: Snapshot, upgrade: Upgrade): Promise<HelmExtras> {
  const [hooks, crds, crdUpgrades] = await Promise.all([
    dueHooks(snapshot, upgrade.hooks, upgrade.operation),
    crdsToSend(snapshot, upgrade),
    crdsToUpgrade(snapshot, upgrade),
  ]);
  return { hooks, crds, crdUpgrades };
}

export async function dueHooks(snapshot: Snapshot, hooks: LocatedHook[], operation: string): Promise<DueHook[]> {
  const due = unique([...hooksOfEvent(hooks, `pre-${operation}`), ...hooksOfEvent(hooks, `post-${operation}`)]);
  const named = await snapshot.observe(due.filter(({ object }) => object.metadata.name));
  return [...named, ...due.filter(({ object }) => !object.metadata.name)];
}

/** Whether Helm sends anything of `crds/`, if only to find that it exists. */
export const sendsCrds = async ({ inspection, request, allCrds }: Upgrade) =>
  !inspection && !request.chart.skipCrds && (await allCrds()).length > 0;

/** At a first install Helm 3 passes over a CRD that exists, and a server-side Helm 4 applies over it. */
async function crdsToSend(snapshot: Snapshot, { inspection, request, allCrds, method }: Upgrade): Promise<Observed[]> {
  if (inspection || request.chart.skipCrds || request.upgradeCrds || request.deployer) return [];
  return (await snapshot.observeWritten(await allCrds(), request.namespace)).filter((entry) => {
    const { object, live, error } = entry;
    if (!isServed(entry) || !(live || error)) return true;
    return live && method.kind === 'apply' && crdUpdates(object, live).length > 0;
  });
}

async function crdsToUpgrade(snapshot: Snapshot, { request, allCrds }: Upgrade): Promise<Observed[]> {
  if (!request.upgradeCrds && !request.deployer) return [];
  const observed = await snapshot.observeWritten(await allCrds(), request.namespace);
  return [...byObject(observed).values()]
    .filter(({ object }) => isCrd(object))
    .map((entry) => (entry.live ? { ...entry, object: withControllersWrites(entry.object, entry.live) } : entry))
    .filter(({ object, live }) => !live || (request.upgradeCrds && crdUpdates(object, live).length > 0));
}
