// Finds writes that erase the only copy of a password, key, token or certificate.
import { isCustom } from '../../cluster/absence.ts';
import { CLAIMS, SECRETS } from '../../cluster/resource.ts';
import type { Change } from '../../compare/changes.ts';
import { findChanges } from '../../compare/changes.ts';
import { isKnownInstaller, managersOf, OUR_MANAGER } from '../../compare/managed-fields.ts';
import { foldStringData } from '../../compare/server-rewrites.ts';
import { reversed } from '../../compare/sides.ts';
import { groupBy, once, unique } from '../../core/collections.ts';
import { objectAt, stringAt, stringifyJson } from '../../core/json.ts';
import type { FieldPath } from '../../manifest/field-path.ts';
import { formatPath } from '../../manifest/field-path.ts';
import type { KubeObject, ObjectRef } from '../../manifest/object.ts';
import { groupKind, holdsCopyOfObject, identityOf, identityOfRef, refOf } from '../../manifest/object.ts';
import { holdsGeneratedPassword, isGeneratedSecret } from '../../release/generated-secrets.ts';
import { hasFailed, type StoredRevision } from '../../release/history.ts';
import { isRecordOf } from '../../release/ownership.ts';
import { credentialsAt } from '../../secrets/credentials.ts';
import { namesAnIdentity, namesAUser } from '../../secrets/names.ts';
import type { Consent, Ruling } from '../consent.ts';
import { canLeaveOut } from '../consent.ts';
import type { Effect } from '../effect.ts';
import { changesIn, deletedBy } from '../effect.ts';
import { goesBackBefore, recordedCopies } from '../recorded-copies.ts';
import type { Cause, Risk, Wording } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { perPlan } from '../rule-context.ts';
import type { Surroundings } from '../surroundings.ts';
import { droppedCredentials } from './dropped-credentials.ts';
import { generatedAnew, generatedForOldData } from './regenerated-secrets.ts';
import { repointedIn } from './repointed-secrets.ts';

/** `revert` skips the object unless `--only` names it. Other commands back it up first, and warn. */
export function leftUnlessNamed(consent: Consent, object: ObjectRef): Ruling | undefined {
  return canLeaveOut(consent.command) && !consent.picks?.(object) ? 'refused' : undefined;
}

export function howToName(wording: Wording): string | undefined {
  return canLeaveOut(wording.command) ? `to write it all the same, pass --only ${wording.target}` : undefined;
}

const LEFT_OR_SAVED = {
  id: 'credential',
  ruling: (_: unknown, consent: Consent, object: ObjectRef) => leftUnlessNamed(consent, object),
  isSaved: () => true,
  remedy: (_: unknown, wording: Wording) => howToName(wording),
} as const;

const CREDENTIAL_ERASED: Cause<{ credentials: FieldPath[] }> = {
  ...LEFT_OR_SAVED,
  message: ({ credentials }, wording) =>
    `the write would erase a credential that no record holds: ${wording.fields(credentials)}`,
};

const CREDENTIAL_DROPPED: Cause<{ paths: FieldPath[] }> = {
  id: 'credential',
  // `revert` is asked to remove what the record lacks, and backs up all that it writes.
  ruling: (_, { command }) => (canLeaveOut(command) ? 'note' : undefined),
  isSaved: () => true,
  message: ({ paths }, wording) =>
    `the write would remove a credential that is then left only in old records, which Helm prunes: ${wording.fields(paths)}`,
};

const USER_OF_CREDENTIAL: Cause<{ paths: FieldPath[] }> = {
  ...LEFT_OR_SAVED,
  message: ({ paths }, wording) =>
    `the write would erase a user or file name that may go with a changed credential: ${wording.fields(paths)}`,
};

const CREDENTIAL_GIVEN_UP: Cause<{ secrets: KubeObject[] }> = {
  ...LEFT_OR_SAVED,
  message: ({ secrets }, wording) =>
    `it would stop using a credential that no record holds, in ${wording.names(secrets)}`,
};

const OWNED_SECRETS_DELETED: Cause<{ related: KubeObject[] }> = {
  ...LEFT_OR_SAVED,
  message: ({ related }, wording) => `${wording.names(related)} would go with it, and no record holds that`,
};

const OWNED_SECRETS_UNREAD: Cause<{ unread: string }> = {
  ...LEFT_OR_SAVED,
  message: ({ unread }) => `Secrets that no record holds may go with it, which cannot be told: ${unread}`,
};

const GENERATED_SECRET_DELETED: Cause<{ claims: KubeObject[] }> = {
  ...LEFT_OR_SAVED,
  message: ({ claims }, wording) =>
    claims.length > 0
      ? `its values were generated, and the data that they may unlock outlives it: ${wording.names(claims)}`
      : 'its values were generated, and no copy stays, though data outside the release may need them',
};

export function findErasedCredentials(context: RuleContext): Risk[] {
  const { effects, surroundings } = context;
  const direct = effects.flatMap((effect): Risk[] => {
    const { before, action } = effect;
    if (!before || before === effect.after || isRecordOf(before, surroundings.release)) return [];
    const changes = action === 'delete' ? contentOf(before, surroundings) : changesIn(effect);
    const credentials = unrecordedCredentials(changes, effect, surroundings);
    if (credentials.length === 0) return action === 'delete' ? generatedDeleted(before, context) : [];
    // A user name and its password only work together, so a changed name is kept with a changed password.
    const places = new Set(credentials.map((path) => settingAt(path).place));
    const names = changes
      .map(({ path }) => path)
      .filter((path) => {
        const { name, place } = settingAt(path);
        return namesAUser(name) || (places.has(place) && namesAnIdentity(name));
      });
    return [
      riskOf(CREDENTIAL_ERASED, before, {
        credentials,
        paths: action === 'delete' ? undefined : [...credentials, ...names],
      }),
    ];
  });
  return [
    ...direct,
    ...usersOfCredentials(direct, context),
    ...givenUpReferences(context),
    ...droppedKeys(context),
    ...generatedAnew(context),
    ...generatedForOldData(context),
    ...ownedSecrets(context),
  ];
}

/** Finds objects that someone has pointed at a rotated credential, and that the write points back. */
function givenUpReferences({ effects, surroundings }: RuleContext): Risk[] {
  return effects.flatMap((effect) => {
    const repointed = repointedIn(effect, surroundings);
    const secrets = repointed.secrets.flatMap(({ ref, isGivenUp }) => {
      const secret = surroundings.get(ref).found;
      if (!secret) return [];
      const changes = contentOf(secret, surroundings).filter(({ path: [, key] }) => isGivenUp(String(key)));
      return unrecordedCredentials(changes, { action: 'update', object: secret }, surroundings).length > 0
        ? secret
        : [];
    });
    return secrets.length > 0 ? riskOf(CREDENTIAL_GIVEN_UP, effect.before, { secrets, paths: repointed.paths }) : [];
  });
}

/** Finds recorded credentials that leave a Secret which stays. */
function droppedKeys({ effects, surroundings }: RuleContext): Risk[] {
  return droppedCredentials(effects).flatMap(({ effect, secret, removals }) => {
    if (isRecordOf(secret, surroundings.release)) return [];
    const paths = removals
      .filter(
        (change) =>
          unrecordedCredentials([change], effect, surroundings).length === 0 &&
          !goesBackBefore(change.from, effect.object, surroundings),
      )
      .map(({ path }) => path);
    return paths.length > 0 ? riskOf(CREDENTIAL_DROPPED, secret, { paths }) : [];
  });
}

/** The name of the map key or `env` entry at `path`, and the path of the map or list that holds it. */
function settingAt(path: FieldPath): { name: string; place: string } {
  const steps = path.at(-1) === 'value' && typeof path.at(-2) === 'object' ? path.slice(0, -1) : path;
  const last = steps.at(-1);
  const name = typeof last === 'object' ? stringAt(last.item, 'name') : last;
  return { name: name ?? '', place: formatPath(steps.slice(0, -1)) };
}

const NAMES_CREDENTIAL_FILE = /(password|secret|token|key|cert)[-_.]?(file|path)$/i;

/**
 * Finds changed user names and password files in other objects: a name may be in a ConfigMap or `env`, while its password is in a Secret.
 */
function usersOfCredentials(erased: Risk[], { effects }: RuleContext): Risk[] {
  const holders = new Set(erased.flatMap(({ object, facts }) => (object && facts.paths ? identityOfRef(object) : [])));
  if (holders.size === 0) return [];
  return effects.flatMap((effect) => {
    if (holders.has(identityOf(effect.object))) return [];
    const edited = changesIn(effect)
      .map(({ path }) => path)
      .filter((path) => effect.drift?.some((edit) => isSamePath(edit.path, path)));
    // A host or database that was changed beside the user belongs to the same login.
    const places = new Set(edited.map(settingAt).flatMap(({ name, place }) => (namesAUser(name) ? place : [])));
    const paths = edited.filter((path) => {
      const { name, place } = settingAt(path);
      return namesAUser(name) || NAMES_CREDENTIAL_FILE.test(name) || (places.has(place) && namesAnIdentity(name));
    });
    return paths.length > 0 ? riskOf(USER_OF_CREDENTIAL, effect.object, { paths }) : [];
  });
}

const isSamePath = (one: FieldPath, other: FieldPath) => formatPath(one) === formatPath(other);

/** What a deletion erases, as changes from the live object. */
function contentOf(live: KubeObject, surroundings: Surroundings): Change[] {
  if (groupKind(live) !== 'Secret') {
    const recorded = surroundings.listingsOf(live).at(-1)?.object;
    return recorded ? findChanges(recorded, live, 'second').map(reversed) : [];
  }
  // A service account token stops working once its Secret is gone, so a backup would be useless.
  if (live.type === 'kubernetes.io/service-account-token') return [];
  return Object.entries(objectAt(live, 'data')).map(([key, from]) => ({
    path: ['data', key],
    change: 'removed',
    from,
  }));
}

function unrecordedCredentials(
  changes: Change[],
  { object, before, after }: Effect,
  surroundings: Surroundings,
): FieldPath[] {
  const { kind } = object;
  function textOf(copy: KubeObject): string {
    // What `kubectl apply` keeps in an annotation is no record, and nothing reads a password from there.
    const annotations = Object.entries(copy.metadata.annotations ?? {}).filter(([key]) => !holdsCopyOfObject(key));
    return stringifyJson([{ ...(kind === 'Secret' ? foldStringData(copy) : copy), metadata: null }, annotations]);
  }
  let atRisk = changes.flatMap(({ path, from }) =>
    from === undefined ? [] : credentialsAt(kind, path, from).map((value) => ({ path, value })),
  );
  // An unfinished revision that has only copied a rotated value, as `lookup` does, is no lasting copy.
  // After the undo of `--atomic`, such a value is under our own name.
  const isByHand = ({ path }: { path: FieldPath }) =>
    managersOf(before ?? object, path).some(({ manager }) => manager === OUR_MANAGER || !isKnownInstaller(manager));
  const isRotated = atRisk.some(isByHand);
  const counts = (revision?: StoredRevision) => !(isRotated && revision && hasFailed(revision));
  // Older revisions are read only for a value that the nearer copies lack.
  const copies = [
    () =>
      [
        after ?? [],
        ...surroundings.listingsOf(object).flatMap((listing) => (counts(listing.source) ? listing.object : [])),
      ].flat(),
    () => recordedCopies(object, surroundings, counts),
  ];
  for (const find of copies) {
    const texts = atRisk.length > 0 ? find().map(textOf) : [];
    atRisk = atRisk.filter(({ value }) => !texts.some((text) => holdsWhole(text, value)));
  }
  return unique(atRisk.map(({ path }) => path));
}

/** Whether `json` contains `value` as a whole word: "hunter22" does not contain "hunter2". */
function holdsWhole(json: string, value: string): boolean {
  const parts = json.split(stringifyJson(value).slice(1, -1));
  const endsInWord = (text = '') => /[\w+-]$/.test(text.slice(-1)) && !/\\[nt]$/.test(text.slice(-2));
  return parts.some((after, index) => index > 0 && !endsInWord(parts[index - 1]) && !/^[\w+-]/.test(after));
}

const stayingClaims = perPlan(({ surroundings, cascade }, namespace) =>
  surroundings.list(CLAIMS, namespace, { metadataOnly: true }).found.filter((claim) => !cascade.isRemoved(claim)),
);

const deletesRecords = perPlan(({ effects, surroundings }) =>
  effects.some(({ action, object }) => action === 'delete' && isRecordOf(object, surroundings.release)),
);

/**
 * The next install would generate another password, which would not open the data. That may be on a claim that stays,
 * or anywhere else, so the password is also saved whenever the records go with it.
 */
function generatedDeleted(live: KubeObject, context: RuleContext): Risk[] {
  const { object: recorded, source } = context.surroundings.listingsOf(live).at(-1) ?? {};
  if (!recorded || !source) return [];
  const isGenerated = once(() => holdsGeneratedPassword(recorded, source));
  const isSecret = groupKind(live) === 'Secret';
  if (isSecret && Object.keys(objectAt(live, 'data')).length === 0) return [];
  if (!(isSecret ? isGeneratedSecret(recorded, source) : isGenerated())) return [];
  const claims = stayingClaims(context, live.metadata.namespace);
  const isAtRisk = claims.length > 0 || (deletesRecords(context) && isGenerated());
  return isAtRisk ? [riskOf(GENERATED_SECRET_DELETED, live, { claims })] : [];
}

/** Finds the Secrets that an operator made for a deleted object, since the garbage collector deletes them too. */
function ownedSecrets({ effects, surroundings, cascade }: RuleContext): Risk[] {
  const owners = effects
    .flatMap((effect) => deletedBy(effect) ?? [])
    .filter((object) => !isRecordOf(object, surroundings.release));
  const namespaceOf = ({ metadata }: KubeObject) => metadata.namespace ?? surroundings.release.namespace;
  const secretsIn = (namespace: string) => surroundings.list(SECRETS, namespace, { metadataOnly: true });
  const secrets = unique(owners.map(namespaceOf)).flatMap((namespace) => secretsIn(namespace).found);
  const unknown = owners.filter(isCustom).flatMap((owner) => {
    const { unread } = secretsIn(namespaceOf(owner));
    return unread ? riskOf(OWNED_SECRETS_UNREAD, owner, { unread }) : [];
  });
  const owned = secrets.flatMap((secret) => {
    const fate = cascade.fateOf(secret);
    const live = fate.is === 'collected' && !cascade.isDeleted(secret) && surroundings.get(refOf(secret)).found;
    return live ? { live, owner: fate.with } : [];
  });
  const known = [...groupBy(owned, ({ owner }) => identityOf(owner)).values()].map((group) =>
    riskOf(OWNED_SECRETS_DELETED, group[0]?.owner, { related: group.map(({ live }) => live) }),
  );
  return [...known, ...unknown];
}
