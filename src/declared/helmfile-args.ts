// helmfile gives `syncArgs` to the upgrade alone, `diffArgs` to the diff alone, and `args` to both. A flag that only one
// of them gets is followed, is known to be harmless, or leaves the upgrade unknown.
import { unique } from '../core/collections.ts';
import { type Json, listAt, own } from '../core/json.ts';
import type { MethodOptions, Undo } from '../preview/model.ts';

/** How helmfile runs `helm upgrade`, as far as its call of the diff does not tell. */
export interface SyncSettings {
  apply: MethodOptions;
  undo?: Undo;
  undoIfImmutable?: Undo;
  noHooks: boolean;
  skipCrds: boolean;
  createsNamespace: boolean;
  /** The flags, without their values, by which the upgrade may get other values or another chart than the diff. */
  unfollowed: string[];
}

interface Argument {
  name: string;
  value?: string;
}

const flags = (...lines: string[]) => lines.flatMap((line) => line.split(' ')).map((name) => `--${name}`);

const FOLLOWED = flags(
  'force force-replace force-conflicts server-side take-ownership no-hooks skip-crds create-namespace',
  'atomic rollback-on-failure cleanup-on-fail',
);
const HARMLESS = flags(
  'wait wait-for-jobs timeout history-max description labels install',
  'debug hide-notes hide-secret render-subchart-notes output color colour burst-limit qps disable-openapi-validation',
  'username password pass-credentials ca-file cert-file key-file insecure-skip-tls-verify plain-http verify keyring',
);
const HARMLESS_IN_SYNC = [...HARMLESS, ...flags('skip-schema-validation')];
const HARMLESS_IN_DIFF = [
  ...HARMLESS,
  ...flags(
    'context no-color detailed-exitcode find-renames normalize-manifests strip-trailing-cr fail-on allow-unreleased',
    'suppress suppress-secrets suppress-output-line-regex show-secrets show-secrets-decoded include-tests include-crds',
    'three-way-merge dry-run disable-validation api-versions kube-version',
  ),
];
const LONG_NAMES: Record<string, string> = {
  '-f': '--values',
  '-i': '--install',
  '-l': '--labels',
  '-n': '--namespace',
  '-o': '--output',
  '-a': '--api-versions',
  '-C': '--context',
  '-D': '--find-renames',
  '-q': '--suppress-secrets',
};

/** As helmfile reads them: an entry may hold several words, and a flag takes the word after it. */
function argumentsIn(entries: Json[]): Argument[] {
  const words = entries.join(' ').split(/\s+/);
  return words.flatMap((word, index) => {
    const [, name, attached] = /^(--[^=]+|-\w)(?:=?(.+))?/.exec(word) ?? [];
    const next = words[index + 1];
    if (!name) return [];
    return { name: LONG_NAMES[name] ?? name, value: attached ?? (next?.startsWith('-') ? undefined : next) };
  });
}

/** The value of a flag in `args`. helmfile puts those last, so they win over its own. */
export function sharedArgument(defaults: Json | undefined, flag: string): string | undefined {
  return argumentsIn(listAt(defaults, 'args')).findLast(({ name }) => name === flag)?.value;
}

export function syncSettingsOf(release: Json | undefined, defaults: Json | undefined): SyncSettings {
  const [shared = [], sync = [], diff = []] = ['args', 'syncArgs', 'diffArgs'].map((field) =>
    argumentsIn([...listAt(defaults, field), ...listAt(release, field)]),
  );
  const setting = (name: string) => own(release, name) ?? own(defaults, name);
  const given = (flag: string) => {
    const found = [...sync, ...shared].findLast(({ name }) => name === flag);
    return found && (found.value ?? 'true');
  };
  const isOn = (flag: string, name?: string) =>
    /^(true|t|1)$/i.test(given(flag) ?? String(name !== undefined && setting(name)));
  const serverSide = given('--server-side') ?? String(setting('serverSide'));

  // helmfile passes --reset-values, which wins over the other two, unless it is told to reuse them.
  const idle = flags(setting('reuseValues') ? 'reuse-values' : 'reset-values reuse-values', 'reset-then-reuse-values');
  const open = (list: Argument[], harmless: string[]) =>
    list.filter(({ name }) => ![...FOLLOWED, ...harmless, ...idle].includes(name));
  const spelled = (list: Argument[], flag: string) => JSON.stringify(list.filter(({ name }) => name === flag));
  const has = (...fields: string[]) => fields.some((field) => listAt(release, field).length > 0);
  // The upgrade gets its arguments before the release's own values, and the diff after them.
  const changesPlaces = (flag: string) =>
    flag === '--values' ? has('values', 'secrets') : flag.startsWith('--set') && has('set', 'setString');
  const unfollowed = unique([...open(sync, HARMLESS_IN_SYNC), ...open(diff, HARMLESS_IN_DIFF)].map(({ name }) => name));
  function undo(): Undo | undefined {
    if (isOn('--atomic', 'atomic') || isOn('--rollback-on-failure')) return { action: 'rollback', setting: 'atomic' };
    return isOn('--cleanup-on-fail', 'cleanupOnFail') ? { action: 'cleanup', setting: 'cleanupOnFail' } : undefined;
  }
  return {
    undo: undo(),
    undoIfImmutable:
      setting('updateStrategy') === 'reinstallIfForbidden'
        ? { action: 'uninstall', setting: 'updateStrategy' }
        : undefined,
    apply: {
      forceConflicts: isOn('--force-conflicts', 'forceConflicts'),
      forceReplace: isOn('--force', 'force') || isOn('--force-replace'),
      takeOwnership: isOn('--take-ownership', 'takeOwnership'),
      serverSide: /^(true|false)$/.test(serverSide) ? serverSide === 'true' : undefined,
    },
    noHooks: isOn('--no-hooks'),
    skipCrds: isOn('--skip-crds', 'skipCRDs'),
    createsNamespace: setting('createNamespace') !== false || isOn('--create-namespace'),
    unfollowed: unfollowed.filter((flag) => spelled(sync, flag) !== spelled(diff, flag) || changesPlaces(flag)),
  };
}
