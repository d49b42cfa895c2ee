// The risks that only the whole of a plan has. Each release, and the plain objects, are assessed alone first.
import { isCustom } from '../cluster/absence.ts';
import { SUMMARY_IDS, type UpgradeResult } from '../compare/result.ts';
import { groupBy } from '../core/collections.ts';
import { listAt } from '../core/json.ts';
import { identityOf, identityOfRef, type KubeObject } from '../manifest/object.ts';
import { podSpecOf } from '../manifest/pod-spec.ts';
import { imageNameOf } from '../manifest/volumes.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { assess } from '../risk/assess.ts';
import type { Effect } from '../risk/effect.ts';
import { identityOfRisk } from '../risk/identity.ts';
import { findTakenPorts } from '../risk/needs/clashes.ts';
import { findBreaches } from '../risk/needs/namespace-rules.ts';
import { findExceededQuotas } from '../risk/needs/quotas.ts';
import { findStrandedData, isStranding } from '../risk/needs/stranded.ts';
import type { Audience, Risk } from '../risk/risk.ts';
import type { RuleContext } from '../risk/rule-context.ts';
import { summaryFrom } from '../risk/rulings.ts';
import { survey } from '../survey/survey.ts';
import type { PlannedRelease } from './model.ts';

type Risks = UpgradeResult['attention'];

/** Not masked, and so never shown. */
export interface Writes {
  uninstall: Effect[];
  deploy: Effect[];
}

/** A release, or the plain objects. */
export interface PlanPart extends Writes {
  /** The risks that it has alone. */
  told: Risks;
  deployer: Audience['deployer'];
  namespace: string;
}

/** What one part lacks and another brings is left out: Flux tries again, and `supplies.ts` and `needs.ts` weigh that. */
const RULES_ACROSS = [findStrandedSuccessors, findTakenPorts, findExceededQuotas, findBreaches];

/** `parts` are in the order in which they are deployed. Each risk goes to the last part that writes its object. */
export async function risksTogether(snapshot: Snapshot, parts: PlanPart[]): Promise<Map<PlanPart, Risks>> {
  const runs = [...parts.map(({ uninstall }) => uninstall), ...parts.map(({ deploy }) => deploy)].filter(
    (effects) => effects.length > 0,
  );
  if (runs.length < 2) return new Map();
  const release = { name: '', namespace: snapshot.cluster.connection.namespace };
  const risks = await survey(snapshot, { release, revisions: [], ownsAll: true }, (surroundings) => {
    const judge = (effects: Effect[]) => assess(effects, surroundings, RULES_ACROSS);
    const found = judge(runs.flat());
    const alone = new Set(found.length > 0 ? runs.flatMap(judge).map(identityOfRisk) : []);
    return found.filter((risk) => !alone.has(identityOfRisk(risk)));
  });
  const writers = new Map(
    parts.flatMap((part) => part.deploy.map(({ object }) => [identityOf(object), part] as const)),
  );
  const keyOf = ({ id, object }: Risks[number]) => `${id} ${object && identityOfRef(object)}`;
  const told = new Set(parts.flatMap((part) => part.told.map(keyOf)));
  const added = new Map<PlanPart, Risks>();
  for (const risk of risks) {
    const part = risk.object && writers.get(identityOfRef(risk.object));
    if (!part) continue;
    const audience = { command: 'plan', deployer: part.deployer, namespace: part.namespace } as const;
    const summary = summaryFrom([risk], { command: 'plan', flags: [] }, { ...audience, masker: snapshot.masker });
    added.set(part, [...(added.get(part) ?? []), ...summary.filter((each) => !told.has(keyOf(each)))]);
  }
  return added;
}

/** Within a release any new claim may stand in for an old one. Among releases, their workloads must be related. */
function findStrandedSuccessors(context: RuleContext): Risk[] {
  const { effects, timeline } = context;
  const gone = groupBy(
    effects.flatMap(({ before, after }) => (!after && before && podSpecOf(before) ? before : [])),
    ({ metadata }) => metadata.namespace ?? '',
  );
  return findStrandedData(context).filter((risk) => {
    const next = risk.object && timeline.effectsOn(risk.object).at(-1)?.effect.after;
    if (!next || !isStranding(risk)) return false;
    if (isCustom(next) || timeline.predecessorOf(next)) return true;
    return gone.get(next.metadata.namespace ?? '')?.some((old) => runsAlike(old, next));
  });
}

/** As `postgres` and `bitnami/postgresql` do. */
function runsAlike(...workloads: [KubeObject, KubeObject]): boolean {
  const [one, other] = workloads.map((workload) =>
    imageNameOf(listAt(podSpecOf(workload), 'containers')[0] ?? {})
      ?.split('/')
      .at(-1),
  );
  return Boolean(one && other && (one.startsWith(other) || other.startsWith(one)));
}

export function withRisks(release: PlannedRelease, risks: Risks = []): PlannedRelease {
  const { upgrade } = release;
  if (!upgrade || risks.length === 0) return release;
  const attention = [...risks, ...upgrade.attention].sort(
    (a, b) => SUMMARY_IDS.indexOf(a.id) - SUMMARY_IDS.indexOf(b.id),
  );
  return { ...release, upgrade: { ...upgrade, attention } };
}
