export function groupBy<T>(items: Iterable<T>, keyOf: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

export function unique<T>(items: Iterable<T>): T[] {
  return [...new Set(items)];
}

/** Byte order, as Go sorts; it does not depend on the locale. */
export function compareText(a: string, b: string): number {
  return a < b ? -1 : a > b ? 1 : 0;
}

/** The value under `key`, made on first use. */
export function cached<K, V>(
  cache: { has(key: K): boolean; get(key: K): V | undefined; set(key: K, value: V): unknown },
  key: K,
  make: () => V,
): V {
  if (!cache.has(key)) cache.set(key, make());
  return cache.get(key) as V;
}

/** Makes the value for each key on first use. */
export function oncePer<K, V>(make: (key: K) => V): (key: K) => V {
  const cache = new Map<K, V>();
  return (key) => cached(cache, key, () => make(key));
}

/** Like `oncePer`, for objects or lists that do not change. It does not keep them alive. */
export function oncePerObject<K extends object, V>(make: (key: K) => V): (key: K) => V {
  const cache = new WeakMap<K, V>();
  return (key) => cached(cache, key, () => make(key));
}

/** Like `groupBy`, for items that belong to several groups. */
export function groupByEach<T>(items: T[], keysOf: (item: T) => string[]): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) for (const key of unique(keysOf(item))) cached(groups, key, () => []).push(item);
  return groups;
}

export function once<T>(make: () => T): () => T {
  let made: { value: T } | undefined;
  return () => {
    made ??= { value: make() };
    return made.value;
  };
}

const FAILURE_REMEMBERED_MS = 5000;

/** Like `cached`, but a rejection is forgotten after a few seconds: queued callers fail fast, and later ones retry. */
export function cachedUnlessFailed<K, V>(cache: Map<K, Promise<V>>, key: K, make: () => Promise<V>): Promise<V> {
  return cached(cache, key, () => {
    const made = make();
    made.catch(() => setTimeout(() => cache.get(key) === made && cache.delete(key), FAILURE_REMEMBERED_MS).unref());
    return made;
  });
}

export function indexBy<T>(items: Iterable<T>, keyOf: (item: T) => string): Map<string, T> {
  return new Map([...items].map((item) => [keyOf(item), item]));
}
