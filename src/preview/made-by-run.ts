// Tells the data that a failed run brought, which the undo of `--atomic` may delete, from data that was there before.
import { isForbidden, unless } from '../cluster/api-error.ts';
import { CLAIMS, VOLUMES } from '../cluster/resource.ts';
import { unique } from '../core/collections.ts';
import { dig, stringAt } from '../core/json.ts';
import { claimNamesOf, claimsOfStatefulSet, dataHeldBy, isClaim, isReclaimed } from '../manifest/kinds.ts';
import type { KubeObject } from '../manifest/object.ts';
import { identityOf } from '../manifest/object.ts';
import { keepPolicyOf } from '../manifest/resource-policy.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { Upgrade } from './model.ts';

type Targets = Pick<Upgrade, 'targets'>;

/** The claims in the chart's namespaces. `undefined` where they may not be listed. */
export async function listClaims({ cluster }: Snapshot, { targets }: Targets): Promise<KubeObject[] | undefined> {
  const namespaces = unique(targets.flatMap(({ object }) => object.metadata.namespace ?? []));
  return (await unless(isForbidden, Promise.all(namespaces.map((name) => cluster.list(CLAIMS, name)))))?.flat();
}

/** An adopted object would stay through an undo, but what the failed revision did to its data cannot be undone. */
export function adoptedData({ targets }: Targets): KubeObject[] {
  return targets.flatMap(({ live, recorded }) =>
    live && !recorded && dataHeldBy(live) && !keepPolicyOf(live) ? live : [],
  );
}

/** Those of today's claims that a StatefulSet's retention policy deletes, if the undo removes it or scales it back. */
export function claimsDeletedByUndo({ targets }: Targets, claims: KubeObject[]): KubeObject[] {
  return targets.flatMap(({ object, live, recorded }) => {
    if (claimNamesOf(object).length === 0) return [];
    const own = claimsOfStatefulSet(claims, object);
    if (!live) return dataHeldBy(object) && !keepPolicyOf(object) ? own : [];
    if (!recorded || dig(recorded, 'spec', 'persistentVolumeClaimRetentionPolicy', 'whenScaled') !== 'Delete')
      return [];
    const [earlier, next] = [new Set(claimNamesOf(recorded)), new Set(claimNamesOf(object))];
    return own.filter(({ metadata: { name } }) => next.has(name) && !earlier.has(name));
  });
}

/** `before` are the claims from before the run, if known, and `now` the objects as they are after it. */
export function madeByThisRun(
  { targets }: Targets,
  before: KubeObject[] | undefined,
  now: KubeObject[],
): (object: KubeObject) => boolean {
  const created = targets.flatMap(({ object, live, error }) =>
    // A volume in a chart stands for a disk that exists already, and only the policy Retain leaves that alone.
    live || error || isReclaimed(object) ? [] : object,
  );
  const made = new Set(created.map(identityOf));
  const known = before && new Set(before.map(({ metadata }) => metadata.uid));
  const isNew = (claim: KubeObject) => made.has(identityOf(claim)) || known?.has(claim.metadata.uid) === false;
  // Any claim can bind a volume that was waiting. A provisioner names a new volume after its claim's UID.
  const hasNoOlderVolume = ({ spec, metadata: { uid } }: KubeObject) => {
    const name = stringAt(spec, 'volumeName');
    return (
      !name ||
      name.endsWith(`-${uid}`) ||
      made.has(identityOf({ apiVersion: 'v1', kind: VOLUMES.kind, metadata: { name } }))
    );
  };
  const claims = new Set(now.filter((live) => isClaim(live) && isNew(live) && hasNoOlderVolume(live)).map(identityOf));
  return (object) => (isClaim(object) ? claims : made).has(identityOf(object));
}
