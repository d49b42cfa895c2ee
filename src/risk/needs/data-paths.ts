// Finds programs that are told to look for their data in another place, by a variable or a flag such as `PGDATA`.
import type { Json } from '../../core/json.ts';
import { listAt, objectAt, own, stringAt } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import type { Mount, Volume } from '../../manifest/volumes.ts';
import { NAMES_DATA_FOLDER } from '../../manifest/volumes.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { Timeline } from './timeline.ts';

const DATA_PATH_CHANGED: Cause<{ name: string; claims: string[]; from?: string; to?: string }> = {
  id: 'unexpected',
  isLoss: true,
  message: ({ name, claims, from = 'its default', to = 'its default' }, wording) =>
    `${name} changes from ${from} to ${to}, so its pods may start without their data on ${wording.some(claims)}`,
  remedy: () => 'keep the old path, or move the data first',
};

type ConfigData = (name: string | undefined) => Json;

/** A container's variables and flags. The value is `undefined` where it cannot be told. */
function settingsOf(container: Json, dataOf: ConfigData): Map<string, string | undefined> {
  const settings = new Map<string, string | undefined>();
  const expanded = (text?: string) => text?.replace(/\$\(([^)]+)\)/g, (whole, name) => settings.get(name) ?? whole);
  for (const source of listAt(container, 'envFrom'))
    for (const [key, value] of Object.entries(objectAt(dataOf(stringAt(source, 'configMapRef', 'name')))))
      settings.set(`${stringAt(source, 'prefix') ?? ''}${key}`, String(value));
  for (const entry of listAt(container, 'env')) {
    const [map, key = ''] = ['name', 'key'].map((field) => stringAt(entry, 'valueFrom', 'configMapKeyRef', field));
    settings.set(String(own(entry, 'name')), expanded(stringAt(entry, 'value')) ?? stringAt(dataOf(map), key));
  }
  const words = [...listAt(container, 'command'), ...listAt(container, 'args')].map(String);
  for (const [index, word] of words.entries()) {
    const [, flag, value = words[index + 1]] = /^(--?\w[\w.-]+)(?:=(.*))?$/.exec(word) ?? [];
    if (flag) settings.set(flag, expanded(value));
  }
  return settings;
}

/** One spelling for each folder, with a slash at its end. */
const asFolder = (path: string) => `${path}/`.replace(/\/(\.?\/)+/g, '/');

/** The folder of its volume that `mount` shows at `path`, if it does. */
function folderAt(path: string | undefined, mount: Mount): string | undefined {
  const whole = path && asFolder(path);
  return whole?.startsWith(`${mount.path}/`)
    ? asFolder(`/${mount.subPath}${whole.slice(mount.path.length)}`)
    : undefined;
}

/** `mount` is a container's old mount of `claims`, and `afterwards` are all its new mounts. */
export function changedDataPaths(
  workload: KubeObject,
  claims: string[],
  { mount, afterwards }: { mount: Mount; afterwards: (Mount & Volume)[] },
  timeline: Timeline,
): Risk[] {
  const kept = afterwards.filter((other) => other.claims[0] === claims[0]);
  if (!kept[0]) return [];
  const { namespace = '' } = workload.metadata;
  const writesTo = (name = '') => timeline.effectsOn({ apiVersion: 'v1', kind: 'ConfigMap', name, namespace });
  const old = settingsOf(mount.container, (name) => objectAt(writesTo(name)[0]?.effect.before, 'data'));
  const next = settingsOf(kept[0].container, (name) => objectAt(writesTo(name).at(-1)?.effect.after, 'data'));
  const isMountPoint = (path: string, mounts: Mount[]) => mounts.some((one) => asFolder(path) === `${one.path}/`);
  const foldersIn = (settings: typeof old, mounts: Mount[]) =>
    new Set([...settings.values()].flatMap((path) => mounts.flatMap((one) => folderAt(path, one) ?? [])));
  const [oldFolders, nextFolders] = [foldersIn(old, [mount]), foldersIn(next, kept)];

  function leadsElsewhere(name: string, from?: string, to?: string): boolean {
    const was = folderAt(from, mount);
    const will = kept.flatMap((one) => folderAt(to, one) ?? []);
    if (from && to) return was !== undefined && from !== to && !to.includes('$(') && !will.includes(was);
    if ((old.has(name) && next.has(name)) || !NAMES_DATA_FOLDER.test(name)) return false;
    // Charts mount a claim where the image looks by default, and a renamed setting still names the same folder.
    if (from) return was !== undefined && !isMountPoint(from, [mount]) && !nextFolders.has(was);
    if (!to?.startsWith('/') || isMountPoint(to, afterwards) || will.some((one) => oldFolders.has(one))) return false;
    return will.length > 0 || !afterwards.some((other) => folderAt(to, other));
  }

  return [...new Set([...old.keys(), ...next.keys()])].flatMap((name) => {
    const [from, to] = [old.get(name), next.get(name)];
    return leadsElsewhere(name, from, to) ? riskOf(DATA_PATH_CHANGED, workload, { name, claims, from, to }) : [];
  });
}
