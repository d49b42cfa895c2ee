// helm-controller's drift correction, which applies the record's manifest again without Helm, except for ignored
// fields.
import type { Observed } from '../../cluster/live-objects.ts';
import { builtinShape, shapeOf } from '../../compare/builtin-shapes.ts';
import type { Finding } from '../../compare/findings.ts';
import type { ObjectDiff } from '../../compare/policy.ts';
import { type ReleaseResult, worstOutcome } from '../../compare/result.ts';
import { undoChanges } from '../../compare/undo-changes.ts';
import type { Json } from '../../core/json.ts';
import { excused } from '../../drift/flux-ignore.ts';
import { toReleaseResult } from '../../drift/inspection.ts';
import { PathSet } from '../../manifest/field-path.ts';
import { byObject, identityOfRef } from '../../manifest/object.ts';
import type { Method, UpgradeContext } from '../../preview/model.ts';
import { predictWrite } from '../../preview/prediction/predict.ts';
import { inspectUpgraded } from '../../preview/upgrade.ts';
import { FLUX_MANAGER } from '../../release/flux.ts';
import type { Release } from '../../release/model.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import type { Effect } from '../../risk/effect.ts';
import { summaryFrom } from '../../risk/rulings.ts';
import { assessIn } from '../../survey/survey.ts';

const CORRECTION: Method = { kind: 'apply', manager: FLUX_MANAGER, forceConflicts: true, takesOver: false };

/** `ignore` are the HelmRelease's rules after the merge. `undefined` where there is nothing to undo. */
export async function previewCorrection(
  context: UpgradeContext,
  release: Release,
  ignore: Json[],
): Promise<ReleaseResult | undefined> {
  const { snapshot, policy, helm } = context;
  const inspection = await inspectUpgraded(context, release);
  const entries = byObject(inspection.observed);
  const outcomes = await Promise.all(
    inspection.objects.map((diff) => corrected(snapshot, diff, entries.get(identityOfRef(diff.ref)), ignore)),
  );
  const effects = outcomes.flatMap(({ effect }) => effect ?? []);
  const drift = toReleaseResult({ ...inspection, objects: outcomes.map(({ diff }) => diff) }, policy);
  if (effects.length === 0 && drift.result !== 'incomplete') return undefined;
  const { name, namespace } = release;
  const risks = await assessIn(snapshot, { release: { name, namespace }, revisions: [inspection.current] }, effects);
  const attention = summaryFrom(
    risks,
    { command: 'plan', flags: ['--take-ownership'] },
    { command: 'plan', namespace, masker: policy.masker },
  );
  const { chart } = inspection.current.revision;
  return {
    ...drift,
    result: worstOutcome([drift.result, 'different']),
    upgrade: {
      operation: 'correction',
      chart,
      helm: await helm.version(),
      deployer: 'Flux',
      attention,
      defaults: [],
      objects: [],
      hooks: [],
      crds: [],
    },
  };
}

async function corrected(
  { schemas }: Snapshot,
  diff: ObjectDiff,
  entry: Observed | undefined,
  ignore: Json[],
): Promise<{ diff: ObjectDiff; effect?: Effect }> {
  if (!entry?.resource || diff.terminating || !(diff.state === 'missing' || diff.findings?.length)) return { diff };
  const { object, resource, live } = entry;
  const { findings = [] } = diff;
  // Only the ignore rules after the merge count: Flux knows none of our own reasons to excuse a difference.
  const ruled = excused(
    { ...diff, reason: undefined, findings: findings.map((finding) => ({ ...finding, reason: undefined })) },
    entry,
    ignore,
  );
  const about = { object, resource, origin: 'manifest' } as const;
  if (!live)
    return ruled.reason
      ? { diff }
      : { diff: { ...ruled, note: 'Flux creates it again' }, effect: { ...about, action: 'create', after: object } };

  const shape = builtinShape(object) ?? (await schemas.shapeOf(resource)) ?? shapeOf(object);
  const admitted = findings.filter(({ reason }) => reason === 'admission');
  const { changes, failures } = predictWrite({ next: object, recorded: object, live, admitted }, CORRECTION, shape);
  const written = new PathSet(failures.length > 0 ? [] : changes);
  const drift = findings.map((finding, index): Finding => {
    if (ruled.findings?.[index]?.reason || !written.overlaps(finding.path)) return finding;
    return {
      ...finding,
      ...(finding.reason === 'ignored' && { reason: undefined, note: undefined }),
      onUpgrade: 'revert',
    };
  });
  const undone = drift.filter(({ onUpgrade }) => onUpgrade);
  if (undone.length === 0) return { diff };
  const after = undoChanges(
    live,
    undone,
    drift.filter(({ onUpgrade }) => !onUpgrade),
  );
  return {
    diff: { ...diff, findings: drift },
    effect: { ...about, action: 'update', before: live, after, shape, drift },
  };
}
