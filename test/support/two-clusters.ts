import { fileWith } from './lab.ts';

/** A kubeconfig with one context for each control plane, under its key. The first is the current one. */
export function kubeconfigOf(planes) {
  const entries = Object.entries(planes);
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': entries[0][0],
    clusters: entries.map(([name, { server, caFile }]) => ({
      name,
      cluster: { server, 'certificate-authority': caFile },
    })),
    users: entries.map(([name, { token }]) => ({ name, user: { token } })),
    contexts: entries.map(([name]) => ({ name, context: { cluster: name, user: name } })),
  };
  return fileWith(JSON.stringify(config), 'kubeconfig');
}
