// The comparisons that read no live object: of files, of a record with files, and of two records.
import type { Allowances } from '../compare/allowances.ts';
import { applyAllowances, releaseNamespacesOf } from '../compare/allowances.ts';
import { KnownKinds } from '../compare/known-kinds.ts';
import type { ObjectDiff, Policy } from '../compare/policy.ts';
import { compareValues, toObjectResult } from '../compare/policy.ts';
import { type HookResult, outcomeOf, type ReleaseResult } from '../compare/result.ts';
import { UserError } from '../core/errors.ts';
import { releaseLabel } from '../manifest/marks.ts';
import { identityOf, identityOfRef, type KubeObject } from '../manifest/object.ts';
import type { StoredRevision } from '../release/history.ts';
import type { Release, StoredRecord } from '../release/model.ts';
import { currentRecord } from '../release/model.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { EncryptedSides } from './encrypted-sides.ts';
import { learnFluxSecrets } from './flux-secrets.ts';
import type { Manifests } from './manifest-files.ts';

export function compareManifests(
  first: Manifests,
  second: Manifests,
  namespace: string,
  allowances: Allowances,
  policy: Policy,
): ReleaseResult {
  const all = [...first.objects, ...second.objects];

  const kinds = new KnownKinds(all);
  const notes = [...first.notes, ...second.notes];
  const settle = ({ name, objects }: Manifests) =>
    kinds.settle(objects, namespace, (note) => notes.push(`${name} holds ${note}`));
  const [from, to] = [settle(first), settle(second)];
  const releaseNamespaces = releaseNamespacesOf(from, namespace);
  const objects = applyAllowances(compareWritten(kinds, from, to, policy), allowances, releaseNamespaces).map((entry) =>
    toObjectResult(entry, '', policy),
  );
  return {
    name: 'manifests',
    namespace: releaseNamespaces[0] ?? namespace,
    revision: 0,
    result: outcomeOf(objects),
    sides: { from: first.name, to: second.name },
    objects,
    notes: notes.map((note) => policy.masker.knownSecrets(note)),
  };
}

function compareWritten(kinds: KnownKinds, from: KubeObject[], to: KubeObject[], { masker }: Policy): ObjectDiff[] {
  const encrypted = new EncryptedSides(masker);
  return [...kinds.compare(...encrypted.alignAll(from, to)).map(encrypted.judged), ...encrypted.unidentified];
}

/** Reads a revision, and teaches the masker the secrets that Flux put into it. */
export async function readToShow(snapshot: Snapshot, release: Release, record: StoredRecord): Promise<StoredRevision> {
  const stored = await snapshot.read(release, record);
  await learnFluxSecrets(snapshot, [stored.revision]);
  return stored;
}

/** The revision of that number, or the current one. */
export async function readRevision(snapshot: Snapshot, release: Release, number?: number): Promise<StoredRevision> {
  const records = number === undefined ? [] : await snapshot.records(release);
  const record = number === undefined ? currentRecord(release) : records.find(({ revision }) => revision === number);
  if (record) return readToShow(snapshot, release, record);

  const stored = records.map(({ revision }) => revision).join(', ');
  throw new UserError(`release ${releaseLabel(release)} has no revision ${number}; the stored ones are ${stored}`);
}

/** Everything that a revision would put into a cluster, with its namespaces settled. */
function settledObjects({ objects, hooks, crds, release: { namespace } }: StoredRevision, others: KubeObject[] = []) {
  const kinds = new KnownKinds([...others, ...crds(), ...objects]);
  const settle = (written: KubeObject[]) => kinds.settle(written, namespace);
  const events = new Map(
    hooks.flatMap(({ object, hook }) => settle([object]).map((settled) => [identityOf(settled), hook.events])),
  );
  const parts = { crds: settle(crds()), hooks: settle(hooks.map(({ object }) => object)), manifest: settle(objects) };
  return {
    ...parts,
    all: Object.values(parts).flat(),
    eventsOf: ({ ref }: ObjectDiff) => events.get(identityOfRef(ref)),
  };
}

/** Hooks and `crds/` are compared where the manifests hold them. They may lack both, as `helm get manifest` does. */
export function compareRecordWithManifests(
  stored: StoredRevision,
  manifests: Manifests,
  allowances: Allowances,
  policy: Policy,
): ReleaseResult {
  const revision = describe(stored);
  const recorded = settledObjects(stored, manifests.objects);
  const all = [...recorded.all, ...manifests.objects];

  const kinds = new KnownKinds(all);
  const notes = [...manifests.notes];
  const given = kinds.settle(manifests.objects, revision.namespace, (note) =>
    notes.push(`${manifests.name} holds ${note}`),
  );
  const required = new Set(recorded.manifest.map(identityOf));
  const objects = [];
  const hooks: HookResult[] = [];
  const compared = compareWritten(kinds, recorded.all, given, policy);
  for (const examined of applyAllowances(compared, allowances, [revision.namespace])) {
    const isRequired = required.has(identityOfRef(examined.ref));
    const events = isRequired ? undefined : recorded.eventsOf(examined);
    const note = events ? 'only Helm runs it' : 'from crds/';
    const excused: ObjectDiff =
      examined.state === 'missing' && !isRequired ? { ...examined, reason: 'allowed', note } : examined;
    const result = toObjectResult(excused, revision.name, policy);
    if (events) hooks.push({ ...result, events });
    else objects.push(result);
  }
  return {
    ...revision,
    result: outcomeOf([...objects, ...hooks]),
    sides: { from: `revision ${revision.revision}`, to: manifests.name },
    objects,
    hooks,
    notes: notes.map((note) => policy.masker.knownSecrets(note)),
  };
}

export function compareRevisions(first: StoredRevision, second: StoredRevision, policy: Policy): ReleaseResult {
  const { release } = second;
  const [before, after] = [first.revision, second.revision];

  const [from, to] = [settledObjects(first), settledObjects(second)];
  const all = [...from.all, ...to.all];

  const values = compareValues(before.values, after.values, release.name, policy, all);

  const kinds = new KnownKinds(all);
  const objects = kinds
    .compare(from.manifest, to.manifest)
    .map((examined) => toObjectResult(examined, release.name, policy));
  const hooks = kinds.compare(from.hooks, to.hooks).map((examined) => ({
    ...toObjectResult(examined, release.name, policy),
    events: to.eventsOf(examined) ?? from.eventsOf(examined) ?? [],
  }));
  return {
    ...describe(second),
    result: values.length > 0 ? 'different' : outcomeOf([...objects, ...hooks]),
    sides: { from: `revision ${before.revision}`, to: `revision ${after.revision}` },
    objects,
    hooks,
    values,
    notes: before.chart === after.chart ? [] : [`the chart changed from ${before.chart} to ${after.chart}`],
  };
}

function describe({ release, revision: { revision, chart, storage } }: StoredRevision) {
  return { ...release, revision, chart, storage };
}
