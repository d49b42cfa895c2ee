// Helm writes each copy of an object that a chart renders twice, and each write prunes what the one before set. But the
// server stores a Secret's `stringData` as `data` that nobody owns, so those keys stay.
import { groupBy } from '../core/collections.ts';
import { type JsonObject, objectAt } from '../core/json.ts';
import { groupKind, identityOf, type KubeObject, placeObject } from './object.ts';

/** The copies of each Secret, by identity and in Helm's order. */
export const copiesOfSecrets = (objects: KubeObject[], namespace: string) =>
  groupBy(
    objects.filter((object) => groupKind(object) === 'Secret'),
    (secret) => identityOf(placeObject(secret, true, namespace)),
  );

/** `secret` with the keys that are left once all `copies` have been written. */
export function withKeysOfCopies(secret: KubeObject, copies: KubeObject[] = []): KubeObject {
  if (copies.length < 2) return secret;
  const stringData: JsonObject = {};
  for (const copy of copies) {
    for (const key of Object.keys(objectAt(copy, 'data'))) delete stringData[key];
    Object.assign(stringData, objectAt(copy, 'stringData'));
  }
  const { data: _, ...rest } = secret;
  const data = copies.at(-1)?.data;
  return { ...rest, ...(data !== undefined && { data }), stringData };
}

/** Gives every copy of a Secret the keys that Helm leaves in it. */
export function withSecretsJoined(objects: KubeObject[], namespace: string): KubeObject[] {
  const repeated = [...copiesOfSecrets(objects, namespace).values()].filter((copies) => copies.length > 1);
  const joined = new Map(repeated.flatMap((copies) => copies.map((copy) => [copy, withKeysOfCopies(copy, copies)])));
  return objects.map((object) => joined.get(object) ?? object);
}
