// The harm that Flux does by its own writes, outside a run of Helm that has a preview.
import { managersOf } from '../../compare/managed-fields.ts';
import type { SummaryId, UpgradeResult } from '../../compare/result.ts';
import { indexBy } from '../../core/collections.ts';
import type { FieldPath } from '../../manifest/field-path.ts';
import { identityOf, identityOfRef, type KubeObject } from '../../manifest/object.ts';
import { APPLIER } from '../../release/flux.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import type { Effect } from '../../risk/effect.ts';
import { type Cause, type Obstacle, type Risk, riskOf } from '../../risk/risk.ts';
import { droppedCredentials } from '../../risk/rules/dropped-credentials.ts';
import { summaryFrom } from '../../risk/rulings.ts';
import { assessIn } from '../../survey/survey.ts';

type Risks = UpgradeResult['attention'];

/** What happens to one object, and why. */
export interface FluxWrite {
  effects: Effect[];
  /** Why the server refuses the write, if it does. */
  failures?: Obstacle[];
  why: string;
  /** Replaces the risk's usual remedy. */
  remedy?: string;
  /** Set where Flux prunes the object: `for-a-moment` if another Kustomization then applies it. */
  pruned?: 'for-good' | 'for-a-moment';
  /** Flux reads the object, so that its deletion shows in the releases, and only what else follows is a risk. */
  isInput?: boolean;
  /** A generated object with another hash takes its place, so here too only what else follows is a risk. */
  isSuperseded?: boolean;
  /** Flux would make the write without the merge too. */
  isPending?: boolean;
}

/** What the edit of a plain object says outright, and so intends. */
const INTENDED: SummaryId[] = ['restart', 'image', 'rotated-secret'];

export async function risksOfWrites(
  snapshot: Snapshot,
  writes: FluxWrite[],
  isSettled?: (risk: Risk) => boolean,
): Promise<Risks> {
  if (writes.length === 0) return [];
  const byIdentity = indexBy(writes, ({ effects }) => identityOf((effects[0] as Effect).object));
  const effects = [...byIdentity.values()].flatMap((each) => each.effects);
  const release = { name: '', namespace: snapshot.cluster.connection.namespace };
  const risks = await assessIn(snapshot, { release, revisions: [], ownsAll: true }, effects);
  const summaryOf = (found: Risk[]) =>
    summaryFrom(
      found,
      { command: 'plan', flags: [] },
      { command: 'plan', deployer: 'Kustomization', namespace: '', masker: snapshot.masker },
    );
  const failures = writes.flatMap((each) => each.failures ?? []);
  const causeOf = ({ object }: Risks[number]) => object && byIdentity.get(identityOfRef(object));
  const liveOf = ({ object }: Risk) => object && byIdentity.get(identityOfRef(object))?.effects[0]?.before;
  const unsettled = risks.filter((risk) => !isSettled?.(risk)).flatMap((risk) => beyondGit(risk, liveOf(risk)));
  const open = summaryOf([...unsettled, ...droppedFromGit(effects)]).filter(
    (risk) =>
      !INTENDED.includes(risk.id) &&
      !(risk.id === 'deleted' && (causeOf(risk)?.isInput || causeOf(risk)?.isSuperseded)),
  );
  return [...summaryOf(failures), ...open].map((risk) => {
    const cause = causeOf(risk);
    if (cause && risk.id === 'deleted')
      return {
        ...risk,
        message: `${cause.pruned === 'for-good' ? 'is deleted' : 'may be deleted and made anew'}: ${cause.why}`,
      };
    if (!cause) return risk;
    const message = `${cause.why}${cause.isPending ? ' (already pending)' : ''}; ${risk.message}`;
    return { ...risk, message, remedy: cause.remedy ?? risk.remedy, ...(cause.isPending && { pending: true }) };
  });
}

const isWrittenByFlux = (live: KubeObject, path: FieldPath) =>
  managersOf(live, path).some(({ manager }) => manager === APPLIER);

const DROPPED_FROM_GIT: Cause<{ paths: FieldPath[] }> = {
  id: 'credential',
  message: ({ paths }, wording) =>
    `the write would remove a credential that is then left at most in Git's history: ${wording.fields(paths)}`,
};

/** As a release's old records do, Git's history may keep the value, but what reads the Secret loses it. */
function droppedFromGit(effects: Effect[]): Risk[] {
  return droppedCredentials(effects).flatMap(({ secret, removals }) => {
    const paths = removals.map(({ path }) => path).filter((path) => isWrittenByFlux(secret, path));
    return paths.length > 0 ? riskOf(DROPPED_FROM_GIT, secret, { paths }) : [];
  });
}

/** Git is the record of a plain object, so a credential that Flux itself wrote is not the only copy. */
function beyondGit(risk: Risk, live: KubeObject | undefined): Risk[] {
  const { credentials: all } = risk.facts as { credentials?: FieldPath[] };
  if (!all || !live) return [risk];
  const credentials = all.filter((path) => !isWrittenByFlux(live, path));
  const facts = { ...risk.facts, credentials };
  return credentials.length > 0 ? [{ ...risk, facts }] : [];
}

const IN_STEPS =
  'merge it in steps that are each safe, or suspend the HelmRelease or Kustomization in Git, and merge that first';

/** The risks that do not count in a race: any rollout has them, or the final state ends them with no harm done. */
const PASSING: SummaryId[] = ['restart', 'image', 'stale-config', 'unexpected', 'unused-value'];

/** The harms of an intermediate state that `known` does not report yet. `race` describes that state. */
export function harmsInRace(risks: Risks, race: string, known: Risks, remedy = IN_STEPS): Risks {
  const keyOf = ({ id, object, message }: Risks[number]) => `${id} ${object ? identityOfRef(object) : message}`;
  const told = new Set(known.map(keyOf));
  return risks
    .filter((risk) => !PASSING.includes(risk.id) && !told.has(keyOf(risk)))
    .map((risk) => ({ ...risk, message: `in a race, Flux may first ${race}: ${risk.message}`, remedy }));
}
