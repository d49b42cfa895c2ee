// helmfile's `needs`: a release is applied only after those that it names, and after what they need in turn.

import { cached, groupBy, unique } from '../core/collections.ts';
import { identityOfRef, type KubeObject } from '../manifest/object.ts';
import type { PlannedRelease } from './model.ts';
import type { HelmfileRelease } from './plugin-calls.ts';

export interface Needing extends Pick<HelmfileRelease, 'name' | 'namespace' | 'kubeContext' | 'file'> {
  /** Each is `[[CONTEXT/]NAMESPACE/]NAME`. */
  needs: string[];
}

const placeOf = ({ file, kubeContext, namespace, name }: Omit<Needing, 'needs'>) =>
  JSON.stringify([file, kubeContext, namespace, name]);

function neededBy<Release extends Needing>({ needs, file, ...own }: Release, byPlace: Map<string, Release[]>) {
  return needs.flatMap((need) => {
    const [name = '', namespace, ...context] = need.split('/').reverse();
    const kubeContext = context.toReversed().join('/') || own.kubeContext;
    return byPlace.get(placeOf({ file, kubeContext, namespace: namespace || own.namespace, name })) ?? [];
  });
}

/** Gives the releases that one names in its `needs`. */
export function needsAmong<Release extends Needing>(releases: Release[]): (release: Release) => Release[] {
  const byPlace = groupBy(releases, placeOf);
  return (release) => neededBy(release, byPlace);
}

/** Each release comes after those that it needs. A cycle is cut. */
export function inOrder<Release>(releases: Release[], needsOf: (release: Release) => Release[]): Release[] {
  const [entered, ordered, stack] = [new Set<Release>(), new Set<Release>(), releases.toReversed()];
  for (let release = stack.pop(); release; release = stack.pop()) {
    if (entered.has(release)) ordered.add(release);
    else {
      entered.add(release);
      stack.push(release, ...needsOf(release).filter((other) => !entered.has(other)));
    }
  }
  return [...ordered];
}

/** Gives the releases that one needs, directly or not, and for which `counts` holds. Each release is walked once. */
export function predecessors<Release>(needsOf: (release: Release) => Release[], counts: (release: Release) => boolean) {
  const [needs, found] = [new Map<Release, Release[]>(), new Map<Release, Release[]>()];
  return (wanted: Release): Release[] => {
    const stack = [wanted];
    for (let release = stack.pop(); release; release = stack.pop()) {
      if (found.has(release)) continue;
      const direct = needs.get(release);
      if (direct) {
        const all = direct.flatMap((other) => [...(counts(other) ? [other] : []), ...(found.get(other) ?? [])]);
        found.set(release, unique(all));
      } else
        stack.push(release, ...cached(needs, release, () => needsOf(release)).filter((other) => !needs.has(other)));
    }
    return found.get(wanted) ?? [];
  };
}

/**
 * Gives what the upgrades of the releases that a release needs will have deleted by its turn. Empty where that cannot
 * change its risks.
 */
export function freedAmong<Release extends Needing>(
  planned: Map<Release, Pick<PlannedRelease, 'action' | 'upgrade'>>,
): (release: Release) => KubeObject[] {
  const deletions = new Map(
    [...planned].map(([release, { action, upgrade }]) => [
      release,
      action === 'upgrade' ? (upgrade?.objects.filter(({ status }) => status === 'missing') ?? []) : [],
    ]),
  );
  const goesAnywhere = new Set([...deletions.values()].flat().map(identityOfRef));
  const deletersBefore = predecessors<Release>(needsAmong([...planned.keys()]), (release) =>
    Boolean(deletions.get(release)?.length),
  );
  return (release) => {
    const risks = planned.get(release)?.upgrade?.attention ?? [];
    const mayChange = (gone: Set<string>) =>
      gone.size > 0 && risks.some(({ id, object }) => id === 'failure' || (object && gone.has(identityOfRef(object))));
    if (!mayChange(goesAnywhere)) return [];
    const deleted = deletersBefore(release)
      .filter((other) => other.kubeContext === release.kubeContext)
      .flatMap((other) => deletions.get(other) ?? []);
    return mayChange(new Set(deleted.map(identityOfRef)))
      ? deleted.map(({ apiVersion, kind, name, namespace }) => ({ apiVersion, kind, metadata: { name, namespace } }))
      : [];
  };
}
