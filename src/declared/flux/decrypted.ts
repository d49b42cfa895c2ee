// Which live values Flux has decrypted. Nothing in the cluster tells them from others, so the commit that it applied is
// built again: the checkout may have dropped, moved or decrypted the file since.
import { unless } from '../../cluster/api-error.ts';
import { managersOf } from '../../compare/managed-fields.ts';
import { leavesOfValues, NAMES_A_BUILD, type ValueLeaf } from '../../compare/secret-paths.ts';
import { once, unique } from '../../core/collections.ts';
import { isUserError } from '../../core/errors.ts';
import { type Json, stringAt } from '../../core/json.ts';
import { holdsCopyOfObject, identityOf, type KubeObject } from '../../manifest/object.ts';
import { APPLIER } from '../../release/flux.ts';
import { CIPHERTEXT_START, holdsCiphertext, textsOppositeCiphertext } from '../../secrets/ciphertext.ts';
import { isSwitch } from '../../secrets/values.ts';
import type { Artifact } from './artifact.ts';
import { variablesOf } from './build.ts';
import type { KustomizationFiles } from './kustomization-files.ts';
import type { WalkContext } from './kustomizations.ts';
import { commitIn, inventoryOf, type LiveFlux } from './live.ts';
import type { Merge } from './merge.ts';
import { keyOfObject, type ObjectLookup, referenceIn, specOf } from './objects.ts';

/** Teaches the masker those values, and fills in `merge.decrypted`. It must run before anything is previewed. */
export async function learnDecrypted(context: WalkContext, merge: Merge): Promise<void> {
  const { live, masker } = context;
  function learn(object: KubeObject, texts: string[]): void {
    for (const text of texts) masker.learnWhole(text);
    merge.decrypted.set(identityOf(object), [...(merge.decrypted.get(identityOf(object)) ?? []), ...texts]);
  }
  async function learnOpposite(built: KubeObject[], applier: KubeObject): Promise<void> {
    const encrypted = built.filter((object) => holdsCiphertext(settingsOf(object)));
    const found = await live.counterpartsOf(encrypted, applier);
    for (const [index, object] of encrypted.entries())
      learn(object, textsOppositeCiphertext(settingsOf(object), found[index]?.live));
  }
  const outcomes = [...merge.outcomes.values()];
  const explained = once(() =>
    linesIn([
      ...outcomes.flatMap(({ objects }) => [...(objects?.values() ?? [])]),
      ...live
        .ofKind('Kustomization')
        .flatMap((each) => [...(inventoryOf(each)?.values() ?? [])].map(({ name }) => name)),
    ]),
  );
  await Promise.all([
    ...outcomes.map(({ objects, kustomization }) => learnOpposite([...(objects?.values() ?? [])], kustomization)),
    ...live.ofKind('Kustomization').map(async (applier) => {
      const state = merge.outcomes.get(keyOfObject(applier))?.state;
      if (!specOf(applier).decryption || specOf(applier).kubeConfig || state === 'elsewhere') return;
      const { built, isComplete } = await appliedBuilds(context, applier);
      await learnOpposite(built, applier);
      // The objects of a build that failed are not previewed.
      if (isComplete || state === 'unchanged' || state === 'failed') return;
      const listed = [...(inventoryOf(applier)?.values() ?? [])]
        .filter(({ kind }) => kind !== 'Secret' && kind !== 'CustomResourceDefinition')
        .map(({ name, namespace, ...kind }) => ({ ...kind, metadata: { name, namespace } }));
      for (const found of await live.counterpartsOf(listed, applier))
        if (found.live) learn(found.live, possiblyDecrypted(found.live, explained()));
    }),
  ]);
}

/** A Secret's data is masked as such. */
function settingsOf({ sops: _sops, ...fields }: KubeObject): KubeObject {
  return (fields.kind === 'Secret' ? { ...fields, data: undefined, stringData: undefined } : fields) as KubeObject;
}

/** What a Kustomization built from its last commits. One whose apply failed may have written some of its objects. */
async function appliedBuilds(context: WalkContext, applier: KubeObject) {
  const [origin, applied, attempted] = ['AppliedOrigin', 'Applied', 'Attempted'].map((which) =>
    commitIn(stringAt(applier, 'status', `last${which}Revision`)),
  );
  const commits = unique(
    [origin ?? applied, attempted === applied ? undefined : attempted].flatMap((each) => each ?? []),
  );
  const builds = await Promise.all(commits.map((commit) => unless(isUserError, buildAt(context, applier, commit))));
  return { built: builds.flatMap((objects) => objects ?? []), isComplete: builds.length > 0 && builds.every(Boolean) };
}

/** `undefined` where Git lacks the commit. Empty where only Secrets are encrypted, which spares running kustomize. */
async function buildAt({ live, sources, builder, masker }: WalkContext, applier: KubeObject, commit: string) {
  const lookup = lookupAside(live);
  const reference = referenceIn(applier, specOf(applier).sourceRef);
  const artifact = await (await sources.asOf(commit)).artifactOf(reference, lookup, live.ofKind('ArtifactGenerator'));
  if (!artifact) return undefined;
  const files = builder.filesOf(artifact, applier);
  if (!files.read.every((file) => artifact.files.get(file)?.checkout.revision === commit)) return undefined;
  if (!encryptsSettings(artifact, files)) return [];
  const { objects, secrets } = await builder.build(artifact, applier, await variablesOf(applier, lookup));
  for (const secret of secrets) masker.learnWhole(secret);
  return objects;
}

/** Unlike `live.lookup`, this does not make an object count as an input of the plan. */
function lookupAside(live: LiveFlux): ObjectLookup {
  return ({ kind, ...metadata }) =>
    kind === 'Secret' || kind === 'ConfigMap'
      ? live.counterpartOf({ apiVersion: 'v1', kind, metadata })
      : live.lookup({ kind, ...metadata });
}

/** Whether a ciphertext may end up elsewhere than in a Secret. */
function encryptsSettings(artifact: Artifact, { read, resources, files }: KustomizationFiles): boolean {
  const mayMoveValues = once(() =>
    [...files].some(
      ([path, text]) => path.endsWith('kustomization.yaml') && /"(configMapGenerator|replacements)"/.test(String(text)),
    ),
  );
  return read
    .filter((file) => artifact.read(file).includes(CIPHERTEXT_START))
    .some((file) => {
      const text = artifact.read(file).toString();
      const kinds = [...text.matchAll(/(?:^kind|"kind"): *["']?(\w+)/gm)].map(([, kind]) => kind);
      if (kinds.length > 0) return kinds.some((kind) => kind !== 'Secret');
      return resources.includes(file) || /\bkind\b/.test(text) || mayMoveValues();
    });
}

const linesOf = ({ text }: ValueLeaf) => text.split('\n').map((line) => line.trim());
const linesIn = (values: Json[]) => new Set(leavesOfValues(values).flatMap(linesOf));

const SMALL_AMOUNT = /^\d{1,3}(\.\d+)?([a-zA-Z%]{1,2})?$|^(\d+[hms])+$/;

/**
 * Without the applied commit, any value that Flux wrote and that the checkout no longer has may have been encrypted.
 * Versions, switches and small amounts stay readable, since most merges are about them.
 */
export function possiblyDecrypted(live: KubeObject, explained: Set<string>): string[] {
  const { apiVersion: _version, kind: _kind, status: _status, metadata, ...content } = live;
  const annotations = Object.entries(metadata.annotations ?? {}).filter(([key]) => !holdsCopyOfObject(key));
  const isFromFlux = ({ path }: ValueLeaf) =>
    !metadata.managedFields?.length || managersOf(live, path).some(({ manager }) => manager === APPLIER);
  const isUnexplained = (line: string) => !explained.has(line) && !isSwitch(line) && !SMALL_AMOUNT.test(line);
  return leavesOfValues({ ...content, metadata: { annotations: Object.fromEntries(annotations) } })
    .filter((leaf) => !NAMES_A_BUILD.test(String(leaf.path.at(-1))) && linesOf(leaf).some(isUnexplained))
    .filter(isFromFlux)
    .flatMap((leaf) => linesOf(leaf).filter(isUnexplained));
}
