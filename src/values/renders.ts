// A render as objects that know their templates, and what differs between two renders.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Change } from '../compare/changes.ts';
import { KnownKinds } from '../compare/known-kinds.ts';
import { cached } from '../core/collections.ts';
import type { ChartFiles } from '../helm/chart-files.ts';
import { mayPrintTime, RandomValues } from '../helm/random-values.ts';
import { splitBySource } from '../helm/template-output.ts';
import { type FieldPath, formatPath } from '../manifest/field-path.ts';
import { type ReleaseName, withMarks } from '../manifest/marks.ts';
import { identityOf, type KubeObject } from '../manifest/object.ts';
import { parseManifest } from '../manifest/parse.ts';
import type { Revision } from '../release/model.ts';

export interface RenderedObject {
  /** As Helm would send it. */
  object: KubeObject;
  template: string;
  isHook?: boolean;
  /** How many keys its document repeats, and how many further copies of it the render has. */
  repeats?: number;
}

/** By identity. */
export type Render = Map<string, RenderedObject>;

/** Parses each document once, so that an object which two renders share is the very same object. */
export class RenderReader {
  private readonly release: ReleaseName;
  private readonly documents = new Map<string, Pick<RenderedObject, 'object' | 'repeats'>[]>();

  constructor(release: ReleaseName) {
    this.release = release;
  }

  read({ manifest, hooks }: Pick<Revision, 'manifest' | 'hooks'>): Render {
    const entries = (text: string, template: string, isHook?: boolean) =>
      cached(this.documents, text.trimEnd(), () => this.parse(text, template)).map((one) => ({
        ...one,
        template,
        isHook,
      }));
    return renderOf([
      ...hooks.flatMap(({ manifest, path }) => entries(manifest, path, true)),
      ...splitBySource(manifest).flatMap(({ source = '', text }) => entries(text, source)),
    ]);
  }

  /** What one template printed. */
  readOutput(text: string, template: string): Render {
    return renderOf(this.parse(text, template).map((one) => ({ ...one, template })));
  }

  /** A live object's key in a render. */
  identityOf(object: KubeObject): string {
    return this.settle([object]).map(identityOf).join();
  }

  private parse(text: string, template: string): Pick<RenderedObject, 'object' | 'repeats'>[] {
    let repeats = 0;
    const objects = parseManifest(text, `the render of ${template}`, {
      storedByHelm: true,
      onRepeatedKey: () => repeats++,
    });
    // Settling joins the copies of an object.
    const settled = this.settle(objects);
    repeats += objects.length - settled.length;
    return settled.map((object) => ({ object: withMarks(object, this.release), repeats }));
  }

  private settle(objects: KubeObject[]): KubeObject[] {
    return new KnownKinds([]).settle(objects, this.release.namespace);
  }
}

function renderOf(entries: RenderedObject[]): Render {
  const render: Render = new Map();
  for (const entry of entries) {
    const identity = identityOf(entry.object);
    const copy = render.get(identity);
    render.set(identity, copy ? { ...entry, repeats: (copy.repeats ?? 0) + (entry.repeats ?? 0) + 1 } : entry);
  }
  return render;
}

export const objectsOfRender = (render: Render) => [...render.values()].map(({ object }) => object);

const ONE_TICK_MS = 1000;

/**
 * What differs between two renders with the same values: random texts, times and the revision's number. Where the
 * first is not what was `recorded` and the chart reads the clock, `renderLater` takes the place of the second.
 */
export async function findRandomValues(
  files: ChartFiles,
  { recorded, first, second }: Record<'recorded' | 'first' | 'second', Render>,
  renderLater: () => Promise<Render>,
): Promise<RandomValues> {
  const random = new RandomValues(objectsOfRender(first), objectsOfRender(second));
  const isAsRecorded = [...first].every(([identity, { object }]) => {
    const before = recorded.get(identity)?.object;
    return before ? random.changesBetween(before, object).length === 0 : random.fitsRandomName(object);
  });
  if (isAsRecorded || !mayPrintTime(files)) return random;
  await sleep(ONE_TICK_MS);
  return new RandomValues(objectsOfRender(first), objectsOfRender(await renderLater()));
}

/** A hash of something else in the chart, which follows when that changes. */
export function isChecksum({ path, from, to }: Pick<Change, 'from' | 'to'> & { path: FieldPath | string }): boolean {
  const name = typeof path === 'string' ? path : formatPath(path);
  const bothMatch = (hash: RegExp) => [from, to].every((side) => typeof side === 'string' && hash.test(side));
  // A commit's id is as long as a SHA-1, and is set by a value.
  if (/checksum|hash/i.test(name) && !/commit|git/i.test(name)) return bothMatch(/^[\da-f]{8,}$/);
  return name.includes('annotations') && bothMatch(/^[\da-f]{64}$/);
}
