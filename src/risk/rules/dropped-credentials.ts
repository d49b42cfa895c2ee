// Finds the credentials that leave a Secret which stays, whoever keeps a record of them.
import { storedDataOf } from '../../compare/server-rewrites.ts';
import { objectAt } from '../../core/json.ts';
import type { FieldPath } from '../../manifest/field-path.ts';
import { groupKind } from '../../manifest/object.ts';
import { credentialsAt } from '../../secrets/credentials.ts';
import type { Effect } from '../effect.ts';

/** A credential that moves to another key or Secret is not lost. */
export function droppedCredentials(effects: Effect[]) {
  const secrets = effects.filter(({ object }) => groupKind(object) === 'Secret');
  const staying = new Set(secrets.flatMap(({ after }) => (after ? Object.values(storedDataOf(after)) : [])));
  return secrets.flatMap((effect) => {
    const { before, after } = effect;
    if (!before || !after || before === after || before.type === 'kubernetes.io/service-account-token') return [];
    const kept = storedDataOf(after);
    const removals = Object.entries(objectAt(before, 'data'))
      .filter(([key, from = null]) => !kept[key] && !staying.has(from))
      .map(([key, from = null]) => ({ path: ['data', key] as FieldPath, change: 'removed' as const, from }))
      .filter(({ path, from }) => credentialsAt('Secret', path, from).length > 0);
    return removals.length > 0 ? { effect, secret: before, removals } : [];
  });
}
