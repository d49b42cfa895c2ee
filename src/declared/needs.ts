// helmfile's `needs`: a release is applied only after those that it names, and after what they need in turn.

import { groupBy } from '../core/collections.ts';
import { identityOfRef, type KubeObject } from '../manifest/object.ts';
import type { PlannedRelease } from './model.ts';
import type { HelmfileRelease } from './plugin-calls.ts';

export interface Needing extends Pick<HelmfileRelease, 'name' | 'namespace' | 'kubeContext' | 'file'> {
  /** Each is `[[CONTEXT/]NAMESPACE/]NAME`. */
  needs: string[];
}

function neededBy<Release extends Needing>(release: Release, byName: Map<string, Release[]>): Release[] {
  const reached = new Set([release]);
  for (const { needs, file, ...own } of reached) {
    for (const need of needs) {
      const [name = '', namespace, ...context] = need.split('/').reverse();
      const fits = (other: Release) =>
        other.file === file &&
        other.namespace === (namespace || own.namespace) &&
        other.kubeContext === (context.toReversed().join('/') || own.kubeContext);
      for (const other of byName.get(name)?.filter(fits) ?? []) reached.add(other);
    }
  }
  return [...reached].slice(1);
}

/**
 * What the upgrades of the releases that `release` needs will have deleted by its turn. Empty where that cannot change
 * its risks.
 */
export function freedFor<Release extends Needing>(
  release: Release,
  planned: Map<Release, Pick<PlannedRelease, 'action' | 'upgrade'>>,
): KubeObject[] {
  const risks = planned.get(release)?.upgrade?.attention ?? [];
  if (risks.length === 0 || release.needs.length === 0) return [];
  const deleted = neededBy(
    release,
    groupBy(planned.keys(), ({ name }) => name),
  )
    .filter((other) => other.kubeContext === release.kubeContext && planned.get(other)?.action === 'upgrade')
    .flatMap((other) => planned.get(other)?.upgrade?.objects ?? [])
    .filter(({ status }) => status === 'missing');
  const gone = new Set(deleted.map(identityOfRef));
  return risks.some(({ id, object }) => id === 'failure' || (object && gone.has(identityOfRef(object))))
    ? deleted.map(({ apiVersion, kind, name, namespace }) => ({ apiVersion, kind, metadata: { name, namespace } }))
    : [];
}
