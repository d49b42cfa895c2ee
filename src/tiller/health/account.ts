// Checks Tiller's service account: that it exists, that it can use Tiller's storage, and what any client can do with
// it.
import { isAllowed } from '../../cluster/access-review.ts';
import { isForbidden, unless } from '../../cluster/api-error.ts';
import { SERVICE_ACCOUNTS } from '../../cluster/resource.ts';
import { displayName } from '../../manifest/object.ts';
import { type Tiller, tillerName } from '../find.ts';
import { storageResource } from '../settings.ts';
import type { TillerFinding, TillerScope } from './finding.ts';

interface Access {
  verb: string;
  group?: string;
  resource: string;
  namespace?: string;
}

const STORAGE_VERBS = ['get', 'list', 'create', 'update', 'delete'];

export async function checkAccount(scope: TillerScope, tiller: Tiller): Promise<TillerFinding[]> {
  const { namespace, account, storageNamespace } = tiller;
  const object = displayName({ ...SERVICE_ACCOUNTS, namespace, name: account });
  if (!(await scope.snapshot.cluster.get(SERVICE_ACCOUNTS, namespace, account))) {
    return [
      {
        id: 'tiller-account-missing',
        severity: 'error',
        object,
        message: `${tillerName(tiller)} runs as this service account, which does not exist, so no pod can be created`,
        remedy: `Run kubectl create serviceaccount ${account} -n ${namespace}, and bind it to the roles that Tiller needs`,
      },
    ];
  }
  const resource = storageResource(tiller)?.plural;
  if (!resource) return [];
  const allowed = await Promise.all(
    STORAGE_VERBS.map((verb) => may(scope, tiller, { verb, resource, namespace: storageNamespace })),
  );
  const denied = STORAGE_VERBS.filter((_, index) => !allowed[index]);
  if (denied.length === 0) return [];
  return [
    {
      id: 'tiller-storage-forbidden',
      severity: 'error',
      object,
      message: `Tiller's account is forbidden to ${denied.join(', ')} ${resource} in ${storageNamespace}, where it keeps its releases. helm version works, but helm list and helm install do not`,
      remedy: `Bind it to a Role in ${storageNamespace} that allows ${STORAGE_VERBS.join(', ')} on ${resource}`,
    },
  ];
}

export async function checkClientVerification(scope: TillerScope, tiller: Tiller): Promise<TillerFinding[]> {
  if (tiller.verifiesClients) return [];
  const who = tiller.localhostOnly ? 'whoever may port-forward to its pod' : 'every pod that can reach it';
  const powers = (await unless(isForbidden, powersOf(scope, tiller))) ?? 'you may not ask what that account can do';
  return [
    {
      id: 'tiller-unauthenticated',
      severity: tiller.localhostOnly || scope.allowUnauthenticated ? 'info' : 'warning',
      object: tillerName(tiller),
      message: `it ${tiller.tls ? 'uses TLS but does not verify its clients' : 'has no TLS and does not verify its clients'}, so ${who} acts as its service account ${tiller.account}; ${powers}`,
      remedy: `Migrate and remove Tiller, or install it again with --tiller-tls-verify${tiller.localhostOnly ? '' : ' or with --listen=localhost:44134'}`,
    },
  ];
}

async function powersOf(scope: TillerScope, tiller: Tiller): Promise<string> {
  const { namespace } = tiller;
  const everything = { verb: '*', group: '*', resource: '*' };
  if (await may(scope, tiller, everything)) return 'that account may do anything in the whole cluster (cluster-admin)';
  const powers: [string, Access][] = [
    ['do anything', everything],
    ['read Secrets', { verb: 'list', resource: 'secrets' }],
    ['run workloads', { verb: 'create', group: 'apps', resource: 'deployments' }],
    ['run pods', { verb: 'create', resource: 'pods' }],
    ['grant roles', { verb: 'create', group: 'rbac.authorization.k8s.io', resource: 'rolebindings' }],
    ['write ConfigMaps', { verb: 'update', resource: 'configmaps' }],
  ];
  const held = await Promise.all(
    powers.map(async ([power, access]) => {
      if (await may(scope, tiller, access)) return `${power} in every namespace`;
      return (await may(scope, tiller, { ...access, namespace })) ? `${power} in ${namespace}` : [];
    }),
  );
  const listed = held.flat();
  return listed.length > 0
    ? `that account may ${listed.join(', ')}`
    : `that account has no notable permission in ${namespace} or across the cluster`;
}

/** Whether Tiller's service account has this permission. The caller's own permissions are not what is asked. */
async function may(
  { snapshot: { cluster } }: TillerScope,
  { namespace, account }: Tiller,
  resourceAttributes: Access,
): Promise<boolean> {
  const user = `system:serviceaccount:${namespace}:${account}`;
  const groups = ['system:serviceaccounts', `system:serviceaccounts:${namespace}`, 'system:authenticated'];
  return isAllowed(cluster, resourceAttributes, { user, groups });
}
