// Finds writes that put a recorded credential back where it may have been retired. Nothing is lost, so they only warn.
import { type FieldPath, PathSet } from '../../manifest/field-path.ts';
import { groupKind } from '../../manifest/object.ts';
import { credentialsAt } from '../../secrets/credentials.ts';
import { changesIn } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';

const CREDENTIAL_TAKEN_BACK: Cause<{ paths: FieldPath[]; revision: number }> = {
  id: 'credential',
  isLoss: false,
  message: ({ paths, revision }, wording) =>
    `the write takes back a credential of revision ${revision}, which locks out whatever has changed over to it: ${wording.fields(paths)}`,
};

const CREDENTIAL_BROUGHT_BACK: Cause<{ paths: FieldPath[] }> = {
  id: 'credential',
  isLoss: false,
  message: ({ paths }, wording) =>
    `the write brings back a credential that someone removed, perhaps to revoke it: ${wording.fields(paths)}`,
};

export function findReturningCredentials(context: RuleContext): Risk[] {
  return [...takenBack(context), ...broughtBack(context)];
}

/** Finds the credentials of another revision, such as a failed upgrade's, that `revert` replaces with the deployed ones. */
function takenBack({ effects }: RuleContext): Risk[] {
  return effects.flatMap((effect) => {
    const { object, origin, drift = [] } = effect;
    const edits = drift.filter(
      ({ revision, change, path, to = null }) =>
        !origin && revision && change === 'modified' && credentialsAt(object.kind, path, to).length > 0,
    );
    const edited = new PathSet(edits);
    const paths =
      edits.length > 0 ? changesIn(effect).flatMap(({ path }) => (edited.overlaps(path) ? [path] : [])) : [];
    return paths.length > 0 ? riskOf(CREDENTIAL_TAKEN_BACK, object, { paths, revision: edits[0]?.revision ?? 0 }) : [];
  });
}

/** Finds the keys that someone took out of a Secret, and that the write puts in again. */
function broughtBack({ effects }: RuleContext): Risk[] {
  return effects.flatMap((effect) => {
    const { object, drift = [] } = effect;
    const removed = drift.filter(({ change, reason, revision }) => change === 'removed' && !reason && !revision);
    if (groupKind(object) !== 'Secret' || removed.length === 0) return [];
    const gone = new PathSet(removed);
    const paths = changesIn(effect).flatMap(({ path, to = null }) =>
      gone.overlaps(path) && path[0] === 'data' && credentialsAt('Secret', path, to).length > 0 ? [path] : [],
    );
    return paths.length > 0 ? riskOf(CREDENTIAL_BROUGHT_BACK, object, { paths }) : [];
  });
}
