// A Kustomization's `spec.ignore`: fields that kustomize-controller writes once, and then leaves as they are.
import { isObject, type Json, listAt, own } from '../../core/json.ts';
import { ignoredPointers } from '../../drift/flux-ignore.ts';
import type { KubeObject } from '../../manifest/object.ts';

/** `written` with the live value of each field that the Kustomization ignores. */
export function withIgnoredKept(kustomization: KubeObject, written: KubeObject, live: KubeObject): KubeObject {
  return ignoredPointers(listAt(kustomization, 'spec', 'ignore'), written).reduce<Json | undefined>(
    (object, pointer) => withLiveValue(object, live, pointer),
    written,
  ) as KubeObject;
}

function withLiveValue(
  written: Json | undefined,
  live: Json | undefined,
  [token, ...rest]: string[],
): Json | undefined {
  if (token === undefined) return live;
  if (Array.isArray(written))
    return written.map((item, index) =>
      String(index) === token ? (withLiveValue(item, listAt(live)[index], rest) ?? item) : item,
    );
  if (written !== undefined && !isObject(written)) return written;
  const { [token]: member, ...others } = written ?? {};
  const kept = withLiveValue(member, own(live, token), rest);
  return kept === undefined ? written && others : { ...others, [token]: kept };
}
