// What Flux did and what `plan` foretold, in one shape; and the state of the cluster, to be put back without Flux.
import { findChanges } from '../../../src/compare/changes.ts';
import { indexBy } from '../../../src/core/collections.ts';
import { formatPath } from '../../../src/manifest/field-path.ts';
import { claimedBy } from '../../../src/manifest/marks.ts';
import { APIS } from './objects.ts';

const KINDS = [
  ...['ConfigMap', 'Secret', 'PersistentVolumeClaim'].map((kind) => ({ apiVersion: 'v1', kind })),
  ...Object.entries(APIS).map(([kind, apiVersion]) => ({ apiVersion, kind })),
];
const CRD = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' };
const MARKS = /managed-by|meta\.helm\.sh|helm\.toolkit\.fluxcd\.io/;

/** In the scene's namespace and in its twin. */
export async function stateOf(scene) {
  const lists = KINDS.flatMap((kind) =>
    [scene.namespace, `${scene.namespace}-b`].map(async (namespace) =>
      scene.cluster.list(await scene.resource(kind), namespace),
    ),
  );
  const crd = await scene.get({ ...CRD, metadata: { name: `permits.${scene.namespace}.test` } });
  const objects = [...(await Promise.all(lists)).flat(), ...(crd ? [crd] : [])];
  return objects.filter(({ metadata }) => metadata.name !== 'kube-root-ca.crt' && !metadata.deletionTimestamp);
}

const labelOf = ({ kind, namespace = '', name }) => `${kind}/${namespace}/${name}`;

export function observedOutcome(before, after) {
  const releasesIn = (state) => {
    const records = state.filter(({ metadata }) => metadata.labels?.owner === 'helm');
    return Map.groupBy(records, ({ metadata }) => metadata.labels.name);
  };
  const [earlier, later] = [before, after].map(releasesIn);
  const releaseOf = (state, name) =>
    state.find((each) => each.kind === 'HelmRelease' && each.metadata.name === name)?.status.history?.[0].name;
  const actions = {};
  for (const name of earlier.keys()) if (!later.has(name)) actions[name] = 'uninstall';
  for (const [name, records] of later) {
    const known = records.filter(({ metadata }) => earlier.get(name)?.some((old) => old.metadata.uid === metadata.uid));
    const owner = after.find((each) => each.kind === 'HelmRelease' && each.status.history?.[0].name === name);
    const predecessor = releaseOf(before, owner?.metadata.name);
    if (known.length < records.length)
      actions[name] =
        known.length > 0 && (predecessor ?? name) === name ? 'upgrade' : predecessor ? 'reinstall' : 'install';
    if (actions[name] === 'reinstall' && predecessor !== name) delete actions[predecessor];
  }

  const [from, to] = [before, after].map((state) =>
    indexBy(state, ({ kind, metadata }) => labelOf({ kind, ...metadata })),
  );
  const objects = {};
  for (const label of new Set([...from.keys(), ...to.keys()])) {
    const [old, now] = [from.get(label), to.get(label)];
    if (label.startsWith('HelmChart/')) continue;
    const isOfRelease = [old, now].some((object) => object?.metadata.labels?.['helm.toolkit.fluxcd.io/name']);
    const isLost = old && old.metadata.uid !== now?.metadata.uid;
    if (!isOfRelease && isLost && (old.kind === 'PersistentVolumeClaim' || claimedBy(old))) objects[label] = 'deleted';
    if (!isOfRelease) continue;
    const changes = old && now && findChanges(old, now, 'neither').map(({ path, to = null }) => [formatPath(path), to]);
    const fields = changes?.filter(([path]) => !MARKS.test(path));
    if (!now) objects[label] = 'deleted';
    else if (old?.metadata.uid !== now.metadata.uid) objects[label] = { created: now.data ?? {} };
    else if (fields.length > 0) objects[label] = Object.fromEntries(fields);
  }
  return { actions, objects };
}

export function foretoldOutcome({ releases, attention }) {
  const acting = releases.filter(({ action }) => action !== 'none');
  const objects = Object.fromEntries(attention.map(({ object }) => [labelOf(object), 'deleted']));
  for (const { upgrade, objects: drift } of acting) {
    const crds = upgrade?.appliesCrds ? upgrade.crds : [];
    for (const { status, content, differences, ...ref } of [...(upgrade?.objects ?? []), ...crds]) {
      const reverted = drift.find((object) => labelOf(object) === labelOf(ref))?.differences ?? [];
      const fields = [
        ...reverted.filter(({ onUpgrade }) => onUpgrade === 'revert').map(({ path, from = null }) => [path, from]),
        ...differences.map(({ path, to = null }) => [path, to]),
      ].filter(([path]) => !MARKS.test(path));
      if (status === 'missing') objects[labelOf(ref)] ??= 'deleted';
      else if (status === 'extra') objects[labelOf(ref)] = { created: content.data ?? {} };
      else if (fields.length > 0) objects[labelOf(ref)] = Object.fromEntries(fields);
    }
  }
  return { actions: Object.fromEntries(acting.map(({ name, action }) => [name, action])), objects };
}

/** Without what the server gives anew. A generation starts again at 1, and the status is made to fit that. */
export function forRecording({ metadata, status, ...rest }) {
  const { name, namespace, labels, annotations, managedFields, generation } = metadata;
  const isFluxs = rest.kind in APIS;
  const observedGeneration = status?.observedGeneration === generation ? 1 : 0;
  const writesSpec = ({ subresource, fieldsV1 }) => !subresource && (!isFluxs || fieldsV1['f:spec']);
  return {
    ...rest,
    metadata: { name, namespace, labels, annotations, managedFields: managedFields.filter(writesSpec) },
    status: isFluxs ? { ...status, observedGeneration } : undefined,
  };
}

export async function putBack(scene, objects) {
  async function put(object) {
    await scene.create(object);
    const metadata = { managedFields: object.metadata.managedFields };
    await scene.cluster.patch(await scene.resource(object), object, { metadata });
  }
  // As in a real cluster, a Kustomization is written after all that it applies.
  const turnOf = ({ kind, metadata }) => (kind !== 'Kustomization' ? 0 : metadata.name === 'root' ? 2 : 1);
  for (const turn of [0, 1, 2]) await Promise.all(objects.filter((object) => turnOf(object) === turn).map(put));
}
