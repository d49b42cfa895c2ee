// Gives Helm a release's history as a file for its memory driver. A render then has the cluster's capabilities and
// `lookup`, but cannot write, and skips the checks that would stop it at the first fault.
import { parse } from 'node:path';
import { type JsonObject, objectAt } from '../core/json.ts';
import { readHelm3Json } from '../release/helm3-codec.ts';
import { currentRecord, isInstalled, newestRecord, type Release } from '../release/model.ts';
import { decodeRecord } from '../release/revision.ts';
import type { Chart } from './chart.ts';
import { dataFile } from './data-file.ts';

/** The environment in which Helm sees `release` as it will be once it is recovered or migrated. */
export async function historyEnvironment(release: Release | undefined, chart: Chart): Promise<NodeJS.ProcessEnv> {
  const records = isInstalled(release) ? await recordsOf(release, chart) : [];
  const path = dataFile(records);
  // Helm splits this variable at colons, so a drive letter has to go.
  return { HELM_DRIVER: 'memory', HELM_MEMORY_DRIVER_DATA: path.slice(parse(path).root.length - 1) };
}

async function recordsOf(release: Release, chart: Chart): Promise<JsonObject[]> {
  const current = currentRecord(release);
  const json =
    current.storage === 'helm3' ? readHelm3Json(current.object) : { config: (await decodeRecord(current)).values };
  const values = chart.earlierValues === 'reuse' ? objectAt(json, 'chart', 'values') : {};
  const record = {
    name: release.name,
    namespace: release.namespace,
    version: newestRecord(release).revision,
    info: { status: 'deployed' },
    chart: { metadata: { apiVersion: 'v2', name: 'earlier', version: '0.0.0' }, values },
    config: objectAt(json, 'config'),
  };
  return [record];
}
