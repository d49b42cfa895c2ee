// What Flux took from Secrets: a HelmRelease's `valuesFrom`, and the `substituteFrom` of the Kustomizations above it.
// Nothing in a record or an object tells these from other values, so whatever shows one asks here first.
import { unless } from '../cluster/api-error.ts';
import { CONFIG_MAPS, SECRETS } from '../cluster/resource.ts';
import {
  isPlainlySetting,
  learnSecretValues,
  leavesFromSecrets,
  leavesOfValues,
  NAMES_A_BUILD,
  type ValueLeaf,
} from '../compare/secret-paths.ts';
import { cached, indexBy, unique } from '../core/collections.ts';
import { ifPossible, isUserError, orUserError } from '../core/errors.ts';
import { type Json, type JsonObject, listAt, objectAt, stringAt } from '../core/json.ts';
import { assignInto } from '../helm/set-syntax.ts';
import { type FieldPath, valueAt } from '../manifest/field-path.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { parseDocuments } from '../manifest/yaml/documents.ts';
import { isDeployedByFlux } from '../release/deployers.ts';
import { entriesOf, KUSTOMIZATION, kustomizationOf, originOf } from '../release/flux.ts';
import { findHelmRelease } from '../release/flux-helm-releases.ts';
import type { Revision } from '../release/model.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { looksLikeSetting } from '../secrets/values.ts';
import { filledInSecrets } from './filled-variables.ts';

/** For revisions of one release. Gives the paths of their secret values, and reads nothing where none is Flux's. */
export async function learnFluxSecrets(snapshot: Snapshot, revisions: (Revision | undefined)[]): Promise<FieldPath[]> {
  const given = revisions.flatMap((revision) => revision ?? []);
  const ofFlux = given.findLast(isDeployedByFlux);
  const origin = ofFlux && originOf(snapshot.contentsOf(ofFlux).objects);
  const recorded = given.map(({ values }) => values);
  return origin ? readerOf(snapshot).learnValues(origin, recorded) : [];
}

/** Learns the secrets behind live objects that no record lists. */
export async function learnFluxSecretsIn(snapshot: Snapshot, objects: KubeObject[]): Promise<void> {
  const reader = readerOf(snapshot);
  await Promise.all(
    objects.flatMap((live) => {
      const origin = originOf([live]);
      return [reader.learnVariables(live), origin && reader.learnValues(origin, [])];
    }),
  );
}

/** Learns what Flux filled in for the secret variables of a manifest, whatever their values are by now. */
export function learnFilledInSecrets(snapshot: Snapshot, written: KubeObject, live: KubeObject): Promise<void> {
  return readerOf(snapshot).learnFilledIn(written, live);
}

/** For what Flux says of a HelmRelease, which may quote its values. */
export function learnSecretsOfHelmRelease(snapshot: Snapshot, helmRelease: KubeObject): Promise<FieldPath[]> {
  return readerOf(snapshot).learnValuesOf(helmRelease, []);
}

const readers = new WeakMap<Snapshot, SecretReader>();

function readerOf(snapshot: Snapshot): SecretReader {
  const reader = readers.get(snapshot) ?? new SecretReader(snapshot);
  readers.set(snapshot, reader);
  return reader;
}

class SecretReader {
  private readonly snapshot: Snapshot;
  private readonly sources = new Map<string, Promise<KubeObject | undefined>>();
  private readonly kustomizations = new Map<string, Promise<Map<string, KubeObject>>>();
  private readonly variables = new Map<KubeObject, Promise<string[]>>();
  /** A Kustomization, or a Secret with its variables, could not be read. */
  private hasUnknownVariables = false;

  constructor(snapshot: Snapshot) {
    this.snapshot = snapshot;
  }

  async learnValues(origin: ReleaseName, recorded: JsonObject[]): Promise<FieldPath[]> {
    const helmRelease = await unless(isUserError, findHelmRelease(this.snapshot, origin));
    return helmRelease
      ? this.learnValuesOf(helmRelease, recorded)
      : learnSecretValues(this.snapshot.masker, possibleSecretsIn(recorded), recorded);
  }

  async learnValuesOf(helmRelease: KubeObject, recorded: JsonObject[]): Promise<FieldPath[]> {
    const entries = listAt(helmRelease, 'spec', 'valuesFrom');
    const sources = await Promise.all(entries.map((entry) => this.source(helmRelease, entry)));
    const holders = [helmRelease, ...sources.flatMap((source) => source ?? [])];
    const variables = unique((await Promise.all(holders.map((holder) => this.learnVariables(holder)))).flat());
    const parts = entries.map((entry, index) => valuesIn(entry, sources[index]));
    const fromSecrets = parts.filter((_, index) => isOfSecret(entries[index]));
    const plain = [objectAt(helmRelease, 'spec', 'values'), ...parts.filter((part) => !fromSecrets.includes(part))];
    // A Secret that cannot be read, or has lost a key, may have given whatever nothing else gives.
    const isUnexplained = ({ path }: ValueLeaf) => plain.every((values) => valueAt(values, path) === undefined);
    const isAnyUnread = entries.some((entry, index) => isOfSecret(entry) && !sources[index]);
    const leaves = [
      ...fromSecrets.flatMap((part) => leavesOfValues(part)),
      ...[...plain, ...recorded].flatMap((values) => leavesFromSecrets({ values, fromSecrets: [] }, variables)),
      ...recorded
        .flatMap((values) => leavesOfValues(values))
        .filter((leaf) => isUnexplained(leaf) && (isAnyUnread || !isPlainlySetting(leaf))),
      ...(this.hasUnknownVariables && holders.some(kustomizationOf) ? possibleSecretsIn([...plain, ...recorded]) : []),
    ];
    return learnSecretValues(this.snapshot.masker, leaves, recorded);
  }

  /**
   * Learns the secret variables of every Kustomization above the object, since one may hand its variables down to the
   * next.
   */
  async learnVariables(live: KubeObject, trail: KubeObject[] = []): Promise<string[]> {
    const name = kustomizationOf(live);
    const applier = name && (await this.kustomizationsIn(name.namespace)).get(name.name);
    if (!applier || trail.includes(applier)) return [];
    const own = cached(this.variables, applier, async () => {
      const entries = listAt(applier, 'spec', 'postBuild', 'substituteFrom').filter(isOfSecret);
      const secrets = await Promise.all(entries.map((entry) => this.source(applier, entry)));
      this.hasUnknownVariables ||= secrets.includes(undefined);
      const values = secrets
        .flatMap((secret) => (secret ? [...entriesOf(secret).values()] : []))
        .map((value) => value.replaceAll('\n', ''))
        .flatMap((value) => unique([value, value.toLowerCase(), value.toUpperCase()]));
      for (const value of values) this.snapshot.masker.learnWhole(value);
      return values;
    });
    return (await Promise.all([own, this.learnVariables(applier, [...trail, applier])])).flat();
  }

  /** A variable counts as secret unless a plain source defines it, since a Secret may have lost its key. */
  async learnFilledIn(written: KubeObject, live: KubeObject): Promise<void> {
    const name = kustomizationOf(live);
    if (!name) return;
    const applier = (await this.kustomizationsIn(name.namespace)).get(name.name);
    const secrets = await this.learnVariables(live);
    const postBuild = objectAt(applier, 'spec', 'postBuild');
    const sources = await Promise.all(
      listAt(postBuild, 'substituteFrom').map((entry) => applier && this.source(applier, entry)),
    );
    const defined = [
      ...sources.flatMap((source) =>
        source ? [...entriesOf(source)].map(([key, value]) => ({ key, value, kind: source.kind })) : [],
      ),
      ...Object.entries(objectAt(postBuild, 'substitute')).map(([key, value]) => ({
        key,
        value: String(value),
        kind: '',
      })),
    ];
    // The Kustomization above may have handed a secret down.
    const plain = new Map(defined.map(({ key, value, kind }) => [key, kind !== 'Secret' && !secrets.includes(value)]));
    for (const value of filledInSecrets(written, live, (key) => !plain.get(key), secrets))
      this.snapshot.masker.learnWhole(value);
  }

  private kustomizationsIn(namespace: string): Promise<Map<string, KubeObject>> {
    return cached(this.kustomizations, namespace, async () => {
      const finding = this.snapshot.cluster.discovery.find(KUSTOMIZATION);
      const found = await orUserError(
        finding.then((resource) => (resource ? this.snapshot.list(resource, namespace) : [])),
      );
      this.hasUnknownVariables ||= isUserError(found);
      return indexBy(isUserError(found) ? [] : found, ({ metadata }) => metadata.name);
    });
  }

  private source({ metadata: { namespace = '' } }: KubeObject, entry: Json): Promise<KubeObject | undefined> {
    const [resource, name] = [isOfSecret(entry) ? SECRETS : CONFIG_MAPS, stringAt(entry, 'name') ?? ''];
    return cached(this.sources, `${resource.kind}/${namespace}/${name}`, () =>
      unless(isUserError, this.snapshot.get(resource, namespace, name)),
    );
  }
}

/** Where the sources cannot be read, the form of a value must do: one word that does not look like a setting. */
export function possibleSecretsIn(values: JsonObject[]): ValueLeaf[] {
  return values
    .flatMap((part) => leavesOfValues(part))
    .filter(
      ({ path, text }) => !/\s/.test(text) && !looksLikeSetting(text) && !NAMES_A_BUILD.test(String(path.at(-1))),
    );
}

const isOfSecret = (entry: Json | undefined) => stringAt(entry, 'kind') === 'Secret';

/** What one entry of `valuesFrom` gives. A text for a `targetPath` is taken whole: the record has its parts. */
function valuesIn(entry: Json, source: KubeObject | undefined): JsonObject {
  const text = (source && entriesOf(source).get(stringAt(entry, 'valuesKey') || 'values.yaml')) ?? '';
  const path = stringAt(entry, 'targetPath');
  if (!path) return objectAt(ifPossible(() => parseDocuments(text))?.[0]?.value);
  const values: JsonObject = {};
  const literal = text.replace(/^['"]+|['"]+$/g, '').replace(/[\\,[\]{}]/g, '\\$&');
  ifPossible(() => assignInto(values, `${path}=${literal}`, true));
  return values;
}
