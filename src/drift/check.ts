// The drift check: release records against live objects. It only reads.
import type { Cluster } from '../cluster/cluster.ts';
import { type Located, locate, type Observed, observe } from '../cluster/live-objects.ts';
import { conclude, type Examined, type Policy } from '../compare/conclude.ts';
import { outcomeOf, type ReleaseResult } from '../compare/result.ts';
import { UserError } from '../core/errors.ts';
import type { Log } from '../core/log.ts';
import { withMarks } from '../manifest/marks.ts';
import { displayName, identityOf, refOf } from '../manifest/object.ts';
import { currentRecord, isPending, newestRecord, type Release, type Revision, releaseLabel } from '../release/model.ts';
import { decodeRecord, objectsOf } from '../release/revision.ts';
import { Examiner } from './examine.ts';
import { readCrdsEarly } from './head-start.ts';
import { History } from './history.ts';
import { type ExaminedHook, examineHooks, hooksThatRan, type LocatedHook } from './hooks.ts';
import { findLeftovers } from './leftovers.ts';

/** Everything that was found about one release, not yet masked. */
export interface Inspection {
  release: Release;
  revision?: Revision;
  observed: Observed[];
  objects: Examined[];
  hooks: ExaminedHook[];
  notes: string[];
  error?: string;
}

interface Prepared {
  inspection: Inspection;
  objects: Located[];
  hooks: LocatedHook[];
}

// Releases are read together so that one list serves many; this bounds how much is held at once.
const BATCH_MANIFEST_CHARACTERS = 8_000_000;

export class DriftCheck {
  readonly examiner: Examiner;
  private readonly cluster: Cluster;
  private readonly policy: Policy;
  private readonly log: Log;

  constructor(cluster: Cluster, policy: Policy, log: Log) {
    this.cluster = cluster;
    this.policy = policy;
    this.log = log;
    this.examiner = new Examiner(cluster, policy.trustedManagers);
  }

  async check(releases: Release[]): Promise<ReleaseResult[]> {
    const done: Inspection[] = [];
    let batch: Prepared[] = [];
    let size = 0;
    for (const [index, release] of releases.entries()) {
      this.log.progress(`checking ${index + 1} of ${releases.length}: ${releaseLabel(release)}`);
      const prepared = await this.prepare(release);
      batch.push(prepared);
      size += prepared.inspection.revision?.manifest.length ?? 0;
      if (size < BATCH_MANIFEST_CHARACTERS && index < releases.length - 1) continue;
      await this.inspectBatch(batch);
      for (const { inspection } of batch) done.push(withoutBulk(inspection));
      batch = [];
      size = 0;
    }
    // Masking comes last, when the secrets of every release are known.
    return done.map((inspection) => this.conclude(inspection));
  }

  async inspect(release: Release): Promise<Inspection> {
    const prepared = await this.prepare(release);
    await this.inspectBatch([prepared]);
    return prepared.inspection;
  }

  conclude({ release, revision, notes, error, ...inspection }: Inspection): ReleaseResult {
    const { name, namespace, storage } = release;
    const { masker, strict } = this.policy;
    const objects = inspection.objects.map((examined) => conclude(examined, name, this.policy));
    const hooks = inspection.hooks.map((hook) => ({ ...conclude(hook, name, this.policy), events: hook.events }));
    return {
      name,
      namespace,
      revision: currentRecord(release).revision,
      chart: revision?.chart,
      storage,
      result: error ? 'incomplete' : outcomeOf(strict ? [...objects, ...hooks] : objects),
      objects,
      hooks,
      notes: notes.map((note) => masker.knownSecrets(note)),
      error: error && masker.knownSecrets(error),
    };
  }

  private async prepare(release: Release): Promise<Prepared> {
    const inspection: Inspection = { release, observed: [], objects: [], hooks: [], notes: statusNotes(release) };
    const prepared: Prepared = { inspection, objects: [], hooks: [] };
    await recordingFailure(inspection, async () => {
      const revision = await decodeRecord(currentRecord(release));
      inspection.revision = revision;
      const withEarlyRead = await readCrdsEarly(this.cluster, revision.manifest);
      const written = objectsOf(revision, (warning) => inspection.notes.push(warning));
      const sent = release.storage === 'helm3' ? written.map((object) => withMarks(object, release)) : written;
      this.policy.masker.learnValues(revision.values);
      this.policy.masker.learnObjects(written);
      const located = await locate(this.cluster, sent, release.namespace);
      prepared.objects = withoutRepeats(located, inspection.notes).map(withEarlyRead);
      prepared.hooks = await hooksThatRan(this.cluster, revision, this.policy.masker);
    });
    return prepared;
  }

  private async inspectBatch(batch: Prepared[]): Promise<void> {
    const [objects, hooks] = await Promise.all([
      observe(
        this.cluster,
        batch.flatMap((prepared) => prepared.objects),
      ),
      observe(
        this.cluster,
        batch.flatMap((prepared) => prepared.hooks),
      ),
    ]);
    this.policy.masker.learnObjects([...objects, ...hooks].map(({ live }) => live));
    await Promise.all(
      batch.map(({ inspection, ...wanted }) => {
        inspection.observed = objects.splice(0, wanted.objects.length);
        const observedHooks = hooks.splice(0, wanted.hooks.length);
        return recordingFailure(inspection, () => this.examineRelease(inspection, observedHooks));
      }),
    );
  }

  private async examineRelease(inspection: Inspection, hooks: (Observed & LocatedHook)[]): Promise<void> {
    const { release, revision, observed } = inspection;
    if (!revision || inspection.error) return;
    const history = new History(this.cluster, release, this.policy.masker);
    const context = { revision, history };
    [inspection.objects, inspection.hooks] = await Promise.all([
      Promise.all(observed.map((entry) => this.examiner.examine(entry, context))),
      examineHooks(hooks, (entry) => this.examiner.examine(entry, context)),
    ]);
    const differs = inspection.objects.some(
      ({ state, findings = [] }) =>
        state === 'missing' || findings.some(({ reason }) => !reason || reason === 'admission'),
    );
    const current = currentRecord(release);
    const hadFailure = release.records.some(
      (record) => record !== current && (record.status === 'failed' || isPending(record.status)),
    );
    if (hadFailure || current.status !== 'deployed')
      inspection.objects.push(...(await findLeftovers(this.cluster, release, observed, history)));
    inspection.notes.push(...history.problems);
    if ((differs || hadFailure) && (await history.movedOn())) {
      inspection.objects = [];
      throw new UserError('the release was upgraded, rolled back or deleted during the check; run it again');
    }
  }
}

/** A failure that the user can act on concerns one release, and does not stop the others. */
async function recordingFailure(inspection: Inspection, work: () => Promise<void>): Promise<void> {
  try {
    await work();
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    inspection.error = error.message;
  }
}

function withoutBulk(inspection: Inspection): Inspection {
  const revision = inspection.revision && { ...inspection.revision, manifest: '', hooks: [], crds: () => [] };
  return { ...inspection, revision, observed: [] };
}

function withoutRepeats(objects: Located[], notes: string[]): Located[] {
  const distinct = new Map<string, Located>();
  for (const [index, located] of objects.entries()) {
    const identity = located.object.metadata.name ? identityOf(located.object) : String(index);
    if (distinct.has(identity))
      notes.push(`${displayName(refOf(located.object))} is in the manifest twice; the last one counts`);
    distinct.set(identity, located);
  }
  return [...distinct.values()];
}

function statusNotes(release: Release): string[] {
  const [newest, current] = [newestRecord(release), currentRecord(release)];
  if (newest.status === 'deployed') return [];
  const state = isPending(newest.status)
    ? `is ${newest.status}: an operation is running, or was interrupted`
    : `is ${newest.status}`;
  return [
    `revision ${newest.revision} ${state}${newest === current ? '' : `; compared with the deployed revision ${current.revision}`}`,
  ];
}
