// What the next upgrade needs of the cluster and lacks: room in a quota, a free node port, or what a hook's pod mounts.
// The effects are the preview's, and its rules judge them.
import { isForbidden, unless } from '../cluster/api-error.ts';
import { PODS } from '../cluster/resource.ts';
import { cached, groupBy, indexBy } from '../core/collections.ts';
import { objectAt } from '../core/json.ts';
import { capitalized } from '../core/text.ts';
import { isJobOrPod } from '../manifest/kinds.ts';
import type { KindRef, KubeObject } from '../manifest/object.ts';
import { displayName, groupKind, nameOf } from '../manifest/object.ts';
import { podLabelsOf, podSpecOf } from '../manifest/pod-spec.ts';
import { effectsOfHooks } from '../preview/effects.ts';
import type { DueHook } from '../preview/extras.ts';
import type { Method } from '../preview/model.ts';
import { isDeployedByFlux } from '../release/deployers.ts';
import type { Release } from '../release/model.ts';
import { newestRecord, storageNamespaceOf } from '../release/model.ts';
import { MAX_HISTORY, recordOutline } from '../release/next-record.ts';
import { resourceOfRecord } from '../release/records.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { assess } from '../risk/assess.ts';
import type { Effect } from '../risk/effect.ts';
import { withRecreationsJoined } from '../risk/effect.ts';
import { identityOfRisk } from '../risk/identity.ts';
import { findTakenPorts, nodePortsOf } from '../risk/needs/clashes.ts';
import { findMissingNeeds, stopsHook } from '../risk/needs/missing.ts';
import { findRefusedHookPods, LIMIT_RANGES } from '../risk/needs/namespace-rules.ts';
import { findExceededQuotas, QUOTAS } from '../risk/needs/quotas.ts';
import { Timeline } from '../risk/needs/timeline.ts';
import type { Risk } from '../risk/risk.ts';
import { toRiskResult } from '../risk/risk.ts';
import { survey } from '../survey/survey.ts';
import type { ComingWrite } from './blocked-writes.ts';
import type { HealthFinding, Inspected } from './model.ts';

export function nextRecordOf(release: Release): ComingWrite {
  const record = newestRecord(release);
  const resource = resourceOfRecord(record);
  const place = { name: release.name, namespace: storageNamespaceOf(release) };
  return { object: recordOutline(place, record.revision + 1, resource), resource };
}

/** Helm waits for a hook's Job, so its pod has to be admitted too. */
export function podsOfHooks(hooks: ComingWrite[]): ComingWrite[] {
  return hooks
    .filter(({ object }) => groupKind(object) === 'Job.batch')
    .map(({ object }) => {
      const { name, namespace } = object.metadata;
      const metadata = { name: `${name}-*`, namespace, labels: objectAt(podLabelsOf(object)) };
      const pod = { apiVersion: PODS.apiVersion, kind: PODS.kind, metadata, spec: podSpecOf(object) };
      return { object: pod as KubeObject, resource: PODS };
    });
}

interface Coming {
  /** One for each object of the manifest. */
  manifest: Effect[];
  hooks: DueHook[];
  method: Method;
}

const inOrder = ({ manifest, hooks, method }: Coming) => [
  ...effectsOfHooks(hooks, 'pre-upgrade', method),
  ...manifest,
  ...effectsOfHooks(hooks, 'post-upgrade', method),
];

/** Shared by all releases. What the user may not read is skipped. */
export class UnmetNeeds {
  private readonly snapshot: Snapshot;
  private readonly onlyNamespace: string;
  private readonly lists = new Map<string, Promise<Map<string, KubeObject[]> | undefined>>();

  constructor(snapshot: Snapshot, onlyNamespace = '') {
    this.snapshot = snapshot;
    this.onlyNamespace = onlyNamespace;
  }

  async of(inspected: Inspected, coming: Coming): Promise<HealthFinding[]> {
    const risks = await Promise.all([this.missing(inspected, coming), this.overLimits(inspected, coming)]);
    const audience = {
      command: 'health',
      namespace: inspected.release.namespace,
      masker: this.snapshot.masker,
    } as const;
    const findings = risks.flat().map((risk): HealthFinding => {
      const { message, remedy = 'create what is missing' } = toRiskResult(risk, audience);
      return {
        id: risk.id === 'rejected' && risk.object?.kind === 'Service' ? 'release-rejected' : 'release-blocked',
        severity: 'error',
        breaks: 'upgrade',
        object: risk.object ? displayName(risk.object) : nameOf(risk.facts.related?.[0] as KubeObject),
        risks: [identityOfRisk(risk)],
        message,
        remedy: capitalized(remedy),
      };
    });
    return [...indexBy(findings, ({ object, message }) => `${object} ${message}`).values()];
  }

  private async missing({ current }: Inspected, coming: Coming): Promise<Risk[]> {
    const takesPort = ({ before, after }: Effect) => before !== after && nodePortsOf(after).length > 0;
    if (!coming.hooks.some(({ object }) => isJobOrPod(object)) && !coming.manifest.some(takesPort)) return [];
    // Helm does not wait for the manifest's pods, so what they need is not read.
    const effects = inOrder({ ...coming, manifest: coming.manifest.filter(({ object }) => !podSpecOf(object)) });
    const subject = { release: current.release, revisions: [current], ownsAll: true };
    const risks = await survey(this.snapshot, subject, (surroundings) =>
      assess(effects, surroundings, [findMissingNeeds, findTakenPorts]),
    );
    return risks.filter((risk) => risk.id === 'rejected' || stopsHook(risk));
  }

  private async overLimits({ release, current }: Inspected, coming: Coming): Promise<Risk[]> {
    const { namespace } = release;
    const hasPods = coming.hooks.some(({ object }) => isJobOrPod(object));
    const [quotas, ranges] = await Promise.all([
      this.listIn(QUOTAS, namespace),
      hasPods ? this.listIn(LIMIT_RANGES, namespace) : [],
    ]);
    if (quotas.length + ranges.length === 0) return [];
    const list = ({ kind }: KindRef, at: string) => ({
      found: at !== namespace ? [] : kind === QUOTAS.kind ? quotas : ranges,
    });
    const judge = (planned: Effect[]) => {
      const effects = withRecreationsJoined(planned);
      const context = { effects, surroundings: { list }, timeline: new Timeline(effects) };
      return [...findExceededQuotas(context), ...findRefusedHookPods(context)];
    };
    const { object, resource } = nextRecordOf(release);
    const record: Effect = { action: 'create', object, resource, after: object };
    if (judge([record, ...inOrder(coming)]).length === 0) return [];

    // A hook's earlier object makes room for the new one, and so does the oldest record of a full history.
    const [hooks, records] = await Promise.all([
      this.snapshot.observe(coming.hooks.filter((hook) => hook.object.metadata.name)),
      this.snapshot.records(release),
    ]);
    const grows = records.length < MAX_HISTORY[isDeployedByFlux(current.revision) ? 'flux' : 'helm'];
    return judge([...(grows ? [record] : []), ...inOrder({ ...coming, hooks })]);
  }

  /** One list serves all namespaces, where the user may make it. */
  private async listIn(kind: KindRef, namespace: string): Promise<KubeObject[]> {
    const read = (at: string) =>
      cached(this.lists, `${kind.kind} ${at}`, async () => {
        const resource = await this.snapshot.cluster.discovery.find(kind);
        const all = resource ? await unless(isForbidden, this.snapshot.list(resource, at)) : [];
        return all && groupBy(all, ({ metadata }) => metadata.namespace ?? '');
      });
    return ((await read(this.onlyNamespace)) ?? (await read(namespace)))?.get(namespace) ?? [];
  }
}
