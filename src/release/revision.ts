import type { KubeObject } from '../manifest/object.ts';
import { parseManifest } from '../manifest/parse.ts';
import { readHelm3Json, revisionFromHelm3Json } from './helm3-codec.ts';
import type { Hook, Revision, StoredRecord } from './model.ts';

/** Rejects with a `CorruptRecordError` for a record that cannot be read. */
export async function decodeRecord({ storage, object }: StoredRecord): Promise<Revision> {
  if (storage === 'helm2') return (await import('./helm2-codec.ts')).readHelm2Revision(object);
  // Helm acts in the namespace where it finds a record, even if the record was copied from another.
  return { ...revisionFromHelm3Json(readHelm3Json(object)), namespace: object.metadata.namespace ?? '' };
}

/** The revision's objects as written: their namespaces are not settled yet. */
export function objectsOf(revision: Revision, onWarning?: (message: string) => void): KubeObject[] {
  const source = `the manifest of ${revision.name} revision ${revision.revision}`;
  return parseManifest(revision.manifest, source, { storedByHelm: true, onWarning });
}

export function objectsOfHook(hook: Hook): KubeObject[] {
  return parseManifest(hook.manifest, `the hook ${hook.path}`, { storedByHelm: true });
}

export function crdsOf(revision: Revision): KubeObject[] {
  return revision.crds().flatMap((text) => parseManifest(text, `crds/ of ${revision.chart}`, { storedByHelm: true }));
}
