// The cluster's releases that a checkout does not declare.
import { unless } from '../cluster/api-error.ts';
import { isUserError } from '../core/errors.ts';
import { deployerOf } from '../release/deployers.ts';
import { currentRecord, isInstalled, type Release } from '../release/model.ts';
import { decodeRecord } from '../release/revision.ts';
import type { UndeclaredRelease } from './model.ts';

/** `known` has every release that a HelmRelease names, with the reason if it is undeclared. Absent for a helmfile. */
export function undeclaredReleases(
  releases: Release[],
  known?: Map<Release, string | undefined>,
): Promise<UndeclaredRelease[]> {
  const others = releases.filter((release) => isInstalled(release) && (!known?.has(release) || known.get(release)));
  return Promise.all(
    others.map(async (release) => ({
      name: release.name,
      namespace: release.namespace,
      reason: known?.get(release) ?? (await originOfRelease(release, known !== undefined)),
    })),
  );
}

async function originOfRelease(release: Release, lacksHelmRelease: boolean): Promise<string> {
  const record = currentRecord(release);
  const revision = await unless(isUserError, decodeRecord(record));
  const deployer = revision && deployerOf(record, revision);
  if (deployer === 'Flux' && lacksHelmRelease) return 'Flux deployed it, and no HelmRelease in this cluster names it';
  return deployer ? `${deployer} deploys it` : 'installed by Helm, or by a tool that leaves no mark';
}
