// The paths that a container is given, in whatever syntax: by its command, its variables and the files that it mounts.
import { storedDataOf } from '../../compare/server-rewrites.ts';
import type { Json } from '../../core/json.ts';
import { listAt, objectAt, stringAt } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { commandLineOf, linesOfFile, mountedConfigOf, settingsOf, withVariables } from '../../manifest/settings.ts';

export type ConfigOf = (kind: 'ConfigMap' | 'Secret', name: string) => KubeObject | undefined;

export interface GivenText {
  form: 'command' | 'variable' | 'file';
  /** Of the variable or the file. */
  name: string;
  /** `undefined` where it cannot be told. */
  text?: string;
  /** The Secret that holds the text, of which no word may be printed. */
  secret?: string;
}

export interface GivenPath {
  source: GivenText;
  /** The setting, or else the word, that comes before the path. */
  key: string;
  /** What a message calls it. */
  label: string;
  /** It has a `$` where a part cannot be told. A flag's or variable's value is here even if it is no path. */
  path: string;
}

export function textsGivenTo(workload: KubeObject, container: Json, configOf: ConfigOf): GivenText[] {
  const mapOf = (name = '') => objectAt(configOf('ConfigMap', name), 'data');
  function textsIn(kind: 'ConfigMap' | 'Secret', name: string, only?: string): GivenText[] {
    const [config, secret] = [configOf(kind, name), kind === 'Secret' ? name : undefined];
    if (!config) return [{ form: 'file', name, secret }];
    const decoded = (value: string) => (secret ? Buffer.from(value, 'base64').toString() : value);
    return Object.entries(secret ? storedDataOf(config) : mapOf(name))
      .filter(([key]) => !only || key === only)
      .map(([key, value]) => ({ form: 'file', name: key, text: decoded(String(value)), secret }));
  }
  const settings = settingsOf(
    { ...objectAt(container), command: [], args: [] },
    mapOf,
    workload.metadata.namespace ?? '',
  );
  const variables = new Map<string, Partial<GivenText>>();
  for (const source of listAt(container, 'envFrom')) {
    const secret = stringAt(source, 'secretRef', 'name');
    for (const one of secret ? textsIn('Secret', secret) : [])
      variables.set(`${stringAt(source, 'prefix') ?? ''}${one.name}`, one);
  }
  for (const [name, text] of settings) variables.set(name, { text });
  // A program that is given no path writes where it starts.
  const workingDir = stringAt(container, 'workingDir');
  if (workingDir) variables.set('workingDir', { text: workingDir });
  for (const entry of listAt(container, 'env')) {
    const [secret, key] = ['name', 'key'].map((field) => stringAt(entry, 'valueFrom', 'secretKeyRef', field));
    if (secret) variables.set(stringAt(entry, 'name') ?? '', { ...textsIn('Secret', secret, key)[0] });
  }
  // A shell expands `$NAME` as Kubernetes does `$(NAME)`.
  const command = commandLineOf(container)
    .join(' ')
    .replace(/\$\{(\w+)\}|\$(\w+)/g, '$$($1$2)');
  return [
    { form: 'command', name: '', text: withVariables(command, settings) },
    ...[...variables].map(([name, one]): GivenText => ({ ...one, form: 'variable', name })),
    ...mountedConfigOf(workload, container).flatMap(({ name, key }) => textsIn('ConfigMap', name, key)),
    ...mountedConfigOf(workload, container, 'secret').flatMap(({ name, key }) => textsIn('Secret', name, key)),
  ];
}

/** Also after the `:-` of a shell's default, and between a short flag and its path. */
const BETWEEN_WORDS = /(?::-|[\s"'`,;:=<>|&()[\]{}\\])+|(?<=\s-\w)(?=\/)/;
/** A word with two slashes is the host of a URL. */
const STARTS_A_PATH = /^(\$|\.\.?\/|\/(?!\/[^/]))/;
const LONG_FLAG = /^--\w[\w.-]*$/;

export function pathsIn(source: GivenText): GivenPath[] {
  const { form, name, text = '$', secret } = source;
  return linesOfFile(text.replace(/\$[({][\w.-]+[)}]/g, '$$')).flatMap((line) => {
    const words = line.text.split(BETWEEN_WORDS).filter(Boolean);
    return words.flatMap((path, at) => {
      const previous = words[at - 1] ?? '';
      const flag = LONG_FLAG.test(previous) && !path.startsWith('-') ? previous : undefined;
      if (!STARTS_A_PATH.test(path) && !flag && !(form === 'variable' && path === text)) return [];
      const setting = flag ?? (form === 'file' && line.value === path ? line.name : undefined);
      const key = setting ?? (form === 'variable' && at === 0 ? name : previous);
      // Any other word before a path may be a password.
      const label = {
        command: setting ?? 'a path in its command',
        variable: name,
        file: `${(!secret && setting) || 'a path'} in ${name}`,
      }[form];
      return { source, key, label: secret ? `${label} of Secret/${secret}` : label, path };
    });
  });
}
