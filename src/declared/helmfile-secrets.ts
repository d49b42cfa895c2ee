// helmfile fetches and decrypts secrets before it calls the plugin, which sees only plain values. So where a release
// draws on secrets, every value that is written nowhere in its declaration counts as one.
import { globSync, readFileSync, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { leavesOfValues } from '../compare/secret-paths.ts';
import { unique } from '../core/collections.ts';
import { fileFailure, UserError } from '../core/errors.ts';
import { type Json, listAt, objectAt, own, stringAt } from '../core/json.ts';

const SECRET_ADDRESS = /ref\+\w+:\/\//;
const FETCHES_SECRET = /\b(fetchSecretValue|expandSecretRefs)\b/;

const isRemote = (name: string) => /::|:\/\//.test(name);
const isEncrypted = (part: Json | undefined) => listAt(part, 'secrets').length > 0;
const namesIn = (part: Json | undefined, field: string) =>
  listAt(part, field).filter((entry) => typeof entry === 'string');

/**
 * The plain text of a release's declaration and values files. Absent if it uses no secrets. `state` is what `helmfile
 * build` made of the file `source`, and `root` is the file that helmfile was given.
 */
export function textBesideSecrets(release: Json, state: Json | undefined, source: string, root: string) {
  const folder = dirname(source);
  const filesOf = (names: string[], prefix = '') =>
    names
      .filter((name) => !isRemote(name))
      .flatMap((name) => globSync(prefix + name, { cwd: folder }))
      .map((file) => resolve(folder, file));
  const names = namesIn(release, 'values');
  const files = filesOf(names, stringAt(release, 'valuesPathPrefix'));
  const environments = Object.values(objectAt(state, 'environments'));
  const [stateText, environmentText] = [
    [...unique([source, root]).filter((path) => statSync(path).isFile()), ...filesOf(namesIn(state, 'bases'))],
    filesOf(environments.flatMap((each) => namesIn(each, 'values'))),
  ].map((paths) => paths.map(textOf).join('\n')) as [string, string];
  const hasSecretEnvironment =
    environments.some(isEncrypted) ||
    FETCHES_SECRET.test(environmentText) ||
    // A state file may hand its environment's secrets down to those that it includes.
    (source !== root && statSync(root).isFile() && /^\s*secrets:/m.test(textOf(root)));
  const readsEnvironment = files.some((file) => file.endsWith('.gotmpl'));
  // `helmfile build` prints a state's templates filled in, so there a secret looks like any other value.
  const isFilledIn =
    FETCHES_SECRET.test(stateText) || (hasSecretEnvironment && (readsEnvironment || stateText.includes('{{')));
  const built = leavesOfValues([release, (readsEnvironment && own(state, 'renderedvalues')) || null]);
  const text = [
    ...(isFilledIn ? [stateText, environmentText] : built.map((leaf) => leaf.text)),
    ...files.map(textOf),
  ].join('\n');
  const drawsOnSecrets =
    isFilledIn ||
    SECRET_ADDRESS.test(text) ||
    FETCHES_SECRET.test(text) ||
    isEncrypted(release) ||
    names.some(isRemote);
  return drawsOnSecrets ? text : undefined;
}

function textOf(file: string): string {
  try {
    return readFileSync(file, 'utf8');
  } catch (error) {
    throw new UserError(`cannot read ${file}: ${fileFailure(error)}`, { cause: error });
  }
}
