import { findOnPath } from '../../core/program.ts';
import { type ControlPlane, startControlPlane } from '../control-plane.ts';
import type { CleanupItem, LegName } from '../receipt/schema.ts';
import type { ProviderRequest } from '../request.ts';
import type { Provider } from './provider.ts';

/** Two bare API servers on loopback, or why there can be none. */
export function localProvider({ keep }: ProviderRequest, signal: AbortSignal): Provider | string {
  const [[etcd], [apiserver]] = [findOnPath('etcd'), findOnPath('kube-apiserver')];
  if (!etcd || !apiserver) return `${etcd ? 'kube-apiserver' : 'etcd'} is not on the PATH`;
  const planes = new Map<LegName, ControlPlane>();
  return {
    description: { name: 'local' },
    intent: 'start two API servers on loopback, with no nodes',
    noPods: 'the local provider runs no pods',
    async open(leg) {
      // No controller makes the service account that this plugin would demand of a Pod.
      const apiserverFlags = ['--disable-admission-plugins=ServiceAccount'];
      const plane = await startControlPlane({ etcd, apiserver, name: `local-${leg}`, apiserverFlags, keep, signal });
      planes.set(leg, plane);
      return { kubeconfig: plane.kubeconfig };
    },
    close: () =>
      Promise.all(
        [...planes].map(async ([leg, { kubeconfig, pids, folder, stop }]): Promise<CleanupItem> => {
          const item = { leg, what: 'the local control plane' };
          const detail = `reach it with KUBECONFIG=${kubeconfig}; to remove it, kill ${pids.join(' ')} and delete ${folder}`;
          if (keep) return { ...item, result: 'kept', detail };
          await stop();
          return { ...item, result: 'removed' };
        }),
      ),
  };
}
