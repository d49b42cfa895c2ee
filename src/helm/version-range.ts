// Helm and Flux read version ranges with Masterminds/semver. This translates them for npm's semver, which differs a
// little.
import semver from 'semver';
import { UserError } from '../core/errors.ts';

const LOOSE = { loose: true };

export const isOneVersion = (range: string) => /^v?\d+\.\d+\.\d+([-+][\w.+-]*)?$/.test(range);

/** The version whose text is the range, or else the highest that fits. Of equal ones, the first. */
export function highestFitting(versions: string[], range: string): string | undefined {
  if (versions.includes(range)) return range;
  const alternatives = range.split('||').map((terms) => rangeMatcher(terms, range));
  return versions
    .filter((version) => semver.valid(version, LOOSE) && alternatives.some((fits) => fits(version)))
    .sort((a, b) => semver.rcompare(a, b, LOOSE))[0];
}

function rangeMatcher(terms: string, range: string): (version: string) => boolean {
  const excluded: string[] = [];
  const required = terms
    .replaceAll(',', ' ')
    .replace(/=([<>])/g, '$1=')
    .replace(/!=\s*(\S+)/g, (_, version: string) => {
      excluded.push(version);
      return '';
    });
  if ([required, ...excluded].some((part) => semver.validRange(part, LOOSE) === null))
    throw new UserError(`"${range}" is neither a version nor a range of versions`);
  // A pre-release in any term admits the pre-releases of every version, not only those of its own.
  const options = { ...LOOSE, includePrerelease: /\d-\w/.test(terms) };
  return (version) =>
    semver.satisfies(version, required, options) &&
    !excluded.some((other) => semver.satisfies(version, other, options));
}
