// Reads the evidence for or against a difference being the work of a mutating webhook.
import { isForbidden, unless } from '../cluster/api-error.ts';
import type { Present } from '../cluster/resource.ts';
import { CONTROLLER_REVISIONS, NAMESPACES, REPLICA_SETS } from '../cluster/resource.ts';
import type { EarlierPodTemplate } from '../compare/admission.ts';
import type { Mutated } from '../compare/mutators.ts';
import { mutatedWrites } from '../compare/mutators.ts';
import { dig, objectAt } from '../core/json.ts';
import type { KubeObject } from '../manifest/object.ts';
import { annotationOf, createdAt, groupOf } from '../manifest/object.ts';
import type { Snapshot } from '../release/snapshot.ts';

const MUTATOR_KINDS = ['MutatingWebhookConfiguration', 'MutatingAdmissionPolicy', 'MutatingAdmissionPolicyBinding'];

/** Which writes of the object a webhook or policy may mutate. `undefined` where this user may not list those. */
export async function readMutated(
  snapshot: Snapshot,
  recorded: KubeObject,
  { resource, live }: Present,
): Promise<Mutated | undefined> {
  if (await snapshot.schemas.convertsByWebhook(resource)) return { onCreate: true, onUpdate: true };
  const lists = MUTATOR_KINDS.map(async (kind) => {
    const served = await snapshot.cluster.discovery.find({ apiVersion: 'admissionregistration.k8s.io/v1', kind });
    return served ? unless(isForbidden, snapshot.list(served, '')) : [];
  });
  const [namespace, webhookConfigurations, policies, bindings] = await Promise.all([
    namespaceOf(snapshot, live),
    ...lists,
  ]);
  if (!webhookConfigurations || !policies || !bindings) return undefined;
  return mutatedWrites(
    { webhookConfigurations, policies, bindings },
    { recorded, live, plural: resource.plural, namespace },
  );
}

async function namespaceOf(
  snapshot: Snapshot,
  { metadata: { namespace } }: KubeObject,
): Promise<KubeObject | undefined> {
  if (!namespace) return undefined;
  const options = { fieldSelector: `metadata.name=${namespace}`, metadataOnly: true };
  return (await unless(isForbidden, snapshot.list(NAMESPACES, '', options)))?.[0];
}

/** A built-in workload's earlier pod templates. Empty for other kinds, and where this user may not list them. */
export async function readPodTemplateHistory(snapshot: Snapshot, live: KubeObject): Promise<EarlierPodTemplate[]> {
  if (groupOf(live) !== 'apps') return [];
  const { namespace = '', uid } = live.metadata;
  const labelSelector = Object.entries(objectAt(live.spec, 'selector', 'matchLabels'))
    .map(([key, value]) => `${key}=${value}`)
    .join();
  const resource = live.kind === 'Deployment' ? REPLICA_SETS : CONTROLLER_REVISIONS;
  const holders = (await unless(isForbidden, snapshot.list(resource, namespace, { labelSelector }))) ?? [];
  return holders
    .filter(({ metadata }) => metadata.ownerReferences?.some((owner) => owner.uid === uid))
    .map((holder) => ({
      workload: { ...live, spec: { ...objectAt(live.spec), template: dig(holder.data ?? holder, 'spec', 'template') } },
      createdAt: createdAt(holder),
      numbers: [
        holder.revision ?? annotationOf(holder, 'deployment.kubernetes.io/revision') ?? 0,
        ...(annotationOf(holder, 'deployment.kubernetes.io/revision-history')?.split(',') ?? []),
      ].map(Number),
    }));
}
