import { dig, isObject, type Json, type JsonObject, own, textsIn } from '../core/json.ts';
import { sensitivityOf } from '../secrets/names.ts';
import { doubtfulWordsIn } from '../secrets/plain-words.ts';
import { assigned, leavesIn } from './assignments.ts';

/** As vals, helm-secrets, Argo CD's Vault plugin, Bank-Vaults and 1Password spell the place of a secret. */
const SECRET_ADDRESS = /ref\+\w+:\/\/|<path:[^<>]+>|\bvault:\S+#|\bop:\/\//;
/** A variable for envsubst or a pipeline. */
const PLACEHOLDER = /[$#]\{\{? ?([\w.]+)|\$([A-Z_][A-Z\d_]+)|__([A-Z][A-Z\d_]*?)__/g;

const placeholdersIn = (text: string) => [...text.matchAll(PLACEHOLDER)].map(([, ...names]) => names.join(''));

export function isSecretAddress(value: Json | undefined): boolean {
  if (typeof value !== 'string') return false;
  return SECRET_ADDRESS.test(value) || placeholdersIn(value).some((name) => sensitivityOf(name) !== 'none');
}

/** The file's values as Helm gets them: a key that holds the address of a secret has what the release has. */
export function withoutSecretAddresses(fileValues: JsonObject, deployed: JsonObject): JsonObject {
  const resolved = leavesIn(fileValues)
    .filter(({ value }) => isSecretAddress(value))
    .map(({ path, value }) => ({ path, value: dig(deployed, ...path) ?? value }));
  return assigned(fileValues, resolved);
}

/** What the release has where the file has the address of a secret, or a placeholder for more than a setting. */
export function resolvedSecrets(inFile: Json | undefined, deployed: Json | undefined): string[] {
  if (typeof inFile === 'string') {
    const resolved = textsIn(deployed).filter((text) => text !== inFile);
    if (isSecretAddress(inFile)) return resolved;
    const [name] = placeholdersIn(inFile);
    return name ? resolved.flatMap((text) => doubtfulWordsIn(text, name)) : [];
  }
  if (isObject(inFile)) return Object.entries(inFile).flatMap(([key, one]) => resolvedSecrets(one, own(deployed, key)));
  if (!Array.isArray(inFile) || !Array.isArray(deployed)) return [];
  // Positions may have shifted, so an item with no name may stand for any that the file lacks.
  const written = new Set(textsIn(inFile));
  return inFile
    .filter((item) => textsIn(item).some((text) => isSecretAddress(text) || placeholdersIn(text).length > 0))
    .flatMap((item) =>
      deployed.flatMap((other) => (own(other, 'name') === own(item, 'name') ? resolvedSecrets(item, other) : [])),
    )
    .filter((text) => !written.has(text));
}
