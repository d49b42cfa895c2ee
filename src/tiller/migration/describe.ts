import { plural } from '../../core/text.ts';
import { displayName, refOf } from '../../manifest/object.ts';
import { releaseLabel } from '../../release/model.ts';
import { changesNothing, type MigrationPlan } from './plan.ts';

export const RECORDS_KEPT =
  'The Helm 2 records are kept; migrate --cleanup removes them. Never delete a migrated release with Helm 2: that takes its objects along.';

export function describeMigration(plan: MigrationPlan, dryRun = false): string[] {
  if (plan.replaced)
    return [`${releaseLabel(plan)} was deleted under Helm 2 and installed anew; its old history is not migrated`];
  if (changesNothing(plan)) return [`${releaseLabel(plan)} is already migrated`];
  const { records, restated, stamps, mappings, namespace } = plan;
  const summary = `${dryRun ? 'Would migrate' : 'Migrated'} ${releaseLabel(plan)} from Helm 2: ${plural(records.length + restated.length, 'revision')}, ownership marks on ${plural(stamps.length, 'object')}`;
  const steps = [
    ...stamps.map(({ live }) => `mark ${displayName(refOf(live), namespace)}`),
    ...records.map(({ object, status }) => `create ${displayName(refOf(object), namespace)} (${status})`),
    ...restated.map(({ record, status }) => `set revision ${record.revision} to ${status}`),
  ];
  return [summary, ...[...(dryRun ? steps : []), ...mappings].map((line) => `  ${line}`)];
}
