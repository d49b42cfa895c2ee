// A chart that lies in a source's files, with its dependencies, as source-controller packs it.
import { posix } from 'node:path';
import ignore from 'ignore';
import { UserError } from '../../core/errors.ts';
import { type Json, type JsonObject, jsonEqual, listAt, objectAt, stringAt } from '../../core/json.ts';
import { decodeText } from '../../core/text-file.ts';
import { type ChartFiles, chartFilesOfArchive } from '../../helm/chart-files.ts';
import { type Artifact, NOT_IN_ARTIFACT, pathFrom } from './artifact.ts';
import { readValues } from './values.ts';

/** Gives a dependency from a repository. */
export type FetchChart = (repository: string, name: string, range: string) => Promise<ChartFiles>;

export function documentIn(files: ChartFiles, name: string, chart = 'the chart'): JsonObject {
  return readValues(decodeText(files.get(name) ?? Buffer.of()), `${name} of ${chart}`);
}

/** The chart at `path`, without the dependencies that are still to be fetched. */
export async function chartAt(artifact: Artifact, path: string): Promise<ChartFiles> {
  if (artifact.files.has(path)) return unpacked(artifact.read(path), path);
  const fileAt = (name: string) => posix.join(path, name);
  if (!artifact.files.has(fileAt('Chart.yaml')))
    throw new UserError(`the chart ${fileAt('Chart.yaml')} ${NOT_IN_ARTIFACT}`);
  const ignored = ignore({ ignorecase: false }).add('templates/.?*');
  if (artifact.files.has(fileAt('.helmignore'))) ignored.add(artifact.text(fileAt('.helmignore')));
  const names = artifact.filesBelow(path).map((file) => posix.relative(path, file));
  const kept = names.filter((name) => name !== '.helmignore' && !ignored.ignores(name));
  return new Map(kept.map((name) => [name, artifact.read(fileAt(name))]));
}

export function unpacked(archive: Buffer, name: string): Promise<ChartFiles> {
  return chartFilesOfArchive(archive).catch((error) => {
    throw new UserError(`${name} is no chart archive`, { cause: error });
  });
}

export async function withDependencies(
  artifact: Artifact,
  path: string,
  fetchChart: FetchChart,
  trail: string[] = [],
): Promise<ChartFiles> {
  if (trail.includes(path)) throw new UserError(`these charts depend on each other: ${[...trail, path].join(' > ')}`);
  const files = await chartAt(artifact, path);
  const [wanted = []] = ['Chart.lock', 'Chart.yaml', 'requirements.lock', 'requirements.yaml']
    .map((name) => listAt(documentIn(files, name, path), 'dependencies'))
    .filter((list) => list.length > 0);
  const present = new Set(
    [...files.keys()].map((file) =>
      /^charts\/[^/]+\/Chart\.yaml$/.test(file)
        ? documentIn(files, file, path).name
        : /^charts\/([^/]+?)-v?\d+\.\d+\.\d[^/]*\.tgz$/.exec(file)?.[1],
    ),
  );
  const fetched = wanted.map(async (dependency) => {
    const [name = '', repository = '', range = '*'] = ['name', 'repository', 'version'].map((key) =>
      objectAt(dependency)[key]?.toString(),
    );
    if (present.has(name)) return;
    present.add(name);
    const chart = /^(file:|$)/.test(repository)
      ? withDependencies(
          artifact,
          pathFrom(path, repository.replace(/^file:\/\//, '') || `charts/${name}`),
          fetchChart,
          [...trail, path],
        )
      : fetchChart(repository, name, range);
    for (const [file, content] of await chart) files.set(`charts/${name}/${file}`, content);
  });
  await Promise.all(fetched);
  return files;
}

/** Whether a record was made from other chart files. Records hold no subcharts, so these are not compared. */
export function differsFromRecord(files: ChartFiles, record: JsonObject): boolean {
  const chart = objectAt(record, 'chart');
  const stored = [...listAt(chart, 'templates'), ...listAt(chart, 'files')];
  const names = new Set(stored.map((file) => stringAt(file, 'name')));
  const textOf = (bytes?: Buffer) => bytes?.toString().replace(/^\ufeff|\r(?=\n)/g, '');
  const isEdited = (file: Json) =>
    textOf(files.get(stringAt(file, 'name') ?? '')) !== textOf(Buffer.from(stringAt(file, 'data') ?? '', 'base64'));
  // With subcharts, a record's values hold theirs too.
  const hasSubcharts = listAt(chart, 'metadata', 'dependencies').length > 0;
  return (
    stored.some((file) => stringAt(file, 'name') !== '.helmignore' && isEdited(file)) ||
    [...files.keys()].some((name) => /^(templates|crds)\//.test(name) && !names.has(name)) ||
    String(documentIn(files, 'Chart.yaml').appVersion ?? '') !== (stringAt(chart, 'metadata', 'appVersion') ?? '') ||
    !(hasSubcharts ? isPartOf : jsonEqual)(documentIn(files, 'values.yaml'), objectAt(chart, 'values'))
  );
}

function isPartOf(part: Json | undefined, whole: Json | undefined): boolean {
  if (part === null || jsonEqual(part, whole)) return true;
  const isMap = objectAt(part) === part;
  return isMap && Object.entries(objectAt(part)).every(([key, item]) => isPartOf(item, objectAt(whole)[key]));
}
