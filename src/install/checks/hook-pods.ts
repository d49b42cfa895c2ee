// Dry-runs the pods of hook Jobs. The server admits a Job whose pods it will refuse, and Helm would then wait until its
// timeout.
import { ApiError } from '../../cluster/api-error.ts';
import { PODS } from '../../cluster/resource.ts';
import { orUserError } from '../../core/errors.ts';
import { objectAt } from '../../core/json.ts';
import { groupKind } from '../../manifest/object.ts';
import { podSpecOf } from '../../manifest/pod-spec.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import type { Obstacle } from '../../risk/risk.ts';
import { obstacle } from '../../risk/risk.ts';
import { dryRun } from '../../run/writes.ts';
import type { InstallFacts } from '../model.ts';

/** The refusals that hold for a pod whoever creates it, and that waiting does not end. */
const LASTING = /(violates PodSecurity|failed quota|(maximum|minimum) \S+ usage per).*/s;
const SET_RULES_FOR_PODS = ['Namespace', 'ResourceQuota', 'LimitRange'];

export async function tryHookPods(
  { cluster, masker }: Snapshot,
  { hooks, upgrade }: InstallFacts,
): Promise<Obstacle[]> {
  const changing = [...hooks, ...upgrade.targets.filter(({ live, prediction }) => !live || prediction?.changes.length)];
  if (changing.some(({ object }) => SET_RULES_FOR_PODS.includes(groupKind(object)))) return [];
  const jobs = hooks.map(({ object }) => object).filter((object) => groupKind(object) === 'Job.batch');
  const tried = jobs.map(async (job) => {
    // Leave out the service account, which may be a hook that does not exist yet.
    const { serviceAccountName: _name, serviceAccount: _alias, ...spec } = podSpecOf(job) ?? {};
    const { labels, annotations } = objectAt(job.spec, 'template', 'metadata');
    const metadata = Object.assign({ name: job.metadata.name, namespace: job.metadata.namespace }, {
      labels,
      annotations,
    } as object);
    const object = { apiVersion: PODS.apiVersion, kind: PODS.kind, metadata, spec };
    const answer = await orUserError(dryRun(cluster, { action: 'create', resource: PODS, object, manager: 'helm' }));
    const [reason] = (answer instanceof ApiError && LASTING.exec(answer.message)) || [];
    const remedy = "correct the hook in the chart, or the namespace's rule";
    return reason
      ? obstacle('rejected', `the API server would refuse its pods: ${masker.text(reason)}`, remedy, job)
      : [];
  });
  return (await Promise.all(tried)).flat();
}
