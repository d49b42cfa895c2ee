// Plans a revert. A refused field or object is left out and the plan is made again, so that one refusal does not block
// the rest.
import { ApiError } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import type { Present } from '../cluster/resource.ts';
import { type IgnoreRule, isAboutObject, isIgnored } from '../compare/ignore.ts';
import { groupBy } from '../core/collections.ts';
import { isUserError, orUserError } from '../core/errors.ts';
import { type FieldPath, formatPath, PathSet } from '../manifest/field-path.ts';
import { isCrd, isNamespace } from '../manifest/kinds.ts';
import { identityOf, identityOfRef } from '../manifest/object.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { type Consent, givenFlags } from '../risk/consent.ts';
import type { Obstacle, Risk } from '../risk/risk.ts';
import { type Judged, judge } from '../run/judged.ts';
import { isPlainlyInvalid, obstacleFrom } from '../run/rejections.ts';
import type { DeleteStep, Step } from '../run/steps.ts';
import { dryRun, tryDeletion } from '../run/writes.ts';
import type { RevertFacts } from './facts.ts';
import type { Reversal, RevertOptions, RevertPlan } from './model.ts';
import { planRevert } from './plan.ts';

export async function settlePlan(
  snapshot: Snapshot,
  first: RevertFacts,
  options: RevertOptions,
): Promise<Judged<RevertPlan>> {
  const consent = consentTo(first, options);
  for (let facts = first; ; ) {
    const plan = { ...planRevert(facts, consent), triesPods: true };
    const judged = await judge(snapshot, plan, consent);
    const written = new Set(plan.reversals.map(({ diff }) => identityOfRef(diff.ref)));
    const refused = judged.refusals.filter(({ object }) => object && written.has(identityOfRef(object)));
    const { final, denied } =
      refused.length > 0 ? { final: [], denied: [] } : await tryReversals(snapshot, plan.reversals);
    if (refused.length + final.length > 0) facts = without(facts, [...refused, ...final]);
    else
      return denied.length > 0
        ? judge(snapshot, { ...plan, obstacles: [...plan.obstacles, ...denied] }, consent)
        : judged;
  }
}

export function consentTo(
  { release, backup }: Pick<RevertFacts, 'release' | 'backup'>,
  options: RevertOptions,
): Consent {
  const { allowDataLoss, takeOwnership, selection } = options;
  // A whole kind or a pattern narrows a run, and consents to nothing.
  const naming = selection.only.filter(({ kind, name }) =>
    [kind, name].every((part) => part?.source.includes('*') === false),
  );
  const isField = (rule: IgnoreRule) => rule.path !== undefined;
  return {
    command: backup ? 'restore' : 'revert',
    flags: givenFlags({ '--allow-data-loss': allowDataLoss, '--take-ownership': takeOwnership }),
    picks: (object, path) =>
      path
        ? isIgnored(selection.only.filter(isField), release.name, object, formatPath(path))
        : naming.some((rule) => isAboutObject(rule, object)),
  };
}

/** Leaves out the fields that the risks name or, where they name none that is written, the whole object. */
function without(facts: RevertFacts, risks: Risk[]): RevertFacts {
  const byObject = groupBy(risks, ({ object }) => (object ? identityOfRef(object) : ''));
  const entries = facts.entries.flatMap((entry) => {
    const own = byObject.get(identityOf(entry.object));
    if (!own) return entry;
    const { chosen } = entry;
    const fields = own.map(({ facts: { paths = [] } }) => new PathSet(paths.map((path) => ({ path }))));
    const findings = chosen?.findings ?? [];
    if (!chosen || !fields.every((set) => findings.some(({ path }) => set.overlaps(path)))) return [];
    return {
      ...entry,
      chosen: { ...chosen, findings: findings.filter(({ path }) => !fields.some((set) => set.overlaps(path))) },
    };
  });
  return { ...facts, entries, stays: [...facts.stays, ...risks] };
}

/**
 * Tries each write as a dry run, and sorts the refusals.
 * `final`: the server stores no such change, whoever asks, as with an immutable field; those fields stay.
 * `denied`: a permission, quota or policy is in the way, and the whole release waits for that.
 */
async function tryReversals({ cluster, masker }: Snapshot, reversals: Reversal[]) {
  const coming = reversals.filter(({ action }) => action === 'create').map(({ diff }) => diff.ref);
  const found = { final: [] as Obstacle[], denied: [] as Obstacle[] };
  const tryOne = ({ action, steps }: Reversal) =>
    Promise.all((action === 'delete' ? steps : steps.slice(0, 1)).map((step) => tryStep(cluster, step)));
  const answers = await Promise.all(reversals.map((reversal) => orUserError(tryOne(reversal))));
  for (const [index, { action, diff, live }] of reversals.entries()) {
    const refusal = answers[index];
    if (!isUserError(refusal)) continue;
    if (!(refusal instanceof ApiError)) throw refusal;
    // The missing namespace, CRD or service account is created in the same run.
    const awaitsSibling =
      refusal.status === 404
        ? coming.some((ref) => isCrd(ref) || isNamespace(ref))
        : coming.some(({ name }) => refusal.message.includes(`"${name}" not found`));
    if (awaitsSibling && action === 'create') continue;
    const { kind, apiVersion, name, namespace } = diff.ref;
    const obstacle = obstacleFrom(
      refusal,
      { object: { apiVersion, kind, metadata: { name, namespace } }, live },
      masker,
    );
    const fields = refusal.causes.map(({ field }) => field);
    const paths = diff.findings?.map(({ path }) => path).filter((path) => isAmong(path, fields));
    if (obstacle.id !== 'immutable' && !isPlainlyInvalid(refusal)) found.denied.push(obstacle);
    else found.final.push({ ...obstacle, facts: { ...obstacle.facts, paths } });
  }
  return found;
}

/** `fields` are as the server writes them: `spec.containers[0].image`. */
function isAmong(path: FieldPath, fields: string[]): boolean {
  const names = `${path.filter((step) => typeof step === 'string').join('.')}.`;
  return fields.some((field) => {
    const refused = `${field.replace(/\[\d+\]/g, '').replace(/\[(.*?)\]/g, '.$1')}.`;
    return names.startsWith(refused) || refused.startsWith(names);
  });
}

function tryStep(cluster: Cluster, step: Step): Promise<unknown> {
  if (step.action === 'create' || step.action === 'patch') return dryRun(cluster, step);
  if (step.action === 'patch-as-seen') return dryRun(cluster, { ...step, action: 'patch' });
  if (step.action === 'hand-over')
    return dryRun(cluster, { action: 'patch', resource: step.resource, object: step.recorded, patch: {} });
  return Promise.all((step as DeleteStep).deletions.map((deletion) => tryDeletion(cluster, deletion as Present)));
}
