// An operator that reads a custom resource into Go's types and writes it back changes its spelling, not its meaning.
import { durationOf } from '../../core/duration.ts';
import { isZero } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { builtinShape } from '../builtin-shapes.ts';
import type { Change } from '../changes.ts';
import { mayBeReplicaCount } from '../expected.ts';
import { parseQuantity } from '../quantity.ts';
import type { Shape } from '../shape.ts';

export function isWrittenBack(change: Change, live: KubeObject, shape: Shape): boolean {
  if (builtinShape(live) || change.path[0] === 'metadata') return false;
  // A zero in place of another default is a setting.
  if (change.fallback !== undefined && !isZero(change.fallback)) return false;
  // `omitempty` drops a zero, and a field without it gains one. No replicas is more than a spelling.
  if (change.change !== 'modified') return isZero(change.from ?? change.to) && !mayBeReplicaCount(change, shape);
  const [from, to] = [String(change.from), String(change.to)];
  if (typeof change.from === 'object' || typeof change.to !== 'string') return false;
  const sameAs = (parse: (text: string) => unknown) => parse(from) !== undefined && parse(from) === parse(to);
  // Go never writes a quantity with a point, so version 1.10 is not 1.1.
  return sameAs(goDuration) || sameAs(goTime) || (!to.includes('.') && sameAs(parseQuantity));
}

const goDuration = (text: string) => (/^\d+$/.test(text) && text !== '0' ? undefined : durationOf(text));
const goTime = (text: string) => (/^\d{4}-\d\d-\d\dT/.test(text) ? Date.parse(text) : undefined);
