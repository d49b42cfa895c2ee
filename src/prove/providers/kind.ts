import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { Cluster } from '../../cluster/cluster.ts';
import { resolveConnection } from '../../cluster/connection.ts';
import { NODES } from '../../cluster/resource.ts';
import { formatDuration } from '../../core/duration.ts';
import { UserError } from '../../core/errors.ts';
import { polls } from '../../core/poll.ts';
import type { PrivateFolder } from '../../core/private-folder.ts';
import { type Finished, findOnPath, runProgram } from '../../core/program.ts';
import { someOf } from '../../core/text.ts';
import { conditionOf } from '../../manifest/conditions.ts';
import type { CleanupItem, LegName } from '../receipt/schema.ts';
import type { ProviderRequest } from '../request.ts';
import type { Provider } from './provider.ts';

const CONTROL_PLANE_WAIT = '5m';
const PROBE_LIMIT_MS = 30_000;
const DELETE_LIMIT_MS = 300_000;
const NAME_TAKEN = /node\(s\) already exist for a cluster/;

/** Two new kind clusters, or why there can be none. Their kubeconfigs go in `folder`, and the user's is not touched. */
export async function kindProvider(
  request: ProviderRequest,
  folder: PrivateFolder,
  signal: AbortSignal,
): Promise<Provider | string> {
  const [program] = findOnPath('kind');
  if (!program) return 'kind is not on the PATH';
  const probe = (...args: string[]) => runProgram(program, args, { timeout: PROBE_LIMIT_MS });
  // `kind get clusters` asks the container runtime, so it fails if that is not running.
  const [version, listed] = await Promise.all([probe('version'), probe('get', 'clusters')]);
  if (listed.code !== 0) return `kind does not work here: ${causeOf(listed)}`;

  const { nodes = 1, nodeImage, keep } = request;
  const prefix = `tillerless-${randomBytes(4).toString('hex')}`;
  const begun = new Set<LegName>();
  const created = new Set<LegName>();
  const nameOf = (leg: LegName) => `${prefix}-${leg}`;
  const kubeconfigOf = (leg: LegName) => join(folder.path, `${leg}.kubeconfig`);
  const target = (leg: LegName) => ['cluster', '--name', nameOf(leg), '--kubeconfig', kubeconfigOf(leg)];

  async function close(leg: LegName): Promise<CleanupItem> {
    const item = { leg, what: `the kind cluster ${nameOf(leg)}` };
    const byHand = `remove it with kind delete cluster --name ${nameOf(leg)}`;
    if (keep && created.has(leg)) {
      folder.keep();
      return { ...item, result: 'kept', detail: `reach it with KUBECONFIG=${kubeconfigOf(leg)}; ${byHand}` };
    }
    // Detached, so that Ctrl-C cannot stop the removal halfway.
    const deleted = await runProgram(program as string, ['delete', ...target(leg)], {
      timeout: DELETE_LIMIT_MS,
      detached: process.platform !== 'win32',
      onStart: (started) => started.keep(),
    });
    return deleted.code === 0
      ? { ...item, result: 'removed' }
      : { ...item, result: 'failed', detail: `${causeOf(deleted)}; ${byHand}` };
  }

  return {
    description: { name: 'kind', nodes, nodeImage },
    intent: `create the kind clusters ${nameOf('helm')} and ${nameOf('installer')}`,
    tools: { kind: /v\d\S*/.exec(version.stdout)?.[0] ?? 'unknown' },
    async open(leg) {
      const config = folder.write(`${leg}.json`, JSON.stringify(clusterConfig(nodes)));
      const flags = ['--config', config, '--wait', CONTROL_PLANE_WAIT, ...(nodeImage ? ['--image', nodeImage] : [])];
      signal.throwIfAborted();
      begun.add(leg);
      const result = await runProgram(program, ['create', ...target(leg), ...flags]);
      if (NAME_TAKEN.test(result.stderr)) begun.delete(leg);
      if (result.code !== 0) throw new UserError(`kind could not create ${nameOf(leg)}: ${causeOf(result)}`);
      created.add(leg);
      await waitForNodes(nameOf(leg), kubeconfigOf(leg), request.timeoutMs, signal);
      return { kubeconfig: kubeconfigOf(leg) };
    },
    close: () => Promise.all([...begun].map(close)),
  };
}

/** kind's own `--wait` covers only the control plane's nodes, and succeeds when it times out. */
async function waitForNodes(name: string, kubeconfig: string, timeoutMs: number, signal: AbortSignal): Promise<void> {
  const cluster = new Cluster(resolveConnection({ kubeconfig }), signal);
  let unready: string[] = [];
  try {
    for await (const _ of polls(timeoutMs, signal)) {
      const nodes = await cluster.list(NODES, '');
      unready = nodes.filter((node) => conditionOf(node, 'Ready')?.holds !== true).map(({ metadata }) => metadata.name);
      if (unready.length === 0) return;
    }
  } finally {
    cluster.close();
  }
  throw new UserError(
    `these nodes of the kind cluster ${name} were not ready within ${formatDuration(timeoutMs)}: ${someOf(unready)}`,
  );
}

/** kind lets pods onto the control plane only where that is the one node. */
function clusterConfig(schedulableNodes: number): object {
  const workers = Array.from({ length: schedulableNodes > 1 ? schedulableNodes : 0 }, () => ({ role: 'worker' }));
  return { kind: 'Cluster', apiVersion: 'kind.x-k8s.io/v1alpha4', nodes: [{ role: 'control-plane' }, ...workers] };
}

/** kind reports its progress to stderr too, and then `ERROR:`, followed by the output of whatever failed. */
function causeOf({ code, stderr }: Finished): string {
  const lines = stderr.split(/\r?\n/).filter((line) => line.trim());
  const start = lines.findIndex((line) => line.startsWith('ERROR: '));
  const cause = start < 0 ? lines.slice(-1) : lines.slice(start, start + 2);
  return cause.join(' ').replace(/^ERROR: /, '') || `it ended with code ${code}`;
}
