// The backup of what a command is about to overwrite or delete: a Kubernetes List, with what was done to each item.

import { closeSync, existsSync, fsyncSync, mkdirSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join, parse, resolve } from 'node:path';
import type { Connection } from '../cluster/connection.ts';
import { groupBy } from '../core/collections.ts';
import { fileFailure, ifPossible, UserError } from '../core/errors.ts';
import { dig, type JsonObject, listAt, parseJson, stringAt, stringifyJson } from '../core/json.ts';
import { readTextFile } from '../core/text-file.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { identityOf, identityOfRef, type KubeObject } from '../manifest/object.ts';
import { isRecordOf } from '../release/ownership.ts';
import { changesIn, type Effect } from '../risk/effect.ts';
import type { Judged } from './judged.ts';

const FORMAT = 'revert-backup/v2';
/** The older format has only the objects, and not what was done to them. */
const FIRST_FORMAT = 'revert-backup/v1';

/** What a write did to a saved object. */
interface SavedWrite {
  release: ReleaseName;
  action: 'patch' | 'delete' | 'recreate';
  /** The fields that were overwritten. */
  paths: FieldPath[];
}

export interface SavedObject {
  object: KubeObject;
  /** Absent in the first format. */
  write?: SavedWrite;
}

export interface Backup {
  server?: string;
  objects: SavedObject[];
}

export function objectsToSave({ effects, risks, release }: Judged, savesAll = false): SavedObject[] {
  const saving = risks.filter(({ cause, facts }) => cause.isSaved?.(facts));
  const byObject = groupBy(saving, ({ object }) => (object ? identityOfRef(object) : ''));
  const written = effects.flatMap((effect): SavedObject[] => {
    const { before } = effect;
    const own =
      before && byObject.get(identityOf(before))?.filter(({ id, facts }) => id !== 'credential' || !facts.related);
    if (!before || isRecordOf(before, release) || !(savesAll || own?.length)) return [];
    const isWhole = savesAll || own?.some(({ facts }) => !facts.paths);
    const paths = isWhole
      ? changesIn(effect).map(({ path }) => path)
      : (own ?? []).flatMap(({ facts }) => facts.paths ?? []);
    return [{ object: before, write: { release, action: actionOn(effect, effects), paths } }];
  });
  // The Secrets that the garbage collector takes with their owner.
  const collected = saving.flatMap(({ id, facts }) => (id === 'credential' && facts.related) || []);
  return [
    ...written,
    ...[...collected, ...risks.flatMap(({ cause, facts }) => cause.savedWithIt?.(facts) ?? [])].map(
      (object): SavedObject => ({ object, write: { release, action: 'delete', paths: [] } }),
    ),
  ];
}

function actionOn({ action, object }: Effect, effects: Effect[]): SavedWrite['action'] {
  if (action !== 'delete') return 'patch';
  return effects.some(
    (other) =>
      other.after &&
      other.object.metadata.name === object.metadata.name &&
      identityOf(other.object) === identityOf(object),
  )
    ? 'recreate'
    : 'delete';
}

export function backupOf(
  { context, url }: Connection,
  command: string,
  saved: SavedObject[],
  wanted: string | undefined,
) {
  const items = saved.map(
    ({
      object: {
        status: _status,
        metadata: { managedFields: _fields, resourceVersion: _version, ...metadata },
        ...object
      },
    }) => ({ ...object, metadata }),
  );
  // A list element with keys or an index is identified by those, so its content, which may be large, is left out.
  const lean = (path: FieldPath) =>
    path.map((step) =>
      typeof step !== 'string' && (step.keys || step.index !== undefined) ? { ...step, item: null } : step,
    );
  const writes = saved.map(
    ({ write }) =>
      write && {
        ...write,
        release: { name: write.release.name, namespace: write.release.namespace },
        paths: write.paths.map(lean),
      },
  );
  const content = {
    apiVersion: 'v1',
    kind: 'List',
    tillerless: { format: FORMAT, context, server: url.href, writes },
    items,
  };
  return {
    path: freePath(wanted ?? defaultPath(command, context)),
    // In a path that the user gave, a missing folder is likely a typo.
    makesFolder: wanted === undefined,
    content: content as JsonObject,
  };
}

function defaultPath(command: string, context: string): string {
  const { env } = process;
  const state =
    env.XDG_STATE_HOME || (process.platform === 'win32' && env.LOCALAPPDATA) || join(homedir(), '.local', 'state');
  return join(state, 'tillerless', `${command}-${context.replace(/[^\w.-]+/g, '-').slice(-60)}-${timeStamp()}.json`);
}

/** A backup is as large as what it saved, so the limits on other input do not hold for it. */
export function readBackup(file: string): Backup {
  const text = readTextFile(file, Number.POSITIVE_INFINITY);
  const content = ifPossible(() => parseJson(text));
  const format = stringAt(content, 'tillerless', 'format');
  if (format !== FORMAT && format !== FIRST_FORMAT)
    throw new UserError(
      format
        ? `${file}: ${format} is newer than this program reads; upgrade it`
        : `${file} is not a backup that this program wrote`,
    );
  const writes = listAt(content, 'tillerless', 'writes');
  const objects = listAt(content, 'items').map((item, index) => {
    const write = writes[index];
    const isSound =
      ['apiVersion', 'kind'].every((field) => stringAt(item, field)) && stringAt(item, 'metadata', 'name');
    const isExplained =
      format === FIRST_FORMAT ||
      (stringAt(write, 'release', 'name') !== undefined && Array.isArray(dig(write, 'paths')));
    if (!isSound || !isExplained)
      throw new UserError(`${file}: item ${index + 1} is damaged; use an unedited copy of the backup`);
    return { object: item, write } as SavedObject;
  });
  return { server: stringAt(content, 'tillerless', 'server'), objects };
}

export const timeStamp = () => new Date().toISOString().replace(/[-:]|\.\d+/g, '');

/** `wanted`, or `NAME-2.json` and so on if that exists: an earlier backup may hold the only copy of something. */
export function freePath(wanted: string): string {
  const { dir, name, ext } = parse(resolve(wanted));
  let path = resolve(wanted);
  for (let number = 2; existsSync(path); number++) path = join(dir, `${name}-${number}${ext}`);
  return path;
}

/** A backup may hold secrets, so only its owner may read it. */
export function writeBackup(path: string, content: JsonObject, makesFolder = false): void {
  const text = `${stringifyJson(content, 2)}\n`;
  let descriptor: number | undefined;
  try {
    if (makesFolder) mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    descriptor = openSync(path, 'wx', 0o600);
    writeFileSync(descriptor, text);
    fsyncSync(descriptor);
    if (readFileSync(path, 'utf8') !== text) throw new Error('it does not read back as it was written');
  } catch (error) {
    if (descriptor !== undefined) rmSync(path, { force: true });
    throw new UserError(
      `cannot write the backup ${path}: ${fileFailure(error)}; nothing that it was to hold has been touched. Choose another file with --backup`,
      { cause: error },
    );
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
