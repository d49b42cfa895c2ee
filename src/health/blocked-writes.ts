// Writes that the cluster refuses whatever they hold: a webhook does not answer, or a namespace is gone.
import { isForbidden, unless } from '../cluster/api-error.ts';
import type { Observed } from '../cluster/live-objects.ts';
import type { Resource } from '../cluster/resource.ts';
import { ENDPOINT_SLICES, NAMESPACES, SERVICES } from '../cluster/resource.ts';
import { interceptedWrites } from '../compare/mutators.ts';
import { cached, groupBy, indexBy, once } from '../core/collections.ts';
import type { Json } from '../core/json.ts';
import { listAt, stringAt } from '../core/json.ts';
import { someOf } from '../core/text.ts';
import type { KubeObject, ObjectRef } from '../manifest/object.ts';
import { displayName, groupKind, identityOfRef, nameOf } from '../manifest/object.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { servicesUsedBy } from '../risk/needs/graph.ts';
import { isWebhookConfiguration } from '../risk/needs/webhook-matches.ts';
import { outageOf } from '../risk/needs/webhook-outages.ts';
import { mustAnswer } from '../risk/needs/webhooks.ts';
import type { HealthFinding } from './model.ts';

/** A write that the next upgrade makes. It is a creation if `live` is absent. */
export type ComingWrite = Observed & { resource: Resource };

interface DeadWebhook {
  configuration: KubeObject;
  webhook: Json;
  cause: string;
}

const BLOCKED = { id: 'release-blocked', severity: 'error', breaks: 'upgrade' } as const;
const namesOf = (writes: ComingWrite[]) => someOf(writes.map(({ object }) => nameOf(object)));
const bareNamespace = (name: string): KubeObject => ({
  apiVersion: NAMESPACES.apiVersion,
  kind: NAMESPACES.kind,
  metadata: { name, labels: { 'kubernetes.io/metadata.name': name } },
});

/** Shared by all releases. Webhooks and namespaces that the user may not read are skipped, as is usual for a team. */
export class BlockedWrites {
  private readonly snapshot: Snapshot;
  private readonly outages = new Map<string, Promise<string | undefined>>();
  readonly deadWebhooks = once(() => this.findDeadWebhooks());
  private readonly namespaces = once(async () => {
    const all = await unless(isForbidden, this.snapshot.list(NAMESPACES, '', { metadataOnly: true }));
    return all && indexBy(all, ({ metadata }) => metadata.name);
  });

  constructor(snapshot: Snapshot) {
    this.snapshot = snapshot;
  }

  /** `isSent` says whether Helm sends anything for an object that exists. */
  async among(writes: ComingWrite[], isSent: (write: ComingWrite) => boolean): Promise<HealthFinding[]> {
    return [...(await this.withoutNamespace(writes)), ...(await this.unanswered(writes, isSent))];
  }

  private async withoutNamespace(writes: ComingWrite[]): Promise<HealthFinding[]> {
    const creations = writes.filter(({ object, live }) => !live && object.metadata.namespace);
    const namespaces = creations.length > 0 && (await this.namespaces());
    if (!namespaces) return [];
    const isWritten = (name: string) =>
      writes.some(({ object }) => groupKind(object) === NAMESPACES.kind && object.metadata.name === name);
    return [...groupBy(creations, ({ object }) => object.metadata.namespace ?? '')].flatMap(([name, inside]) => {
      const live = namespaces.get(name);
      if (live ? !live.metadata.deletionTimestamp : isWritten(name)) return [];
      return {
        ...BLOCKED,
        object: displayName({ ...NAMESPACES, namespace: '', name }),
        message: `this namespace ${live ? 'is being deleted' : 'is gone'}, so the next upgrade cannot create ${namesOf(inside)}`,
        remedy: `Create the namespace again${live ? ' once it is gone' : ''}, or take those objects out of the chart`,
      };
    });
  }

  private async unanswered(writes: ComingWrite[], isSent: (write: ComingWrite) => boolean): Promise<HealthFinding[]> {
    const dead = await this.deadWebhooks();
    const namespaces = dead.length > 0 ? await this.namespaces() : undefined;
    const meets = (webhook: Json, write: ComingWrite) => {
      const { object, live, resource } = write;
      const name = object.metadata.namespace;
      const namespace = name ? (namespaces?.get(name) ?? bareNamespace(name)) : undefined;
      const admitted = { recorded: object, live: live ?? object, plural: resource.plural, namespace };
      const { onCreate, onUpdate } = interceptedWrites([webhook], admitted);
      return !isWebhookConfiguration(object) && (live ? onUpdate && isSent(write) : onCreate);
    };
    const findings = dead.flatMap(({ configuration, webhook, cause }) => {
      const refused = writes.filter((write) => meets(webhook, write));
      if (refused.length === 0) return [];
      return {
        ...BLOCKED,
        object: nameOf(configuration),
        message: `the next upgrade cannot write ${namesOf(refused)}, since the webhook ${stringAt(webhook, 'name')} cannot answer: ${cause}`,
        remedy:
          "Bring the webhook's pods back. Only if its program was removed for good, delete this configuration, which ends its checks and changes for the whole cluster",
      };
    });
    return [...indexBy(findings, ({ object }) => object).values()];
  }

  private async findDeadWebhooks(): Promise<DeadWebhook[]> {
    const lists = ['MutatingWebhookConfiguration', 'ValidatingWebhookConfiguration'].map(async (kind) => {
      const served = await this.snapshot.cluster.discovery.find({
        apiVersion: 'admissionregistration.k8s.io/v1',
        kind,
      });
      return (served && (await unless(isForbidden, this.snapshot.list(served, '')))) ?? [];
    });
    const dead = (await Promise.all(lists)).flat().flatMap((configuration) =>
      listAt(configuration, 'webhooks')
        .filter(mustAnswer)
        .map(async (webhook) => {
          const [service] = servicesUsedBy({ ...configuration, webhooks: [webhook] });
          const cause = service && (await cached(this.outages, identityOfRef(service), () => this.outageOf(service)));
          return cause ? [{ configuration, webhook, cause }] : [];
        }),
    );
    return (await Promise.all(dead)).flat();
  }

  private async outageOf(ref: ObjectRef): Promise<string | undefined> {
    const { namespace, name } = ref;
    const labelSelector = `kubernetes.io/service-name=${name}`;
    const reading = Promise.all([
      this.snapshot.get(SERVICES, namespace, name),
      this.snapshot.list(ENDPOINT_SLICES, namespace, { labelSelector }),
    ]);
    const [service, slices] = (await unless(isForbidden, reading)) ?? [];
    const outage = slices && outageOf(service, slices);
    return outage && `${displayName(ref)} ${outage}`;
  }
}
