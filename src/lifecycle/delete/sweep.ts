// `--sweep KIND:SELECTOR`: what the release caused, though no record lists it.
import { hasStatus } from '../../cluster/api-error.ts';
import type { Resource } from '../../cluster/resource.ts';
import { UserError } from '../../core/errors.ts';
import { groupOf, identityOf, type KubeObject, labelOf } from '../../manifest/object.ts';
import { leaseName } from '../lease.ts';
import { reasonToKeepNamespace } from './inventory.ts';
import { type Context, foundTarget, type Plan, type Reason, type Sweep, type Target } from './model.ts';
import { heldByAnother, keptByPolicy } from './ownership.ts';

export function parseSweep(text: string): Sweep {
  const [, kind, selector = ''] = /^([\w.-]+):(.*)$/s.exec(text.trim()) ?? [];
  if (!kind) throw new UserError(`--sweep ${text}: write KIND:SELECTOR, such as nodes:pool=blue`);
  // A selector that only excludes matches nearly everything, and so does the one that an unset variable leaves.
  const terms = selector.replace(/\(\s*[^\s)][^)]*\)/g, '(values)').split(',');
  if (!terms.some((term) => /^\s*[\w./-]+\s*(==?\s*[\w.-]+|\sin\s*\(values\))?\s*$/.test(term))) {
    throw new UserError(
      `--sweep ${text}: the selector is empty, or requires no label; name one, such as ${kind}:pool=blue`,
    );
  }
  return { kind, selector: selector.trim() };
}

/** Adds what matches now and is not in the plan yet, and returns the new targets. */
export async function planSweeps(context: Context, plan: Plan): Promise<Target[]> {
  const added: Target[] = [];
  for (const sweep of context.options.sweeps) {
    const resource = await resourceOf(context, plan, sweep);
    if (!resource) continue;
    for (const live of await matches(context, resource, sweep)) {
      const isIt = ({ object }: Target) => identityOf(object) === identityOf(live);
      // A StatefulSet's claim may be asked for by label. Whatever else the plan has decided stands.
      plan.staying = plan.staying.filter((entry) => !isIt(entry) || entry.optIn !== 'claims');
      if (plan.staying.some(isIt) || plan.targets.some((target) => target.live?.metadata.uid === live.metadata.uid))
        continue;
      const target = foundTarget(resource, live, 'sweep', `matches ${sweep.selector}`);
      const reason = (await reasonToStay(context, live)) ?? reasonToKeepNamespace(context, plan, live);
      if (reason) plan.staying.push({ ...target, ...reason });
      else for (const list of [plan.targets, added]) list.push(target);
    }
  }
  return added;
}

async function matches(
  { cluster, release }: Context,
  resource: Resource,
  { kind, selector }: Sweep,
): Promise<KubeObject[]> {
  try {
    const found = await cluster.list(resource, release.namespace, { labelSelector: selector });
    const isRecord = (live: KubeObject) => labelOf(live, 'owner') === 'helm' || labelOf(live, 'OWNER') === 'TILLER';
    const isLock = (live: KubeObject) =>
      live.kind === 'Lease' && live.metadata.name.startsWith(leaseName({ ...release, name: '' }));
    return found.filter((live) => !isRecord(live) && !isLock(live));
  } catch (error) {
    if (hasStatus(error, 400, 403, 405))
      throw new UserError(`--sweep ${kind}:${selector}: ${error.message}`, { cause: error });
    throw error;
  }
}

async function reasonToStay(context: Context, live: KubeObject): Promise<Reason | undefined> {
  return (
    (await heldByAnother(context, live)) ??
    (context.options.optIns.has('kept') ? undefined : keptByPolicy('helm3', live))
  );
}

/** Takes the names that kubectl does, with or without the group. */
async function resourceOf({ cluster }: Context, { history }: Plan, { kind }: Sweep): Promise<Resource | undefined> {
  const { resources, unavailable } = await cluster.discovery.all();
  const qualified = (resource: Resource, name: string) => [name, groupOf(resource)].filter(Boolean).join('.');
  const named = resources.filter((resource) =>
    [resource.kind.toLowerCase(), resource.plural, ...(resource.shortNames ?? [])].some((name) =>
      [name, qualified(resource, name)].includes(kind.toLowerCase()),
    ),
  );
  const found = named.find((resource) => !groupOf(resource)) ?? (named.length === 1 ? named[0] : undefined);
  if (found) return found;
  if (named.length > 1)
    throw new UserError(
      `--sweep ${kind}: write one of ${named.map((resource) => qualified(resource, resource.plural)).join(', ')}`,
    );
  if (unavailable.length > 0)
    throw new UserError(
      `--sweep ${kind}: no such kind was found, and the API ${unavailable.join(', ')} is unavailable`,
    );
  // An earlier run may have swept it, and then deleted its CRD.
  if (history.leading?.progress.passed) return undefined;
  throw new UserError(`--sweep ${kind}: the server has no such kind; see kubectl api-resources`);
}
