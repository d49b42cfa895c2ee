import { privateFolder } from '../core/private-folder.ts';
import type { Cluster } from './cluster.ts';
import type { ClusterEntry, UserEntry } from './kubeconfig.ts';

/** A kubeconfig with one context. */
export function kubeconfigText(name: string, cluster: ClusterEntry, user: UserEntry, namespace?: string): string {
  return JSON.stringify({
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': name,
    clusters: [{ name, cluster }],
    users: [{ name, user }],
    contexts: [{ name, context: { cluster: name, user: name, namespace } }],
  });
}

/** Writes a private kubeconfig that holds this connection alone, so that a child program cannot reach another. */
export async function writeKubeconfig({ connection, requester }: Cluster, folder = privateFolder()): Promise<string> {
  const { context, namespace, cluster } = connection;
  const { exec, 'auth-provider': provider, ...user } = connection.user;
  const logsIn = (exec || provider) && !user.token && !user.tokenFile && !user.username;
  const lent = logsIn && (await (await import('./auth/lending.ts')).lendCredentials(requester.credentials));
  return folder.write('kubeconfig', kubeconfigText(context, cluster, { ...user, exec: lent || undefined }, namespace));
}
