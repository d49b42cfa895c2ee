import type { DiffResult, ObjectResult, ReleaseResult, UpgradeResult } from '../compare/result.ts';
import { groupBy, unique } from '../core/collections.ts';
import { plural } from '../core/text.ts';
import { sectionsOf } from './outline.ts';

const count = (objects: ObjectResult[], ...statuses: string[]) =>
  objects.filter(({ status }) => statuses.includes(status)).length;

/** When two clusters are compared and only one has the release: the name of that side. */
export function onlySideOf({ sides, charts, error }: ReleaseResult): string | undefined {
  if (!charts || error || (charts.from && charts.to)) return undefined;
  return charts.from ? sides?.from : sides?.to;
}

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
  const differs = differing === 1 ? 'differs' : 'differ';
  const verb = isDrift ? 'drifted' : differs;
  const parts = [
    isClean ? `No ${isDrift ? 'drift' : 'differences'} in ${total}` : `${differing} of ${total} ${verb}`,
    ...[
      ...groupBy(
        releases.flatMap((release) => onlySideOf(release) ?? []),
        String,
      ),
    ].map(
      ([side, { length }]) => `${releases.length > 1 ? plural(length, 'release') : 'the release is'} only in ${side}`,
    ),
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
  if (releases.every(({ revision }) => revision === 0)) {
    const existing = count(upgraded, 'changed');
    return `The install creates ${plural(upgraded.length - existing, 'object')}${existing > 0 ? `, and changes ${existing} that ${existing === 1 ? 'exists' : 'exist'}` : ''}`;
  }
  const rotated = upgraded.filter((object) => object.expected.some(({ reason }) => reason === 'unstable')).length;
  const conflicts = objects
    .flatMap(({ differences, expected }) => [...differences, ...expected])
    .filter(({ onUpgrade }) => onUpgrade === 'conflict');
  const fails = upgrades.some(({ attention }) => attention.some(({ id }) => id === 'failure'));

  const effects = [
    `The ${upgrades[0]?.operation} ${upgradeSummary(upgraded, objects, upgrades.some(mayRenderOtherwise))}`,
    rotated > 0 && `rotates generated values in ${rotated}`,
    conflicts.length > 0 ? `fails on ${plural(conflicts.length, 'field conflict')}` : fails && 'will fail',
  ];
  return `${effects.filter(Boolean).join(', and ')}. ${summary}`;
}

/** A CRD of `crds/` has an `unexpected` risk only where the chart asks `.Capabilities` for its versions. */
const mayRenderOtherwise = ({ attention, crds }: UpgradeResult) =>
  attention.some(
    ({ id, object }) =>
      id === 'unexpected' && crds.some(({ kind, name }) => kind === object?.kind && name === object.name),
  );

function upgradeSummary(objects: ObjectResult[], live: ObjectResult[], isUncertain: boolean): string {
  const [created, changed, deleted] = [count(objects, 'extra'), count(objects, 'changed'), count(objects, 'missing')];
  if (created + changed + deleted === 0) {
    if (isUncertain) return 'may change objects once its CRDs are written';
    const { length } = live.filter(({ differences, expected }) =>
      [...differences, ...expected].some(({ onUpgrade }) => onUpgrade === 'revert'),
    );
    return length > 0 ? `overwrites live values in ${plural(length, 'object')}` : 'changes no object';
  }
  return `creates ${created}, changes ${changed} and deletes ${deleted} of ${plural(objects.length, 'object')}`;
}
