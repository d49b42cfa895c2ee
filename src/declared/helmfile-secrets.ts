// helmfile fetches and decrypts secrets before it calls the plugin, which sees only plain values. So where a release
// draws on secrets, every value that is written nowhere in its declaration counts as one.
import { globSync, readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { leavesOfValues } from '../compare/secret-paths.ts';
import { fileFailure, UserError } from '../core/errors.ts';
import { type Json, listAt, objectAt, own, stringAt } from '../core/json.ts';

const FETCHES_SECRET = /ref\+\w+:\/\/|\b(fetchSecretValue|expandSecretRefs)\b/;

/** The plain text of a release's declaration and values files, from `helmfile build`. Absent if it uses no secrets. */
export function textBesideSecrets(release: Json, state: Json | undefined, folder: string): string | undefined {
  const names = listAt(release, 'values').filter((entry) => typeof entry === 'string');
  const isRemote = (name: string) => /::|:\/\//.test(name);
  const files = names
    .filter((name) => !isRemote(name))
    .flatMap((name) => globSync((stringAt(release, 'valuesPathPrefix') ?? '') + name, { cwd: folder }));
  const readsEnvironment = files.some((file) => file.endsWith('.gotmpl'));
  const isEncrypted = (part: Json | undefined) => listAt(part, 'secrets').length > 0;
  const hasEncryptedEnvironment = readsEnvironment && Object.values(objectAt(state, 'environments')).some(isEncrypted);
  const environment = readsEnvironment && !hasEncryptedEnvironment ? own(state, 'renderedvalues') : undefined;
  const text = [
    ...leavesOfValues([release, environment ?? null]).map((leaf) => leaf.text),
    ...files.map((file) => textOf(resolve(folder, file))),
  ].join('\n');
  const drawsOnSecrets =
    FETCHES_SECRET.test(text) || isEncrypted(release) || hasEncryptedEnvironment || names.some(isRemote);
  return drawsOnSecrets ? text : undefined;
}

function textOf(file: string): string {
  try {
    return readFileSync(file, 'utf8');
  } catch (error) {
    throw new UserError(`cannot read ${file}: ${fileFailure(error)}`, { cause: error });
  }
}
