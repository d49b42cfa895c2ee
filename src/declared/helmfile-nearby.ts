// What the plugin `diff` can learn without `plan`. helmfile tells it nothing of a release's declaration, but calls it in
// or above the folder of the state file. Only plain YAML can be read for certain; of a template, the text must do.
import { isPlainlySetting, NAMES_A_BUILD } from '../compare/secret-paths.ts';
import { ifPossible } from '../core/errors.ts';
import { type Json, listAt, own, stringifyJson } from '../core/json.ts';
import type { UpgradeComparison } from '../helm-diff/upgrade.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { parseDocuments } from '../manifest/yaml/documents.ts';
import type { Masker } from '../secrets/masker.ts';
import { Checkout } from './checkout.ts';
import { syncSettingsOf } from './helmfile-args.ts';
import { helmfilesAround, type StateFiles, textsUnder, withActionsAs, withoutComments } from './helmfile-files.ts';
import {
  fetchesSecrets,
  keysOfSecretsIn,
  opaqueVariablesIn,
  originsInGit,
  secretsOfRelease,
  secretValueTest,
  variablesIn,
} from './helmfile-secrets.ts';

export interface PluginCall {
  allowUnreleased?: boolean;
  resetValues?: boolean;
  reuseValues?: boolean;
  kubeVersion?: string;
  values?: string[];
}

interface Declaration {
  release: Json;
  state: Json;
  file: string;
}

/** How helmfile names the copy that it makes of each entry of `values` (pkg/state/temp.go). */
const COPIED_VALUES = /-values-[a-z\d]+$/;

const wordsIn = (text: string) => text.match(/[\p{L}\p{N}]+/gu) ?? [];

export function fromNearbyHelmfile(
  target: ReleaseName,
  call: PluginCall,
  masker: Masker,
  folder = process.cwd(),
  env = process.env,
): Pick<UpgradeComparison, 'isSecret' | 'origins' | 'sync'> {
  const mayBeHelmfile = Boolean(call.allowUnreleased && (call.resetValues || call.reuseValues));
  const isHelmfile = mayBeHelmfile && (call.kubeVersion || call.values?.some((file) => COPIED_VALUES.test(file)));
  const around = helmfilesAround(folder, mayBeHelmfile);
  const naming = around.filter(({ texts }) => namesRelease(texts.join('\n'), target.name, env));
  if (naming.length === 0 && !isHelmfile) return {};
  const helmfiles = naming.length > 0 ? naming : around;
  const states = new Map(helmfiles.flatMap(({ states }) => [...states]));
  const declared = plainDeclaration(states, target);
  // A template among the values may take anything from the environment's.
  const hasPlainValues = declared && !/\{\{|\.gotmpl/.test(stringifyJson(declared.release));
  const isKnown = naming.length > 0 && !helmfiles.some(({ hasGap }) => hasGap);
  const sync = declared
    ? { ...syncSettingsOf(declared.release, own(declared.state, 'helmDefaults')), isCertain: true }
    : syncSettingsOf(undefined, defaultsIn(naming.length > 0 ? [...states.values()] : []));
  return {
    sync: mayBeHelmfile ? sync : undefined,
    isSecret: hasPlainValues
      ? secretValueTest(
          secretsOfRelease(declared.release, declared.state, declared.file, declared.file, env),
          masker,
          env,
        )
      : testByText(helmfiles, isKnown, target, masker, env),
    origins: originsInGit(Checkout.at(folder)),
  };
}

/** A template may put the name together from several words. */
function namesRelease(text: string, name: string, env: NodeJS.ProcessEnv): boolean {
  const words = new Set(wordsIn([text, ...variablesIn(text, env).plain].join('\n')));
  return wordsIn(name).every((word) => words.has(word));
}

/** The release's one entry, if it takes nothing from elsewhere and no template may declare another. */
function plainDeclaration(states: StateFiles['states'], { name, namespace }: ReleaseName): Declaration | undefined {
  const found: Declaration[] = [];
  for (const [file, text] of states) {
    if (textsUnder(withoutComments(text), 'bases').length > 0) return undefined;
    const parts = file.endsWith('.gotmpl') ? undefined : ifPossible(() => parseDocuments(text));
    if (!parts && /^releases:/m.test(text) && (text.includes(name) || /name: *"?\{\{/.test(text))) return undefined;
    const state = Object.assign({}, ...(parts ?? []).map(({ value }) => value));
    for (const release of listAt(state, 'releases'))
      if (own(release, 'name') === name && (own(release, 'namespace') ?? namespace) === namespace)
        found.push({ release, state, file });
  }
  const [only, rival] = found;
  return rival || own(only?.release, 'inherit') ? undefined : only;
}

/** The `helmDefaults` that decide on `syncArgs`. A flag under a condition counts, and so does one that a template makes. */
function defaultsIn(states: string[]): Json {
  const text = withoutComments(states.join('\n')).replace(/^\s*\{\{-? *(if|else|end|range|with)\b[^\n]*\}\}$/gm, '');
  const argumentsOf = (key: string) =>
    textsUnder(text, key).flatMap((section) =>
      withActionsAs(section, '(template)')
        .split(/[\s"',[\]]+/)
        .filter((word) => word && word !== '-')
        .map((word, at, words) =>
          word === '(template)' && !/^-[^=]+$/.test(words[at - 1] ?? '') ? `--${word}` : word,
        ),
    );
  return {
    syncArgs: argumentsOf('syncArgs'),
    diffArgs: argumentsOf('diffArgs').filter((word) => word !== '--(template)'),
    reuseValues: /reuseValues"?: *(true|"?\{\{)/.test(text),
  };
}

/**
 * Where the files draw on secrets, a value is one if it has a word that they do not. Where they are not all known, so
 * is such a value that does not look like a setting.
 */
function testByText(
  helmfiles: StateFiles[],
  isKnown: boolean,
  { name, namespace }: ReleaseName,
  masker: Masker,
  env: NodeJS.ProcessEnv,
): UpgradeComparison['isSecret'] {
  const text = [...new Set(helmfiles.flatMap(({ texts }) => texts))].join('\n');
  const variables = variablesIn(text, env);
  const opaqueVariables = opaqueVariablesIn(text, env, [name, namespace]);
  const holdsVariable = secretValueTest({ secretVariables: variables.secretNames, opaqueVariables }, masker, env);
  const drawsOnSecrets = helmfiles.some((files) => files.namesSecretFile) || fetchesSecrets(withoutComments(text));
  if (isKnown && !drawsOnSecrets) return holdsVariable;
  const written = text.replace(/ref\+\w+:\/\/[^\s"',}\]]+/g, '');
  const words = new Set(wordsIn([written, name, namespace, 'true false', ...variables.plain].join('\n')));
  const secretKeys = keysOfSecretsIn(text);
  return (value, path) => {
    if (holdsVariable?.(value, path)) return true;
    const parts = wordsIn(value);
    if (parts.length > 0 ? parts.every((word) => words.has(word)) : written.includes(value.trim())) return false;
    const key = String(path.at(-1));
    // An image's tag often comes from helmfile's command line.
    if (NAMES_A_BUILD.test(key) && !secretKeys.has(key) && !/\s/.test(value)) return false;
    return drawsOnSecrets || !isPlainlySetting({ path, text: value });
  };
}
