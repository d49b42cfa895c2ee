// Do pods start on new, empty storage while the claims that held their data stay behind?
import { CLAIMS } from '../../cluster/resource.ts';
import { indexBy } from '../../core/collections.ts';
import type { Json } from '../../core/json.ts';
import { dig, listAt, own, stringAt } from '../../core/json.ts';
import { claimNamesOf, isTask } from '../../manifest/kinds.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { identityOf } from '../../manifest/object.ts';
import { containersOf, podSpecOf } from '../../manifest/pod-spec.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import { isOnlyThisRuns, NEEDS_ALLOW_DATA_LOSS } from '../rules/deleted-data.ts';
import type { Scene } from '../scene.ts';

/** A volume of a workload that is backed by claims or, with none, by an `emptyDir`. */
interface Volume {
  workload: KubeObject;
  name: string;
  mountPaths: string[];
  claims: string[];
  /** Its claims are made from a snapshot, another claim or a given volume. */
  isFilled?: boolean;
}

const DATA_STRANDED: Cause<{ stranded: KubeObject[]; fresh: string[] }> = {
  ...NEEDS_ALLOW_DATA_LOSS,
  ruling: ({ stranded }, consent) => isOnlyThisRuns(stranded, consent),
  message: ({ stranded, fresh }, wording) =>
    `its pods would start on ${fresh.length > 0 ? `new, empty claims (${wording.some(fresh)})` : 'an empty folder'}, and their data stays behind in ${wording.names(stranded)}`,
  remedy: () => 'keep the old names, or have the chart use the existing claims',
};

export function findStrandedData({ effects, surroundings, timeline, cascade }: Scene): Risk[] {
  const lasting = effects.filter(({ hook, object }) => !hook && !isTask(object));
  const [old, next] = (['before', 'after'] as const).map((side) =>
    lasting.flatMap((effect) => volumesOf(effect[side])),
  ) as [Volume[], Volume[]];
  const placed = ({ workload, claims }: Volume) => claims.map((name) => `${workload.metadata.namespace}/${name}`);
  const stillUsed = new Set(next.flatMap(placed));
  const abandoned = old.filter(
    (volume) => volume.claims.length > 0 && !placed(volume).some((claim) => stillUsed.has(claim)),
  );

  const nameOfVolume = ({ workload, name, claims }: Volume) => `${identityOf(workload)} ${name} ${claims[0]}`;
  const known = new Set(old.map(nameOfVolume));
  const added = next.filter((volume) => !known.has(nameOfVolume(volume)));

  const risks = abandoned.flatMap((volume) =>
    added
      .filter((other) => takesThePlaceOf(volume, other))
      .flatMap((successor) => {
        const { namespace = '' } = volume.workload.metadata;
        const { found, unread } = surroundings.list(CLAIMS, namespace);
        const existing = indexBy(found, ({ metadata }) => metadata.name);
        const claimNamed = (name: string) => ({ apiVersion: 'v1', kind: CLAIMS.kind, metadata: { name, namespace } });
        const isEmpty = (name: string) => !existing.has(name) && !isFilled(timeline.atTheEnd(claimNamed(name)));
        const stranded = volume.claims
          .flatMap((name) => existing.get(name) ?? (unread ? claimNamed(name) : []))
          .filter((claim) => (unread || stringAt(claim, 'status', 'phase') === 'Bound') && !cascade.goes(claim));
        return stranded.length > 0 && !successor.isFilled && successor.claims.every(isEmpty)
          ? riskOf(DATA_STRANDED, successor.workload, { stranded, fresh: successor.claims })
          : [];
      }),
  );
  return [...indexBy(risks, ({ object }) => JSON.stringify(object)).values()];
}

const isFilled = (claim: Json | undefined) =>
  ['volumeName', 'dataSource', 'dataSourceRef'].some((field) => dig(claim, 'spec', field));

function volumesOf(workload: KubeObject | undefined): Volume[] {
  const pod = workload && podSpecOf(workload);
  if (!workload || !pod) return [];
  const mounts = containersOf(workload).flatMap((container) => listAt(container, 'volumeMounts'));
  const volume = (name = '', claims: string[] = []): Volume => ({
    workload,
    name,
    claims,
    mountPaths: mounts.flatMap((mount) => (own(mount, 'name') === name && stringAt(mount, 'mountPath')) || []),
  });
  const templated = listAt(workload, 'spec', 'volumeClaimTemplates').map((template) => {
    const name = stringAt(template, 'metadata', 'name');
    // A StatefulSet that is scaled to zero still has its first claim to come back to.
    return { ...volume(name, claimNamesOf(workload, { template: name, atLeast: 1 })), isFilled: isFilled(template) };
  });
  const named = listAt(pod, 'volumes').flatMap((entry) => {
    const claim = stringAt(entry, 'persistentVolumeClaim', 'claimName');
    return claim || own(entry, 'emptyDir') ? volume(stringAt(entry, 'name'), claim ? [claim] : []) : [];
  });
  return [...templated, ...named];
}

const repositoriesOf = (workload: KubeObject) =>
  containersOf(workload).map((container) =>
    stringAt(container, 'image')
      ?.replace(/(:[^:/]*)?(@.*)?$/, '')
      .split('/')
      .at(-1),
  );

function takesThePlaceOf(old: Volume, next: Volume): boolean {
  if (old.workload.metadata.namespace !== next.workload.metadata.namespace) return false;
  const isSameProgram =
    identityOf(old.workload) === identityOf(next.workload) ||
    repositoriesOf(old.workload).some((repository) => repositoriesOf(next.workload).includes(repository));
  const isSameFolder = old.mountPaths.some((path) => next.mountPaths.includes(path));
  return next.claims.length > 0
    ? isSameProgram || isSameFolder
    : isSameProgram && (isSameFolder || old.name === next.name);
}
