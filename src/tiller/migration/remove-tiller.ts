// Decides which objects are deleted with a Tiller, and which are kept because something else uses them.
import { isForbidden, unless } from '../../cluster/api-error.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import {
  CLUSTER_ROLE_BINDINGS,
  DEPLOYMENTS,
  type Resource,
  ROLE_BINDINGS,
  SECRETS,
  SERVICE_ACCOUNTS,
  SERVICES,
} from '../../cluster/resource.ts';
import { unique } from '../../core/collections.ts';
import { UserError } from '../../core/errors.ts';
import { listAt, objectAt, stringAt } from '../../core/json.ts';
import { claimedBy } from '../../manifest/marks.ts';
import type { ObjectRef } from '../../manifest/object.ts';
import { type KubeObject, nameOf, refOf } from '../../manifest/object.ts';
import { podSpecOf, selects } from '../../manifest/pod-spec.ts';
import { NO_RELEASE } from '../../release/ownership.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import type { Deletion } from '../../run/steps.ts';
import { deletionOf } from '../../run/steps.ts';
import type { Tiller } from '../find.ts';
import { accountOf, TILLER_SECRET, TILLER_SERVICE, tillerName } from '../find.ts';
import { storageResource } from '../settings.ts';
import { backendOf, listWorkloads, usesSecret } from '../users.ts';

interface Part {
  resource: Resource;
  object: KubeObject;
  reasonToKeep?: string;
}

export interface TillerRemoval {
  /** In the order of deletion. The Deployment is last, because a later run finds the rest through it. */
  deletions: Deletion[];
  kept: (ObjectRef & { reason: string })[];
}

export function checkRemovable(tiller: Tiller): void {
  const refuse = (cause: string) =>
    new UserError(`${tillerName(tiller)} is not removed: ${cause}; remove it by hand when you are sure`);
  if (!storageResource(tiller))
    throw refuse(`with the storage "${tiller.storage}" its releases are not in the cluster, so they cannot be checked`);
  if (tiller.workload.kind !== 'Deployment') throw refuse('no Deployment runs it');
  if (listAt(podSpecOf(tiller.workload), 'containers').length > 1) throw refuse('its pod runs other containers too');
}

export async function planTillerRemoval(snapshot: Snapshot, tiller: Tiller): Promise<TillerRemoval> {
  const { cluster } = snapshot;
  const { namespace, workload } = tiller;
  const secretNames = unique([TILLER_SECRET, ...Object.values(tiller.tlsFiles).flatMap((file) => file?.secret ?? [])]);
  const [workloads, services, secrets] = await Promise.all([
    listWorkloads(snapshot, namespace),
    cluster.list(SERVICES, namespace),
    Promise.all(secretNames.map((name) => cluster.get(SECRETS, namespace, name))),
  ]);
  const isPartOfTiller = (other: KubeObject) =>
    other.metadata.uid === workload.metadata.uid || isPodOf(other, workload);
  const usedBy = (uses: (other: KubeObject) => boolean) => {
    const user = workloads.find((other) => !isPartOfTiller(other) && uses(other));
    return user && `${nameOf(user)} uses it`;
  };
  const reasonToKeepAccount =
    tiller.account === 'default'
      ? "it is the namespace's default account"
      : usedBy((other) => accountOf(other) === tiller.account);
  const ownServices = services.filter(
    (service) =>
      service.metadata.name === TILLER_SERVICE || selects(objectAt(service, 'spec', 'selector'), tiller.podLabels),
  );
  const serviceParts = ownServices.map(async (object) => {
    const backend = await backendOf(snapshot, object, isPartOfTiller);
    return { resource: SERVICES, object, reasonToKeep: backend && `${backend} uses it` };
  });
  const parts: Part[] = [
    ...(await Promise.all(serviceParts)),

    ...secrets.flatMap((object) =>
      object
        ? { resource: SECRETS, object, reasonToKeep: usedBy((other) => usesSecret(other, object.metadata.name)) }
        : [],
    ),
    ...(await accountParts(cluster, tiller, reasonToKeepAccount)),
    { resource: DEPLOYMENTS, object: workload },
  ];
  const judged = await Promise.all(
    parts.map(async (part) => {
      const ownership = await snapshot.ownership(part.object, NO_RELEASE);
      return {
        ...part,
        reasonToKeep:
          part.reasonToKeep ?? (ownership.verdict === 'other-release' ? `it ${ownership.reason}` : undefined),
      };
    }),
  );
  return {
    deletions: judged.flatMap(({ resource, object, reasonToKeep }) =>
      reasonToKeep ? [] : deletionOf({ resource, live: object }),
    ),
    kept: judged.flatMap(({ object, reasonToKeep }) =>
      reasonToKeep ? { ...refOf(object), reason: reasonToKeep } : [],
    ),
  };
}

// A Deployment's pod is owned by a ReplicaSet that is named after the Deployment and the pod's template hash.
function isPodOf({ metadata }: KubeObject, deployment: KubeObject): boolean {
  const replicaSet = `${deployment.metadata.name}-${metadata.labels?.['pod-template-hash']}`;
  return metadata.ownerReferences?.some(({ name }) => name === replicaSet) ?? false;
}

async function accountParts(
  cluster: Cluster,
  { namespace, account: name }: Tiller,
  usage: string | undefined,
): Promise<Part[]> {
  const account = await cluster.get(SERVICE_ACCOUNTS, namespace, name);
  const own = account ? [{ resource: SERVICE_ACCOUNTS, object: account, reasonToKeep: usage }] : [];
  if (usage || (account && claimedBy(account))) return own;
  const bindings = [CLUSTER_ROLE_BINDINGS, ROLE_BINDINGS].map(async (resource) => {
    const all =
      (await unless(isForbidden, cluster.list(resource, ''))) ??
      (resource.namespaced ? await cluster.list(resource, namespace) : []);
    return all.flatMap((object): Part[] => {
      const isAccount = listAt(object, 'subjects').map(
        (subject) =>
          stringAt(subject, 'kind') === 'ServiceAccount' &&
          stringAt(subject, 'name') === name &&
          (stringAt(subject, 'namespace') || object.metadata.namespace) === namespace,
      );
      if (!isAccount.includes(true)) return [];
      return [
        {
          resource,
          object,
          reasonToKeep: isAccount.includes(false) ? `it binds others too; take ${name} out of its subjects` : undefined,
        },
      ];
    });
  });
  return [...(await Promise.all(bindings)).flat(), ...own];
}
