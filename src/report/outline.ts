// What a comparison's report says, whatever its format.
import type { DiffResult, ObjectResult, ReleaseResult } from '../compare/result.ts';
import { unique } from '../core/collections.ts';
import { plural } from '../core/text.ts';
import { differenceLines, type Line, line, nested, objectLines, type Wording } from './lines.ts';

export interface ReportOptions {
  showExpected?: boolean;
  colour?: boolean;
}

export interface Section {
  /** Absent for the main comparison, where it needs no introduction. */
  title?: string;
  objects: ObjectResult[];
  wording: Wording;
  /** The headings of two columns. */
  sides: { from: string; to: string };
}

const DRIFT: Wording = { missing: 'missing', extra: 'extra' };
const UPGRADE: Wording = { missing: 'will be deleted', extra: 'new' };
export const UPGRADE_SIDES = { from: 'record', to: 'upgrade' };

export function headingOf({ name, namespace, revision, chart, storage, sides }: ReleaseResult): {
  name: string;
  details: string;
} {
  const record = [revision > 0 && `revision ${revision}`, chart && `chart ${chart}`, storage === 'helm2' && 'Helm 2'];
  const details = sides ? `${sides.from} -> ${sides.to}` : record.filter(Boolean).join(', ') || 'not installed';
  return { name: namespace ? `${name} (${namespace})` : name, details };
}

export function sectionsOf({ objects, hooks = [], upgrade, sides, revision }: ReleaseResult): Section[] {
  const wording = sides ? { missing: `only in ${sides.from}`, extra: `only in ${sides.to}` } : DRIFT;
  const columns = sides ?? { from: 'record', to: 'cluster' };
  const own = [
    { title: upgrade && 'Drift', objects, wording, sides: columns },
    { title: 'Hooks', objects: hooks, wording, sides: columns },
  ];
  if (!upgrade) return own;
  return [
    {
      title: `${revision === 0 ? 'Install of' : 'Upgrade to'} ${upgrade.chart}`,
      objects: upgrade.objects,
      wording: UPGRADE,
      sides: UPGRADE_SIDES,
    },
    {
      title: `Hooks of the ${revision === 0 ? 'install' : 'upgrade'}`,
      objects: upgrade.hooks,
      wording: { missing: 'dropped', extra: 'new' },
      sides: UPGRADE_SIDES,
    },
    {
      title: 'crds/ against the cluster (Helm never upgrades these)',
      objects: upgrade.crds,
      wording: UPGRADE,
      sides: { from: 'cluster', to: 'chart' },
    },
    ...own,
  ];
}

/** Everything below a release's heading. */
export function releaseLines(release: ReleaseResult, { showExpected = false }: ReportOptions): Line[] {
  const titled = (title: string | undefined, lines: Line[]): Line[] =>
    title && lines.length > 0 ? [line(`${title}:`), ...nested(lines)] : lines;
  return [
    ...(release.error ? [line(`not checked: ${release.error}`, 'warning')] : []),
    ...(release.notes ?? []).map((note): Line => line(`note: ${note}`, 'warning')),
    ...titled('Values', (release.values ?? []).flatMap(differenceLines)),
    ...sectionsOf(release).flatMap(({ title, objects, wording }) =>
      titled(
        title,
        objects.flatMap((object) => objectLines(object, release.namespace, wording, showExpected)),
      ),
    ),
  ];
}

const count = (objects: ObjectResult[], ...statuses: string[]) =>
  objects.filter(({ status }) => statuses.includes(status)).length;

export function summaryOf(releases: ReleaseResult[], errors: DiffResult['errors'] = []): string {
  if (releases.length === 0) return errors.length > 0 ? 'No release could be checked' : 'No releases found';
  const objects = releases.flatMap((release) => release.objects);
  const isDrift = releases.every(({ sides }) => !sides);
  const differing = count(objects, 'changed', 'missing', 'extra');
  const unchecked = count(objects, 'unchecked');
  const failed = releases.filter(({ error }) => error).length;
  const expected = releases
    .flatMap(sectionsOf)
    .flatMap((section) => section.objects.flatMap((object) => object.expected));
  const values = releases.flatMap((release) => release.values ?? []).length;
  const total =
    plural(objects.length, 'object') + (releases.length > 1 ? ` in ${plural(releases.length, 'release')}` : '');
  // "No drift" is said only when everything was checked.
  const isClean = differing + unchecked + failed + errors.length === 0;
  const verb = isDrift ? 'drifted' : differing === 1 ? 'differs' : 'differ';
  const parts = [
    isClean ? `No ${isDrift ? 'drift' : 'differences'} in ${total}` : `${differing} of ${total} ${verb}`,
    values > 0 && `${plural(values, 'value')} changed`,
    unchecked > 0 && `${unchecked} unchecked`,
    failed > 0 && `${plural(failed, 'release')} not checked`,
    expected.length > 0 &&
      `${plural(expected.length, 'expected difference')} (${unique(expected.map(({ reason, controller }) => (controller ? `${reason}: ${controller}` : reason))).join(', ')})`,
  ];
  const upgrades = releases.flatMap(({ upgrade }) => upgrade ?? []);
  const summary = parts.filter(Boolean).join(', ');
  if (upgrades.length === 0) return summary;
  const upgraded = upgrades.flatMap((upgrade) => upgrade.objects);
  if (releases.every(({ revision }) => revision === 0))
    return `The install creates ${plural(upgraded.length, 'object')}`;
  const rotated = upgraded.filter((object) => object.expected.some(({ reason }) => reason === 'unstable')).length;
  const conflicts = objects
    .flatMap(({ differences, expected }) => [...differences, ...expected])
    .filter(({ onUpgrade }) => onUpgrade === 'conflict');
  const effects = [
    upgradeSummary(upgraded),
    rotated > 0 && `rotates generated values in ${rotated}`,
    conflicts.length > 0 && `fails on ${plural(conflicts.length, 'field conflict')}`,
  ];
  return `${effects.filter(Boolean).join(', and ')}. ${summary}`;
}

function upgradeSummary(objects: ObjectResult[]): string {
  const [created, changed, deleted] = [count(objects, 'extra'), count(objects, 'changed'), count(objects, 'missing')];
  if (created + changed + deleted === 0) return 'The upgrade changes no object';
  return `The upgrade creates ${created}, changes ${changed} and deletes ${deleted} of ${plural(objects.length, 'object')}`;
}
