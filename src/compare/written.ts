// Compares manifests as they are written. No cluster is asked, so kinds are known from tables and from their CRDs.
import { cached, unique } from '../core/collections.ts';
import { UserError } from '../core/errors.ts';
import { stringAt } from '../core/json.ts';
import { displayName, groupKind, identityOf, type KubeObject, placeObject, refOf } from '../manifest/object.ts';
import { builtinScope } from './builtin-shapes.ts';
import type { Examined } from './conclude.ts';
import { compileRule, type IgnoreRule, isIgnored } from './ignore.ts';
import { schemaFromCrd, shapeFromSchema } from './schema-shapes.ts';
import type { Shape } from './shape.ts';
import { compareSides } from './sides.ts';

/** Objects that may be on the second side alone, or on the first alone. */
export interface Allowances {
  extra: IgnoreRule[];
  missing: IgnoreRule[];
}

/** `KIND[/NAME]`, or `apiVersion|kind|namespace|name` as public parity receipts write it. */
export function parseAllowance(text: string): IgnoreRule {
  const [, kind, namespace, name, ...rest] = text.split('|');
  if (kind && name && rest.length === 0) return compileRule({ kind, namespace, name });
  if (/^[A-Za-z*][\w*]*(\/[^/]+)?$/.test(text)) {
    const [kind, name] = text.split('/');
    return compileRule({ kind, name });
  }
  throw new UserError(`"${text}" does not name objects; write KIND or KIND/NAME, as in ConfigMap/web-*`);
}

/** What the CRDs among some manifests say about their kinds. */
export class Kinds {
  private readonly crds = new Map<string, KubeObject>();
  private readonly shapes = new Map<string, Shape | undefined>();

  constructor(objects: KubeObject[]) {
    for (const crd of objects.filter(({ kind }) => kind === 'CustomResourceDefinition')) {
      this.crds.set(`${stringAt(crd.spec, 'names', 'kind')}.${stringAt(crd.spec, 'group')}`, crd);
    }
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
      if (settled.has(identityOf(object))) onRepeat?.(`${displayName(refOf(object))} twice; the last one counts`);
      settled.set(identityOf(object), object);
    }
    return [...settled.values()];
  }

  /** Compares settled objects. Those that were exported from a cluster are known as such. */
  compare(first: KubeObject[], second: KubeObject[]): Examined[] {
    return compareSides(first, second, { live: 'where-exported', shapeOf: (object) => this.shapeOf(object) });
  }

  private shapeOf(object: KubeObject): Shape | undefined {
    return cached(this.shapes, `${object.apiVersion} ${object.kind}`, () => {
      const crd = this.crds.get(groupKind(object));
      const schema = crd && schemaFromCrd(crd, object);
      return schema && shapeFromSchema(schema);
    });
  }
}

/** The release's namespace: the one that was named, and the one that holds all of `objects`, if one does. */
export function homesOf(objects: KubeObject[], namespace: string): string[] {
  const used = unique(objects.flatMap(({ metadata }) => metadata.namespace ?? []));
  return used.length === 1 ? unique([...used, namespace]) : [namespace];
}

/** Helm makes the release's namespace without recording it, so plain manifests may bring it along. */
export function applyAllowances(examined: Examined[], allowances: Allowances, homes: string[]): Examined[] {
  return examined.map((entry) => {
    const { ref, state } = entry;
    if (state !== 'extra' && state !== 'missing') return entry;
    const isHome = state === 'extra' && groupKind(ref) === 'Namespace' && homes.includes(ref.name);
    return isHome || isIgnored(allowances[state], '', ref, '') ? { ...entry, reason: 'allowed' } : entry;
  });
}
