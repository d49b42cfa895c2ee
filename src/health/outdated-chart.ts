// Mapping a removed API mends the record's manifest. The chart that rendered it may render that API again.
import { isServed, locate } from '../cluster/live-objects.ts';
import { isHelmManager } from '../compare/managed-fields.ts';
import { groupBy, unique } from '../core/collections.ts';
import { ifPossible } from '../core/errors.ts';
import { parseJson, stringAt, stringifyJson } from '../core/json.ts';
import { releaseLabel } from '../manifest/marks.ts';
import type { KindRef, KubeObject } from '../manifest/object.ts';
import { nameOf } from '../manifest/object.ts';
import { removalOf } from '../manifest/removed-apis.ts';
import type { StoredRevision } from '../release/history.ts';
import type { ApiMapping } from '../release/map-apis.ts';
import { templateFilesOf, templatePathOf, withHelpers } from '../release/templates.ts';
import type { HealthFinding, Inspected, ReleaseScope } from './model.ts';

const MARK = /^# (?:Mapped from|No longer served): (\{.*\})$/gm;
const CHECKS_THE_CLUSTER = /capabilit|semverCompare|kubeVersion/i;

/** Comments for the end of a mapped manifest. A record has no subchart's templates to tell what was there before. */
export function mappingComments(mappings: ApiMapping[]): string {
  return mappings
    .filter(({ to }) => to)
    .map(({ object: { apiVersion, kind, name } }) => stringifyJson({ apiVersion, kind, metadata: { name } }))
    .map((original) => `\n---\n# Mapped from: ${original}\n`)
    .join('');
}

const asObject = ({ apiVersion, kind }: KindRef, name = ''): KubeObject => ({ apiVersion, kind, metadata: { name } });

function markedIn(manifest: string): KubeObject[] {
  return [...manifest.matchAll(MARK)].flatMap(([, text = '']) => {
    const marked = ifPossible(() => parseJson(text));
    const [apiVersion, kind] = [stringAt(marked, 'apiVersion'), stringAt(marked, 'kind')];
    return apiVersion && kind ? asObject({ apiVersion, kind }, stringAt(marked, 'metadata', 'name')) : [];
  });
}

/** The APIs that a template spells out. */
function literalApisIn(template: string): KindRef[] {
  return template.split(/^---/m).flatMap((text) => {
    const valuesOf = (field: string) =>
      [...text.matchAll(new RegExp(`^${field}: *["']?([\\w./-]+)["']?\\s*(#.*)?$`, 'gm'))].map(
        ([, value = '']) => value,
      );
    return valuesOf('kind').flatMap((kind) => valuesOf('apiVersion').map((apiVersion) => ({ apiVersion, kind })));
  });
}

/** Such a manifest is what its chart rendered, which spares unpacking the templates. */
const isAsRendered = ({ record, revision }: StoredRevision) =>
  /^(Install|Upgrade) complete$/.test(revision.description) &&
  (record.object.metadata.managedFields ?? []).every(({ manager = '' }) => isHelmManager(manager));

/** The objects as the chart rendered them before they were mapped, unless it asks the cluster which API to use. */
function renderedAgain(current: StoredRevision): { object: KubeObject; isSure: boolean }[] {
  const { manifest } = current.revision;
  const marked = markedIn(manifest);
  if (marked.length === 0 && isAsRendered(current)) return [];
  const files = templateFilesOf(current);
  const templateAt = withHelpers(files);
  const literals = new Map([...files.keys()].map((path) => [path, literalApisIn(templateAt(path))]));
  const spells = (path: string, { apiVersion, kind }: KindRef) =>
    literals.get(path)?.some((api) => api.apiVersion === apiVersion && api.kind === kind) === true;
  const removed = [...literals.values()].flat().filter(removalOf);
  const suspects = current.objects.flatMap(({ apiVersion, kind, metadata }) =>
    removed
      .filter((api) => api.kind === kind && api.apiVersion !== apiVersion)
      .map((api) => asObject(api, metadata.name)),
  );
  const keyOf = ({ kind, metadata }: KubeObject) => `${kind}/${metadata.name}`;
  const recorded = groupBy(current.objects, keyOf);
  return [...marked, ...suspects].flatMap((object) => {
    const mapped = recorded.get(keyOf(object))?.[0];
    const paths = mapped
      ? [templatePathOf(mapped, [manifest]) ?? '']
      : [...files.keys()].filter((path) => spells(path, object));
    const unchecked = paths.filter((path) => !CHECKS_THE_CLUSTER.test(templateAt(path)));
    if (paths.length > 0 && unchecked.length === 0) return [];
    const isSure = unchecked.some((path) => spells(path, object) && !(mapped && spells(path, mapped)));
    return isSure || marked.includes(object) ? { object, isSure } : [];
  });
}

export async function checkOutdatedChart(
  { snapshot, justMapped }: ReleaseScope,
  { current }: Inspected,
): Promise<HealthFinding[]> {
  if (current.record.storage !== 'helm3') return [];
  const { release, revision, record } = current;
  const rendered = renderedAgain(current);
  const located = await locate(
    snapshot.cluster,
    rendered.map(({ object }) => object),
    release.namespace,
  );
  const unserved = rendered.filter((_, index) => located[index] && !located[index].error && !isServed(located[index]));
  if (unserved.length === 0) return [];
  const sure = unserved.filter(({ isSure }) => isSure);
  const apis = unique((sure.length > 0 ? sure : unserved).map(({ object }) => `${object.apiVersion} ${object.kind}`));
  const verb = sure.length > 0 ? 'still renders' : 'may still render';
  return [
    {
      id: 'release-chart-outdated',
      severity: sure.length > 0 && !justMapped?.has(releaseLabel(release)) ? 'warning' : 'info',
      breaks: 'upgrade',
      object: nameOf(record.object),
      message: `the record of ${releaseLabel(release)} is mapped, but its chart ${revision.chart} ${verb} APIs that this cluster does not serve, and an upgrade that has them fails: ${apis.join(', ')}`,
      remedy: `Upgrade to a chart that does not use them. To try one, run diff ${release.name} CHART -n ${release.namespace}`,
    },
  ];
}
