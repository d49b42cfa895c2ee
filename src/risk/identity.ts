// Tells whether two assessments found the same risk, although each has read its own copies of the objects.
import { cached } from '../core/collections.ts';
import { formatPath } from '../manifest/field-path.ts';
import type { KubeObject, ObjectRef } from '../manifest/object.ts';
import { identityOf, identityOfRef } from '../manifest/object.ts';
import type { Risk } from './risk.ts';

/** Causes that differ only in their ruling share the function that words them, and so one number. */
const causeNumbers = new Map<unknown, number>();

/** Not masked, and so never shown. */
export function identityOfRisk({ cause, object, facts: { paths, ...facts } }: Risk): string {
  const causeNumber = cached(causeNumbers, cause.message, () => causeNumbers.size);
  return JSON.stringify([causeNumber, paths?.map(formatPath), outlineOf([object, ...Object.values(facts)])]);
}

/** A fact's plain values, and the identities of its objects. Anything else, such as an effect, is left out. */
function outlineOf(fact: unknown): unknown {
  if (Array.isArray(fact)) return fact.map(outlineOf);
  if (typeof fact !== 'object' || fact === null) return String(fact);
  if ('metadata' in fact) return identityOf(fact as KubeObject);
  return 'apiVersion' in fact && 'name' in fact ? identityOfRef(fact as ObjectRef) : undefined;
}
