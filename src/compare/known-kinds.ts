// Compares manifests as they are written. No cluster is asked, so kinds are known from tables and from their CRDs.
import { cached } from '../core/collections.ts';
import { stringAt } from '../core/json.ts';
import { isCrd, kindDefinedBy } from '../manifest/kinds.ts';
import { groupKind, identityOf, type KubeObject, nameOf, placeObject } from '../manifest/object.ts';
import { builtinScope } from './builtin-shapes.ts';
import type { ObjectDiff } from './policy.ts';
import { shapeFromCrd } from './schema-shapes.ts';
import type { Shape } from './shape.ts';
import { compareSides } from './sides.ts';

/** What the CRDs among some manifests say about their kinds. */
export class KnownKinds {
  private readonly crds = new Map<string, KubeObject>();
  private readonly shapes = new Map<string, Shape | undefined>();

  constructor(objects: KubeObject[]) {
    for (const crd of objects.filter(isCrd)) this.crds.set(kindDefinedBy(crd), crd);
  }

  /** Gives `namespace` to the objects that name none, and notes those that are there twice. */
  settle(objects: KubeObject[], namespace: string, onRepeat?: (note: string) => void): KubeObject[] {
    const settled = new Map<string, KubeObject>();
    for (const written of objects) {
      const scope = builtinScope(written) ?? stringAt(this.crds.get(groupKind(written)), 'spec', 'scope');
      const object = placeObject(written, scope !== 'Cluster', namespace);
      for (let count = 1; !written.metadata.name && (count === 1 || settled.has(identityOf(object))); count++) {
        object.metadata.name = `${written.metadata.generateName}(generated ${count})`;
      }
      if (settled.has(identityOf(object))) onRepeat?.(`${nameOf(object)} twice; the last one counts`);
      settled.set(identityOf(object), object);
    }
    return [...settled.values()];
  }

  /** Compares settled objects. Those that were exported from a cluster are known as such. */
  compare(first: KubeObject[], second: KubeObject[]): ObjectDiff[] {
    return compareSides(first, second, { live: 'where-exported', shapeOf: (object) => this.shapeOf(object) });
  }

  private shapeOf(object: KubeObject): Shape | undefined {
    return cached(this.shapes, `${object.apiVersion} ${object.kind}`, () => {
      const crd = this.crds.get(groupKind(object));
      return crd && shapeFromCrd(crd, object);
    });
  }
}
