// Finds programs that are told to look for their data in another place.
import { groupBy, indexBy } from '../../core/collections.ts';
import type { KubeObject } from '../../manifest/object.ts';
import type { Mount, Volume } from '../../manifest/volumes.ts';
import { NAMES_DATA_FOLDER } from '../../manifest/volumes.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import { NEEDS_ALLOW_DATA_LOSS } from '../rules/deleted-data.ts';
import type { GivenPath, GivenText } from './given-paths.ts';
import { pathsIn, textsGivenTo } from './given-paths.ts';
import type { Timeline } from './timeline.ts';

const DATA_PATH_CHANGED: Cause<{ name: string; claims: string[]; from: string; to: string }> = {
  id: 'unexpected',
  isLoss: true,
  message: ({ name, claims, from, to }, wording) =>
    `${name} changes from ${from} to ${to}, so its pods may start without their data on ${wording.some(claims)}`,
  remedy: () => 'keep the old path, or move the data first',
};

const SUB_PATH_CHANGED: Cause<{ variable: string; claims: string[] }> = {
  ...NEEDS_ALLOW_DATA_LOSS,
  message: ({ variable, claims }, wording) =>
    `${variable} changes in its subPathExpr, so its pods would start on another folder of ${wording.some(claims)}`,
  remedy: () => 'keep the old value, or move the data first',
};

/** As Redis, Prometheus and others name the folder of their data. */
const MAY_NAME_DATA_FOLDER = /^(--)?(dir|data|data-root|store|storage(\.\w+)?\.path)$|_PATHS_DATA$/i;
const NAMES_A_FOLDER = /(data|dir|directory|folder|home|path|root|storage|store)$/i;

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
const isTransient = ({ key, path }: GivenPath) =>
  /(pid|socket)[-_]?(file|path)?$/i.test(key) || /^\/dev\/(std|null)|\.(pid|sock|lock|log)$/.test(path);

/** The same for a setting in a file, and for the flag or variable that overrides it. */
const plainKey = ({ key }: GivenPath) => key.toLowerCase().replace(/[-_.]/g, '');
const placeOf = ({ source }: GivenPath) => (source.form === 'file' ? `file ${source.name}` : source.form);
const settingOf = (one: GivenPath) => `${placeOf(one)} ${one.source.form === 'variable' ? one.key : plainKey(one)}`;
const entryOf = (one: GivenPath) => `${settingOf(one)} ${asFolder(one.path)}`;
const isUnknown = ({ path }: GivenPath) => path.includes('$');
const isSame = (one: GivenText, other?: GivenText) => one.name === other?.name && one.text === other.text;

/** Without `from` or `to`, the program goes by its default. `isGuess`: `to` is new, but belongs to another setting. */
type Move = { from?: GivenPath; to?: GivenPath; isGuess?: boolean };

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
  const writesTo = (kind: string, name: string) => timeline.effectsOn({ apiVersion: 'v1', kind, name, namespace });
  const old = textsGivenTo(volume.workload, mount.container, (...ref) => writesTo(...ref)[0]?.effect.before);
  const next = textsGivenTo(workload, kept[0].container, (...ref) => writesTo(...ref).at(-1)?.effect.after);
  if (old.length === next.length && old.every((one, at) => isSame(one, next[at]))) return [];

  const variable = kept.some(({ subPath }) => subPath === mount.subPath) && changedVariableIn(mount.subPath, old, next);
  if (variable) return [riskOf(SUB_PATH_CHANGED, workload, { variable, claims })];

  const moves = movesBetween(old.flatMap(pathsIn), next.flatMap(pathsIn), mount, kept, afterwards);
  return moves.map(({ from, to, isGuess }) => {
    const named = (isGuess ? from : (to ?? from)) as GivenPath;
    const shown = (one: GivenPath | undefined, vaguely: string) =>
      !one ? 'its default' : one.source.secret || (isGuess && one === to) ? vaguely : one.path;
    const facts = { name: named.label, claims, from: shown(from, 'one folder'), to: shown(to, 'another') };
    return riskOf(DATA_PATH_CHANGED, workload, facts);
  });
}

/** A `$(NAME)` that is left in a subPath has its value from a ConfigMap or Secret. */
function changedVariableIn(subPath: string, old: GivenText[], next: GivenText[]): string | undefined {
  const valueIn = (texts: GivenText[], name: string) =>
    texts.find((one) => one.form === 'variable' && one.name === name)?.text;
  return [...subPath.matchAll(/\$\(([^)]+)\)/g)]
    .map(([, name = '']) => name)
    .find((name) => {
      const [from, to] = [valueIn(old, name), valueIn(next, name)];
      return from !== undefined && to !== undefined && from !== to;
    });
}

/** The surest moves come first. `kept` are those of the `afterwards` mounts that show the claim of `mount`. */
function movesBetween(old: GivenPath[], next: GivenPath[], mount: Mount, kept: Mount[], afterwards: Mount[]): Move[] {
  const foldersOf = ({ path }: GivenPath, mounts = kept) => mounts.flatMap((one) => folderAt(path, one) ?? []);
  const isMountPoint = ({ path }: GivenPath, mounts: Mount[]) =>
    mounts.some((one) => asFolder(path) === `${one.path}/`);
  const isOffTheClaim = (one: GivenPath) => /^\/\w/.test(one.path) && foldersOf(one).length === 0 && !isTransient(one);
  const [oldEntries, oldKeys] = [new Set(old.map(entryOf)), new Set(old.map(plainKey))];
  const oldSettings = new Set(old.map(settingOf));
  const added = next.filter((one) => !oldEntries.has(entryOf(one)));
  const [nextEntries, nextPaths] = [new Set(next.map(entryOf)), new Set(next.map(({ path }) => asFolder(path)))];
  const oldFolders = new Set(old.flatMap((one) => foldersOf(one, [mount])));
  const reachedBy = new Set(next.flatMap((one) => foldersOf(one).map((folder) => `${settingOf(one)} ${folder}`)));
  const reached = new Set(next.flatMap((one) => foldersOf(one)));
  const mayNameData = (one: GivenPath) =>
    NAMES_DATA_FOLDER.test(one.key) || (one.source.form !== 'variable' && !oldEntries.has(entryOf(one)));
  const reachedAsData = new Set(next.filter(mayNameData).flatMap((one) => foldersOf(one)));
  const replacements = groupBy(added, settingOf);
  const overrides = indexBy(
    added.filter((one) => one.source.form !== 'file' && !oldSettings.has(settingOf(one)) && isOffTheClaim(one)),
    plainKey,
  );
  // A path with an extension is a program or its configuration.
  const newFolders = indexBy(
    added.filter((one) => isOffTheClaim(one) && !/\.\w+$/.test(one.path)),
    placeOf,
  );
  const mayHaveMovedOutOfSight = added.some(({ source }) => source.text === undefined && source.form === 'file');

  function moveOf(from: GivenPath): Move[] {
    const [was] = foldersOf(from, [mount]);
    if (!was || isTransient(from)) return [];
    const override = from.source.form === 'file' && overrides.get(plainKey(from));
    if (override) return [{ from, to: override }];
    // A mount that moves from under a path is reported by `changed-mounts.ts`.
    if (nextEntries.has(entryOf(from)) || reachedBy.has(`${settingOf(from)} ${was}`)) return [];
    const [to] = replacements.get(settingOf(from)) ?? [];
    if (to) return isTransient(to) || (isUnknown(to) && !isOffTheClaim(to)) ? [] : [{ from, to }];
    // A renamed setting still names the same folder. For a data folder, any other variable with that path will not do.
    const isStillNamed = NAMES_DATA_FOLDER.test(from.key)
      ? reachedAsData.has(was)
      : reached.has(was) || nextPaths.has(asFolder(from.path));
    if (isStillNamed || /[$*]/.test(from.path)) return [];
    if (mayHaveMovedOutOfSight) return [];
    if (!isMountPoint(from, [mount])) return [{ from }];
    const guess = newFolders.get(placeOf(from));
    if (guess) return [{ from, to: guess, isGuess: true }];
    // A mount point that is only some command's argument, as of `chown`, does not tell the program where its data is.
    return NAMES_A_FOLDER.test(from.key) ? [{ from }] : [];
  }

  function leavesTheDefault(to: GivenPath): boolean {
    const namesData = NAMES_DATA_FOLDER.test(to.key) || MAY_NAME_DATA_FOLDER.test(to.key);
    if (!namesData || oldKeys.has(plainKey(to)) || !to.path.startsWith('/')) return false;
    const will = foldersOf(to);
    if (isMountPoint(to, afterwards) || will.some((folder) => oldFolders.has(folder))) return false;
    return will.length > 0 || foldersOf(to, afterwards).length === 0;
  }

  const moves: Move[] = [...old.flatMap(moveOf), ...added.filter(leavesTheDefault).map((to) => ({ to }))];
  const isSure = ({ from, to, isGuess }: Move) => Number(from !== undefined && to !== undefined && !isGuess);
  return moves.sort((a, b) => isSure(b) - isSure(a));
}
