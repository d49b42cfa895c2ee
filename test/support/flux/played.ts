// Leaves in a cluster what Flux would have, for tests and benchmarks whose subject is not Flux's own behaviour.
import pLimit from 'p-limit';
import { cached } from '../../../src/core/collections.ts';
import { withMetadata } from '../../../src/declared/flux/build.ts';
import { withMarks } from '../../../src/manifest/marks.ts';
import { parseManifest } from '../../../src/manifest/parse.ts';
import { originLabels } from '../../../src/release/flux.ts';
import { encodeHelm3Record } from '../../../src/release/helm3-codec.ts';
import { fileWith, manifestOf } from '../lab.ts';
import { newCheckout } from './checkout.ts';
import { fluxObject, kustomization } from './objects.ts';

const few = pLimit(8);
const PLACEHOLDER = 'released-as';

/**
 * Commits `files` and plays the controllers, from a root Kustomization for `cluster/` on. An object in a file is applied
 * as it is, by the Kustomization whose path holds it. Every HelmRelease gets a release of the chart in `chart`.
 */
export async function playFlux(scene, { host }, files, chart) {
  const { namespace } = scene;
  const url = `http://${host}/git/${namespace}`;
  const checkout = newCheckout(url);
  checkout.write(files);
  const revision = `main@sha1:${checkout.commit()}`;
  await scene.create(fluxObject('GitRepository', 'checkout', { url, ref: { branch: 'main' } }));
  await scene.create(fluxObject('HelmRepository', 'charts', { url: `http://${host}` }));
  const [renders, namespaces] = [new Map(), new Map()];

  async function apply(object, by) {
    const labels = by && { 'kustomize.toolkit.fluxcd.io/name': by, 'kustomize.toolkit.fluxcd.io/namespace': namespace };
    const status = object.kind === 'Kustomization' ? await reconcile(object) : undefined;
    const create = () =>
      few(() => scene.create({ ...withMetadata(object, { labels }), status }, 'kustomize-controller'));
    // Two Kustomizations may have one Namespace.
    await (object.kind === 'Namespace' ? cached(namespaces, object.metadata.name, create) : create());
    if (object.kind === 'HelmRelease') await install(object);
  }

  async function reconcile({ metadata, spec }) {
    const objects = Object.entries(files)
      .filter(([path]) => `./${path}`.startsWith(`${spec.path}/`))
      .flatMap(([, content]) => [content].flat().filter((each) => each.metadata));
    await Promise.all(objects.map((object) => apply(object, metadata.name)));
    const entries = objects.map(({ apiVersion, kind, metadata }) => ({
      id: [kind === 'Namespace' ? '' : namespace, metadata.name, apiVersion.replace(/\/?v\d$/, ''), kind].join('_'),
      v: apiVersion.replace(/.*\//, ''),
    }));
    const ready = { type: 'Ready', status: 'True', lastTransitionTime: new Date().toISOString() };
    return { observedGeneration: 1, lastAppliedRevision: revision, inventory: { entries }, conditions: [ready] };
  }

  async function install({ metadata: { name }, spec }) {
    const values = JSON.stringify(spec.values);
    if (!renders.has(values))
      renders.set(
        values,
        scene.helm('install', PLACEHOLDER, chart, '--dry-run=server', '-o', 'json', '-f', fileWith(values)),
      );
    const record = JSON.parse((await renders.get(values)).replaceAll(PLACEHOLDER, name));
    const labels = originLabels({ name, namespace });
    const objects = parseManifest(record.manifest, name).map((object) => withMetadata(object, { labels }));
    Object.assign(record, { manifest: manifestOf(objects), info: { ...record.info, status: 'deployed' } });
    await few(async () => {
      for (const object of objects) {
        const sent = withMarks({ ...object, metadata: { ...object.metadata, namespace } }, { name, namespace });
        await scene.cluster.apply(await scene.resource(object), sent, { fieldManager: 'helm-controller' });
      }
      await scene.create(encodeHelm3Record(record, 'Secret'), 'helm-controller');
    });
  }

  await apply(kustomization('root', './cluster'));
  return checkout;
}
