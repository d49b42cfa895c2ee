// A chart's files as source-controller builds them, written to a folder that Helm can render.

import { once } from '../../core/collections.ts';
import { UserError } from '../../core/errors.ts';
import { type JsonObject, listAt } from '../../core/json.ts';
import { asYaml, type ChartFiles, chartFilesOfRecord, writeChartFiles } from '../../helm/chart-files.ts';
import { addressesReadBy, VALUES_SCHEMA } from '../../helm/values-schema.ts';
import { mergedValues } from '../../values/assignments.ts';
import { type Artifact, rootedPath } from './artifact.ts';
import { documentIn } from './chart-in-git.ts';
import { UndeployableError } from './undeployable.ts';
import { readValues } from './values.ts';

/** Helm follows the references in values.schema.json, also to the files of this machine. */
export function refuseSchemasThatReadFiles(files: ChartFiles): void {
  for (const [name, content] of files) {
    const file =
      name.endsWith(VALUES_SCHEMA) && addressesReadBy(content).find((address) => address.startsWith('file:'));
    if (file) throw new UserError(`the chart's ${name} refers to ${file}, which lies outside the checkout`);
  }
}

export interface ChartFolder {
  reference: string;
  files: ChartFiles;
}

export function writeChartFolder(files: ChartFiles): ChartFolder {
  refuseSchemasThatReadFiles(files);
  return { reference: writeChartFiles(files).reference, files };
}

/** `valuesFiles` take the place of `values.yaml`. They lie in the source's files, or else in the chart. */
export function asFluxBuildsIt(
  original: ChartFiles,
  version: string,
  spec: JsonObject,
  artifact?: Artifact,
): ChartFiles {
  const files = new Map(original);
  // `.helmignore` has been applied already, and Helm must not apply it again.
  files.delete('.helmignore');
  const metadata = documentIn(files, 'Chart.yaml');
  if (metadata.version !== version) files.set('Chart.yaml', asYaml({ ...metadata, version }));
  const paths = listAt(spec, 'valuesFiles').map((path) => rootedPath(String(path)));
  const layers = paths.map((path) => {
    if (artifact ? artifact.files.has(path) : original.has(path))
      return artifact ? readValues(artifact.text(path), path) : documentIn(original, path);
    if (spec.ignoreMissingValuesFiles) return {};
    throw new UndeployableError(`valuesFiles: ${artifact ? 'the source' : 'the chart'} has no ${path}`);
  });
  if (paths.length > 0) files.set('values.yaml', asYaml(layers.reduce(mergedValues, {})));
  return files;
}

/** The chart that a record was made from. A record holds no subcharts, so they are taken from `today`. */
export function recordedChart(
  record: JsonObject,
  today: { folder(): Promise<ChartFolder> },
): () => Promise<ChartFolder> {
  return once(async () => {
    const files = chartFilesOfRecord(record);
    const current = (await today.folder()).files;
    const { dependencies } = documentIn(current, 'Chart.yaml');
    files.set('Chart.yaml', asYaml({ ...documentIn(files, 'Chart.yaml'), dependencies }));
    return writeChartFolder(new Map([...[...current].filter(([name]) => name.startsWith('charts/')), ...files]));
  });
}
