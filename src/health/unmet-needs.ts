// What the next upgrade needs of the cluster and lacks: room in a quota, a free node port, or what a hook's pod needs to start.
// The effects are the preview's, and its rules judge them.
import { isForbidden, unless } from '../cluster/api-error.ts';
import { NAMESPACES, PODS } from '../cluster/resource.ts';
import { indexBy, unique } from '../core/collections.ts';
import { objectAt } from '../core/json.ts';
import { capitalized } from '../core/text.ts';
import { isJobOrPod } from '../manifest/kinds.ts';
import type { KindRef, KubeObject } from '../manifest/object.ts';
import { byName, displayName, groupKind, labelOf, nameOf } from '../manifest/object.ts';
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
import { assess, RULES } from '../risk/assess.ts';
import type { Effect } from '../risk/effect.ts';
import { withRecreationsJoined } from '../risk/effect.ts';
import { identityOfRisk } from '../risk/identity.ts';
import { nodePortsOf } from '../risk/needs/clashes.ts';
import { mayStopHook, stopsHook } from '../risk/needs/missing.ts';
import { findRefusedHookPods, LIMIT_RANGES } from '../risk/needs/namespace-rules.ts';
import { ENFORCE_LABEL } from '../risk/needs/pod-security.ts';
import { findExceededQuotas, QUOTAS } from '../risk/needs/quotas.ts';
import { Timeline } from '../risk/needs/timeline.ts';
import type { Risk } from '../risk/risk.ts';
import { toRiskResult } from '../risk/risk.ts';
import { failsTheChecks } from '../risk/rulings.ts';
import { survey } from '../survey/survey.ts';
import type { ComingWrite } from './blocked-writes.ts';
import type { CommonLists } from './common-lists.ts';
import { TO_REVIEW } from './effects.ts';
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

/** The hooks come without their live objects here, which a quota has to count. `overLimits` reads those. */
const RULES_FOR_HOOKS = RULES.filter((rule) => rule !== findExceededQuotas);

/** Shared by all releases. What the user may not read is skipped. */
export class UnmetNeeds {
  private readonly snapshot: Snapshot;
  private readonly lists: CommonLists;

  constructor(snapshot: Snapshot, lists: CommonLists) {
    this.snapshot = snapshot;
    this.lists = lists;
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
      const id = risk.id === 'rejected' && risk.object?.kind === 'Service' ? 'release-rejected' : 'release-blocked';
      return {
        ...(mayStopHook(risk) ? TO_REVIEW : { id, severity: 'error', breaks: 'upgrade' }),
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
    if (!coming.hooks.some(({ object }) => podSpecOf(object)) && !coming.manifest.some(takesPort)) return [];
    // Helm does not wait for the manifest's pods, so what they need is not read.
    const effects = inOrder({ ...coming, manifest: coming.manifest.filter(({ object }) => !podSpecOf(object)) });
    const subject = { release: current.release, revisions: [current], ownsAll: true };
    const risks = await survey(this.snapshot, subject, (surroundings) =>
      assess(effects, surroundings, RULES_FOR_HOOKS),
    );
    return risks.filter(
      (risk) => risk.id === 'rejected' || failsTheChecks(risk) || stopsHook(risk) || mayStopHook(risk),
    );
  }

  private async overLimits({ release, current }: Inspected, coming: Coming): Promise<Risk[]> {
    const { namespace } = release;
    const tasks = coming.hooks.filter(({ object }) => isJobOrPod(object));
    const written = [...coming.hooks, ...coming.manifest.filter(({ before }) => !before)];
    const places = unique([namespace, ...written.flatMap(({ object }) => object.metadata.namespace || [])]);
    const listAll = async (kind: KindRef) =>
      (await Promise.all(places.map((at) => this.lists.in(kind, at)))).flatMap((found) => found ?? []);
    const [quotas, ranges, namespaces] = await Promise.all([
      listAll(QUOTAS),
      tasks.length > 0 ? listAll(LIMIT_RANGES) : [],
      this.guardedNamespaces(tasks),
    ]);
    if (quotas.length + ranges.length + namespaces.length === 0) return [];
    const list = ({ kind }: KindRef, at: string) => ({
      found: (kind === QUOTAS.kind ? quotas : ranges).filter(({ metadata }) => metadata.namespace === at),
    });
    const judge = (planned: Effect[]) => {
      const effects = withRecreationsJoined(planned);
      const context = { effects, surroundings: { list }, timeline: new Timeline(effects) };
      return [...findExceededQuotas(context), ...findRefusedHookPods(context, namespaces)];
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

  /** The Namespaces that set a Pod Security level for the hooks' pods. */
  private async guardedNamespaces(tasks: DueHook[]): Promise<KubeObject[]> {
    const names = unique(tasks.map(({ object }) => object.metadata.namespace ?? ''));
    const all = names.length > 0 ? await this.lists.in(NAMESPACES, '', { metadataOnly: true }) : [];
    const read = (name: string) =>
      all ? byName(all).get(name) : unless(isForbidden, this.snapshot.get(NAMESPACES, '', name));
    return (await Promise.all(names.map(read))).flatMap((found) =>
      found && labelOf(found, ENFORCE_LABEL) ? found : [],
    );
  }
}
