// A stand-in for Helm 3 on a MemoryCluster. A chart is a list of objects, and a hook's task succeeds at once.
import { versionBehaves } from '../../src/helm/versions.ts';
import { withMarks } from '../../src/manifest/marks.ts';
import { identityOf } from '../../src/manifest/object.ts';
import { parseManifest } from '../../src/manifest/parse.ts';
import { survivesPruning } from '../../src/manifest/resource-policy.ts';
import { patched } from '../../src/preview/prediction/client-side-patch.ts';
import { encodeHelm3Record, readHelm3Json, revisionFromHelm3Json } from '../../src/release/helm3-codec.ts';
import { HOME, placed } from './memory-cluster.ts';

const listIn = ({ metadata }, key) => metadata.annotations?.[key]?.split(',') ?? [];
const isHook = (object) => listIn(object, 'helm.sh/hook').length > 0;
const objectsIn = (manifest) => parseManifest(manifest, 'the manifest', { storedByHelm: true }).map(placed);

/** The JSON of a record. */
export function revisionOf(chart, { name = 'app', version = 1, status = 'deployed' } = {}) {
  const hooks = chart.filter(isHook).map((object) => ({
    name: object.metadata.name,
    kind: object.kind,
    manifest: JSON.stringify(object),
    events: listIn(object, 'helm.sh/hook'),
    delete_policies: listIn(object, 'helm.sh/hook-delete-policy'),
  }));
  return {
    name,
    namespace: HOME,
    version,
    info: { status, last_deployed: new Date().toISOString() },
    chart: { metadata: { apiVersion: 'v2', name: 'app', version: '1.0.0' } },
    manifest: chart.flatMap((object) => (isHook(object) ? [] : `---\n${JSON.stringify(object)}\n`)).join(''),
    hooks,
  };
}

export class MemoryHelm {
  constructor(cluster) {
    this.cluster = cluster;
  }

  version = async () => 'v3.19.0';
  major = async () => 3;
  behaves = async (behaviour) => versionBehaves('3.19.0', behaviour);
  checkFlags = async () => {};

  async render({ name }, { objects }) {
    const json = revisionOf(objects, { name, version: this.history(name).length + 1 });
    return { ...revisionFromHelm3Json(json), json };
  }

  async upgrade(release, chart) {
    const rendered = await this.render(release, chart);
    this.deploy(rendered.json, rendered.revision > 1 ? 'upgrade' : 'install');
    return rendered;
  }

  async rollback({ name }, revision) {
    const history = this.history(name);
    this.deploy({ ...history[revision - 1], version: history.length + 1, info: { status: 'deployed' } }, 'rollback');
  }

  /** Stores the record, and writes nothing else. */
  record(json) {
    this.cluster.put(encodeHelm3Record(json, 'Secret'));
  }

  history(name) {
    return [...this.cluster.objects.values()]
      .filter(({ metadata: { labels } }) => labels?.owner === 'helm' && labels.name === name)
      .map(readHelm3Json)
      .sort((a, b) => a.version - b.version);
  }

  deploy(json, operation) {
    const { cluster } = this;
    const earlier = this.history(json.name).findLast(({ info }) => info.status === 'deployed');
    const recorded = new Map(objectsIn(earlier?.manifest ?? '').map((object) => [identityOf(object), object]));
    this.runHooks(json, `pre-${operation}`);
    for (const object of objectsIn(json.manifest)) {
      const [live, next] = [cluster.get(object), withMarks(object, json)];
      cluster.put(live ? patched({ next, recorded: recorded.get(identityOf(object)), live }) : next);
      recorded.delete(identityOf(object));
    }
    for (const object of recorded.values()) if (!survivesPruning(cluster.get(object) ?? object)) cluster.delete(object);
    this.runHooks(json, `post-${operation}`);
    if (earlier) this.record({ ...earlier, info: { ...earlier.info, status: 'superseded' } });
    this.record(json);
  }

  runHooks({ hooks }, event) {
    for (const object of hooks.flatMap(({ events, manifest }) => (events.includes(event) ? objectsIn(manifest) : []))) {
      this.cluster.delete(object);
      this.cluster.put(object);
    }
  }
}
