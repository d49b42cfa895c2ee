// Compares one recorded object with its live counterpart, fetching further evidence only where a difference needs it.
import { isForbidden, unless } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import type { Observed } from '../cluster/live-objects.ts';
import { AUTOSCALERS, type Resource } from '../cluster/resource.ts';
import { Schemas } from '../cluster/schemas.ts';
import { builtinShape, shapeOf } from '../compare/builtin-shapes.ts';
import { type Change, findChanges } from '../compare/changes.ts';
import type { Examined } from '../compare/conclude.ts';
import { isReplicaCount } from '../compare/expected.ts';
import { type Evidence, judgeChanges } from '../compare/judge.ts';
import type { Shape } from '../compare/shape.ts';
import { cached } from '../core/collections.ts';
import { UserError } from '../core/errors.ts';
import { dig } from '../core/json.ts';
import { belongsTo, withMarks } from '../manifest/marks.ts';
import { groupKind, type KubeObject, refOf } from '../manifest/object.ts';
import { convertRemoved, convertsWhole, removalOf } from '../manifest/removed-apis.ts';
import type { Revision } from '../release/model.ts';
import type { History } from './history.ts';

export interface ReleaseContext {
  revision: Revision;
  history: History;
}

export class Examiner {
  readonly schemas: Schemas;
  private readonly cluster: Cluster;
  private readonly trustedManagers: string[];
  private readonly autoscalers = new Map<string, Promise<KubeObject[] | undefined>>();

  constructor(cluster: Cluster, trustedManagers: string[]) {
    this.cluster = cluster;
    this.schemas = new Schemas(cluster);
    this.trustedManagers = trustedManagers;
  }

  async examine({ object, resource, live, error }: Observed, context: ReleaseContext): Promise<Examined> {
    const ref = refOf(object);
    if (error) return { ref, state: 'unchecked', note: error };
    if (!resource)
      return { ref, state: 'missing', note: `the cluster does not serve ${object.kind} in ${object.apiVersion}` };
    if (!live || live.metadata.deletionTimestamp) return absent(object, live);
    if (resource.apiVersion !== object.apiVersion && removalOf(object) && !convertsWhole(object)) {
      const note = `it is recorded as ${object.apiVersion}, which the cluster no longer serves; upgrade the release to a chart that uses ${resource.apiVersion}`;
      return { ref, state: 'unchecked', note };
    }
    try {
      return { ref, ...(await this.compare(inVersionOf(resource, object), live, resource, context)) };
    } catch (failure) {
      if (!(failure instanceof UserError)) throw failure;
      return {
        ref,
        state: 'unchecked',
        note: `it differs, but what would explain that could not be read: ${failure.message}`,
      };
    }
  }

  private async compare(
    written: KubeObject,
    live: KubeObject,
    resource: Resource,
    { revision, history }: ReleaseContext,
  ) {
    // Tiller sets no marks, but a migration adds them before Helm 2's records go.
    const recorded = revision.storage === 'helm2' && belongsTo(live, revision) ? withMarks(written, revision) : written;
    const { changes, shape } = await this.changes(recorded, live, resource);
    if (changes.length === 0) return {};
    const scaled = changes.some((change) => isReplicaCount(change, shape));
    const autoscalers = scaled ? await this.autoscalersIn(live.metadata.namespace ?? '') : [];
    const { trustedManagers } = this;
    const evidence: Evidence = {
      storage: revision.storage,
      revision: revision.revision,
      shape,
      trustedManagers,
      autoscalers: autoscalers ?? [],
    };
    let findings = judgeChanges(changes, recorded, live, evidence);
    if (findings.some(({ wantsHistory }) => wantsHistory)) {
      findings = judgeChanges(changes, recorded, live, { ...evidence, history: await history.of(written) });
    }
    return {
      findings,
      note: autoscalers ? undefined : 'not allowed to list autoscalers, which might explain the replicas',
    };
  }

  private async changes(recorded: KubeObject, live: KubeObject, resource: Resource) {
    const known = shapeOf(recorded);
    const changes = findChanges(recorded, live, 'second', known);
    const isBuiltin = builtinShape(recorded) !== undefined;
    const needsSchema = (change: Change) =>
      isBuiltin ? change.change === 'removed' && mayBePruned(change, known) : change.steps[0] !== 'metadata';
    const served = changes.some(needsSchema) ? await this.schemas.shapeOf(resource) : undefined;
    if (!served) return { changes, shape: known };
    const refined = isBuiltin ? changes : findChanges(recorded, live, 'second', served);
    // What the server's schema lacks, the server drops: nobody removed it.
    const kept = refined.filter((change) => change.change !== 'removed' || declares(served, change));
    return { changes: kept, shape: isBuiltin ? known : served };
  }

  private autoscalersIn(namespace: string): Promise<KubeObject[] | undefined> {
    return cached(this.autoscalers, namespace, () => unless(isForbidden, this.cluster.list(AUTOSCALERS, namespace)));
  }
}

function absent(object: KubeObject, live: KubeObject | undefined): Examined {
  const expires = groupKind(object) === 'Job.batch' && dig(object, 'spec', 'ttlSecondsAfterFinished') != null;
  const missing: Examined = { ref: refOf(object), state: 'missing', reason: expires ? 'finished' : undefined };
  if (!live) return missing;
  const finalizers = live.metadata.finalizers?.join(', ');
  const note = `terminating since ${live.metadata.deletionTimestamp}${finalizers ? `, held by ${finalizers}` : ''}`;
  return { ...missing, terminating: true, note };
}

function inVersionOf({ apiVersion }: Resource, object: KubeObject): KubeObject {
  return apiVersion !== object.apiVersion && removalOf(object) ? convertRemoved(object, apiVersion) : object;
}

/** A server may be older than our tables, but every one knows metadata and a top-level map such as `data`. */
function mayBePruned({ steps, undeclared }: Change, known: Shape): boolean {
  return undeclared === true || (steps[0] !== 'metadata' && !known.field?.(String(steps[0]))?.element);
}

function declares(root: Shape, { steps }: Change): boolean {
  let shape: Shape | undefined = root;
  for (const step of steps) {
    const next: Shape | undefined = (typeof step === 'string' ? shape.field?.(step) : undefined) ?? shape.element;
    if (!next) return typeof step !== 'string' || !shape.closed;
    shape = next;
  }
  return true;
}
