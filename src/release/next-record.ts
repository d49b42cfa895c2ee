// The record that Helm stores for a new revision, before it writes anything else.
import type { Resource } from '../cluster/resource.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';

/** How many records are kept by default. The oldest makes room for a new one. */
export const MAX_HISTORY = { helm: 10, flux: 5 };

/** Without its content. `namespace` is that of the records. */
export function recordOutline(
  { name, namespace }: ReleaseName,
  revision: number,
  { apiVersion, kind }: Resource,
): KubeObject {
  const metadata = { name: `sh.helm.release.v1.${name}.v${revision}`, namespace, labels: { owner: 'helm', name } };
  return { apiVersion, kind, metadata };
}
