// Everything that the stored revisions of a release, of either generation, say that it made.
import { compareText } from '../../core/collections.ts';
import { UserError } from '../../core/errors.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { type Hook, isPending, type Release, type Revision, type StoredRecord } from '../../release/model.ts';
import { crdsOf, decodeRecord, objectsOf, objectsOfHook } from '../../release/revision.ts';
import type { Context } from './model.ts';
import { type HookEvent, type Progress, progressOf } from './progress.ts';

export interface Written {
  object: KubeObject;
  origin: 'manifest' | 'hook' | 'crds';
  hook?: Hook;
}

export interface Failure {
  description: string;
  startedAt: number;
}

export interface ReadRevision {
  record: StoredRecord;
  revision: Revision;
  progress: Progress;
  written: Written[];
  /** Absent where it succeeded, so that Helm took charge of every object in it. */
  failure?: Failure;
  /** The record of the later revision, or the uninstall, that ended its claim on its objects. */
  endedBy?: StoredRecord;
}

export interface History {
  /** One for each set of records, Helm 3's first. */
  releases: Release[];
  /** Each set's, oldest first. */
  revisions: ReadRevision[];
  /** The revision whose hooks run, and whose record keeps the progress. */
  leading?: ReadRevision;
  unreadable: { record: StoredRecord; problem: string }[];
}

// A revision's own time is by the clock of Helm or Tiller, not the API server's.
const CLOCK_SLACK_MS = 5000;

export async function readHistory({ masker }: Context, releases: Release[]): Promise<History> {
  const history: History = { releases, revisions: [], unreadable: [] };
  for (const { records } of releases) {
    const revisions: ReadRevision[] = [];
    for (const record of records) {
      try {
        revisions.push(await readRevision(record));
      } catch (error) {
        if (!(error instanceof UserError)) throw error;
        history.unreadable.push({ record, problem: error.message });
      }
    }
    for (const [index, read] of revisions.entries()) {
      masker.learnObjects(read.written.map(({ object }) => object));
      masker.learnValues(read.revision.values);
      const successor = revisions.slice(index + 1).find(({ failure }) => !failure);
      read.endedBy = (successor ?? (read.progress.status === 'uninstalled' ? read : undefined))?.record;
    }
    history.revisions.push(...revisions);
    const newest = revisions.at(-1);
    if (newest?.progress.status !== 'uninstalled') history.leading ??= newest;
  }
  return history;
}

export async function readRevision(record: StoredRecord): Promise<ReadRevision> {
  const revision = await decodeRecord(record);
  const progress = progressOf(revision);
  const written: Written[] = [
    ...crdsOf(revision).map((object) => ({ object, origin: 'crds' as const })),
    ...revision.hooks.flatMap((hook) => {
      const origin = hook.events.includes('crd-install') ? ('crds' as const) : ('hook' as const);
      return objectsOfHook(hook).map((object) => ({ object, origin, hook }));
    }),
    ...objectsOf(revision).map((object) => ({ object, origin: 'manifest' as const })),
  ];
  const failed = progress.status === 'failed' || isPending(progress.status);
  const failure = failed
    ? { description: progress.description, startedAt: Date.parse(revision.updated ?? '') }
    : undefined;
  return { record, revision, progress, written, failure };
}

/** An install often fails for the very reason that someone else's object has the name. */
export function wasInTheWay(live: KubeObject, failure: Failure | undefined): boolean {
  if (!failure) return false;
  return (
    failure.description.includes(`"${live.metadata.name}" already exists`) ||
    createdAt(live) < failure.startedAt - CLOCK_SLACK_MS
  );
}

export function createdAt({ metadata }: KubeObject): number {
  return Date.parse(metadata.creationTimestamp ?? '');
}

export interface DueHook {
  hook: Hook;
  objects: KubeObject[];
}

/** The hooks of an event that have still to run, in Helm's order. */
export function dueHooks({ leading }: History, event: HookEvent): DueHook[] {
  if (!leading || leading.progress.passed === event || leading.progress.passed === 'post-delete') return [];
  return leading.revision.hooks
    .filter(({ events }) => events.includes(event))
    .sort((a, b) => a.weight - b.weight || compareText(a.name, b.name))
    .map((hook) => ({ hook, objects: objectsOfHook(hook) }));
}
