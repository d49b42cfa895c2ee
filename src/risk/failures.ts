// Why the API server refuses a write, as predicted or as answered to a dry run. People paste the remedies, so each must
// fit the object's kind.
import { isInteractiveClient, isKnownInstaller } from '../compare/managed-fields.ts';
import { unique } from '../core/collections.ts';
import { someOf } from '../core/text.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import { dataHeldBy, isClaim } from '../manifest/kinds.ts';
import type { KubeObject } from '../manifest/object.ts';
import { groupKind } from '../manifest/object.ts';
import { podSpecOf } from '../manifest/pod-spec.ts';
import { canLeaveOut, hasFlag } from './consent.ts';
import { leftBehind } from './left-behind.ts';
import type { Cause, Obstacle, Wording } from './risk.ts';
import { eitherOf, riskOf } from './risk.ts';

export interface FieldFault {
  path: FieldPath;
  /** Printed after the path, as in "spec.selector is immutable". */
  message: string;
  /** An admission plugin forbids the write, which validation lets pass. */
  isForbidden?: boolean;
}

/** The reason for a refusal: `faults` from our prediction, or the server's own `answer`, already masked. */
type Refusal = { faults: FieldFault[]; answer?: undefined } | { answer: string; faults?: undefined };

function described({ faults = [], answer }: Refusal, wording: Wording, beforeAnswer: string): string {
  if (answer !== undefined) return beforeAnswer + answer;
  return wording.some(faults.map(({ path, message }) => `${wording.masker.path(path)} ${message}`));
}

export const faultFacts = (faults: FieldFault[]) => ({ faults, paths: faults.map(({ path }) => path) });

/** An apply removes a list's entry whole, with the fields that others own in it. `paths` are absent where unknown. */
export function leaveOutOfChart(paths: FieldPath[] | undefined, name: (paths: FieldPath[]) => string): string {
  if (!paths) return 'leave the field out of the chart, but not a list entry that holds it';
  const entries = paths
    .map((path) => path.slice(0, path.findLastIndex((step) => typeof step !== 'string') + 1))
    .filter((entry) => entry.length > 0);
  return entries.length > 0
    ? `keep ${name(entries)} in the chart, since the live value would go with that entry, and leave out only the field in it`
    : 'leave the field out of the chart';
}

/** `isStale`: the other field managers hold the recorded value, so there is no edit to keep or erase. */
export const CONFLICT: Cause<Refusal & { managers: string[]; isStale?: boolean }, 'conflict'> = {
  id: 'conflict',
  message: (refusal, wording) =>
    (refusal.faults ? 'conflict: ' : '') + described(refusal, wording, 'server-side apply conflicts over '),
  remedy({ managers, isStale, faults }, wording) {
    if (isStale)
      return 'its value is the recorded one, so nothing is lost: run health --server-side --fix, which hands the field back to Helm, or upgrade with install';
    const controllers = unique(managers).filter(
      (manager) => !isInteractiveClient(manager) && !isKnownInstaller(manager),
    );
    const force = wording.pass('--force-conflicts');
    return controllers.length > 0
      ? eitherOf(
          `${leaveOutOfChart(
            faults?.map(({ path }) => path),
            (paths) => wording.fields(paths),
          )}, and keep that upgrade server-side, since a client-side one erases the live value`,
          force &&
            `${force}, which erases what ${controllers.join(' and ')} wrote there: whatever relies on that breaks until it is written again, and then the conflict is back`,
        )
      : eitherOf('put the live value into the chart', force && `${force}, which erases that edit`);
  },
};

export const isStaleConflict = ({ cause, facts }: Obstacle) =>
  cause === CONFLICT && 'isStale' in facts && facts.isStale === true;

export const IMMUTABLE: Cause<Refusal & { live: KubeObject; next?: KubeObject }, 'immutable'> = {
  id: 'immutable',
  message: (refusal, wording) => described(refusal, wording, 'an immutable field would change: '),
  remedy({ live, next = live }, wording) {
    const cost = [
      costOfRecreating(live),
      ...leftBehind(live, next).map(({ stays, remedy }) => `Afterwards, ${stays}; ${remedy}`),
    ].join('. ');
    const losesData = dataHeldBy(live) && live.kind !== 'StatefulSet' && wording.command !== 'preview';
    const recreate = wording.pass('--recreate', wording.target, ...(losesData ? ['--allow-data-loss'] : []));
    const keep = isClaim(live) ? "put the claim's live values into the chart" : 'keep the old value';
    if (wording.command === 'revert')
      return `put the live value into the chart; or run install with --recreate ${wording.target} to make it anew: ${cost}`;
    if (wording.command === 'plan') return `${keep}; or delete it by hand first: ${cost}`;
    return recreate && `${keep}; or ${recreate} to make it anew: ${cost}`;
  },
};

const remediesByBlame = (wording: Wording) => ({
  chart: 'correct the chart or its values',
  /** A sound chart and a sound live object may make an unsound one. */
  merge: "the chart's value does not go with the live one; edit that field by hand first, or correct the chart",
  /** A client-side write would pass. */
  apply: `correct the chart or its values; or ${wording.tellHelm('--server-side=false')}, which lets this through`,
  cluster: 'mend the cluster, or try again',
  metadata: 'take that field out of the chart',
  null: `give the field a value, or leave it out of the chart, in ${wording.deployer ? 'a server-side upgrade' : 'an upgrade with --server-side=true'}`,
  emptied: 'set a field inside it in the chart, such as one that the live object has there',
  'stored-version':
    'keep that version in the chart; or first write each resource again in a version that stays, and take the other out of status.storedVersions',
  /** The CRD has changed since the object was written. */
  'live-type': `a server-side apply cannot read the live object, so correct the value there first: in the chart, with one ${wording.deployer ? 'client-side upgrade' : 'upgrade that has --server-side=false'}, or by hand if the chart does not set it`,
});

export type Blame = keyof ReturnType<typeof remediesByBlame> | 'stale-crd';

export const REJECTED: Cause<Refusal & { blame: Blame }, 'rejected'> = {
  id: 'rejected',
  message: (refusal, wording) => described(refusal, wording, 'the API server rejects it: '),
  remedy({ blame }, wording) {
    if (canLeaveOut(wording.command)) return 'mend that, or leave the object out with --only or --ignore';
    return blame === 'stale-crd'
      ? `its CRD is not the chart's. ${staleCrdRemedy(wording)}`
      : remediesByBlame(wording)[blame];
  },
};

export const blameOf = ({ cause, facts }: Obstacle) =>
  cause === REJECTED && 'blame' in facts ? (facts.blame as Blame) : undefined;

/** The write would fail whatever anyone had edited. */
export const isChartsFault = (failure: Obstacle) =>
  failure.cause === NO_PATCH || (failure.cause === REJECTED && blameOf(failure) !== 'merge');

/** Helm has no such flag for one object, so the cost falls on the whole release. */
export function replaceEveryObject(wording: Wording): string {
  const cost = 'which replaces every object of the release, and so resets replicas and erases what others wrote there';
  if (wording.deployer) return `${wording.tellHelm('--force-replace')}, ${cost}, such as a key of a Secret`;
  const how = hasFlag(wording.command, '--skip-checks') ? 'pass' : 'run install with';
  return `${how} --force-replace, ${cost}. Helm alone does that unasked, while install refuses to lose a key of a Secret`;
}

export const NO_PATCH: Cause<Refusal, 'rejected'> = {
  id: 'rejected',
  message: (refusal, wording) => `Helm can make no patch, for want of a merge key: ${described(refusal, wording, '')}`,
  remedy: (_, wording) =>
    `take that entry out of the chart. Helm's patch also reads the recorded and the live list, so make that one upgrade server-side${wording.deployer ? '' : ', with install --server-side=true'}; or ${replaceEveryObject(wording)}`,
};

/** `failure`: why an apply over the leftover fails. */
export const HOOK_IN_THE_WAY: Cause<{ live: KubeObject; failure?: Obstacle }, 'rejected'> = {
  id: 'rejected',
  message: ({ failure }, wording) =>
    `this hook is still there from an earlier run, so Helm cannot run it again${failure ? `: ${failure.cause.message(failure.facts, wording)}` : ''}`,
  remedy({ live }, wording) {
    const data =
      groupKind(live) === 'Secret' ? 'what it holds, which a new run may not make the same' : dataHeldBy(live);
    return data
      ? eitherOf(
          `render the hook only where it is absent, since deleting it destroys ${data}`,
          wording.pass('--no-hooks'),
        )
      : 'delete it, or add before-hook-creation to its helm.sh/hook-delete-policy';
  },
};

export const HOOK_CREATED_TWICE: Cause<object, 'rejected'> = {
  id: 'rejected',
  message: () => 'Helm creates this hook twice in one run, and no policy deletes it in between',
  remedy: () => 'run it for one event only, or add before-hook-creation to its helm.sh/hook-delete-policy',
};

export const NAMELESS: Cause<object, 'rejected'> = {
  id: 'rejected',
  message: () => 'it has only a generateName, and Helm cannot read, apply or delete an object without a name',
  remedy: () => 'give it a name in the chart',
};

export const NAMESPACE_MISSING: Cause<object, 'missing-namespace'> = {
  id: 'missing-namespace',
  message: () => 'the chart puts objects into it, and it does not exist',
  remedy: () => 'create it',
};

export const STALE_CRD: Cause<{ paths: FieldPath[] }, 'missing-crd'> = {
  id: 'missing-crd',
  message: ({ paths }, wording) => `it sets ${wording.fields(paths)}, which only the chart's newer CRD has`,
  remedy: (_, wording) => staleCrdRemedy(wording),
};

export function staleCrdRemedy(wording: Wording): string {
  if (wording.command === 'plan' && wording.deployer !== 'helmfile')
    return 'set upgrade.crds to CreateReplace, which changes the CRD for every user of it';
  const how = wording.pass('--upgrade-crds') ?? 'apply the CRD by hand';
  return `Helm never upgrades crds/; ${how}, which changes the CRD for every user of it in the cluster`;
}

/** What is lost, or stops, while an object is made anew. */
export function costOfRecreating(live: KubeObject, orphans = true): string {
  const kind = groupKind(live);
  if (kind === 'StatefulSet.apps')
    return orphans ? 'its pods and claims are not deleted with it' : 'all its pods stop before new ones start';
  const data = dataHeldBy(live);
  if (data) return `that destroys ${data}`;
  if (kind === 'Job.batch') return 'it then runs again';
  if (podSpecOf(live)) return 'all its pods stop before new ones start';
  if (kind === 'Service') return 'it gets a new address, and so does its load balancer';
  return kind.endsWith('Binding.rbac.authorization.k8s.io')
    ? 'its subjects lack the role meanwhile'
    : 'it is absent meanwhile';
}

/**
 * Adds to the remedy that a pre-hook may fix the failure, by deleting or changing the object. We cannot tell
 * beforehand.
 */
export function mendableBy(hooks: KubeObject[], event: string, failure: Obstacle): Obstacle {
  if (hooks.length === 0) return failure;
  const names = someOf(hooks.map(({ kind, metadata }) => `${kind}/${metadata.name || metadata.generateName}`));
  const remedy: Cause<object>['remedy'] = (facts, wording) =>
    [failure.cause.remedy?.(facts, wording), `The ${event} hook ${names} runs first and may mend this`]
      .filter(Boolean)
      .join('. ') + (wording.pass('--skip-checks') ? `; if it does, ${wording.pass('--skip-checks')}` : '');
  return riskOf({ ...failure.cause, remedy }, failure.object, failure.facts);
}
