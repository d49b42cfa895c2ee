// Plans a revert. A refused field or object is left out and the plan is made again, so that one refusal does not block
// the rest.
import type { IgnoreRule } from '../compare/ignore.ts';
import { isAboutObject, isIgnored } from '../compare/ignore.ts';
import { groupBy } from '../core/collections.ts';
import { formatPath, PathSet } from '../manifest/field-path.ts';
import { identityOf, identityOfRef } from '../manifest/object.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { Consent } from '../risk/consent.ts';
import { givenFlags } from '../risk/consent.ts';
import type { Risk } from '../risk/risk.ts';
import type { Judged } from '../run/judged.ts';
import { judge } from '../run/judged.ts';
import { tryReversals } from './dry-run.ts';
import type { RevertFacts } from './facts.ts';
import type { RevertOptions, RevertPlan } from './model.ts';
import { planRevert } from './plan.ts';

export async function settlePlan(
  snapshot: Snapshot,
  first: RevertFacts,
  options: RevertOptions,
): Promise<Judged<RevertPlan>> {
  const consent = consentTo(first, options);
  for (let facts = first; ; ) {
    const plan = planRevert(facts, consent);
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
  // A pattern that matches every kind does not count as naming an object.
  const naming = selection.only.filter(({ kind }) => kind?.test('') === false);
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
