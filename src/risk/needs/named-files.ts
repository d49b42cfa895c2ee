// Finds a file that a container's command or variables name under a mounted ConfigMap or Secret, which lacks it.
import { indexBy } from '../../core/collections.ts';
import { type Json, listAt, own, stringAt, valuesAlong } from '../../core/json.ts';
import type { KubeObject, ObjectRef } from '../../manifest/object.ts';
import { containersOf, podSpecOf } from '../../manifest/pod-spec.ts';
import { commandLineOf } from '../../manifest/settings.ts';
import { counterpartOf } from '../../manifest/volumes.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { pathsIn, textsGivenTo } from './given-paths.ts';
import { keysOf } from './missing.ts';
import { type ConfigLookup, podStartsIn } from './pod-starts.ts';

const FILE_ABSENT: Cause<{ path: string; sources: ObjectRef[]; isLate: boolean }> = {
  id: 'missing-reference',
  message: ({ path, sources, isLate }, wording) =>
    `its pods are given ${path}, but the volume of ${wording.names(sources)} ${isLate ? 'gets that file only after this hook' : 'would have no such file'}`,
  remedy: ({ isLate }) =>
    isLate ? 'add the file in one upgrade, and what needs it in the next' : 'correct the path, or the key',
};

/** Each path, and whether it stands alone. One inside a script may be for a branch that is never taken. */
function pathsNamedBy(workload: KubeObject, container: Json, get: ConfigLookup): Map<string, boolean> {
  const { namespace = '' } = workload.metadata;
  const words = new Set(commandLineOf(container).map((word) => word.replace(/^-[\w.-]+=/, '')));
  const paths = textsGivenTo(workload, container, (kind, name) =>
    kind === 'ConfigMap' ? get({ apiVersion: 'v1', kind, name, namespace }) : undefined,
  )
    .filter(({ form }) => form !== 'file')
    .flatMap((source) => {
      const tests = source.text?.matchAll(/(?:\[|\btest) (?:! )?-\w ["']?([\w./-]+)/g) ?? [];
      const tested = new Set([...tests].map(([, path]) => path));
      return pathsIn(source).filter(({ path }) => /^(\/[\w.-]+)+$/.test(path) && !tested.has(path));
    });
  return new Map(paths.map(({ path, source }) => [path, words.has(path) || source.text === path]));
}

/** Whether the ConfigMaps and Secrets that are mounted above `path` hold it. `undefined` where that cannot be told. */
function lookFor(path: string, workload: KubeObject, container: Json, get: ConfigLookup) {
  const folderOf = (mount: Json) => `${stringAt(mount, 'mountPath')}/`.replace(/\/+$/, '/');
  const [mount] = listAt(container, 'volumeMounts')
    .filter((one) => `${path}/`.startsWith(folderOf(one)) || folderOf(one).startsWith(`${path}/`))
    .sort((a, b) => folderOf(b).length - folderOf(a).length);
  const file = mount && !own(mount, 'subPath') && !own(mount, 'subPathExpr') && path.slice(folderOf(mount).length);
  // The kubelet's own entries, such as `..data`, start with two dots.
  if (!file || /^\.(\.|\/|$)/.test(file)) return undefined;
  const volume = listAt(podSpecOf(workload), 'volumes').find((one) => own(one, 'name') === own(mount, 'name'));
  const { namespace = '' } = workload.metadata;
  const parts = [volume, ...listAt(volume, 'projected', 'sources')];
  const configs = parts.flatMap((part) =>
    Object.entries({ configMap: 'ConfigMap', secret: 'Secret' }).flatMap(([field, kind]) => {
      const name = stringAt(part, field, 'name') ?? stringAt(part, field, 'secretName');
      if (!name) return [];
      const [ref, items] = [{ apiVersion: 'v1', kind, name, namespace }, valuesAlong(part, `${field}.items.path`)];
      const config = items.length > 0 ? undefined : get(ref);
      return { ref, files: config && config.type !== 'kubernetes.io/service-account-token' ? keysOf(config) : items };
    }),
  );
  // What is absent is reported as such, and what is empty may be filled by a program.
  if (configs.length === 0 || configs.some(({ files }) => files.length === 0)) return undefined;
  const others = ['downwardAPI.items.path', 'serviceAccountToken.path', 'clusterTrustBundle.path'];
  const held = [
    ...configs.flatMap(({ files }) => files),
    ...others.flatMap((at) => parts.flatMap((part) => valuesAlong(part, at))),
  ];
  // Some programs add the extension themselves.
  const isThere = held.some((one) => `${one}/`.startsWith(`${file}/`) || String(one).replace(/\.\w+$/, '') === file);
  return { isThere, sources: configs.map(({ ref }) => ref) };
}

export function findAbsentFiles(context: RuleContext): Risk[] {
  return podStartsIn(context).flatMap(({ before, after, today, atStart, atTheEnd }) => {
    const risks = containersOf(after).flatMap((container) => {
      if (listAt(container, 'volumeMounts').length === 0) return [];
      const old = before && counterpartOf(container, after, before);
      return [...pathsNamedBy(after, container, atStart)].flatMap(([path, standsAlone]) => {
        const found = lookFor(path, after, container, atStart);
        if (!found || found.isThere) return [];
        const isLate = lookFor(path, after, container, atTheEnd)?.isThere === true;
        const wasThere = lookFor(path, old ? before : after, old ?? container, today)?.isThere;
        // Pods that have run without the file do not need it.
        const isNew = standsAlone && !(old && pathsNamedBy(before, old, today).has(path));
        return isLate || wasThere || isNew ? { path, sources: found.sources, isLate } : [];
      });
    });
    return [...indexBy(risks, ({ path }) => path).values()].map((facts) => riskOf(FILE_ABSENT, after, facts));
  });
}
