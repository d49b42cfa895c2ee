import { groupBy } from '../core/collections.ts';
import { releaseLabel } from '../manifest/marks.ts';
import type { RecordFormat, Release, Revision } from './model.ts';
import { newestRecord, storageNamespaceOf } from './model.ts';
import { CorruptRecordError } from './payload.ts';
import { decodeRecord } from './revision.ts';

export type ApplyMethod = 'client-side' | 'server-side';

export const applyMethodOf = ({ serverSideApply }: Revision): ApplyMethod =>
  serverSideApply ? 'server-side' : 'client-side';

/** One row of `list`. */
export interface ReleaseSummary {
  name: string;
  namespace: string;
  /** The namespace that holds the release's records. */
  storageNamespace: string;
  revision: number;
  status: string;
  chart: string;
  storage: RecordFormat;
  /** The storage driver, as `HELM_DRIVER` names it. */
  driver: string;
  /** Absent where the record cannot be read. */
  applyMethod?: ApplyMethod;
  appVersion?: string;
  updated?: string;
  /** Where a Helm 2 release's records are. */
  tillerNamespace?: string;
  /** Helm 2 and Helm 3 both hold a release of this name in this namespace. */
  heldByBoth?: boolean;
  error?: string;
}

export function summarize(releases: Release[]): Promise<ReleaseSummary[]> {
  const namesakes = groupBy(releases, releaseLabel);
  return Promise.all(
    releases.map(async (release) => {
      const { name, namespace, storage } = release;
      const record = newestRecord(release);
      const summary: ReleaseSummary = {
        name,
        namespace,
        storageNamespace: storageNamespaceOf(release),
        revision: record.revision,
        status: record.status,
        chart: '',
        storage,
        driver: record.object.kind.toLowerCase(),
      };
      if (storage === 'helm2') summary.tillerNamespace = record.object.metadata.namespace;
      if (namesakes.get(releaseLabel(release))?.some((other) => other.storage !== storage)) summary.heldByBoth = true;
      try {
        const revision = await decodeRecord(record);
        const { chart, appVersion, updated } = revision;
        return { ...summary, chart, appVersion, updated, applyMethod: applyMethodOf(revision) };
      } catch (error) {
        if (!(error instanceof CorruptRecordError)) throw error;
        return { ...summary, error: error.message };
      }
    }),
  );
}
