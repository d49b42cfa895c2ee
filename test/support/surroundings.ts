// What `assess` may ask, answered from a list of objects.

import { cached, indexBy } from '../../src/core/collections.ts';
import { groupKind, identityOf, identityOfRef } from '../../src/manifest/object.ts';
import { indexListings, listingsOf, withAuthoritativeLast } from '../../src/release/history.ts';
import { isRecordOf, OURS, ownershipOf } from '../../src/release/ownership.ts';
import { assess } from '../../src/risk/assess.ts';
import { refusalsAmong } from '../../src/risk/rulings.ts';
import { effectsOf } from '../../src/run/effects.ts';
import { RELEASE, resourceOf } from './snapshots.ts';

/** `others` are the revisions of other releases. The kinds in `forbidden` cannot be read. */
export function surroundingsOf({ revisions = [], objects = [], others = [], forbidden = [] }) {
  const index = (stored) => indexListings(stored.flatMap((revision) => listingsOf(revision)));
  const [own, foreign] = [index(revisions), index(others)];
  const listed = (object) => withAuthoritativeLast(own.get(identityOf(object)) ?? []);
  const answer = ({ kind }, found, nothing) =>
    forbidden.includes(kind) ? { found: nothing, unread: 'forbidden' } : { found };
  const [known, lists] = [indexBy(objects.toReversed(), identityOf), new Map()];
  return {
    release: RELEASE,
    listingsOf: listed,
    ownershipOf(live, coming) {
      if (isRecordOf(live, RELEASE)) return OURS;
      const earlier = coming && listed(live).findLast(({ origin }) => origin === coming.origin);
      const listings = coming ? [{ ...coming, source: earlier?.source }] : listed(live);
      return ownershipOf(live, RELEASE, { listings, others: foreign.get(identityOf(live)) ?? [] });
    },
    history: () => revisions,
    kinds: () => ({ found: [...new Map(objects.map((object) => [object.kind, resourceOf(object)])).values()] }),
    get: (ref) => answer(ref, known.get(identityOfRef(ref))),
    list: (kind, namespace) =>
      cached(lists, `${groupKind(kind)} ${namespace}`, () =>
        answer(
          kind,
          objects.filter(
            (object) => groupKind(object) === groupKind(kind) && [object.metadata.namespace, ''].includes(namespace),
          ),
          [],
        ),
      ),
  };
}

/** The risks for which the plan is refused. */
export function refusalsOf({ steps, obstacles = [], revisions }, consent, cluster = {}) {
  const effects = steps.flatMap((step) => effectsOf(step, RELEASE));
  return refusalsAmong([...obstacles, ...assess(effects, surroundingsOf({ revisions, ...cluster }))], consent);
}
