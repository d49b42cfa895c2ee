// `REPOSITORY:TAG` can spell `web@sha256:HEX` too, but the next tag then gives an image that does not exist.
import type { Assignment, ValuePath } from './assignments.ts';

export const endsInDigestPrefix = ({ value }: Assignment) => typeof value === 'string' && /@sha(256|512)$/.test(value);

export const namesDigest = (path: ValuePath) => /digest|sha(256)?$/i.test(path.at(-1) ?? '');

/** Whether the value is one half of a digest, under a key that is not meant for one. */
export const splitsDigest = (one: Assignment) =>
  endsInDigestPrefix(one) || (/tag|version/i.test(one.path.at(-1) ?? '') && /^[\da-f]{64,}$/.test(String(one.value)));
