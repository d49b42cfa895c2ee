// Finds programs that are told to look for their data in another place, by a variable, a flag or a configuration file.
import { indexBy } from '../../core/collections.ts';
import type { Json } from '../../core/json.ts';
import { objectAt, stringAt } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { type ConfigData, mountedConfigOf, settingsInFile, settingsOf } from '../../manifest/settings.ts';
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

/** One spelling for each folder, with a slash at its end. */
const asFolder = (path: string) => `${path}/`.replace(/\/(\.?\/)+/g, '/');

/** The folder of its volume that `mount` shows at `path`, if it does. */
function folderAt(path: string | undefined, mount: Mount): string | undefined {
  const whole = path && asFolder(path);
  return whole?.startsWith(`${mount.path}/`)
    ? asFolder(`/${mount.subPath}${whole.slice(mount.path.length)}`)
    : undefined;
}

/** What a program makes anew at each start may move freely. */
const isTransient = (name: string, path: string) =>
  /(pid|socket)[-_]?(file|path)?$/i.test(name) || path.startsWith('/dev/');

/** The same for a setting in a file, and for the flag or variable that overrides it. */
const plainName = (name: string) => name.toLowerCase().replace(/[-_.]/g, '');

/** The texts of the files that a container mounts from ConfigMaps, by their keys. */
function filesOf(workload: KubeObject, container: Json, dataOf: ConfigData): Map<string, string> {
  return new Map(
    mountedConfigOf(workload, container).flatMap(({ name, key }) => {
      const data = objectAt(dataOf(name));
      return (key ? [key] : Object.keys(data)).map((file) => [file, stringAt(data, file) ?? ''] as const);
    }),
  );
}

/** `mount` is a container's old mount of `volume`, and `afterwards` are all its new mounts. */
export function changedDataPaths(
  workload: KubeObject,
  volume: Volume,
  { mount, afterwards }: { mount: Mount; afterwards: (Mount & Volume)[] },
  timeline: Timeline,
): Risk[] {
  const { claims } = volume;
  const kept = afterwards.filter((other) => other.claims[0] === claims[0]);
  if (!kept[0]) return [];
  const { namespace = '' } = workload.metadata;
  const writesTo = (name = '') => timeline.effectsOn({ apiVersion: 'v1', kind: 'ConfigMap', name, namespace });
  const oldData: ConfigData = (name) => objectAt(writesTo(name)[0]?.effect.before, 'data');
  const nextData: ConfigData = (name) => objectAt(writesTo(name).at(-1)?.effect.after, 'data');
  const old = settingsOf(mount.container, oldData, namespace);
  const next = settingsOf(kept[0].container, nextData, namespace);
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

  const changed = [...new Set([...old.keys(), ...next.keys()])]
    .map((name) => ({ name, from: old.get(name), to: next.get(name) }))
    .filter(({ name, from, to }) => leadsElsewhere(name, from, to));

  const isOffTheClaim = (path = '') => path.startsWith('/') && !kept.some((one) => folderAt(path, one));
  const added = indexBy(
    [...next.keys()].filter((name) => !old.has(name) && isOffTheClaim(next.get(name))),
    plainName,
  );
  const nextFiles = filesOf(workload, kept[0].container, nextData);
  const movedFromFiles = [...filesOf(volume.workload, mount.container, oldData)].flatMap(([file, text]) => {
    if (added.size === 0 && text === nextFiles.get(file)) return [];
    const nextSettings = settingsInFile(nextFiles.get(file) ?? '');
    return [...settingsInFile(text)].flatMap(([key, values]) => {
      const onClaim = values.filter((path) => folderAt(path, mount));
      const override = added.get(plainName(key));
      const [were, are] = [new Set(values), new Set(override ? [next.get(override)] : nextSettings.get(key))];
      const from = onClaim.find((path) => !are.has(path));
      const to = [...are].find((path) => path && !were.has(path) && isOffTheClaim(path) && !isTransient(key, path));
      return from && to ? { name: override ?? `${key} in ${file}`, from, to } : [];
    });
  });
  return [...changed, ...movedFromFiles].map((change) => riskOf(DATA_PATH_CHANGED, workload, { ...change, claims }));
}
