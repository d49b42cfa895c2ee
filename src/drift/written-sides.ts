// The comparisons that read no live object: of files, of a record with files, and of two records.
import type { Cluster } from '../cluster/cluster.ts';
import { compareValues, conclude, type Examined, type Policy } from '../compare/conclude.ts';
import { isIgnored } from '../compare/ignore.ts';
import { type HookResult, outcomeOf, type ReleaseResult } from '../compare/result.ts';
import { type Allowances, applyAllowances, homesOf, Kinds } from '../compare/written.ts';
import { UserError } from '../core/errors.ts';
import { identityOf, identityOfRef, type KubeObject } from '../manifest/object.ts';
import { type ReleaseQuery, requireRelease } from '../release/find.ts';
import { currentRecord, type Release, type Revision, releaseLabel } from '../release/model.ts';
import { readRecords } from '../release/records.ts';
import { crdsOf, decodeRecord, objectsOf, objectsOfHook } from '../release/revision.ts';
import type { Manifests } from './manifest-files.ts';

type NamedQuery = ReleaseQuery & { name: string; namespace: string };

/** How an ignore rule names a release's values. */
export const VALUES = { apiVersion: '', kind: 'Values', namespace: '', name: '' };

export function compareManifests(
  first: Manifests,
  second: Manifests,
  namespace: string,
  allowances: Allowances,
  policy: Policy,
): ReleaseResult {
  const all = [...first.objects, ...second.objects];
  policy.masker.learnObjects(all);
  const kinds = new Kinds(all);
  const notes = [...first.notes, ...second.notes];
  const settle = ({ name, objects }: Manifests) =>
    kinds.settle(objects, namespace, (note) => notes.push(`${name} holds ${note}`));
  const [from, to] = [settle(first), settle(second)];
  const homes = homesOf(from, namespace);
  const objects = applyAllowances(kinds.compare(from, to), allowances, homes).map((entry) =>
    conclude(entry, '', policy),
  );
  return {
    name: 'manifests',
    namespace: homes[0] ?? namespace,
    revision: 0,
    result: outcomeOf(objects),
    sides: { from: first.name, to: second.name },
    objects,
    notes: notes.map((note) => policy.masker.knownSecrets(note)),
  };
}

/** The revision of that number, or the current one. */
export async function readRevision(cluster: Cluster, query: NamedQuery, number?: number): Promise<Revision> {
  return revisionOf(cluster, (await requireRelease(cluster, query)).release, number);
}

async function revisionOf(cluster: Cluster, release: Release, number?: number): Promise<Revision> {
  if (number === undefined) return decodeRecord(currentRecord(release));
  const records = await readRecords(cluster, release);
  const record = records.find(({ revision }) => revision === number);
  if (record) return decodeRecord(record);
  const stored = records.map(({ revision }) => revision).join(', ');
  throw new UserError(`release ${releaseLabel(release)} has no revision ${number}; the stored ones are ${stored}`);
}

/** Everything that a revision would put into a cluster, with its namespaces settled. */
export class RecordedObjects {
  readonly manifest: KubeObject[];
  readonly hooks: KubeObject[];
  readonly crds: KubeObject[];
  private readonly events = new Map<string, string[]>();

  constructor(revision: Revision, others: KubeObject[] = []) {
    const [manifest, crds] = [objectsOf(revision), crdsOf(revision)];
    const kinds = new Kinds([...others, ...crds, ...manifest]);
    const hooks = revision.hooks.flatMap((hook) => objectsOfHook(hook).map((object) => ({ object, hook })));
    this.manifest = kinds.settle(manifest, revision.namespace);
    this.crds = kinds.settle(crds, revision.namespace);
    this.hooks = kinds.settle(
      hooks.map(({ object }) => object),
      revision.namespace,
    );
    for (const { object, hook } of hooks) {
      for (const settled of kinds.settle([object], revision.namespace))
        this.events.set(identityOf(settled), hook.events);
    }
  }

  get all(): KubeObject[] {
    return [...this.crds, ...this.hooks, ...this.manifest];
  }

  eventsOf({ ref }: Examined): string[] | undefined {
    return this.events.get(identityOfRef(ref));
  }
}

/** Hooks and `crds/` are compared where the manifests hold them. They may lack both, as `helm get manifest` does. */
export function compareRecordWithManifests(
  revision: Revision,
  manifests: Manifests,
  allowances: Allowances,
  policy: Policy,
): ReleaseResult {
  const recorded = new RecordedObjects(revision, manifests.objects);
  const all = [...recorded.all, ...manifests.objects];
  policy.masker.learnObjects(all);
  policy.masker.learnValues(revision.values);
  const kinds = new Kinds(all);
  const notes = [...manifests.notes];
  const given = kinds.settle(manifests.objects, revision.namespace, (note) =>
    notes.push(`${manifests.name} holds ${note}`),
  );
  const required = new Set(recorded.manifest.map(identityOf));
  const objects = [];
  const hooks: HookResult[] = [];
  for (const examined of applyAllowances(kinds.compare(recorded.all, given), allowances, [revision.namespace])) {
    const isRequired = required.has(identityOfRef(examined.ref));
    const events = isRequired ? undefined : recorded.eventsOf(examined);
    const note = events ? 'only Helm runs it' : 'from crds/';
    const excused: Examined =
      examined.state === 'missing' && !isRequired ? { ...examined, reason: 'allowed', note } : examined;
    const result = conclude(excused, revision.name, policy);
    if (events) hooks.push({ ...result, events });
    else objects.push(result);
  }
  return {
    ...describe(revision),
    result: outcomeOf([...objects, ...hooks]),
    sides: { from: `revision ${revision.revision}`, to: manifests.name },
    objects,
    hooks,
    notes: notes.map((note) => policy.masker.knownSecrets(note)),
  };
}

/** Without `to`, the current revision is the second side. */
export async function compareRevisions(
  cluster: Cluster,
  query: NamedQuery,
  numbers: { from: number; to?: number },
  policy: Policy,
): Promise<ReleaseResult> {
  const { release } = await requireRelease(cluster, query);
  const [first, second] = await Promise.all([
    revisionOf(cluster, release, numbers.from),
    revisionOf(cluster, release, numbers.to),
  ]);
  const [from, to] = [new RecordedObjects(first), new RecordedObjects(second)];
  const all = [...from.all, ...to.all];
  policy.masker.learnObjects(all);
  const values = compareValues(first.values, second.values, policy.masker).filter(
    ({ path }) => !isIgnored(policy.ignore, release.name, VALUES, path),
  );
  const kinds = new Kinds(all);
  const objects = kinds.compare(from.manifest, to.manifest).map((examined) => conclude(examined, release.name, policy));
  const hooks = kinds.compare(from.hooks, to.hooks).map((examined) => ({
    ...conclude(examined, release.name, policy),
    events: to.eventsOf(examined) ?? from.eventsOf(examined) ?? [],
  }));
  return {
    ...describe(second),
    result: values.length > 0 ? 'different' : outcomeOf([...objects, ...hooks]),
    sides: { from: `revision ${first.revision}`, to: `revision ${second.revision}` },
    objects,
    hooks,
    values,
    notes: first.chart === second.chart ? [] : [`the chart changed from ${first.chart} to ${second.chart}`],
  };
}

function describe({ name, namespace, revision, chart, storage }: Revision) {
  return { name, namespace, revision, chart, storage };
}
