import type { ReleaseResult } from '../compare/result.ts';
import type { UpgradeContext, UpgradeRequest } from '../preview/model.ts';
import { previewOf } from '../preview/preview.ts';
import { findUpgraded } from '../preview/upgrade.ts';
import { isDeployedByFlux } from '../release/deployers.ts';
import { currentRecord, isInstalled } from '../release/model.ts';
import { decodeRecord } from '../release/revision.ts';

/** The upgrade to a chart, as whoever deploys the release will carry it out. */
export async function previewUpgrade(context: UpgradeContext, request: UpgradeRequest): Promise<ReleaseResult> {
  const release = await findUpgraded(context.snapshot.cluster, request);
  const isFluxRelease = isInstalled(release) && isDeployedByFlux(await decodeRecord(currentRecord(release)));
  const asFlux = isFluxRelease && (await (await import('./flux/upgrade.ts')).previewAsFlux(context, request, release));
  return asFlux || previewOf(context, request, release);
}

/** The upgrade to new values, with the chart in the record. `request.chart` holds the values, and no reference. */
export async function previewValues(
  context: UpgradeContext,
  request: UpgradeRequest,
  mustBeSure: boolean,
): Promise<ReleaseResult> {
  const { upgradeToStoredChart } = await import('../values/stored-upgrade.ts');
  const { notes, ...upgrade } = await upgradeToStoredChart(context, request, request.chart, mustBeSure);
  const result = await previewUpgrade(context, { ...request, ...upgrade });
  return { ...result, notes: [...notes, ...(result.notes ?? [])] };
}
