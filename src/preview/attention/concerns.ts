// What deserves a look in an upgrade, worst first.
import { builtinScope } from '../../compare/builtin-shapes.ts';
import { isReplicaCount, scaledPathOf } from '../../compare/expected.ts';
import type { Finding } from '../../compare/findings.ts';
import { ruleFor } from '../../compare/ignore.ts';
import type { Policy } from '../../compare/policy.ts';
import { forDrift } from '../../compare/policy.ts';
import type { Concern, ConcernId } from '../../compare/result.ts';
import { CONCERN_IDS } from '../../compare/result.ts';
import { groupBy, indexBy, unique } from '../../core/collections.ts';
import { startEarly } from '../../core/errors.ts';
import { dig, jsonEqual, own } from '../../core/json.ts';
import { plural, someOf } from '../../core/text.ts';
import { valueAt } from '../../manifest/field-path.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind, identityOf, identityOfRef, placeObject, refOf } from '../../manifest/object.ts';
import { containersOf, restartsPods } from '../../manifest/pod-spec.ts';
import { keepPolicyOf } from '../../manifest/resource-policy.ts';
import type { LocatedHook } from '../../release/hooks.ts';
import type { Loss } from '../../release/loss.ts';
import type { Hook } from '../../release/model.ts';
import { isReleases } from '../../release/ownership.ts';
import type { Masker } from '../../secrets/masker.ts';
import { lossesInManifest } from '../losses.ts';
import type { Failure, Prediction, UndeclaredField, Upgrade, UpgradeContext, UpgradeTarget } from '../model.ts';
import { costOfRecreating, hookMayMend, remedyFor, STALE_CRD_REMEDY } from '../prediction/remedies.ts';
import { exposureOf, privilegesOf } from './privileges.ts';
import { findMissingReferences } from './references.ts';
import { findSurprises } from './surprises.ts';

type Found = [id: ConcernId, message: string, remedy?: string];

const MOST_NAMED = 10;

/** Masked. No ignore rule takes anything off this list. */
export async function findConcerns({ snapshot, policy }: UpgradeContext, upgrade: Upgrade): Promise<Concern[]> {
  const { masker } = policy;
  const { targets, dropped, inspection, request } = upgrade;
  const references = startEarly(findMissingReferences(snapshot, upgrade));
  const driftOf = indexBy(inspection?.objects ?? [], ({ ref }) => identityOfRef(ref));
  const hookKey = ({ kind, name }: Hook) => `${kind}/${name}`;
  const earlierHooks = new Map(
    inspection?.current.hooks.map(({ hook, object }) => [
      hookKey(hook),
      placeObject(object, builtinScope(object) !== 'Cluster', request.namespace),
    ]),
  );

  const about = (object: KubeObject, found: Found[]) =>
    found.map(([id, message, remedy]): Concern => ({ id, object: refOf(object), message, remedy }));

  const concerns = [
    ...targets.flatMap((target) => {
      const { object, live, prediction, isRecreated } = target;
      const drift = driftOf.get(identityOf(object))?.findings ?? [];
      if (!prediction) return [];
      return about(object, [
        ...failuresOf(target, upgrade, masker),
        ...(live && isRecreated
          ? [['recreated', `is deleted and made anew: ${costOfRecreating(live)}`] satisfies Found]
          : []),
        ...overwrittenDrift(target, drift, request.name, policy),
        ...findSurprises(target, drift, masker).map((message): Found => ['unexpected', message]),
        ...prunedFields(target, masker),
        ...(live ? effectsOn(live, prediction, drift, masker) : []),
        ...gains(live, prediction.stored, masker),
      ]);
    }),
    ...dueHooksOf(upgrade).flatMap(({ hook, object }) =>
      about(object, gains(earlierHooks.get(hookKey(hook)), object, masker)),
    ),
    ...lossesInManifest(upgrade).flatMap((loss) => concernOfLoss(loss, upgrade)),
    ...dropped.flatMap(({ object, live }) =>
      live && !keepPolicyOf(live) ? about(object, [['deleted', 'is deleted'], ...lostGuard(live)]) : [],
    ),
    ...(await references),
  ];
  return worstFirst(concerns.map((concern) => ({ ...concern, message: masker.knownSecrets(concern.message) })));
}

export function worstFirst(concerns: Concern[]): Concern[] {
  return concerns.toSorted((a, b) => CONCERN_IDS.indexOf(a.id) - CONCERN_IDS.indexOf(b.id));
}

export function dueHooksOf({ hooks, operation }: Upgrade): LocatedHook[] {
  return hooks.filter(({ hook }) => hook.events.some((event) => event.endsWith(`-${operation}`)));
}

function failuresOf({ live, prediction }: UpgradeTarget, upgrade: Upgrade, masker: Masker): Found[] {
  return [...groupBy(prediction?.failures ?? [], ({ id }) => id).values()].map((failures) => {
    const first = { ...(failures[0] as Failure), managers: failures.flatMap(({ managers = [] }) => managers) };
    const fields = someOf(
      failures.map(({ path, message }) => `${masker.path(path)} ${message}`),
      MOST_NAMED,
    );
    return [
      'failure',
      first.id === 'conflict' ? `conflict: ${fields}` : fields,
      remedyFor(first, live) + hookMayMend(upgrade),
    ];
  });
}

/** A field that no CRD has is told once, when the chart first sets it. */
function prunedFields({ object, recorded, prediction }: UpgradeTarget, masker: Masker): Found[] {
  const dropped = (prediction?.pruned ?? []).filter(
    ({ path, isInNewerCrd }) => isInNewerCrd || !jsonEqual(valueAt(recorded, path), valueAt(object, path)),
  );
  const why = ({ isInNewerCrd }: UndeclaredField) =>
    isInNewerCrd ? "only the chart's newer CRD has" : 'its CRD lacks';
  return [...groupBy(dropped, why)].map(([reason, fields]) => {
    const paths = fields.map(({ path }) => masker.path(path));
    const remedy = fields[0]?.isInNewerCrd ? STALE_CRD_REMEDY : undefined;
    return ['unexpected', `the server drops ${someOf(paths, MOST_NAMED)}, which ${reason}`, remedy];
  });
}

function concernOfLoss({ object, message, ownership, avoid }: Loss, { request }: Upgrade): Concern[] {
  if (!ownership) return [{ id: 'data-loss', object, message, remedy: avoid }];
  if (isReleases(ownership)) return [];
  return [
    {
      id: request.apply.takeOwnership ? 'overwrite' : 'failure',
      object,
      message: `${message} ${ownership.reason}`,
      remedy: avoid,
    },
  ];
}

/** What was accepted, or is a controller's job, and what people changed by hand. */
function overwrittenDrift({ object }: UpgradeTarget, drift: Finding[], release: string, policy: Policy): Found[] {
  const reverted = drift.filter(
    ({ onUpgrade, reason }) =>
      onUpgrade === 'revert' && (!reason || reason === 'controller' || reason === 'ca-injected'),
  );
  const whose = (finding: Finding) => {
    if (finding.reason) return `what ${finding.controller ?? finding.by?.manager ?? 'a controller'} wrote`;
    if (finding.revision) return `what revision ${finding.revision} left`;
    return ruleFor(forDrift(policy).ignore, release, refOf(object), finding)
      ? 'what an ignore rule accepts'
      : 'changes made by hand';
  };
  return [...groupBy(reverted, whose)].map(([what, findings]) => [
    'overwrite',
    `reverts ${what}: ${someOf(unique(findings.map(({ path }) => policy.masker.path(path))), MOST_NAMED)}`,
  ]);
}

function effectsOn(
  live: KubeObject,
  { stored, changes, shape }: Prediction,
  drift: Finding[],
  masker: Masker,
): Found[] {
  const found: Found[] = [];
  const [before, after] = [live, stored].map((side) => Number(valueAt(side, scaledPathOf(shape)) ?? 1)) as [
    number,
    number,
  ];
  if (changes.some((change) => isReplicaCount(change, shape)) && after < before) {
    found.push([
      'scale-down',
      `scales down from ${before} to ${plural(after, 'replica')}${drift.some(({ reason }) => reason === 'autoscaled') ? ', against its autoscaler' : ''}`,
    ]);
  }
  if (restartsPods(stored, changes)) {
    found.push([
      'restart',
      dig(stored, 'spec', 'strategy', 'type') === 'Recreate' ? 'pods all stop, and then restart' : 'pods restart',
    ]);
  }
  const rotated =
    groupKind(live) === 'Secret' ? changes.filter(({ path, change }) => path[0] === 'data' && change !== 'added') : [];
  if (rotated.length > 0)
    found.push([
      'rotated-secret',
      `changes or drops ${someOf(
        rotated.map(({ path }) => masker.path(path)),
        MOST_NAMED,
      )}`,
    ]);
  return found;
}

function gains(before: KubeObject | undefined, after: KubeObject, masker: Masker): Found[] {
  const gained = (factsOf: (object: KubeObject) => string[]) => {
    const had = new Set(before && factsOf(before));
    return unique(factsOf(after)).filter((fact) => !had.has(fact));
  };
  const imagesBefore = new Map(
    containersOf(before).map((container) => [own(container, 'name'), own(container, 'image')]),
  );
  const images = containersOf(after).flatMap((container) => {
    const [from, to] = [imagesBefore.get(own(container, 'name')), own(container, 'image')];
    return from === to ? [] : masker.text(from ? `${from} -> ${to}` : `runs ${to}`);
  });
  const said = (id: ConcernId, facts: string[]): Found[] => (facts.length > 0 ? [[id, facts.join('; ')]] : []);
  return [
    ...said('privilege', joinVerbs(gained(privilegesOf))),
    ...said('exposure', gained(exposureOf)),
    ...unique(images).map((image): Found => ['image', image]),
  ];
}

/** "allows get on secrets" and "allows list on secrets" become one. */
function joinVerbs(privileges: string[]): string[] {
  const VERB = /(?<=^allows )\S+/;
  return [...groupBy(privileges, (text) => text.replace(VERB, '')).values()].map((alike) =>
    (alike[0] as string).replace(VERB, () => alike.map((text) => VERB.exec(text)?.[0]).join(', ')),
  );
}

function lostGuard(live: KubeObject): Found[] {
  return live.kind.endsWith('NetworkPolicy') ? [['exposure', 'no longer limits the traffic of its pods']] : [];
}
