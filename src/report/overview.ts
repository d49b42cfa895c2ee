import type { DiffResult, ReleaseResult } from '../compare/result.ts';
import { someOf } from '../core/text.ts';
import { displayName } from '../manifest/object.ts';
import { onlySideOf, summaryOf } from './summary-line.ts';

/** Several releases on two live sides as one table, header first. Empty for any other comparison. */
export function overviewRows(releases: ReleaseResult[]): string[][] {
  const [{ sides, charts } = {}] = releases;
  if (releases.length < 2 || !sides || !charts) return [];
  const rows = releases.map((release) => [
    release.name,
    release.namespace,
    release.charts?.from ?? '-',
    release.charts?.to ?? '-',
    release.result,
    whatDiffers(release),
  ]);
  return [['RELEASE', 'NAMESPACE', sides.from, sides.to, 'RESULT', 'WHAT DIFFERS'], ...rows];
}

function whatDiffers(release: ReleaseResult): string {
  const { objects, namespace, error } = release;
  if (error) return 'not checked';
  if (onlySideOf(release)) return `only in ${onlySideOf(release)}`;
  const names = objects.filter(({ status }) => status !== 'same').map((object) => displayName(object, namespace));
  return someOf(names);
}

/** For `--summary`: one row for each release, header first. */
export function summaryRows({ releases, contexts = [] }: DiffResult): string[][] {
  if (releases.length === 0) return [];
  const ofSeveral = (cell = '') => (contexts.length > 1 ? [cell] : []);
  const rows = releases.map((release) => [
    ...ofSeveral(release.context),
    release.name,
    release.namespace,
    release.chart ?? '',
    release.result,
    (release.error ?? summaryOf([release])) +
      (release.newest ? `; revision ${release.newest.revision} is ${release.newest.status}` : ''),
  ]);
  return [[...ofSeveral('CONTEXT'), 'RELEASE', 'NAMESPACE', 'CHART', 'RESULT', 'SUMMARY'], ...rows];
}
