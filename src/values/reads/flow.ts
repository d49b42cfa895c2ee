// What an expression in a template may be, whichever way the chart's switches stand.
import { unique } from '../../core/collections.ts';
import { pathKey, type ValuePath } from '../assignments.ts';

/** In a path: any key of a map, or any item of a list. */
export const ANY_KEY = '\u0001';

export interface Dict {
  kind: 'dict';
  /** Keys that are not known stand under `ANY_KEY`. */
  members: Map<string, Flow>;
  /** What `set` and `merge` have put into the dict. */
  merged: Flow;
}

type Possibility =
  | { kind: 'value'; path: ValuePath }
  | { kind: 'text'; text: string }
  | { kind: 'list'; items: Flow[]; isShuffled?: boolean }
  | Dict
  /** Computed. The values that went into it have been noted as read. */
  | { kind: 'computed' };

export type Flow = Possibility[];

const MOST_TEXTS = 24;

export const COMPUTED: Flow = [{ kind: 'computed' }];
export const textFlow = (text: string): Flow => [{ kind: 'text', text }];
export const valueFlow = (path: ValuePath): Flow => [{ kind: 'value', path }];
export const listFlow = (items: Flow[]): Flow => [{ kind: 'list', items }];
export const dictFlow = (members: Iterable<[string, Flow]>, merged: Flow = []): Flow => [
  { kind: 'dict', members: new Map(members), merged },
];

export function anyOf(flows: Flow[]): Flow {
  if (flows.length === 1) return flows[0] as Flow;
  const distinct = new Map<unknown, Possibility>();
  for (const flow of flows) for (const one of flow) distinct.set(possibilityKey(one), one);
  return [...distinct.values()];
}

/** Equal values and equal texts share a key. Any other possibility is its own key. */
function possibilityKey(one: Possibility): unknown {
  if (one.kind === 'value') return `v${pathKey(one.path)}`;
  return one.kind === 'text' ? `t${one.text}` : one;
}

/** The texts that an expression may be; `undefined` where it may be something else. */
export function textsOf(flow: Flow): string[] | undefined {
  return flow.length > 0 && flow.every((one) => one.kind === 'text') ? flow.map(({ text }) => text) : undefined;
}

/** Every text that `combine` makes of the parts, where those are known and few. */
export function combinedTexts(parts: Flow[], combine: (texts: string[]) => string): Flow {
  let rows: string[][] = [[]];
  for (const part of parts) {
    const texts = textsOf(part);
    if (!texts || rows.length * texts.length > MOST_TEXTS) return COMPUTED;
    rows = rows.flatMap((row) => texts.map((text) => [...row, text]));
  }
  return unique(rows.map(combine)).flatMap(textFlow);
}

export function memberOf(flow: Flow, key: string, seen = new Set<Dict>()): Flow {
  return anyOf(
    flow.map((one): Flow => {
      if (one.kind === 'value') return valueFlow([...one.path, key]);
      if (one.kind === 'list') return (one.isShuffled ? undefined : one.items[Number(key)]) ?? anyOf(one.items);
      if (one.kind !== 'dict') return COMPUTED;
      if (seen.has(one)) return [];
      const members = key === ANY_KEY ? [...one.members.values()] : [one.members.get(key), one.members.get(ANY_KEY)];
      return anyOf([...members.map((member) => member ?? []), memberOf(one.merged, key, seen.add(one))]);
    }),
  );
}

/** For a key that is an expression itself. */
export function memberAt(flow: Flow, key: Flow): Flow {
  return anyOf((textsOf(key) ?? [ANY_KEY]).map((text) => memberOf(flow, text)));
}

/** The values that an expression may be, or hold at any depth. */
export function valuesIn(flow: Flow, seen = new Set<Possibility>()): ValuePath[] {
  return flow.flatMap((one) => {
    if (one.kind === 'value') return [one.path];
    if (one.kind === 'text' || one.kind === 'computed' || seen.has(one)) return [];
    const inner = one.kind === 'list' ? one.items : [...one.members.values(), one.merged];
    return valuesIn(inner.flat(), seen.add(one));
  });
}
