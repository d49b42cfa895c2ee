// Removes the Helm 2 records of migrated releases, once they are safe in a file.
import { closeSync, existsSync, fsyncSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, parse, resolve } from 'node:path';
import { hasStatus } from '../../cluster/api-error.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import { interrupted } from '../../core/cleanup.ts';
import { messageOf, UserError } from '../../core/errors.ts';
import { stringifyJson } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import type { StoredRecord } from '../../release/model.ts';
import { resourceOfRecord } from '../../release/records.ts';

/** A path that is free: an earlier run's backup may hold records that are gone from the cluster. */
export function backupPath(
  wanted = `helm2-records-${new Date().toISOString().replace(/[-:]|\.\d+/g, '')}.json`,
): string {
  const { dir, name, ext } = parse(resolve(wanted));
  let path = resolve(wanted);
  for (let number = 2; existsSync(path); number++) path = join(dir, `${name}-${number}${ext}`);
  return path;
}

/** A Kubernetes List that `kubectl create -f` restores. It holds the releases' values, so only its owner may read it. */
export function writeBackup(path: string, records: StoredRecord[]): void {
  const text = `${stringifyJson({ apiVersion: 'v1', kind: 'List', items: records.map(({ object }) => restorable(object)) }, 2)}\n`;
  let descriptor: number | undefined;
  try {
    descriptor = openSync(path, 'wx', 0o600);
    writeFileSync(descriptor, text);
    fsyncSync(descriptor);
    if (readFileSync(path, 'utf8') !== text) throw new Error('it does not read back as it was written');
  } catch (error) {
    if (descriptor !== undefined) rmSync(path, { force: true });
    throw new UserError(
      `cannot write the backup ${path}: ${messageOf(error)}; no Helm 2 record was removed. Choose another file with --backup`,
      { cause: error },
    );
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

function restorable({ metadata: { name, namespace, labels, annotations }, ...object }: KubeObject): KubeObject {
  return { ...object, metadata: { name, namespace, labels, annotations } };
}

/** Oldest first, so that what an interrupted run leaves is still the same release, with a shorter history. */
export async function removeRecords(cluster: Cluster, records: StoredRecord[]): Promise<void> {
  for (const record of records) {
    interrupted.throwIfAborted();
    await cluster.delete(resourceOfRecord(record), record.object, { ifUnchanged: true }).catch((error) => {
      if (!hasStatus(error, 409)) throw error;
      throw new UserError(
        `Tiller changed ${record.object.metadata.name} after it was backed up; stop using Helm 2 on this release, and run again`,
      );
    });
  }
}
