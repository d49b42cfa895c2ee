// What an upgrade does to a field that has drifted.
import { shapeOf } from '../compare/builtin-shapes.ts';
import { findChanges } from '../compare/changes.ts';
import type { Finding } from '../compare/findings.ts';
import { managersOf } from '../compare/managed-fields.ts';
import type { Shape } from '../compare/shape.ts';
import { own } from '../core/json.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import { PathSet, valueAt } from '../manifest/field-path.ts';
import type { KubeObject } from '../manifest/object.ts';
import { mergedThreeWays, patched } from './merge.ts';
import type { Method } from './upgrade.ts';

export interface Sides {
  recorded: KubeObject;
  next: KubeObject;
  live: KubeObject;
}

type DriftOutcome = NonNullable<Finding['onUpgrade']>;

/** `schema` is a custom resource's, where the server has one. */
export function driftOutcomeFinder(
  { recorded, next, live }: Sides,
  method: Method,
  schema?: Shape,
): (finding: Finding) => DriftOutcome {
  const shape = schema ?? shapeOf(next);
  const differences = (from: KubeObject, to: KubeObject) => new PathSet(findChanges(from, to, 'second', shape));
  const outcome =
    method.kind === 'apply' ? mergedThreeWays(recorded, next, live, shape) : patched(recorded, next, live);
  const [now, afterwards] = [differences(next, live), differences(next, outcome)];
  return ({ path, change }) => {
    if (!now.overlaps(path)) return 'adopt';
    if (method.kind === 'replace') return 'revert';
    if (method.kind === 'patch' && change === 'removed' && isTwinOfLivePort({ next, live }, path)) return 'keep';
    const others = method.kind === 'apply' ? otherManagers(live, path, method) : [];
    if (others.some(({ depth }) => valueAt(next, path.slice(0, depth)) !== undefined)) {
      return method.forceConflicts ? 'revert' : 'conflict';
    }
    // An apply removes only what Helm alone owns. `stringData` reaches `data` past all ownership.
    if (others.length > 0 && valueAt(next, ['stringData', ...path.slice(1)]) === undefined) return 'keep';
    return afterwards.overlaps(path) ? 'keep' : 'revert';
  };
}

/** A patch tells ports apart by their number alone, so it never adds 53/UDP beside 53/TCP. */
function isTwinOfLivePort({ next, live }: Omit<Sides, 'recorded'>, path: FieldPath): boolean {
  const last = path.at(-1);
  const key = typeof last === 'object' && ['port', 'containerPort'].find((name) => last.keys?.[name]);
  if (!key) return false;
  const count = (object: KubeObject) =>
    [valueAt(object, path.slice(0, -1))].flat().filter((port) => own(port, key) === own(last.item, key)).length;
  return count(next) > 1 && count(live) > 0;
}

function otherManagers(live: KubeObject, path: FieldPath, { switches }: Method) {
  return managersOf(live, path).filter(
    ({ manager, entry }) => manager !== 'helm' || (entry.operation !== 'Apply' && !switches),
  );
}
