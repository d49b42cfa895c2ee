// Where the pods of a workload keep what they write.
import { compareText } from '../core/collections.ts';
import type { Json } from '../core/json.ts';
import { dig, listAt, objectAt, own, stringAt } from '../core/json.ts';
import { claimNamesOf } from './kinds.ts';
import type { KubeObject } from './object.ts';
import { containersOf, podSpecOf, podSpecPathOf } from './pod-spec.ts';

export interface Mount {
  container: Json;
  path: string;
  /** Empty for the whole volume. */
  subPath: string;
  isReadOnly: boolean;
}

/** A volume that is backed by claims, by storage that the pod names itself, or by an `emptyDir`. */
export interface Volume {
  workload: KubeObject;
  name: string;
  mounts: Mount[];
  claims: string[];
  /** Storage without a claim, such as `hostPath /srv/db`. */
  inline?: string;
  /** The claims start with data: from a snapshot, another claim or an existing volume. */
  isPrepopulated?: boolean;
}

export const isPrepopulatedClaim = (claim: Json | undefined) =>
  ['volumeName', 'dataSource', 'dataSourceRef'].some((field) => dig(claim, 'spec', field));

/** The last part of the image's name, which a move to another registry leaves as it is. */
export const imageNameOf = (container: Json) =>
  stringAt(container, 'image')
    ?.replace(/(:[^:/]*)?(@.*)?$/, '')
    .split('/')
    .at(-1);

/** What a container of `old` has become in `next`: it keeps its name, or else its image, or else the first place. */
export function counterpartOf(container: Json, old: KubeObject, next: KubeObject): Json | undefined {
  const [were, are] = [listAt(podSpecOf(old), 'containers'), listAt(podSpecOf(next), 'containers')];
  const alike = (one: Json, others: Json[]) =>
    others.find((other) => own(other, 'name') === own(one, 'name')) ??
    others.find((other) => imageNameOf(other) === imageNameOf(one));
  if (!were.includes(container))
    return listAt(podSpecOf(next), 'initContainers').find((other) => own(other, 'name') === own(container, 'name'));
  const [first] = are;
  return alike(container, are) ?? (container === were[0] && first && !alike(first, were) ? first : undefined);
}

export function volumesOf(workload: KubeObject | undefined): Volume[] {
  const pod = workload && podSpecOf(workload);
  if (!workload || !pod) return [];
  const volume = (name = '', claims: string[] = [], source?: Json): Volume => ({
    workload,
    name,
    claims,
    mounts: mountsOf(workload, name, own(source, 'readOnly') === true),
  });
  const templated = listAt(workload, 'spec', 'volumeClaimTemplates').map((template) => {
    const name = stringAt(template, 'metadata', 'name');
    // A StatefulSet that is scaled to zero still has its first claim to come back to.
    const claims = claimNamesOf(workload, { template: name, atLeast: 1 });
    return { ...volume(name, claims), isPrepopulated: isPrepopulatedClaim(template) };
  });
  const named = listAt(pod, 'volumes').flatMap((entry) => {
    const type = LASTING_SOURCES.find((name) => own(entry, name));
    const source = own(entry, type ?? 'persistentVolumeClaim');
    const claim = stringAt(source, 'claimName');
    const inline = type && inlineStorageOf(type, source);
    if (!claim && !inline && !own(entry, 'emptyDir')) return [];
    return { ...volume(stringAt(entry, 'name'), claim ? [claim] : [], source), inline };
  });
  return [...templated, ...named];
}

const LASTING_SOURCES = [
  'hostPath',
  'nfs',
  'csi',
  'flexVolume',
  'cephfs',
  'glusterfs',
  'iscsi',
  'rbd',
  'fc',
  'azureFile',
  'azureDisk',
  'awsElasticBlockStore',
  'gcePersistentDisk',
];

/** A field, or a driver's attribute, that says where the storage is and not how it is mounted. */
const NAMES_A_PLACE =
  /(server|path|dir|folder|source|share|bucket|container|account|disk|volume|pd|pool|image|iqn|lun|wwns|wwids)(name|id|uri)?$/i;

function inlineStorageOf(type: string, source: Json | undefined): string {
  const fields = { ...objectAt(source), ...objectAt(source, 'volumeAttributes'), ...objectAt(source, 'options') };
  // The server fills in an RBD's pool, and leaves out a `lun` of 0.
  const places = Object.keys(fields).filter((key) => NAMES_A_PLACE.test(key) && fields[key] && fields[key] !== type);
  // In this order a server or share comes before its path.
  const values = places.toSorted((a, b) => compareText(b, a)).map((key) => fields[key]);
  return [type, stringAt(source, 'driver') ?? [], ...values].flat().join(' ');
}

/** The path at which `mount` shows the folder `subPath` of its volume, if it does. */
export function pathOfFolder(mount: Mount, subPath: string): string | undefined {
  if (mount.subPath === subPath) return mount.path;
  const prefix = mount.subPath && `${mount.subPath}/`;
  return subPath.startsWith(prefix) ? `${mount.path}/${subPath.slice(prefix.length)}` : undefined;
}

/** Expands `$(NAME)` in a path, for the variables that the workload itself gives: a literal, or a pod's name, label or annotation. */
function expanded(path: string, container: Json, workload: KubeObject): string {
  function given(name: string): string | undefined {
    const entry = listAt(container, 'env').findLast((one) => own(one, 'name') === name);
    const fieldPath = stringAt(entry, 'valueFrom', 'fieldRef', 'fieldPath') ?? '';
    // Only a StatefulSet's pods come back under their names.
    if (fieldPath === 'metadata.name' && workload.kind === 'StatefulSet') return `${workload.metadata.name}-N`;
    const [, section, key] = /^metadata\.(labels|annotations)\['(.+)'\]$/.exec(fieldPath) ?? [];
    const template = podSpecPathOf(workload).slice(0, -1);
    return section && key ? stringAt(workload, ...template, 'metadata', section, key) : stringAt(entry, 'value');
  }
  return path.replace(/\$\(([^)]+)\)/g, (whole, name) => given(name) ?? whole);
}

function mountsOf(workload: KubeObject, volume: string, isReadOnly: boolean): Mount[] {
  const pathIn = (mount: Json, ...fields: string[]) =>
    (fields.map((field) => stringAt(mount, field)).find(Boolean) ?? '').replace(/^\.(\/|$)|\/+$/g, '');
  return containersOf(workload).flatMap((container) =>
    [...listAt(container, 'volumeMounts'), ...listAt(container, 'volumeDevices')]
      .filter((mount) => own(mount, 'name') === volume)
      .map((mount) => ({
        container,
        path: pathIn(mount, 'mountPath', 'devicePath'),
        subPath: expanded(pathIn(mount, 'subPath', 'subPathExpr'), container, workload),
        isReadOnly: isReadOnly || own(mount, 'readOnly') === true,
      })),
  );
}

/** A variable or flag that tells a program where its data is, such as `PGDATA`. */
export const NAMES_DATA_FOLDER = /(^|[-_.])(pgdata|(data|db|storage)[-_.]?(dir|directory|path))$/i;

/** A volume counts as written unless all of its mounts are read-only. */
export const isWritten = ({ mounts }: Volume) => mounts.length === 0 || mounts.some(({ isReadOnly }) => !isReadOnly);
