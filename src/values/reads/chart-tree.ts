// A chart and its subcharts, each with the place where its values lie.
import { groupBy } from '../../core/collections.ts';
import { ifPossible } from '../../core/errors.ts';
import { type Json, type JsonObject, listAt, objectAt, stringAt } from '../../core/json.ts';
import type { ChartFiles } from '../../helm/chart-files.ts';
import { parseYaml } from '../../manifest/yaml/documents.ts';
import { assigned, mergedValues, type ValuePath } from '../assignments.ts';

export interface ChartNode {
  /** A subchart's alias, where it has one. */
  name: string;
  /** What the names of its templates begin with, such as `shop/charts/redis`. */
  fullPath: string;
  /** Where its values lie among the top chart's. */
  scope: ValuePath;
  /** The chart's own files, without those of its subcharts. */
  files: ChartFiles;
  dependencies: Json[];
  /** All subcharts, whether enabled or not. */
  subcharts: ChartNode[];
}

const IN_SUBCHART = /^charts\/[^/]+\//;

const yamlIn = (files: ChartFiles, name: string) =>
  objectAt(ifPossible(() => parseYaml(files.get(name)?.toString() ?? '', name)));

export function chartTree(files: ChartFiles): ChartNode {
  const name = nameOfChart(files);
  return nodeOf(files, { name, fullPath: name, scope: [] });
}

const nameOfChart = (files: ChartFiles) => stringAt(yamlIn(files, 'Chart.yaml'), 'name') ?? '';

function nodeOf(all: ChartFiles, place: Pick<ChartNode, 'name' | 'fullPath' | 'scope'>): ChartNode {
  const folders = groupBy(all, ([path]) => IN_SUBCHART.exec(path)?.[0] ?? '');
  const files = new Map(folders.get(''));
  folders.delete('');
  const dependencies = ['Chart.yaml', 'requirements.yaml'].flatMap((name) =>
    listAt(yamlIn(files, name), 'dependencies'),
  );
  const subcharts = [...folders].flatMap(([folder, entries]) => {
    const inner = new Map(entries.map(([path, content]) => [path.slice(folder.length), content]));
    const own = nameOfChart(inner);
    const declared = dependencies.filter((dependency) => stringAt(dependency, 'name') === own);
    const names = declared.length > 0 ? declared.map((dependency) => stringAt(dependency, 'alias') || own) : [own];
    return names
      .filter(Boolean)
      .map((name) =>
        nodeOf(inner, { name, fullPath: `${place.fullPath}/charts/${name}`, scope: [...place.scope, name] }),
      );
  });
  return { ...place, files, dependencies, subcharts };
}

/** The top chart first. */
export function chartsIn(node: ChartNode): ChartNode[] {
  return [node, ...node.subcharts.flatMap(chartsIn)];
}

export const isLibrary = ({ files }: ChartNode) => yamlIn(files, 'Chart.yaml').type === 'library';

/** The names of the dependencies in Chart.lock. */
export function lockedSubcharts({ files }: ChartNode): string[] {
  return listAt(yamlIn(files, 'Chart.lock'), 'dependencies').flatMap(
    (dependency) => stringAt(dependency, 'name') ?? [],
  );
}

/** The chart's default values, with those of its subcharts. */
export function defaultsOf({ files, subcharts }: ChartNode): JsonObject {
  const below = subcharts.map((subchart) => ({ path: [subchart.name], value: defaultsOf(subchart) }));
  return mergedValues(assigned({}, below), yamlIn(files, 'values.yaml'));
}
