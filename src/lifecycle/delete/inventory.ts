// Sorts the objects that any revision lists into those that go and those that stay.
import { type Located, locate, type Observed, observe } from '../../cluster/live-objects.ts';
import { cached, groupBy } from '../../core/collections.ts';
import { UserError } from '../../core/errors.ts';
import { belongsTo } from '../../manifest/marks.ts';
import { groupKind, identityOf, type KubeObject } from '../../manifest/object.ts';
import { type Context, isNamespace, nameOf, type Plan, type Reason, type Target } from './model.ts';
import { doubtAbout, heldByAnother, isHookObject, keptByPolicy, type Listing, markedByAnother } from './ownership.ts';
import { confirmUnserved } from './presence.ts';

interface Entry extends Located {
  /** Oldest first. */
  listings: Listing[];
  /** The one that speaks for the object. */
  latest: Listing;
}

const PERMANENT_NAMESPACES = ['default', 'kube-system', 'kube-public'];

export async function takeInventory(context: Context, plan: Plan): Promise<void> {
  const { cluster, release, options, masker } = context;
  const entries = await observe(cluster, await entriesOf(context, plan));
  masker.learnObjects(entries.map(({ live }) => live));
  const unserved = new Map<string, Promise<string | undefined>>();
  for (const entry of entries) {
    const { object, resource, live, latest } = entry;
    const target: Target = { object, resource, live, origin: latest.origin, note: noteOn(entry, plan) };
    const error =
      entry.error ??
      (resource ? undefined : await cached(unserved, groupKind(object), () => doubtUnserved(context, object)));
    if (error) {
      const problem = `cannot tell whether ${nameOf(object, release)} exists: ${masker.text(error)}`;
      const staysAnyway = defaultReasons(entry).some(({ optIn }) => optIn && !options.optIns.has(optIn));
      (staysAnyway ? plan.warnings : plan.refusals).push(problem);
    } else if (live) {
      const reason = await reasonToStay(context, plan, entry, live);
      if (reason) plan.staying.push({ ...target, ...reason });
      else plan.targets.push(target);
    } else if (latest.origin === 'manifest' && !latest.source.endedBy) {
      plan.targets.push(target);
    }
  }
}

async function entriesOf({ cluster }: Context, plan: Plan): Promise<Entry[]> {
  // Helm 2's revisions first: where both generations hold a release, they are the older ones.
  const revisions = plan.history.revisions.toSorted((a, b) => a.record.storage.localeCompare(b.record.storage));
  const perRevision = revisions.map(async (source) => {
    const located = await locate(
      cluster,
      source.written.map(({ object }) => object),
      source.revision.namespace,
    );
    return source.written.map((written, index) => ({ ...written, ...(located[index] as Located), source }));
  });
  const all = (await Promise.all(perRevision)).flat();
  for (const { object, origin, source } of all) {
    if (object.metadata.name || origin !== 'manifest' || source.endedBy) continue;
    plan.warnings.push(
      `a ${object.kind} with only a generateName stays, since the record does not say which object it became; --sweep can remove it`,
    );
  }
  const named = all.filter(({ object }) => object.metadata.name);
  return [...groupBy(named, ({ object }) => identityOf(object)).values()].map((group) => {
    const standing = group.findLast(
      ({ origin, source }) =>
        origin === 'manifest' && !source.endedBy && source.record.storage === group.at(-1)?.source.record.storage,
    );
    const latest = standing ?? (group.at(-1) as (typeof group)[number]);
    // What Helm 3 has dropped since a migration is no longer Helm 2's either.
    const dropped = !standing && latest.source.record.storage === 'helm3';
    const listings = group.filter(
      ({ origin, source }) => origin === 'manifest' && !(dropped && source.record.storage === 'helm2'),
    );
    return { object: latest.object, resource: latest.resource, error: latest.error, latest, listings };
  });
}

async function reasonToStay(
  context: Context,
  plan: Plan,
  entry: Entry & Observed,
  live: KubeObject,
): Promise<Reason | undefined> {
  const { release, options } = context;
  const { origin } = entry.latest;
  const reasons = defaultReasons(entry);
  if (!belongsTo(live, release)) {
    if (origin === 'hook' && !isHookObject(live))
      reasons.unshift({ reason: 'has the name of a hook, but is none', optIn: 'unmarked' });
    const doubt = origin === 'manifest' && doubtAbout(live, entry.listings);
    if (doubt) reasons.push(doubt);
  }
  return (
    markedByAnother(live, release) ??
    reasons.find(({ optIn }) => optIn && !options.optIns.has(optIn)) ??
    (await heldByAnother(context, live)) ??
    reasonToKeepNamespace(context, plan, live)
  );
}

export function reasonToKeepNamespace({ options }: Context, { history }: Plan, live: KubeObject): Reason | undefined {
  const { name } = live.metadata;
  if (!isNamespace(live)) return undefined;
  if (PERMANENT_NAMESPACES.includes(name)) return { reason: 'Kubernetes does not let it be deleted' };
  const holdsRecords = history.releases.some(({ records }) => records[0]?.object.metadata.namespace === name);
  return options.keepHistory && holdsRecords ? { reason: 'holds the history' } : undefined;
}

/** Why Helm itself would leave it. A policy on the live object alone counts too, which Helm overlooks. */
function defaultReasons({ latest, live }: Entry & Observed): Reason[] {
  const reasons: Reason[] = [];
  if (latest.origin === 'hook')
    reasons.push({ reason: `made by a ${latest.hook?.events.join(', ')} hook`, optIn: 'hooks' });
  if (latest.origin === 'crds')
    reasons.push({ reason: latest.hook ? 'made by a crd-install hook' : "from the chart's crds/", optIn: 'crds' });
  const policy = keptByPolicy(latest.source.record.storage, latest.object, live);
  return policy ? [...reasons, policy] : reasons;
}

function noteOn({ resource, latest }: Entry, { history }: Plan): string | undefined {
  if (!resource) return 'its kind is no longer served';
  const { storage, revision } = latest.source.record;
  if (latest.origin !== 'manifest' || !history.leading || latest.source === history.leading) return undefined;
  return `left by ${storage === 'helm2' ? 'Helm 2 ' : ''}revision ${revision}`;
}

async function doubtUnserved({ cluster }: Context, object: KubeObject): Promise<string | undefined> {
  try {
    await confirmUnserved(cluster, object);
    return undefined;
  } catch (error) {
    if (error instanceof UserError) return error.message;
    throw error;
  }
}
