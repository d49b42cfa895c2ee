// The claims that no manifest lists: those of StatefulSets, and those that an operator made.
import { isForbidden, unless } from '../../cluster/api-error.ts';
import { CLAIMS } from '../../cluster/resource.ts';
import { unique } from '../../core/collections.ts';
import { listAt, stringAt } from '../../core/json.ts';
import { escapeRegExp } from '../../core/text.ts';
import { groupKind, identityOf, type KubeObject, placeObject } from '../../manifest/object.ts';
import type { Doomed } from './doomed.ts';
import { type Context, foundTarget, nameOf, type Plan, type Reason } from './model.ts';
import { heldByAnother, keptByPolicy, markedByAnother } from './ownership.ts';
import { isCustom, readLive } from './presence.ts';

export async function planClaims(context: Context, plan: Plan, doomed: Doomed): Promise<void> {
  const { cluster, options, release } = context;
  const sets = await departingStatefulSets(context, plan, doomed);
  const makers = [...sets, ...plan.targets.map(({ object }) => object).filter(isCustom)];
  const listed = new Set([...plan.targets, ...plan.staying].map(({ object }) => identityOf(object)));
  for (const namespace of unique(makers.map(({ metadata }) => metadata.namespace ?? release.namespace))) {
    const claims = await unless(isForbidden, cluster.list(CLAIMS, namespace, { metadataOnly: true }));
    if (!claims) {
      (options.optIns.has('claims') ? plan.refusals : plan.warnings).push(
        `not allowed to list the claims in ${namespace}, so none of them is named here`,
      );
    }
    for (const claim of claims?.filter((claim) => !listed.has(identityOf(claim))) ?? []) {
      const set = sets.find((candidate) => isClaimOf(candidate, claim));
      if (await doomed.takesAlong(claim, false)) plan.claims.push(claim);
      else if (set) {
        const target = foundTarget(CLAIMS, claim, 'claim', `claim of ${nameOf(set, release)}`);
        const reason = await reasonToStay(context, claim, target.note as string);
        if (reason) plan.staying.push({ ...target, ...reason });
        else plan.targets.push(target);
      }
    }
  }
}

async function reasonToStay(context: Context, claim: KubeObject, reason: string): Promise<Reason | undefined> {
  const { optIns } = context.options;
  if (!optIns.has('claims')) return markedByAnother(claim, context.release) ?? { reason, optIn: 'claims' };
  return (optIns.has('kept') ? undefined : keptByPolicy('helm3', claim)) ?? heldByAnother(context, claim);
}

/** Those of every revision, but for any that lives on, since its claims are still in use. */
async function departingStatefulSets({ cluster }: Context, plan: Plan, doomed: Doomed): Promise<KubeObject[]> {
  const written = plan.history.revisions.flatMap(({ written, revision }) =>
    written
      .filter(
        ({ object, origin }) =>
          origin === 'manifest' && groupKind(object) === 'StatefulSet.apps' && object.metadata.name,
      )
      .map(({ object }) => placeObject(object, true, revision.namespace)),
  );
  const isDeparting = async (object: KubeObject) =>
    doomed.has(object) || !(await readLive(cluster, { object, resource: await cluster.discovery.find(object) }));
  const departing = await Promise.all(written.map((object) => unless(isForbidden, isDeparting(object))));
  return written.filter((_, index) => departing[index]);
}

function isClaimOf(set: KubeObject, { metadata }: KubeObject): boolean {
  const names = listAt(set, 'spec', 'volumeClaimTemplates').map(
    (template) => `${stringAt(template, 'metadata', 'name')}-${set.metadata.name}`,
  );
  return (
    metadata.namespace === set.metadata.namespace &&
    names.some((name) => new RegExp(`^${escapeRegExp(name)}-\\d+$`).test(metadata.name))
  );
}
