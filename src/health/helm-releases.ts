// Flux's HelmReleases. One can fail before Helm has written any record, or be rolled back to a record that looks sound.

import { isForbidden, unless } from '../cluster/api-error.ts';
import { indexBy } from '../core/collections.ts';
import { isUserError } from '../core/errors.ts';
import { dig } from '../core/json.ts';
import { truncated } from '../core/text.ts';
import { learnSecretsOfHelmRelease } from '../drift/flux-secrets.ts';
import { conditionOf } from '../manifest/conditions.ts';
import { releaseLabel } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { nameOf } from '../manifest/object.ts';
import { isDeployedByFlux } from '../release/deployers.ts';
import { targetOf } from '../release/flux.ts';
import { helmReleasesIn } from '../release/flux-helm-releases.ts';
import { isExcluded, newestRecord, type Release } from '../release/model.ts';
import { decodeRecord } from '../release/revision.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { HealthFinding, HealthScope } from './model.ts';
import { maskedFailure } from './records.ts';

const LONGEST_MESSAGE = 500;

/** `places` are the namespaces in scope, or absent for all. `releases` are those in scope. */
export async function checkHelmReleases(
  scope: HealthScope,
  releases: Release[],
  places?: string[],
): Promise<HealthFinding[]> {
  const { snapshot, selector } = scope;
  // A HelmRelease may lie outside the namespace that it deploys to.
  const everywhere = await unless((error) => places !== undefined && isForbidden(error), helmReleasesIn(snapshot, ''));
  const all = everywhere ?? (await inNamespaces(snapshot, places ?? [], releases));
  const selected = indexBy(releases, releaseLabel);
  const findings = all.map(async (helmRelease): Promise<HealthFinding[]> => {
    const [target, ready] = [targetOf(helmRelease), conditionOf(helmRelease, 'Ready')];
    const homes = [target.namespace, helmRelease.metadata.namespace ?? ''];
    const isInScope = homes.some((home) => places?.includes(home) !== false) && !isExcluded(scope, target.namespace);
    if (!isInScope || (selector && !selected.has(releaseLabel(target))) || !ready?.fails) return [];
    await learnSecretsOfHelmRelease(snapshot, helmRelease);
    const why = await maskedFailure(snapshot, selected.get(releaseLabel(target)), ready.text);
    const isStalled = conditionOf(helmRelease, 'Stalled')?.holds;
    const waits = ready.reason === 'DependencyNotReady';
    const state = dig(helmRelease, 'spec', 'suspend')
      ? 'It is suspended'
      : isStalled
        ? 'Flux has given up'
        : 'Flux goes on trying';
    const retry = `flux reconcile helmrelease ${helmRelease.metadata.name} -n ${homes[1]} --reset`;
    return [
      {
        id: 'helmrelease-failed',
        severity: waits ? 'warning' : 'error',
        release: { name: target.name, namespace: target.namespace },
        object: nameOf(helmRelease),
        message: `Flux cannot deploy ${releaseLabel(target)}: ${truncated(why, LONGEST_MESSAGE)}. ${state}`,
        remedy: waits
          ? 'Mend the HelmRelease that it depends on'
          : `Mend its chart, values or source in Git${isStalled ? `; or, if the cause lay elsewhere, run ${retry}` : ''}`,
      },
    ];
  });
  return (await Promise.all(findings)).flat();
}

/** A team that has no release of Flux's need not be allowed to list them. */
async function inNamespaces(snapshot: Snapshot, places: string[], releases: Release[]): Promise<KubeObject[]> {
  try {
    return (await Promise.all(places.map((namespace) => helmReleasesIn(snapshot, namespace)))).flat();
  } catch (error) {
    const areFluxs = releases.map((release) =>
      unless(isUserError, decodeRecord(newestRecord(release)).then(isDeployedByFlux)),
    );
    if (!isForbidden(error) || (await Promise.all(areFluxs)).includes(true)) throw error;
    return [];
  }
}
