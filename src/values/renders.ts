// A render as objects that know their templates, and what differs between two renders.
import { type Change, findChanges } from '../compare/changes.ts';
import { KnownKinds } from '../compare/known-kinds.ts';
import { cached } from '../core/collections.ts';
import { splitBySource } from '../helm/template-output.ts';
import { type FieldPath, formatPath, PathSet } from '../manifest/field-path.ts';
import { type ReleaseName, withMarks } from '../manifest/marks.ts';
import { identityOf, type KubeObject } from '../manifest/object.ts';
import { parseManifest } from '../manifest/parse.ts';
import type { Revision } from '../release/model.ts';

export interface RenderedObject {
  /** As Helm would send it. */
  object: KubeObject;
  template: string;
  isHook?: boolean;
}

/** By identity. */
export type Render = Map<string, RenderedObject>;

/** Parses each document once, so that an object which two renders share is the very same object. */
export class RenderReader {
  private readonly release: ReleaseName;
  private readonly documents = new Map<string, KubeObject[]>();

  constructor(release: ReleaseName) {
    this.release = release;
  }

  read({ manifest, hooks }: Pick<Revision, 'manifest' | 'hooks'>): Render {
    const entries = (text: string, template: string, isHook?: boolean) =>
      cached(this.documents, text.trimEnd(), () => this.parse(text, template)).map(
        (object): [string, RenderedObject] => [identityOf(object), { object, template, isHook }],
      );
    return new Map([
      ...hooks.flatMap(({ manifest, path }) => entries(manifest, path, true)),
      ...splitBySource(manifest).flatMap(({ source = '', text }) => entries(text, source)),
    ]);
  }

  /** What one template printed. */
  readOutput(text: string, template: string): Render {
    return new Map(this.parse(text, template).map((object) => [identityOf(object), { object, template }]));
  }

  /** A live object's key in a render. */
  identityOf(object: KubeObject): string {
    return this.settle([object]).map(identityOf).join();
  }

  private parse(text: string, template: string): KubeObject[] {
    const objects = parseManifest(text, `the render of ${template}`, { storedByHelm: true });
    return this.settle(objects).map((object) => withMarks(object, this.release));
  }

  private settle(objects: KubeObject[]): KubeObject[] {
    return new KnownKinds([]).settle(objects, this.release.namespace);
  }
}

/** What differs between two renders with the same values: random texts, times and the revision's number. */
export class RandomFields {
  private readonly paths = new Map<string, PathSet>();
  private readonly renamed = new Set<string>();

  constructor(first: Render, second: Render) {
    for (const [identity, entry] of first) {
      const twin = second.get(identity)?.object;
      if (!twin) this.renamed.add(originOf(entry));
      else if (twin !== entry.object) this.paths.set(identity, new PathSet(findChanges(entry.object, twin, 'neither')));
    }
  }

  hasRandomName(entry: RenderedObject): boolean {
    return this.renamed.has(originOf(entry));
  }

  /** The changes from one render of an object to another that are no matter of chance. */
  changesBetween(from: KubeObject, to: KubeObject): Change[] {
    const random = this.paths.get(identityOf(from));
    return from === to ? [] : findChanges(from, to, 'neither').filter(({ path }) => !random?.overlaps(path));
  }
}

const originOf = ({ object, template }: RenderedObject) => `${object.kind} ${template}`;

/** A hash of something else in the chart, which follows when that changes. */
export function isChecksum({ path, from, to }: Pick<Change, 'from' | 'to'> & { path: FieldPath | string }): boolean {
  const name = typeof path === 'string' ? path : formatPath(path);
  // A commit's id is as long as a SHA-1, and is set by a value.
  const hash = /checksum|hash/i.test(name)
    ? /^[\da-f]{32,}$/
    : name.includes('annotations')
      ? /^[\da-f]{64}$/
      : undefined;
  return [from, to].every((side) => typeof side === 'string' && hash?.test(side));
}
