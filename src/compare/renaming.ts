// One chart under two names, or in two namespaces, spells those names all over its objects.
import { cached } from '../core/collections.ts';
import { isObject, type Json } from '../core/json.ts';
import { escapeRegExp } from '../core/text.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import type { Change } from './changes.ts';

/** Fields that hold the name of an object, a namespace or the release, and nothing else. */
const NAMING_KEY =
  /^(name|namespace|release|app\.kubernetes\.io\/instance|kubernetes\.io\/metadata\.name)$|Names?$|^serviceAccount$/;
/** Fields that name something of the cluster's, which may be called `staging` too. */
const NAMES_A_CLASS = /(Class|scheduler|node)Name$/;
const CHECKSUM_KEY = /^checksum\b|\bchecksum$/;

export class Renaming {
  private readonly names: [from: string, to: string][];
  /** Matches a name of the first side, as a whole word. */
  private readonly word: RegExp;
  private readonly chosen: Change[];

  /** `valueChanges` are what the user set differently: `tier: staging` against `tier: prod` is meant. */
  constructor(from: ReleaseName, to: ReleaseName, valueChanges: Change[] = []) {
    const names: [string, string][] = [
      [from.name, to.name],
      [from.namespace, to.namespace],
    ];
    this.names = names.filter(([first, second]) => first !== second).sort(([a], [b]) => b.length - a.length);
    this.word = new RegExp(`(?<![a-z\\d])(${this.names.map(([name]) => escapeRegExp(name)).join('|')})(?![a-z\\d])`);
    this.chosen = valueChanges;
  }

  /** Whether the texts are equal but for the names. A name may also stand for itself, as in `web-web` and `shop-web`. */
  equates(from: string, to: string): boolean {
    if (from === to || this.names.length === 0) return from === to;
    let ends = [0];
    for (const [index, part] of from.split(this.word).entries()) {
      const renamed = index % 2 === 1 ? this.names.filter(([name]) => name === part).map(([, name]) => name) : [];
      const next = ends.flatMap((at) =>
        [part, ...renamed].filter((text) => to.startsWith(text, at)).map((text) => at + text.length),
      );
      ends = [...new Set(next)];
    }
    return ends.includes(to.length);
  }

  /** The second object with the first's spelling in its naming fields, so that list entries pair up. */
  align(first: KubeObject, second: KubeObject): KubeObject {
    if (this.names.length === 0) return second;
    const spellings = new Map<string, string[]>();
    mapNames(first as Json, '', '', (place, name) => {
      cached(spellings, place, () => []).push(name);
      return name;
    });
    const aligned = mapNames(second as Json, '', '', (place, name) => {
      const known = spellings.get(place) ?? [];
      return known.includes(name) ? name : (known.find((candidate) => this.equates(candidate, name)) ?? name);
    }) as KubeObject;
    // The object keeps its own name, which is not compared, and by which its generated token Secrets are recognised.
    return { ...aligned, metadata: { ...aligned.metadata, name: second.metadata.name } };
  }

  /** Whether the names alone account for a change in an object of `kind`. */
  explains({ path, from, to }: Change, kind: string): boolean {
    const key = String(path.at(-1));
    if (this.names.length === 0 || from === undefined || to === undefined || key === 'image') return false;
    // A checksum annotation changes with the names in what it digests, and that content is compared by itself.
    if (path.at(-2) === 'annotations' && CHECKSUM_KEY.test(key)) return true;
    const decode = (value: Json) =>
      kind === 'Secret' && path[0] === 'data' ? Buffer.from(String(value), 'base64').toString('latin1') : value;
    return this.follows(decode(from), decode(to));
  }

  private follows(from: Json, to: Json): boolean {
    if (Array.isArray(from) && Array.isArray(to)) {
      return from.length === to.length && from.every((item, index) => this.follows(item, to[index] ?? null));
    }
    if (from === to || typeof from !== 'string' || typeof to !== 'string') return from === to;
    return this.equates(from, to) && !this.chosen.some((change) => this.wasChosen(change, from, to));
  }

  private wasChosen(change: Change, from: string, to: string): boolean {
    const texts = (value: Json | undefined) => [value].flat().filter((item) => typeof item === 'string');
    const appears = (value: Json | undefined, text: string) => texts(value).some((item) => text.includes(item));
    const named = (value: Json | undefined, side: 0 | 1) =>
      texts(value).some((item) => this.names.some((pair) => item.includes(pair[side])));
    return (appears(change.from, from) && named(change.from, 0)) || (appears(change.to, to) && named(change.to, 1));
  }
}

/** Rewrites the text in naming fields. `place` is a field's path without list positions. */
function mapNames(value: Json, place: string, key: string, rewrite: (place: string, name: string) => string): Json {
  if (typeof value === 'string')
    return NAMING_KEY.test(key) && !NAMES_A_CLASS.test(key) ? rewrite(place, value) : value;
  if (Array.isArray(value)) return value.map((item) => mapNames(item, place, key, rewrite));
  // The keys of a ConfigMap or Secret are the user's own words.
  if (!isObject(value) || place === '.data') return value;
  return Object.fromEntries(
    Object.entries(value).map(([field, item = null]) => [field, mapNames(item, `${place}.${field}`, field, rewrite)]),
  );
}
