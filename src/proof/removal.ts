// Takes a proof's objects out of a borrowed cluster. It also runs after Ctrl-C, so its waits are bounded and not cancelled.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Cluster } from '../cluster/cluster.ts';
import { locate, observe } from '../cluster/live-objects.ts';
import type { Resource } from '../cluster/resource.ts';
import { builtinScope } from '../compare/builtin-shapes.ts';
import { messageOf } from '../core/errors.ts';
import { displayName, identityOf, type KubeObject, refOf } from '../manifest/object.ts';
import type { Trace } from './footprint.ts';
import type { CleanupItem } from './receipt/schema.ts';

type Outcome = Omit<CleanupItem, 'leg'>;

interface Found {
  resource: Resource;
  live: KubeObject;
}

const POLL_MS = 250;
const WAVES = ['custom resources', 'webhooks', 'objects', 'definitions', 'namespaces'] as const;

/** A custom resource goes while its operator can still finalize it, and a webhook before the pods that it calls. */
function waveOf({ kind, apiVersion }: KubeObject): (typeof WAVES)[number] {
  if (kind === 'Namespace') return 'namespaces';
  if (kind === 'CustomResourceDefinition') return 'definitions';
  if (kind === 'APIService' || kind.endsWith('WebhookConfiguration')) return 'webhooks';
  return builtinScope({ kind, apiVersion }) ? 'objects' : 'custom resources';
}

export async function removeTraces(cluster: Cluster, traces: Trace[], waitMs: number): Promise<Outcome[]> {
  const { namespace } = cluster.connection;
  const outcome = (object: KubeObject, result: Outcome['result'], detail?: string) => ({
    what: displayName(refOf(object), namespace),
    result,
    detail,
  });
  cluster.discovery.refresh();
  const named = traces.filter(({ object }) => object.metadata.name);
  const located = await locate(
    cluster,
    named.map(({ object }) => object),
    namespace,
  );
  const observed = await observe(cluster, located);
  const outcomes = new Map<string, Outcome>();
  const found = new Map<string, Found>();
  for (const [index, { object, resource, live, error }] of observed.entries()) {
    if (error) outcomes.set(identityOf(object), outcome(object, 'failed', error));
    else if (resource && live && named[index]?.isOurs(live)) found.set(identityOf(object), { resource, live });
  }
  let obstacle: string | undefined;
  for (const wave of WAVES) {
    const members = [...found].filter(([, { live }]) => waveOf(live) === wave);
    await Promise.all(
      members.map(async ([identity, member]) => {
        const { result, detail } = obstacle
          ? ({ result: 'failed', detail: obstacle } as const)
          : await remove(cluster, member, waitMs);
        outcomes.set(identity, outcome(member.live, result, detail));
      }),
    );
    const stuck = members.map(([identity]) => outcomes.get(identity)).find((entry) => entry?.result !== 'removed');
    if (stuck && wave === 'custom resources') obstacle = `${stuck.what} may still need it`;
  }
  return [...outcomes.values()];
}

async function remove(cluster: Cluster, { resource, live }: Found, waitMs: number): Promise<Omit<Outcome, 'what'>> {
  try {
    await cluster.delete(resource, live);
    for (const deadline = Date.now() + waitMs; ; await sleep(POLL_MS)) {
      const now = await cluster.get(resource, live.metadata.namespace ?? '', live.metadata.name);
      if (!now || now.metadata.uid !== live.metadata.uid) return { result: 'removed' };
      const finalizers = now.metadata.finalizers?.join(', ');
      if (Date.now() >= deadline) return { result: 'terminating', detail: finalizers && `held by ${finalizers}` };
    }
  } catch (error) {
    return { result: 'failed', detail: messageOf(error) };
  }
}
