import { privateFolder } from '../core/private-folder.ts';
import type { Connection } from './connection.ts';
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
export function writeKubeconfig({ context, namespace, cluster, user }: Connection, folder = privateFolder()): string {
  return folder.write('kubeconfig', kubeconfigText(context, cluster, user, namespace));
}
