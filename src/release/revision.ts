// From a record to a revision, and from a revision to its objects.
import { once } from '../core/collections.ts';
import type { KubeObject } from '../manifest/object.ts';
import { parseManifest } from '../manifest/parse.ts';
import { readHelm3Json, revisionFromHelm3Json } from './helm3-codec.ts';
import type { Hook, Revision, StoredRecord } from './model.ts';

export interface HookObject {
  hook: Hook;
  object: KubeObject;
}

/** A revision's objects as its manifest has them, with no namespace filled in yet. */
export interface Contents {
  objects: KubeObject[];
  hooks: HookObject[];
  /** The chart's own `crds/`, parsed on first use. */
  crds(): KubeObject[];
  /** Warnings about the manifest's YAML, such as a repeated key. */
  warnings: string[];
}

/** Rejects with a `CorruptRecordError` for a record that cannot be read. */
export async function decodeRecord(record: StoredRecord): Promise<Revision> {
  const { storage, object } = record;
  const revision =
    record.decoded?.deref() ??
    (storage === 'helm2'
      ? (await import('./helm2-codec.ts')).readHelm2Revision(object)
      : revisionFromHelm3Json(readHelm3Json(object)));
  record.decoded = new WeakRef(revision);
  return revision;
}

export const manifestName = ({ name, revision }: Pick<Revision, 'name' | 'revision'>) =>
  `the manifest of ${name} revision ${revision}`;

export function objectsOf(revision: Revision, onWarning?: (message: string) => void): KubeObject[] {
  return parseManifest(revision.manifest, manifestName(revision), { storedByHelm: true, onWarning });
}

/** Pass `objects` if the manifest is already parsed. */
export function parseContents(revision: Revision, objects?: KubeObject[]): Contents {
  const warnings: string[] = [];
  const parse = (text: string, source: string) => parseManifest(text, source, { storedByHelm: true });
  return {
    objects: objects ?? objectsOf(revision, (warning) => warnings.push(warning)),
    hooks: revision.hooks.flatMap((hook) =>
      parse(hook.manifest, `the hook ${hook.path}`).map((object) => ({ hook, object })),
    ),
    crds: once(() => revision.crds().flatMap((text) => parse(text, `crds/ of ${revision.chart}`))),
    warnings,
  };
}
