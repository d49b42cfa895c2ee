// What an upgrade does to a field that has drifted.
import { shapeOf } from '../../compare/builtin-shapes.ts';
import { findChanges } from '../../compare/changes.ts';
import type { Finding } from '../../compare/judge.ts';
import { ownersOf } from '../../compare/ownership.ts';
import { formatPath, overlaps, type Step } from '../../compare/path.ts';
import type { Shape } from '../../compare/shape.ts';
import { type Json, jsonEqual, own } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import type { Method } from './gather.ts';
import { mergedThreeWays, patched } from './merge.ts';

export interface Sides {
  recorded: KubeObject;
  next: KubeObject;
  live: KubeObject;
}

type Fate = NonNullable<Finding['onUpgrade']>;

/** `schema` is a custom resource's, where the server has one. */
export function fateFinder(
  { recorded, next, live }: Sides,
  method: Method,
  schema?: Shape,
): (finding: Finding) => Fate {
  const shape = schema ?? shapeOf(next);
  const differences = (from: KubeObject, to: KubeObject) =>
    findChanges(from, to, 'second', shape).map(({ steps }) => formatPath(steps));
  const outcome =
    method.kind === 'apply' ? mergedThreeWays(recorded, next, live, shape) : patched(recorded, next, live);
  const [now, afterwards] = [differences(next, live), differences(next, outcome)];
  return ({ path, steps, change }) => {
    const isAmong = (paths: string[]) => paths.some((other) => overlaps(other, path));
    if (!isAmong(now)) return 'adopt';
    if (method.kind === 'replace') return 'revert';
    if (method.kind === 'patch' && change === 'removed' && isTwinOfLivePort({ next, live }, steps)) return 'keep';
    const rivals = method.kind === 'apply' ? rivalsOf(live, steps, method) : [];
    if (rivals.some(({ depth }) => valueAt(next, steps.slice(0, depth)) !== undefined)) {
      return method.forceConflicts ? 'revert' : 'conflict';
    }
    // An apply removes only what Helm alone owns. `stringData` reaches `data` past all ownership.
    if (rivals.length > 0 && valueAt(next, ['stringData', ...steps.slice(1)]) === undefined) return 'keep';
    return isAmong(afterwards) ? 'keep' : 'revert';
  };
}

/** A patch tells ports apart by their number alone, so it never adds 53/UDP beside 53/TCP. */
function isTwinOfLivePort({ next, live }: Omit<Sides, 'recorded'>, steps: Step[]): boolean {
  const last = steps.at(-1);
  const key = typeof last === 'object' && /^(port|containerPort)(?==)/.exec(last.label)?.[0];
  if (!key) return false;
  const count = (object: KubeObject) =>
    [valueAt(object, steps.slice(0, -1))].flat().filter((port) => own(port, key) === own(last.item, key)).length;
  return count(next) > 1 && count(live) > 0;
}

function rivalsOf(live: KubeObject, steps: Step[], { switches }: Method) {
  return ownersOf(live, steps).filter(
    ({ manager, entry }) => manager !== 'helm' || (entry.operation !== 'Apply' && !switches),
  );
}

function valueAt(object: KubeObject, steps: Step[]): Json | undefined {
  return steps.reduce<Json | undefined>((value, step) => {
    if (typeof step === 'string') return own(value, step) ?? undefined;
    if (!Array.isArray(value)) return undefined;
    if (/^\d+$/.test(step.label)) return value[Number(step.label)];
    const key = step.label.slice(0, step.label.indexOf('='));
    return value.find((item) => (key ? jsonEqual(own(item, key), own(step.item, key)) : jsonEqual(item, step.item)));
  }, object);
}
