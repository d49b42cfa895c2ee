// Takes one release through the stages of its plan. Waits can be long, so between stages it rereads what may have
// changed, and plans again.
import type { Cluster } from '../cluster/cluster.ts';
import { CLAIMS } from '../cluster/resource.ts';
import { compareText, indexBy } from '../core/collections.ts';
import { isCrd, isStorage } from '../manifest/kinds.ts';
import { nameOf, refOf } from '../manifest/object.ts';
import type { DeleteEvent } from '../release/delete-progress.ts';
import type { Release } from '../release/model.ts';
import type { Ownership } from '../release/ownership.ts';
import type { RecordQuery } from '../release/records.ts';
import { driverResource, listRecords, storeOf } from '../release/records.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { Cascade, isCrdOrNamespace } from '../risk/cascade.ts';
import { UnfinishedError } from '../run/execution.ts';
import type { Writer } from '../run/runner.ts';
import type { Deletion } from '../run/steps.ts';
import { deleteStep, deletionOf } from '../run/steps.ts';
import { survey } from '../survey/survey.ts';
import { candidateAdder, reasonToStay } from './candidates.ts';
import type { DeleteOptions, Inventory } from './model.ts';
import type { DeletePlan } from './plan.ts';
import { consentToDelete, planDelete } from './plan.ts';
import type { Stage } from './stages.ts';
import { OBJECT_STAGES } from './stages.ts';
import { addSweeps } from './sweep.ts';

const MAX_PASSES = 3;

export class Teardown {
  plan: DeletePlan;
  private readonly snapshot: Snapshot;
  private readonly writer: Writer;
  private readonly options: DeleteOptions;

  constructor(snapshot: Snapshot, writer: Writer, plan: DeletePlan, options: DeleteOptions) {
    this.snapshot = snapshot;
    this.writer = writer;
    this.plan = plan;
    this.options = options;
  }

  async run(): Promise<void> {
    if (this.plan.inventory.stores.length === 0) return this.runStage('namespaces');
    await this.runHooks('pre-delete');
    await this.removeObjects();
    await this.awaitOwnedClaims();
    await this.runStage('definitions');
    await this.runHooks('post-delete');
    await this.runStage('leftovers');
    await this.assertNoNewRevision();
    // A Namespace may hold the records, and takes them with it.
    await this.runStage('namespaces');
    await this.runStage('records');
  }

  /**
   * Repeats the stages until nothing is left, since a controller may recreate an object before it is deleted itself.
   */
  private async removeObjects(): Promise<void> {
    for (let pass = 1; ; pass++) {
      for (const stage of OBJECT_STAGES) {
        if (stage === 'dependants') await this.sweepAgain();
        await this.runStage(stage);
      }
      await this.sweepAgain();
      const back = await this.writer.remaining(this.deletionsOf(...OBJECT_STAGES));
      if (back.length === 0) return;
      const names = back.map(({ live }) => nameOf(live, this.plan.inventory.release.namespace));
      if (pass >= MAX_PASSES) throw new UnfinishedError(`something keeps making these again: ${names.join(', ')}`);
    }
  }

  /** Waits for the claims that the garbage collector deletes. The delete is not done while one is still terminating. */
  private async awaitOwnedClaims(): Promise<void> {
    const { release, inventory } = this.plan;
    const left = await survey(this.snapshot.withoutLists(), this.plan, (surroundings) => {
      const cascade = new Cascade([], surroundings);
      return inventory.ownedClaims.flatMap((claim) => {
        const live = surroundings.get(refOf(claim)).found;
        return live && live.metadata.uid === claim.metadata.uid && cascade.isDependant(live, true) ? live : [];
      });
    });
    if (left.length > 0)
      await this.writer.run([
        deleteStep(
          left.map((live) => deletionOf({ resource: CLAIMS, live })),
          release.namespace,
        ),
      ]);
  }

  private async runStage(stage: Stage): Promise<void> {
    const holders = this.deletionsOf(stage).filter(({ object }) => isCrdOrNamespace(object));
    // A CRD or Namespace may have gained objects since the plan was made.
    if ((await this.writer.remaining(holders)).length > 0) {
      this.snapshot.cluster.discovery.refresh();
      await this.replan({});
    }
    await this.writer.run(this.plan.steps.filter((step) => step.stage === stage));
  }

  private async sweepAgain(): Promise<void> {
    if (this.options.sweeps.length === 0) return;
    const known = this.plan.inventory.candidates;
    const inventory = { ...this.plan.inventory, candidates: new Map(known) };
    await addSweeps(this.snapshot, inventory, candidateAdder(this.snapshot, inventory, [], this.options), this.options);
    for (const [identity, candidate] of inventory.candidates) {
      if (known.get(identity) === candidate) continue;
      // The user has agreed to the loss of the data that was named, and no other.
      const reason = 'matches the sweep, but appeared after the plan was made';
      if (isStorage(candidate.object) || isCrdOrNamespace(candidate.object))
        this.writer.journal.set(identity, { state: 'spared', reason });
      else this.writer.journal.delete(identity);
    }
    await this.replan(inventory);
  }

  /** Runs the hooks, and then updates the candidates: the hooks' new objects replace those of earlier runs. */
  private async runHooks(event: DeleteEvent): Promise<void> {
    const before = new Map(this.writer.journal);
    await this.runStage(event);
    const candidates = new Map(this.plan.inventory.candidates);
    for (const [identity, entry] of this.writer.journal) {
      const known = candidates.get(identity);
      if (before.get(identity) === entry || (known && known.origin !== 'hook')) continue;
      if (entry.state === 'written' && !isCrd(entry.live)) {
        const { resource, live } = entry;
        const ownership: Ownership = { verdict: 'hook', reason: `made by a ${event} hook` };
        candidates.set(identity, { object: live, resource, live, origin: 'hook', ownership, note: ownership.reason });
      } else if (known && reasonToStay(known, this.plan.inventory, this.options)) candidates.delete(identity);
    }
    if (this.plan.steps.some((step) => step.stage === event && step.action === 'run-hooks'))
      await this.replan({ candidates });
  }

  /** A revision that Helm wrote meanwhile has objects that this plan does not know. */
  private async assertNoNewRevision(): Promise<void> {
    const { stores } = this.plan.inventory;
    const uidsOf = (sets: Release[]) => sets.flatMap(({ records }) => records.map(({ object }) => object.metadata.uid));
    const known = new Set(uidsOf(stores));
    if (uidsOf(await rereadStores(this.snapshot.cluster, stores)).every((uid) => known.has(uid))) return;
    throw new UnfinishedError('another program wrote a new revision during the delete');
  }

  private async replan(news: Partial<Inventory>): Promise<void> {
    const { writer, options } = this;
    this.plan = { ...planDelete({ ...this.plan.inventory, ...news }, options), leaving: this.plan.leaving };
    await writer.approve(this.plan, consentToDelete(this.plan, options));
  }

  private deletionsOf(...stages: Stage[]): Deletion[] {
    return this.plan.steps.flatMap((step) =>
      step.action === 'delete' && stages.includes(step.stage) ? step.deletions : [],
    );
  }
}

/** The release's records as they are now: where they were, and where Helm 3 would put new ones. */
export async function rereadStores(cluster: Cluster, stores: Release[]): Promise<Release[]> {
  const { name, namespace } = stores[0] as Release;
  const defaultStore: RecordQuery = { storage: 'helm3', resource: driverResource(), namespace };
  const places = indexBy(
    [...stores.map(storeOf), defaultStore],
    (place) => `${place.storage} ${place.resource.kind} ${place.namespace}`,
  );
  const lists = await Promise.all([...places.values()].map((place) => listRecords(cluster, { ...place, name })));
  const found = lists.flatMap((records): Release[] =>
    records[0] ? [{ storage: records[0].storage, name, namespace, records }] : [],
  );
  return found.sort((a, b) => compareText(b.storage, a.storage));
}
