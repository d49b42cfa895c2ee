import { indent, plural } from '../core/text.ts';
import type { DeletedObject, DeletedRelease, DeleteResult } from '../delete/result.ts';
import { releaseLabel } from '../manifest/marks.ts';
import { displayName } from '../manifest/object.ts';
import { asData, type DataFormat } from './data.ts';
import { printErrors, type Streams } from './streams.ts';
import { textTable } from './table.ts';

/** What the user is asked to agree to. */
export function printDeletePlans(streams: Streams, plans: DeletedRelease[]): void {
  streams.info(plans.map(deleteText).join('\n'));
}

export async function printDeletion(streams: Streams, result: DeleteResult, format: DataFormat): Promise<void> {
  for (const release of result.releases) {
    if (format === 'text') streams.say(deleteText(release));
    printErrors(streams, release.errors);
  }
  if (format !== 'text') streams.print(await asData<'delete'>(result, format));
}

/** One release's plan or outcome. Its errors are not part of it: they go to stderr. */
function deleteText(release: DeletedRelease): string {
  if (release.result === 'absent') return absentLine(release);
  const isPlan = release.result === 'planned' || release.result === 'refused';
  const named = (object: DeletedObject) => displayName(object, release.namespace);
  const words = { deleted: 'deleted', absent: 'already gone', pending: isPlan ? 'delete' : 'remains', kept: 'stays' };
  const objectRows = (kept: boolean) =>
    release.objects
      .filter(({ status }) => (status === 'kept') === kept)
      .map((object) => [
        words[object.status],
        named(object),
        [object.reason, object.flag && `(${object.flag})`].filter(Boolean).join(' '),
      ]);
  const hookRows = (wanted: string) =>
    release.hooks
      .filter(({ event, status }) => event === wanted && (isPlan || status === 'ran'))
      .map(({ event, kind, name }) => [isPlan ? 'run' : 'ran', `${kind}/${name}`, `${event} hook`]);
  const rows = [...hookRows('pre-delete'), ...objectRows(false), ...hookRows('post-delete'), ...objectRows(true)];
  const claims = release.claims.map((claim) => displayName(claim, release.namespace));
  const loss = isPlan && claims.length > 0 ? `This destroys the data of ${claims.join(', ')}\n` : '';
  const dangling = release.dangling.map(
    (user) =>
      `${displayName(user, release.namespace)} stays, and without ${displayName(user.service, release.namespace)} leads nowhere; change or delete it\n`,
  );
  return `${releaseLabel(release)}\n${indent(textTable(rows), 2)}${loss}${dangling.join('')}${summary(release)}`;
}

function absentLine({ name, namespace, elsewhere = [] }: DeletedRelease): string {
  const hint = elsewhere.length > 0 ? `; there is one in ${elsewhere.join(', ')} (pass -n)` : '';
  return `No release "${name}" in namespace ${namespace}, so nothing to delete${hint}`;
}

function summary({ name, result, objects, records, keepsHistory }: DeletedRelease): string {
  const count = (wanted: DeletedObject['status']) => objects.filter(({ status }) => status === wanted).length;
  const sets = records.map(({ storage, namespace, count }) =>
    storage === 'helm2' ? `${plural(count, 'Helm 2 record')} in ${namespace}` : plural(count, 'record'),
  );
  const fate = keepsHistory ? ', keeping the history' : sets.map((set) => ` and ${set}`).join('');
  const staying = count('kept') > 0 ? `; ${plural(count('kept'), 'object stays', 'objects stay')} behind` : '';
  if (result === 'planned') return `Would delete ${plural(count('pending'), 'object')}${fate}${staying}`;
  if (result === 'deleted') return `Release "${name}" deleted: ${plural(count('deleted'), 'object')}${fate}${staying}`;
  if (result === 'refused') return `Release "${name}" is not deleted; nothing of it was changed`;
  return `Release "${name}" is not gone yet; run the same command again to resume`;
}
