// Reads the API server's refusals.
import type { ApiError } from '../cluster/api-error.ts';
import type { Observed } from '../cluster/live-objects.ts';
import { dig } from '../core/json.ts';
import { truncated } from '../core/text.ts';
import type { KubeObject } from '../manifest/object.ts';
import type { Blame } from '../risk/failures.ts';
import { CONFLICT, IMMUTABLE, REJECTED } from '../risk/failures.ts';
import type { Obstacle } from '../risk/risk.ts';
import { riskOf } from '../risk/risk.ts';
import type { Masker } from '../secrets/masker.ts';

const SAYS_IMMUTABLE =
  /immutable|may not change|clusterIP can not be unset|cannot change|updates to .* are forbidden|may not be changed|can not be (less than|modified)/;
const QUOTED_DATA = /(Invalid value: )(?!"[\w.\-/ ]*": a valid).*(: )/s;
/** The server answers 500 where an applied value does not fit its Go type. */
const IS_UNDECODABLE = /illegal base64|failed to convert .* to proper version/;
const LONGEST_REASON = 600;

export function conflictsIn({ causes }: ApiError): { field: string; manager: string }[] {
  return causes
    .filter(({ reason }) => reason === 'FieldManagerConflict')
    .map(({ field, message }) => ({
      field: field.replace(/^\./, ''),
      manager: /"([^"]*)"/.exec(message)?.[1] ?? 'unknown',
    }));
}

export function isDeniedByRole({ status, message }: ApiError): boolean {
  return status === 403 && /cannot \w+ resource "/.test(message);
}

/** The server answers 500 where an apply does not fit the schema, though the fault is the object's. */
export const isUnfitForApply = ({ message }: ApiError) => /failed to create typed patch object/.test(message);

/** Whether the object itself is invalid, and so would be refused in any namespace. */
export function isPlainlyInvalid(refusal: ApiError): boolean {
  const { status, message } = refusal;
  if (isUnfitForApply(refusal)) return true;
  return (status === 422 || status === 400) && !/denied|admission|already allocated/i.test(message);
}

export function obstacleFrom(refusal: ApiError, { object, live }: Observed, masker: Masker): Obstacle {
  const conflicts = conflictsIn(refusal);
  if (conflicts.length > 0) {
    const answer = conflicts.map(({ field, manager }) => `${field} (owned by ${manager})`).join(', ');
    return riskOf(CONFLICT, object, { answer, managers: conflicts.map(({ manager }) => manager) });
  }
  const reasons =
    refusal.status === 422
      ? refusal.causes.map(({ field, message }) => (field ? `${field}: ${message}` : message))
      : [];
  const answer = (reasons.length > 0 ? reasons : [refusal.message])
    .map((reason) => maskedReason(reason, object, masker))
    .join('; ');
  // A headless Service keeps its `None` for good, and so cannot take a type that needs an address.
  const staysHeadless = /may not be set to 'None'/.test(reasons.join()) && dig(object, 'spec', 'clusterIP') !== 'None';
  if (
    SAYS_IMMUTABLE.test(reasons.join()) ||
    staysHeadless ||
    /only dynamically provisioned pvc can be resized/.test(refusal.message)
  )
    return riskOf(IMMUTABLE, object, { answer, live: live ?? object, next: object });
  return riskOf(REJECTED, object, { answer, blame: blameFor(refusal) });
}

function blameFor(refusal: ApiError): Blame {
  if (!isUnfitForApply(refusal))
    return refusal.status >= 500 && !IS_UNDECODABLE.test(refusal.message) ? 'cluster' : 'chart';
  // A client-side write fails on a wrong type or a null entry too, and would obey a key such as `$patch`.
  return /expected |null element|\.\$\w+/.test(refusal.message) ? 'chart' : 'apply';
}

/** Masks and shortens a refusal, in which the server may quote a whole object or patch. */
export function maskedReason(reason: string, object: KubeObject, masker: Masker): string {
  masker.learnWritten(object, [object]);
  const text = object.kind === 'Secret' ? reason.replace(QUOTED_DATA, '$1(not shown)$2') : reason;
  return truncated(masker.failure(text), LONGEST_REASON);
}
