// Where the stored object will not be what the chart asks for.
import type { Change } from '../compare/changes.ts';
import { findChanges } from '../compare/changes.ts';
import type { Finding } from '../compare/findings.ts';
import { unique } from '../core/collections.ts';
import { stringifyJson } from '../core/json.ts';
import { truncated } from '../core/text.ts';
import { PathSet, valueAt } from '../manifest/field-path.ts';
import { isCrd } from '../manifest/kinds.ts';
import { withPostRenderMarks } from '../release/deployers.ts';
import type { Masker } from '../secrets/masker.ts';
import type { UpgradeTarget } from './model.ts';

const LONGEST_VALUE = 60;

export function findSurprises(
  { object, recorded, live, prediction }: UpgradeTarget,
  drift: Finding[],
  masker: Masker,
): string[] {
  if (!prediction || prediction.failures.length > 0 || (isCrd(object) && drift.length === 0)) return [];
  const { stored, changes, shape } = prediction;
  const next = withPostRenderMarks(object, recorded);
  const asked = recorded ? findChanges(recorded, next, 'neither', shape) : [];
  const shown = (change: Change, side: 'from' | 'to') =>
    truncated(stringifyJson(masker.change(object.kind, change)[side] ?? null), LONGEST_VALUE);
  const [isAsked, isChanged, isDrift] = [asked, changes, drift].map((list) => new PathSet(list)) as [
    PathSet,
    PathSet,
    PathSet,
  ];
  const isWebhooks = new PathSet(
    drift.filter(({ reason, mayBeAdmission }) => reason === 'admission' || mayBeAdmission),
  );

  const unmet = findChanges(next, stored, 'second', shape).flatMap((change) => {
    const { path, undeclared } = change;
    const field = masker.path(change.change === 'added' ? path.slice(0, change.wholeAt) : path);
    if (change.change === 'added')
      return isAsked.overlaps(path) && !isChanged.overlaps(path) ? `${field} stays, though the chart drops it` : [];
    if (isWebhooks.overlaps(path) || prediction.isServers) {
      if (change.change === 'modified' && (isWebhooks.overlaps(path) || !live || isChanged.overlaps(path))) {
        return `a webhook sets ${field} to ${shown(change, 'to')}${live ? ' again' : ''}, though the chart asks for ${shown(change, 'from')}`;
      }
    }
    // Drift that the upgrade keeps is reported in the drift section.
    if (undeclared || (isDrift.overlaps(path) && !isAsked.overlaps(path))) return [];
    if (change.change === 'modified')
      return `${field} will be ${shown(change, 'to')}, though the chart asks for ${shown(change, 'from')}`;
    return `${field} ${valueAt(live, path) !== undefined ? 'goes, though the chart keeps it' : 'is not added, though the chart has it'}`;
  });
  const defaulted = changes
    .filter(
      ({ change, path, fallback }) =>
        change === 'removed' &&
        fallback !== undefined &&
        isAsked.overlaps(path) &&
        valueAt(stored, path.slice(0, -1)) !== undefined,
    )
    .map(
      (change) =>
        `${masker.path(change.path)} falls back from ${shown(change, 'from')} to its default, ${stringifyJson(change.fallback)}`,
    );
  const mayRecur = drift
    .filter(
      ({ reason, change, path }) =>
        reason === 'admission' && change === 'modified' && isAsked.overlaps(path) && !prediction.isServers,
    )
    .map(({ path }) => `a webhook changed ${masker.path(path)} last time, and may set it again`);
  return unique([...unmet, ...defaulted, ...mayRecur]);
}
