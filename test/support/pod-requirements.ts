import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, dirname } from 'node:path';
import { findOnPath } from '../../src/core/program.ts';

/** Nothing in them can reach another address, and everything in them ends with their first process. */
export const PRIVATE_NAMESPACES = ['--net', '--pid', '--fork', '--kill-child', '--mount-proc'];

export function pathWithTools(tools) {
  return [dirname(tools.apiserver), dirname(tools.kubectl), dirname(tools.etcd), process.env.PATH, '/usr/sbin'].join(
    delimiter,
  );
}

export function whyNoPods(tools) {
  if (process.platform !== 'linux' || process.getuid() !== 0) return 'they need root on Linux';
  if (process.env.TEST_KUBERNETES_VERSION) return 'their node runs only the default Kubernetes version';
  const programs = ['kubelet', 'kube-scheduler', 'containerd', 'ctr', 'runc', 'busybox', 'ip', 'iptables', 'openssl'];
  const missing = programs.filter((program) => findOnPath(program, pathWithTools(tools)).length === 0);
  if (!existsSync('/usr/lib/cni/bridge')) missing.push('the CNI plugins');
  if (missing.length > 0) return `these are missing: ${missing.join(', ')} (.ci/run installs them)`;
  return spawnSync('unshare', [...PRIVATE_NAMESPACES, 'true']).status === 0
    ? undefined
    : 'namespaces cannot be made here';
}
