// Objects that the records of two releases list. Helm deletes such an object with either release, whatever its marks say.
import type { Observed } from '../cluster/live-objects.ts';
import { cached, groupBy } from '../core/collections.ts';
import { someOf } from '../core/text.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { claimedBy, releaseLabel } from '../manifest/marks.ts';
import { byObject, identityOf, nameOf } from '../manifest/object.ts';
import { isShared } from '../manifest/resource-policy.ts';
import type { HealthFinding, Inspected } from './model.ts';

interface Listed {
  name: string;
  /** Whose marks the live object has. */
  owner?: ReleaseName;
  releases: ReleaseName[];
}

export class SharedObjects {
  private readonly listed = new Map<string, Listed>();
  private readonly checked = new Set<string>();

  /** `unfinished` are the objects of a newer revision that failed, which is the one that `helm uninstall` goes by. */
  add({ current: { release }, observed }: Inspected, unfinished: Observed[] = []): void {
    this.checked.add(releaseLabel(release));
    for (const { object, live } of byObject([...unfinished, ...observed]).values()) {
      if (!live || isShared(object)) continue;
      const make = (): Listed => ({ name: nameOf(object), owner: claimedBy(live), releases: [] });
      cached(this.listed, identityOf(object), make).releases.push(release);
    }
  }

  /** One finding for each release that lists another's objects. */
  findings(): HealthFinding[] {
    const claims = [...this.listed.values()].flatMap(({ name, owner, releases }) => {
      const isOwner = (release: ReleaseName) => owner && releaseLabel(release) === releaseLabel(owner);
      // The records of a release outside the check are not read, so only its ownership marks show it.
      const isOutside = owner && !this.checked.has(releaseLabel(owner));
      const holder = releases.find(isOwner) ?? (isOutside && releases.length === 1 ? owner : releases[0]);
      const verb = holder && releases.includes(holder) ? 'lists too' : 'has marked as its own';
      return releases.flatMap((release) => (holder && release !== holder ? { name, release, holder, verb } : []));
    });
    const byPair = groupBy(claims, ({ release, holder }) => releaseLabel(release) + releaseLabel(holder));
    return [...byPair.values()].map((group) => {
      const { name, release, holder, verb } = group[0] as (typeof claims)[number];
      const names = someOf(
        group.map((claim) => claim.name),
        5,
      );
      return {
        id: 'release-object-shared',
        severity: 'warning',
        release,
        object: name,
        message: `release ${releaseLabel(release)} lists what release ${releaseLabel(holder)} ${verb}: ${names}. An upgrade of either overwrites that, and helm uninstall of either deletes it`,
        remedy: `If ${release.name} is obsolete, run delete ${release.name} -n ${release.namespace}, which leaves another release's objects. Else rename them in one chart, after annotating the live ones with helm.sh/resource-policy=keep`,
      };
    });
  }
}
