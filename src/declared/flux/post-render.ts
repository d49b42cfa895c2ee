// What helm-controller does to a render before Helm applies it.
import { indexBy } from '../../core/collections.ts';
import { isUserError } from '../../core/errors.ts';
import { type JsonObject, listAt, objectAt, own, stringifyJson } from '../../core/json.ts';
import { printable } from '../../core/text.ts';
import type { Rendered } from '../../helm/helm.ts';
import { identityOf, type KubeObject } from '../../manifest/object.ts';
import { parseManifest } from '../../manifest/parse.ts';
import { originLabels } from '../../release/flux.ts';
import type { Hook } from '../../release/model.ts';
import { parseContents } from '../../release/revision.ts';
import type { Masker } from '../../secrets/masker.ts';
import { withMetadata } from './build.ts';
import type { FluxBehaviour } from './controllers.ts';
import { kustomize } from './kustomize.ts';
import { referenceTo, specOf } from './objects.ts';
import { UndeployableError } from './undeployable.ts';

// Tells which hook an object came from, whatever a patch does to its name.
const HOOK_NUMBER = 'tillerless.invalid/hook';

const withOrigin = (object: KubeObject, helmRelease: KubeObject) =>
  withMetadata(object, { labels: originLabels(referenceTo(helmRelease)) });

export async function postRendered(
  rendered: Rendered,
  helmRelease: KubeObject,
  { postRendersHooks }: FluxBehaviour,
  masker: Masker,
): Promise<Rendered> {
  const spec = specOf(helmRelease);
  const strategy = spec.postRenderStrategy ?? (postRendersHooks ? 'combined' : 'nohooks');
  const contents = parseContents(rendered);
  // An error of kustomize may quote an object.
  masker.learnObjects([...contents.objects, ...contents.hooks.map(({ object }) => object)]);
  const hooks = (strategy === 'nohooks' ? [] : contents.hooks).map(({ object }, index) =>
    withMetadata(object, { annotations: { [HOOK_NUMBER]: String(index) } }),
  );
  const streams = strategy === 'combined' ? [[...contents.objects, ...hooks]] : [contents.objects, hooks];
  const patched = await Promise.all(streams.map((objects) => throughPostRenderers(objects, spec, masker)));
  const [manifest, newHooks]: [KubeObject[], Hook[]] = [[], []];
  for (const object of patched.flat()) {
    const { [HOOK_NUMBER]: number, ...annotations } = object.metadata.annotations ?? {};
    const hook = contents.hooks[Number(number)]?.hook;
    const plain = hook ? { ...object, metadata: { ...object.metadata, annotations } } : object;
    const marked = withOrigin(withMetadata(plain, objectAt(spec, 'commonMetadata')), helmRelease);
    if (hook && annotations['helm.sh/hook'])
      newHooks.push({ ...hook, name: marked.metadata.name, manifest: asText([marked]) });
    else manifest.push(marked);
  }
  const text = asText(manifest);
  return {
    ...rendered,
    manifest: text,
    hooks: strategy === 'nohooks' ? rendered.hooks : newHooks,
    json: { ...rendered.json, manifest: text },
  };
}

const asText = (objects: KubeObject[]) =>
  objects.map((object) => `---\n${printable(stringifyJson(object))}\n`).join('');

/** Each post-renderer is a build of its own. */
async function throughPostRenderers(rendered: KubeObject[], spec: JsonObject, masker: Masker): Promise<KubeObject[]> {
  let objects = rendered;
  for (const [index, renderer] of listAt(spec, 'postRenderers').entries()) {
    if (!own(renderer, 'kustomize') || objects.length === 0) continue;
    // Only these fields, so that no patch can name a file.
    const patches = listAt(renderer, 'kustomize', 'patches').map((entry) => ({
      patch: own(entry, 'patch'),
      target: own(entry, 'target'),
    }));
    const kustomization = { resources: ['render.yaml'], patches, images: listAt(renderer, 'kustomize', 'images') };
    const files = new Map([
      ['kustomization.yaml', printable(stringifyJson(kustomization))],
      ['render.yaml', asText(objects)],
    ]);
    const output = await kustomize({ files, folder: '' }, masker).catch((error) => {
      throw isUserError(error) ? new UndeployableError(`post-renderer ${index + 1} fails: ${error.message}`) : error;
    });
    objects = parseManifest(output, `the output of post-renderer ${index + 1}`);
  }
  if (objects === rendered) return objects;
  // kustomize reorders objects, and Helm sorts them back into its install order.
  const places = indexBy(rendered.entries(), ([, object]) => identityOf(object));
  const placeOf = (object: KubeObject) => places.get(identityOf(object))?.[0] ?? rendered.length;
  return objects.sort((a, b) => placeOf(a) - placeOf(b));
}
