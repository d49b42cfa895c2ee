// Finds the entry of the table that explains a change.
import { once } from '../../core/collections.ts';
import { globPattern } from '../../core/text.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { annotationOf, groupKind, labelOf } from '../../manifest/object.ts';
import { pathPattern } from '../../manifest/path-pattern.ts';
import type { Change } from '../changes.ts';
import type { ControllerWrite, KnownWrite } from './controller-write.ts';
import { ADMISSION, ANYONE, fitsShape, newElementOf, pathToNewElement } from './controller-write.ts';
import { KNOWN_WRITES } from './known-writes.ts';

function managerTest(manager: string): (writer: string) => boolean {
  if (manager === ANYONE) return (writer) => writer !== ADMISSION;
  const pattern = globPattern(manager);
  return (writer) => pattern.test(writer);
}

const compiled = once(() =>
  Object.entries(KNOWN_WRITES).flatMap(([controller, writes]) =>
    writes.map((write) => ({
      write: { ...write, controller },
      covers: pathPattern(...write.paths),
      managers: write.managers.map(managerTest),
    })),
  ),
);

/** The entries that fit all but their witness. `writers` are the managers, or `ADMISSION` or `UNOWNED`. */
export function knownWritesOf(change: Change, live: KubeObject, writers: string[]): KnownWrite[] {
  const kind = groupKind(live);
  return compiled()
    .filter(
      ({ write, covers, managers }) =>
        writers.length > 0 &&
        writers.every((writer) => managers.some((isManager) => isManager(writer))) &&
        (write.kinds.includes(kind) || write.kinds.includes('*')) &&
        // An entry about one field, such as a weight, does not excuse a whole new element that has that field.
        covers(pathToNewElement(change) ?? change.path) &&
        fits(write, change, live),
    )
    .map(({ write }) => write);
}

function fits(
  { changes = ['added'], name, value, element, markers }: ControllerWrite,
  change: Change,
  live: KubeObject,
): boolean {
  return (
    changes.includes(change.change) &&
    (name === undefined || name === live.metadata.name) &&
    (value === undefined || fitsShape(value, change.change === 'removed' ? change.from : change.to, change)) &&
    (element === undefined || fitsShape(element, newElementOf(change), change)) &&
    (!markers || markers.some((key) => (labelOf(live, key) ?? annotationOf(live, key)) !== undefined))
  );
}

/** `neighbours` are the objects that may be a witness. */
export function isWitnessed(
  { witness }: KnownWrite,
  change: Change,
  live: KubeObject,
  neighbours: KubeObject[],
): boolean {
  return (
    !witness ||
    neighbours.some(
      (other) =>
        groupKind(other) === groupKind(witness) &&
        (other.metadata.namespace === live.metadata.namespace || witness.namesFromAfar?.(other, live)) &&
        witness.asksFor(other, live, change),
    )
  );
}
