import type { ReleaseResult } from '../compare/result.ts';
import { someOf } from '../core/text.ts';
import { displayName } from '../manifest/object.ts';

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

function whatDiffers({ objects, namespace, sides, charts, error }: ReleaseResult): string {
  if (error) return 'not checked';
  if (!charts?.from || !charts.to) return `only in ${charts?.from ? sides?.from : sides?.to}`;
  const names = objects.filter(({ status }) => status !== 'same').map((object) => displayName(object, namespace));
  return someOf(names);
}
