// `rollback`: the newest record against an earlier one, with warnings of what `helm rollback` will destroy or fail on.
import type { SummaryId } from '../compare/result.ts';
import { isUserError, orUserError } from '../core/errors.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { identityOf, identityOfRef } from '../manifest/object.ts';
import type { UpgradeContext } from '../preview/model.ts';
import { summarizeUpgrade } from '../preview/risks.ts';
import { gatherRollback } from '../preview/rollback.ts';
import { storedRelease } from '../preview/upgrade.ts';
import type { FoundChanges } from './pairs.ts';
import { betweenRecords } from './records.ts';
import { isWarnedOf, warningOf } from './warnings.ts';

/** `stops` are the warnings that `--fail-on` names. They count without changes too, since Helm still runs the hooks. */
export async function compareRollback(
  context: UpgradeContext,
  name: string,
  revision: number,
  failOn?: SummaryId[],
): Promise<FoundChanges & { stops?: string[] }> {
  const found = await betweenRecords(context.snapshot, name, [undefined, revision]);
  if (!failOn && found.pairs.length === 0) return found;
  const { namespace } = found;
  const risks = await orUserError(risksOfRollback(context, { name, namespace }, revision));
  if (isUserError(risks)) {
    if (failOn) throw risks;
    return { ...found, warnings: [`cannot tell whether the rollback will fail: ${risks.message}`] };
  }
  const lines = (counts: (id: SummaryId) => unknown) =>
    risks.filter(({ id }) => counts(id)).map((risk) => warningOf(risk, namespace, 'rollback'));
  return { ...found, warnings: lines(isWarnedOf), stops: lines((id) => failOn?.includes(id)) };
}

/** Our own rollback first mends the records, which Helm's does not: it prunes only what the newest one lists. */
async function risksOfRollback(context: UpgradeContext, target: ReleaseName, revision: number) {
  const request = { ...target, chart: { reference: '', args: [] }, apply: {}, rollback: { revision } };
  const ours = await gatherRollback(context, request, await storedRelease(context.snapshot.cluster, target));
  const { rewrites = [] } = ours;
  const unlisted = new Set(rewrites.flatMap((rewrite) => rewrite.unlisted ?? []).map(identityOfRef));
  const dropped = ours.dropped.filter(({ object }) => !unlisted.has(identityOf(object)));
  const unreadable = rewrites
    .filter(({ mappings }) => mappings.length > 0)
    .map(({ record }) => ({
      id: 'failure' as const,
      message: `revision ${record.revision} has an API that the cluster does not serve`,
    }));
  return [...unreadable, ...(await summarizeUpgrade(context, { ...ours, dropped }, { readsValues: false }))];
}
