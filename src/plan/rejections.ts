// Reads the API server's refusals.
import type { ApiError } from '../cluster/api-error.ts';
import type { Observed } from '../cluster/live-objects.ts';
import { truncated } from '../core/text.ts';
import { type KubeObject, refOf } from '../manifest/object.ts';
import { remedyForConflict, remedyForImmutable } from '../preview/prediction/remedies.ts';
import type { Masker } from '../secrets/masker.ts';
import type { Problem } from './steps.ts';

const IMMUTABLE =
  /immutable|may not change|cannot change|updates to .* are forbidden|may not be changed|can not be (less than|modified)/;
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

/** Wrong in itself, whatever the policies of a namespace say. */
export function isPlainlyInvalid({ status, message }: ApiError): boolean {
  return (status === 422 || status === 400) && !/denied|admission|already allocated/i.test(message);
}

export function problemFrom(refusal: ApiError, { object: written, live }: Observed, masker: Masker): Problem {
  const object = refOf(written);
  const conflicts = conflictsIn(refusal);
  if (conflicts.length > 0) {
    const fields = conflicts.map(({ field, manager }) => `${field} (owned by ${manager})`).join(', ');
    return {
      id: 'conflict',
      object,
      message: masker.knownSecrets(`server-side apply conflicts over ${fields}`),
      remedy: remedyForConflict(conflicts.map(({ manager }) => manager)),
    };
  }
  const reasons =
    refusal.status === 422
      ? refusal.causes.map(({ field, message }) => (field ? `${field}: ${message}` : message))
      : [];
  const message = (reasons.length > 0 ? reasons : [refusal.message])
    .map((reason) => shown(reason, written, masker))
    .join('; ');
  if (IMMUTABLE.test(reasons.join()) || /only dynamically provisioned pvc can be resized/.test(refusal.message)) {
    return {
      id: 'immutable',
      object,
      message: `an immutable field would change: ${message}`,
      remedy: remedyForImmutable(live ?? written),
    };
  }
  return {
    id: 'rejected',
    object,
    message: `the API server rejects it: ${message}`,
    remedy: refusal.status >= 500 ? 'mend the cluster, or try again' : 'correct the chart or its values',
  };
}

/** The server quotes what it refuses, at times a whole object or patch. */
function shown(reason: string, { kind }: KubeObject, masker: Masker): string {
  const quoted =
    kind === 'Secret'
      ? /(Invalid value: )(?!"[\w.\-/ ]*": a valid).*(: )/s
      : /(Invalid value: )"?(?:[\w.[\]*&]*\{|map\[|\[).*[}\]]"?(: )/s;
  const text = masker.text(reason.replace(quoted, '$1(not shown)$2').replace(/&value\.\w+\{.*\}/s, '(not shown)'));
  return truncated(text, LONGEST_REASON);
}
