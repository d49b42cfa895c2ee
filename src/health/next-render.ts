// What the next upgrade sends: the record again or, where its templates can render differently, Helm's render of them.
import { availableParallelism } from 'node:os';
import type { Observed } from '../cluster/live-objects.ts';
import { isUserError, orUserError, type UserError } from '../core/errors.ts';
import { type JsonObject, jsonEqual } from '../core/json.ts';
import { withValues } from '../helm/chart.ts';
import { chartFilesOfRecord, writeChartFiles } from '../helm/chart-files.ts';
import type { Rendered } from '../helm/helm.ts';
import type { KubeObject } from '../manifest/object.ts';
import { withPostRenderMarks } from '../release/deployers.ts';
import { readHelm3Json } from '../release/helm3-codec.ts';
import type { Contents } from '../release/revision.ts';
import { RenderReader } from '../values/renders.ts';
import type { HealthScope, Inspected } from './model.ts';
import { type Variation, variationOf } from './varying-templates.ts';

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
  /** Whether the record stands in for a render of the object or hook that may differ. */
  isInDoubt(object: KubeObject): boolean;
  /** Why there is any such doubt. */
  why?: string;
  /** The template and line at which the chart refuses to be upgraded. */
  failsAt?: string;
}

const NO_SUBCHART = 'a record holds no subchart or library chart';
/** Only the place is shown: the chart's own words may quote what it has generated or looked up. */
const CHART_REFUSES = /execution error at \(([\w./-]+:\d+)/;

/** Shared by all releases, so that no more Helms run at once than there are processors. */
export class NextRenders {
  private readonly scope: HealthScope;
  private readonly lanes: Promise<unknown>[] = Array(availableParallelism()).fill(Promise.resolve());

  constructor(scope: HealthScope) {
    this.scope = scope;
  }

  async of(inspected: Inspected): Promise<NextRender> {
    const { current, observed, release } = inspected;
    const asRecorded: NextRender = {
      objects: observed.map((entry) => ({ ...entry, recorded: entry.object })),
      hooks: current.hooks,
      dropped: [],
      differs: () => false,
      isInDoubt: () => false,
    };
    const record = readHelm3Json(current.record.object);
    const variation = variationOf(record, current.revision);
    if (!variation.canVary && variation.isWhole) return asRecorded;

    const rendered = variation.canVary ? await this.inTurn(() => this.render(inspected, record)) : undefined;
    if (rendered && !isUserError(rendered)) return this.merged(inspected, asRecorded, rendered, variation);
    const failsAt = variation.isWhole ? CHART_REFUSES.exec(rendered?.message ?? '')?.[1] : undefined;
    const reader = new RenderReader(release);
    const recorded = reader.read(current.revision);
    return {
      ...asRecorded,
      isInDoubt: (object) => variation.mayDiffer(recorded.get(reader.identityOf(object))?.template ?? ''),
      why: !variation.isWhole
        ? NO_SUBCHART
        : rendered
          ? 'Helm could not render the stored chart'
          : 'Helm cannot be run',
      failsAt,
    };
  }

  /** Takes the render's word for the chart's own templates, unless it also differs where none of them can. */
  private async merged(
    { current, release }: Inspected,
    asRecorded: NextRender,
    rendered: Rendered,
    { isWhole, isReproducible, holds, mayDiffer }: Variation,
  ): Promise<NextRender> {
    const { snapshot } = this.scope;
    const { hooks } = snapshot.contentsOf(rendered);
    const reader = new RenderReader(release);
    const [before, after] = [reader.read(current.revision), reader.read(rendered)];
    const keyOf = (object: KubeObject) => reader.identityOf(object);
    const templateOf = (key: string) => (after.get(key) ?? before.get(key))?.template ?? '';
    const differing = [...new Set([...before.keys(), ...after.keys()])].filter((key) => {
      const [was, next] = [before.get(key)?.object, after.get(key)?.object];
      return !was || !next || (was !== next && !jsonEqual(was, withPostRenderMarks(next, was)));
    });
    const own = differing.filter((key) => holds(templateOf(key)));
    const isFaithful = isReproducible && own.every((key) => mayDiffer(templateOf(key)));
    const taken = new Set(isFaithful ? own : []);
    const doubted = new Set(differing.filter((key) => !taken.has(key)));
    const differs = (object: KubeObject) => taken.size > 0 && Boolean(object.metadata.name) && taken.has(keyOf(object));

    const replaced = new Map(
      asRecorded.objects.flatMap((entry) => (differs(entry.object) ? [[keyOf(entry.object), entry]] : [])),
    );
    const written = [...after].flatMap(([key, { object, isHook }]) =>
      taken.has(key) && !isHook && !object.metadata.generateName
        ? withPostRenderMarks(object, replaced.get(key)?.object)
        : [],
    );
    const observed = await snapshot.observeWritten(written, release.namespace);
    return {
      objects: [
        ...asRecorded.objects.filter(({ object }) => !differs(object)),
        ...observed.map((entry) => ({ ...entry, recorded: replaced.get(keyOf(entry.object))?.object })),
      ],
      hooks: [
        ...current.hooks.filter(({ object }) => !differs(object)),
        ...hooks.filter(({ object }) => differs(object)),
      ],
      dropped: [...replaced].flatMap(([key, entry]) => (after.has(key) && !after.get(key)?.isHook ? [] : entry)),
      differs,
      isInDoubt: (object) => doubted.has(keyOf(object)),
      why: isWhole ? 'the stored chart does not render what is recorded, as after a post-renderer' : NO_SUBCHART,
    };
  }

  /** Undefined without a usable Helm. */
  private async render({ release, current }: Inspected, record: JsonObject): Promise<Rendered | UserError | undefined> {
    const { helm } = this.scope;
    if (!helm || isUserError(await orUserError(helm.version()))) return undefined;
    const files = chartFilesOfRecord(record);
    // The values have passed the schema, and Helm would fetch any address that it refers to.
    files.delete('values.schema.json');
    const render = async () => {
      const { folder, reference } = writeChartFiles(files);
      const chart = withValues({ reference, args: [], isFromRecord: true }, current.revision.values);
      return helm.render(release, chart, release).finally(folder.remove);
    };
    return orUserError(render());
  }

  private inTurn<T>(work: () => Promise<T>): Promise<T> {
    const done = (this.lanes.shift() as Promise<unknown>).then(work);
    this.lanes.push(done);
    return done;
  }
}
