// helmfile's `needs`: a release is applied only after those that it names, and after what they need in turn.

import { groupBy } from '../core/collections.ts';
import { identityOfRef, type KubeObject } from '../manifest/object.ts';
import type { PlannedRelease } from './model.ts';
import type { HelmfileRelease } from './plugin-calls.ts';

export interface Needing extends Pick<HelmfileRelease, 'name' | 'namespace' | 'kubeContext' | 'file'> {
  /** Each is `[[CONTEXT/]NAMESPACE/]NAME`. */
  needs: string[];
}

const placeOf = ({ file, kubeContext, namespace, name }: Omit<Needing, 'needs'>) =>
  JSON.stringify([file, kubeContext, namespace, name]);

function neededBy<Release extends Needing>(release: Release, byPlace: Map<string, Release[]>): Release[] {
  const reached = new Set([release]);
  for (const { needs, file, ...own } of reached) {
    for (const need of needs) {
      const [name = '', namespace, ...context] = need.split('/').reverse();
      const kubeContext = context.toReversed().join('/') || own.kubeContext;
      const place = placeOf({ file, kubeContext, namespace: namespace || own.namespace, name });
      for (const other of byPlace.get(place) ?? []) reached.add(other);
    }
  }
  return [...reached].slice(1);
}

/**
 * Gives what the upgrades of the releases that a release needs will have deleted by its turn. Empty where that cannot
 * change its risks.
 */
export function freedAmong<Release extends Needing>(
  planned: Map<Release, Pick<PlannedRelease, 'action' | 'upgrade'>>,
): (release: Release) => KubeObject[] {
  const byPlace = groupBy(planned.keys(), placeOf);
  const deletions = new Map(
    [...planned].map(([release, { action, upgrade }]) => [
      release,
      action === 'upgrade' ? (upgrade?.objects.filter(({ status }) => status === 'missing') ?? []) : [],
    ]),
  );
  const goesAnywhere = new Set([...deletions.values()].flat().map(identityOfRef));
  return (release) => {
    const risks = planned.get(release)?.upgrade?.attention ?? [];
    const mayChange = (gone: Set<string>) =>
      gone.size > 0 && risks.some(({ id, object }) => id === 'failure' || (object && gone.has(identityOfRef(object))));
    if (!mayChange(goesAnywhere)) return [];
    const deleted = neededBy(release, byPlace)
      .filter((other) => other.kubeContext === release.kubeContext)
      .flatMap((other) => deletions.get(other) ?? []);
    return mayChange(new Set(deleted.map(identityOfRef)))
      ? deleted.map(({ apiVersion, kind, name, namespace }) => ({ apiVersion, kind, metadata: { name, namespace } }))
      : [];
  };
}
