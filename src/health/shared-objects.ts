// Objects that the records of two releases list. Helm deletes such an object with either release, whatever its marks say.
import type { Observed } from '../cluster/live-objects.ts';
import { cached, compareText, groupBy, indexBy } from '../core/collections.ts';
import { someOf } from '../core/text.ts';
import { isJobOrPod } from '../manifest/kinds.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { claimedBy, releaseLabel } from '../manifest/marks.ts';
import { byObject, identityOf, type KubeObject, nameOf } from '../manifest/object.ts';
import { isShared } from '../manifest/resource-policy.ts';
import type { HealthFinding, Inspected } from './model.ts';

interface Listed {
  name: string;
  /** Whose marks the live object has. */
  owner?: ReleaseName;
  releases: ReleaseName[];
}

interface Claim {
  name: string;
  release: ReleaseName;
  holder: ReleaseName;
  verb: string;
}

const listedAs = (object: KubeObject, live?: KubeObject): Listed => ({
  name: nameOf(object),
  owner: live && claimedBy(live),
  releases: [],
});

export class SharedObjects {
  /** `stands`: the live object exists, and is no task that each run replaces. */
  private readonly hooks = new Map<string, Listed & { stands?: boolean }>();
  private readonly listed = new Map<string, Listed>();
  private readonly checked = new Set<string>();

  /** `unfinished` are the objects of a newer revision that failed, which is the one that `helm uninstall` goes by. */
  add({ current: { release }, observed }: Inspected, unfinished: Observed[] = []): void {
    this.checked.add(releaseLabel(release));
    for (const { object, live } of byObject([...unfinished, ...observed]).values()) {
      if (!live || isShared(object)) continue;
      cached(this.listed, identityOf(object), () => listedAs(object, live)).releases.push(release);
    }
  }

  addHooks(release: ReleaseName, hooks: Observed[]): void {
    for (const { object, live } of hooks) {
      if (!object.metadata.name || isShared(object)) continue;
      const listed = cached(this.hooks, identityOf(object), () => listedAs(object));
      if (live) Object.assign(listed, { owner: claimedBy(live), stands: !isJobOrPod(object) });
      listed.releases.push(release);
    }
  }

  /** One finding for each release that lists another's objects, and one for each whose hooks do. */
  findings(): HealthFinding[] {
    return [
      ...byPair(this.claimsOfManifests(), ({ release, holder, verb }, names) => ({
        message: `release ${releaseLabel(release)} lists what release ${releaseLabel(holder)} ${verb}: ${names}. An upgrade of either overwrites that, and helm uninstall of either deletes it`,
        remedy: `If ${release.name} is obsolete, run delete ${release.name} -n ${release.namespace}, which leaves another release's objects. Else rename them in one chart, after annotating the live ones with helm.sh/resource-policy=keep`,
      })),
      ...byPair(this.claimsOfHooks(), ({ release, holder, verb }, names) => ({
        message: `release ${releaseLabel(release)} lists as a hook what release ${releaseLabel(holder)} ${verb}: ${names}. When the hook runs, Helm deletes or overwrites that, or fails on it`,
        remedy: `Rename the hook in the chart of ${release.name}`,
      })),
    ];
  }

  private claimsOfHooks(): Claim[] {
    return [...this.hooks].flatMap(([identity, { name, owner, stands, releases }]) => {
      const listing = this.listed.get(identity)?.releases ?? [];
      const hooking = [...indexBy(releases, releaseLabel)].sort(([a], [b]) => compareText(a, b)).map(([, one]) => one);
      const holder = owner ?? listing[0] ?? (stands ? hooking[0] : undefined);
      if (!holder) return [];
      const isHolder = (release: ReleaseName) => releaseLabel(release) === releaseLabel(holder);
      const verb = [...listing, ...hooking].some(isHolder) ? 'lists too' : 'has marked as its own';
      return hooking.flatMap((release) => (isHolder(release) ? [] : { name, release, holder, verb }));
    });
  }

  private claimsOfManifests(): Claim[] {
    return [...this.listed.values()].flatMap(({ name, owner, releases }) => {
      const isOwner = (release: ReleaseName) => owner && releaseLabel(release) === releaseLabel(owner);
      // The records of a release outside the check are not read, so only its ownership marks show it.
      const isOutside = owner && !this.checked.has(releaseLabel(owner));
      const holder = releases.find(isOwner) ?? (isOutside && releases.length === 1 ? owner : releases[0]);
      const verb = holder && releases.includes(holder) ? 'lists too' : 'has marked as its own';
      return releases.flatMap((release) => (holder && release !== holder ? { name, release, holder, verb } : []));
    });
  }
}

function byPair(
  claims: Claim[],
  words: (first: Claim, names: string) => Pick<HealthFinding, 'message' | 'remedy'>,
): HealthFinding[] {
  return [...groupBy(claims, ({ release, holder }) => releaseLabel(release) + releaseLabel(holder)).values()].map(
    (group) => {
      const first = group[0] as Claim;
      const names = someOf(
        group.map(({ name }) => name),
        5,
      );
      const about = { release: first.release, object: first.name };
      return { id: 'release-object-shared', severity: 'warning', ...about, ...words(first, names) };
    },
  );
}
