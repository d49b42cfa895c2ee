// What the next upgrade sends: the record again or, where its templates can render differently, Helm's render of them.
import { availableParallelism } from 'node:os';
import type { Observed } from '../cluster/live-objects.ts';
import { once } from '../core/collections.ts';
import { isUserError, orUserError, type UserError } from '../core/errors.ts';
import { type JsonObject, jsonEqual, objectAt } from '../core/json.ts';
import { withValues } from '../helm/chart.ts';
import { chartFilesOfRecord, writeChartFiles } from '../helm/chart-files.ts';
import type { Rendered } from '../helm/helm.ts';
import { addressesReadBy, VALUES_SCHEMA } from '../helm/values-schema.ts';
import { versionBehaves } from '../helm/versions.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import type { KubeObject } from '../manifest/object.ts';
import { isRemovedBy } from '../manifest/removed-apis.ts';
import { withPostRenderMarks } from '../release/deployers.ts';
import { readHelm3Json } from '../release/helm3-codec.ts';
import type { Contents } from '../release/revision.ts';
import { type Render, RenderReader } from '../values/renders.ts';
import { type Capabilities, capabilitiesOn, runningVersion, withOnlyServed } from './capabilities.ts';
import type { HealthScope, Inspected } from './model.ts';
import { UnchangedCapabilities } from './unchanged-capabilities.ts';
import { unfitValuesIn } from './unfit-values.ts';
import { type Variation, variationOf, withoutNullDefaults } from './varying-templates.ts';

export interface NextObject extends Observed {
  /** The very same as `object` where the render does not change it. Absent where the record lacks it. */
  recorded?: KubeObject;
}

export interface NextRender {
  objects: NextObject[];
  hooks: Contents['hooks'];
  /** The recorded objects that the render leaves out. */
  dropped: Observed[];
  /** Whether the render has changed or added the object or hook. */
  differs(object: KubeObject): boolean;
  /** Whether a change to the object is the chart's purpose: it has other values, or is on another Kubernetes. */
  isMeant(object: KubeObject): boolean;
  /** Whether the record stands in for a render of the object or hook that may differ. */
  isInDoubt(object: KubeObject): boolean;
  /** Why the render is not known. Absent where all of it is. */
  why?: string;
  /** The template and line at which the chart refuses to be upgraded. */
  failsAt?: string;
  /** The release's values that the chart's schema refuses. */
  unfitValues?: FieldPath[];
  /** Set where the chart fails, or may fail, only on the coming Kubernetes. */
  onKubeVersion?: { fails: true; at?: string } | { fails: false; why: string };
}

const NO_SUBCHART = 'a record holds no subchart or library chart';
const NOT_REPRODUCED = 'the stored chart does not render what is recorded, as after a post-renderer';
/** Only the place is shown: the chart's own words may quote what it has generated or looked up. */
const CHART_REFUSES = /execution error at \(([\w./-]+:\d+)/;

const SCHEMA_REFUSES = /don't meet the specifications of the schema/;

/** Helm reuses an integer as a float, which Go's templates do not compare with an integer. */
const MISTYPED_NUMBER = /([\w./-]+:\d+):\d+.*(incompatible types for comparison|wrong type for value)/s;

const placeOfRefusal = (message = '') =>
  SCHEMA_REFUSES.test(message) ? VALUES_SCHEMA : (CHART_REFUSES.exec(message) ?? MISTYPED_NUMBER.exec(message))?.[1];

const OUT_OF_RANGE = /chart requires kubeVersion/;

const whyNotRendered = ({ isWhole }: Variation, failure?: UserError) =>
  !isWhole ? NO_SUBCHART : failure ? 'Helm could not render the stored chart' : 'Helm cannot be run';

const templateOf = (key: string, after: Render, before: Render) => (after.get(key) ?? before.get(key))?.template ?? '';

function keysThatDiffer(before: Render, after: Render): string[] {
  return [...new Set([...before.keys(), ...after.keys()])].filter((key) => {
    const [was, next] = [before.get(key)?.object, after.get(key)?.object];
    return !was || !next || (was !== next && !jsonEqual(was, withPostRenderMarks(next, was)));
  });
}

/** Shared by all releases, so that no more Helms run at once than there are processors. */
export class NextRenders {
  private readonly scope: HealthScope;
  private readonly unchanged: UnchangedCapabilities;
  private readonly lanes: Promise<unknown>[] = Array(availableParallelism()).fill(Promise.resolve());
  private readonly coming = once(() => capabilitiesOn(this.scope.snapshot.cluster, this.scope.kubeVersion));
  private readonly present = once(async () => {
    const { cluster } = this.scope.snapshot;
    return capabilitiesOn(cluster, await runningVersion(cluster));
  });

  constructor(scope: HealthScope) {
    this.scope = scope;
    this.unchanged = new UnchangedCapabilities(scope.snapshot);
  }

  async of(inspected: Inspected): Promise<NextRender> {
    const record = readHelm3Json(inspected.current.record.object);
    const variation = await variationOf(record, inspected.current, () => this.movesToHelm4(inspected), this.unchanged);
    const next = { ...(await this.onThisCluster(inspected, record, variation)), unfitValues: unfitValuesIn(record) };
    return this.scope.kubeVersion && !next.failsAt ? this.onKubeVersion(inspected, record, variation, next) : next;
  }

  /** Helm 4 renders differently in a client-side upgrade too, so it is enough that the user has it. */
  private async movesToHelm4({ current }: Inspected): Promise<boolean> {
    const { helm, serverSide } = this.scope;
    if (current.revision.serverSideApply) return false;
    const version = serverSide || !helm ? undefined : await orUserError(helm.version());
    return serverSide === true || (typeof version === 'string' && versionBehaves(version, 'appliesServerSide'));
  }

  private async onThisCluster(inspected: Inspected, record: JsonObject, variation: Variation): Promise<NextRender> {
    const { current, observed, release } = inspected;
    const asRecorded: NextRender = {
      objects: observed.map((entry) => ({ ...entry, recorded: entry.object })),
      hooks: current.hooks,
      dropped: [],
      differs: () => false,
      isMeant: () => false,
      isInDoubt: () => false,
    };
    if (!variation.canVary && variation.isWhole) return asRecorded;

    const rendered = variation.canVary ? await this.render(inspected, record) : undefined;
    if (rendered && !isUserError(rendered)) return this.merged(inspected, asRecorded, rendered, variation);
    const failsAt = variation.hasAllValues ? placeOfRefusal(rendered?.message) : undefined;
    const reader = new RenderReader(release);
    const recorded = reader.read(current.revision);
    return {
      ...asRecorded,
      isInDoubt: (object) => variation.mayDiffer(recorded.get(reader.identityOf(object))?.template ?? ''),
      why: whyNotRendered(variation, rendered),
      failsAt,
    };
  }

  /**
   * Only a render that asks no cluster can be given other capabilities, and it has no `lookup`. So it is believed only
   * where the same render with this cluster's capabilities passes, and gives what is recorded.
   */
  private async onKubeVersion(
    inspected: Inspected,
    record: JsonObject,
    variation: Variation,
    next: NextRender,
  ): Promise<NextRender> {
    const inDoubt = (failure?: UserError): NextRender =>
      variation.mayRefuseVersion
        ? { ...next, onKubeVersion: { fails: false, why: whyNotRendered(variation, failure) } }
        : next;
    if (!variation.asksCapabilities) return variation.isWhole ? next : inDoubt();
    const renderHere = async () => this.render(inspected, record, await this.present());
    const there = await this.render(inspected, record, await this.coming());
    if (!there) return inDoubt();
    if (isUserError(there)) {
      // The range in Chart.yaml has its own finding.
      if (OUT_OF_RANGE.test(there.message)) return next;
      if (isUserError(await renderHere())) return inDoubt(there);
      return { ...next, onKubeVersion: { fails: true, at: CHART_REFUSES.exec(there.message)?.[1] } };
    }
    const reader = new RenderReader(inspected.release);
    const [before, after] = [reader.read(inspected.current.revision), reader.read(there)];
    const changed = keysThatDiffer(before, after).filter((key) => variation.holds(templateOf(key, after, before)));
    const here = changed.length > 0 && variation.isReproducible ? await renderHere() : undefined;
    if (!here || isUserError(here)) return next;
    const unsure = new Set(keysThatDiffer(before, reader.read(here)));
    const taken = new Set(changed.filter((key) => !unsure.has(key)));
    const merged = await this.withTaken(inspected, next, there, reader, taken);
    return {
      ...merged,
      dropped: merged.dropped.filter(({ object }) => !isRemovedBy(this.scope.kubeVersion, object)),
      isMeant: (object) => taken.has(reader.identityOf(object)),
    };
  }

  /** Takes the render's word for the chart's own templates, unless it also differs where none of them can. */
  private async merged(
    inspected: Inspected,
    asRecorded: NextRender,
    rendered: Rendered,
    { isWhole, isReproducible, holds, mayDiffer }: Variation,
  ): Promise<NextRender> {
    const reader = new RenderReader(inspected.release);
    const [before, after] = [reader.read(inspected.current.revision), reader.read(rendered)];
    const differing = keysThatDiffer(before, after);
    const own = differing.filter((key) => holds(templateOf(key, after, before)));
    const isFaithful = isReproducible && own.every((key) => mayDiffer(templateOf(key, after, before)));
    const taken = new Set(isFaithful ? own : []);
    const doubted = new Set(differing.filter((key) => !taken.has(key)));
    return {
      ...(await this.withTaken(inspected, asRecorded, rendered, reader, taken)),
      isInDoubt: (object) => doubted.has(reader.identityOf(object)),
      why: doubted.size === 0 ? undefined : isWhole ? NOT_REPRODUCED : NO_SUBCHART,
    };
  }

  /** `base`, with the objects and hooks in `taken` as they are rendered. */
  private async withTaken(
    { release }: Inspected,
    base: NextRender,
    rendered: Rendered,
    reader: RenderReader,
    taken: Set<string>,
  ): Promise<NextRender> {
    const { snapshot } = this.scope;
    const { hooks } = snapshot.contentsOf(rendered);
    const after = reader.read(rendered);
    const keyOf = (object: KubeObject) => reader.identityOf(object);
    const isTaken = ({ object }: { object: KubeObject }) =>
      taken.size > 0 && Boolean(object.metadata.name) && taken.has(keyOf(object));
    const replaced = new Map(base.objects.filter(isTaken).map((entry) => [keyOf(entry.object), entry]));
    const written = [...after].flatMap(([key, { object, isHook }]) =>
      taken.has(key) && !isHook && !object.metadata.generateName
        ? withPostRenderMarks(object, replaced.get(key)?.object)
        : [],
    );
    const observed = await snapshot.observeWritten(written, release.namespace);
    return {
      ...base,
      objects: [
        ...base.objects.filter((entry) => !isTaken(entry)),
        ...observed.map((entry) => ({ ...entry, recorded: replaced.get(keyOf(entry.object))?.recorded })),
      ],
      hooks: [...base.hooks.filter((entry) => !isTaken(entry)), ...hooks.filter(isTaken)],
      dropped: [
        ...base.dropped.filter((entry) => !isTaken(entry)),
        ...[...replaced].flatMap(([key, entry]) => (after.has(key) && !after.get(key)?.isHook ? [] : entry)),
      ],
      differs: (object) => base.differs(object) || isTaken({ object }),
    };
  }

  /** Undefined without a usable Helm. Without `capabilities` it asks the cluster. */
  private async render(
    inspected: Inspected,
    record: JsonObject,
    capabilities?: Capabilities,
  ): Promise<Rendered | UserError | undefined> {
    const { release, current } = inspected;
    const { helm } = this.scope;
    const version = helm && (await orUserError(helm.version()));
    if (!helm || !version || isUserError(version)) return undefined;
    const movesToHelm4 = await this.movesToHelm4(inspected);
    const standsInForHelm4 = movesToHelm4 && !versionBehaves(version, 'appliesServerSide');
    const render = async () => {
      const stored = objectAt(record, 'chart');
      const values = withoutNullDefaults(objectAt(stored, 'values'));
      const files = chartFilesOfRecord(standsInForHelm4 ? { chart: { ...stored, values } } : record);
      // The values have passed the schema, unless another Helm now merges them differently. Helm would fetch what it refers to.
      const schema = files.get(VALUES_SCHEMA);
      if (schema && (!movesToHelm4 || addressesReadBy(schema).length > 0)) files.delete(VALUES_SCHEMA);
      const { folder, reference } = writeChartFiles(capabilities ? withOnlyServed(files, capabilities) : files);
      const chart = withValues({ reference, args: [], isFromRecord: true }, current.revision.values);
      const rendering = capabilities
        ? helm.renderOffline(release, chart, { ...capabilities, isUpgrade: true })
        : helm.render(release, chart, release);
      return rendering.finally(folder.remove);
    };
    return this.inTurn(() => orUserError(render()));
  }

  private inTurn<T>(work: () => Promise<T>): Promise<T> {
    const done = (this.lanes.shift() as Promise<unknown>).then(work);
    this.lanes.push(done);
    return done;
  }
}
