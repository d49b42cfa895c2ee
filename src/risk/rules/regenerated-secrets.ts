// Finds passwords and keys that a chart generates anew, while the data that the old ones unlock stays.
import { CLAIMS } from '../../cluster/resource.ts';
import { storedDataOf } from '../../compare/server-rewrites.ts';
import { groupBy, groupByEach, indexBy, once, oncePer, unique } from '../../core/collections.ts';
import { type Json, jsonEqual, listAt, stringAt, stringifyJson } from '../../core/json.ts';
import { type FieldPath, valueAt } from '../../manifest/field-path.ts';
import { claimPrefixesOf, isCrd } from '../../manifest/kinds.ts';
import { belongsTo } from '../../manifest/marks.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind, identityOf, identityOfRef, refOf } from '../../manifest/object.ts';
import { containersOf } from '../../manifest/pod-spec.ts';
import { volumesOf } from '../../manifest/volumes.ts';
import { isGeneratedPassword, keysGeneratedAnew } from '../../release/generated-secrets.ts';
import { credentialsAt } from '../../secrets/credentials.ts';
import { changesIn, type Effect, isPassingHook } from '../effect.ts';
import { needsOfPods, ROLLING_KINDS, workloadsIn } from '../needs/graph.ts';
import { goesBackBefore } from '../recorded-copies.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';

const SECRET_GENERATED_ANEW: Cause<{ paths: FieldPath[]; claims: KubeObject[] }> = {
  id: 'credential',
  isSaved: () => true,
  message: ({ paths, claims }, wording) =>
    `the write would replace the generated ${wording.fields(paths)}, and the data that this may unlock outlives it: ${wording.names(claims)}`,
  remedy: () => "to keep it, give the chart today's value, or an existing Secret",
};

const NEW_SECRET_FOR_OLD_DATA: Cause<{ paths: FieldPath[]; claims: KubeObject[] }> = {
  id: 'credential',
  message: ({ paths, claims }, wording) =>
    `the chart generates ${wording.fields(paths)}, which may not unlock the data that is already there${claims.length > 0 ? `: ${wording.names(claims)}` : ''}`,
  remedy: () => 'give the chart the earlier value, or an existing Secret',
};

/** Finds generated passwords and keys that are replaced, while the claims of the release or of their readers stay. */
export function generatedAnew(context: RuleContext): Risk[] {
  const claimsIn = oncePer((namespace: string) => claimsUnlockedIn(namespace, context));
  return context.effects.flatMap((effect) => {
    const { before } = effect;
    const replaced = groupKind(effect.object) === 'Secret' ? replacedGeneratedKeys : replacedGeneratedFields;
    const paths = replaced(effect, context);
    const claims = before && paths.length > 0 ? claimsIn(before.metadata.namespace ?? '')(before) : [];
    return claims.length > 0 ? riskOf(SECRET_GENERATED_ANEW, before, { paths, claims }) : [];
  });
}

function replacedGeneratedKeys({ before, after }: Effect, { surroundings }: RuleContext): FieldPath[] {
  if (!before || !after || before === after) return [];
  const [live, next] = [storedDataOf(before), storedDataOf(after)];
  const replaced = Object.keys(live).filter((key) => next[key] && next[key] !== live[key]);
  const listing = replaced.length > 0 ? surroundings.listingsOf(before).at(-1) : undefined;
  if (!listing?.source) return [];
  const recorded = storedDataOf(listing.object);
  const credentials = replaced.filter(
    (key) => live[key] === recorded[key] && credentialsAt('Secret', ['data', key], live[key] ?? null).length > 0,
  );
  return keysGeneratedAnew(listing.object, listing.source, credentials, next)
    .filter((key) => !goesBackBefore(live[key] ?? null, after, surroundings))
    .map((key) => ['data', key]);
}

/** A chart may also generate a password straight into a variable, a ConfigMap or a custom resource. */
function replacedGeneratedFields(effect: Effect, { surroundings }: RuleContext): FieldPath[] {
  const { before, after, object } = effect;
  if (!before || !after || isCrd(object)) return [];
  const textAfter = once(() => stringifyJson(after));
  return changesIn(effect).flatMap(({ change, path, from = null }) => {
    // A Secret's checksum in an annotation is masked like a password, and unlocks nothing.
    if (change !== 'modified' || path.includes('metadata')) return [];
    const passwords = [...credentialsAt(object.kind, path, from), ...(path.includes('env') ? identifierIn(from) : [])];
    const gone = passwords.filter((password) => !textAfter().includes(password));
    const { object: recorded, source } = (gone.length > 0 && surroundings.listingsOf(before).at(-1)) || {};
    if (!recorded || !source || !jsonEqual(valueAt(recorded, path), from)) return [];
    return gone.some((password) => isGeneratedPassword(password, recorded, source)) ? [path] : [];
  });
}

/** A long random word, such as a Kafka cluster's id, which its data holds too. A checksum is all hexadecimal, and a name has dashes. */
const IDENTIFIER = /^((?=.*[a-z])(?=.*[A-Z])[A-Za-z\d]{16,}|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12})$/;
const identifierIn = (value: Json) => (typeof value === 'string' && IDENTIFIER.test(value) ? [value] : []);

/** Gives the claims that stay, and that the release or a reader of the Secret mounts. */
function claimsUnlockedIn(namespace: string, { surroundings, effects, cascade }: RuleContext) {
  const readers = groupByEach(workloadsIn(surroundings, namespace, ROLLING_KINDS).found, (workload) =>
    needsOfPods(workload).map(({ needed }) => identityOfRef(needed)),
  );
  const { found, unread } = surroundings.list(CLAIMS, namespace, { metadataOnly: true });
  const byName = indexBy(found, ({ metadata }) => metadata.name);
  const mountedBy = (workloads: KubeObject[]) => unique(workloads.flatMap(volumesOf).flatMap(({ claims }) => claims));
  const staying = (names: string[]) =>
    names
      .flatMap((name) =>
        unread ? { apiVersion: 'v1', kind: CLAIMS.kind, metadata: { name, namespace } } : (byName.get(name) ?? []),
      )
      .filter((claim) => !cascade.isRemoved(claim));
  const ourNames = new Set(mountedBy(effects.flatMap(({ before }) => before ?? [])));
  const ours = staying([...ourNames].sort());
  return (secret: KubeObject): KubeObject[] => {
    const theirs = staying(mountedBy(readers.get(identityOf(secret)) ?? []).filter((name) => !ourNames.has(name)));
    return theirs.length > 0 ? [...ours, ...theirs] : ours;
  };
}

/** Finds a generated password that is new, for pods that come back to their claims, or that read another until now. */
export function generatedForOldData({ effects, surroundings, cascade, timeline }: RuleContext): Risk[] {
  /** Of a Secret that exists, only a key that someone has deleted gets a new password in place of the old. */
  function isOpenTo({ before }: Effect, key: string): boolean {
    if (!before) return true;
    const recorded = storedDataOf(before)[key] ? undefined : surroundings.listingsOf(before).at(-1)?.object;
    return recorded !== undefined && key in storedDataOf(recorded);
  }
  const secrets = effects.filter(
    (effect) => effect.generatedKeys && Object.keys(storedDataOf(effect.object)).some((key) => isOpenTo(effect, key)),
  );
  if (secrets.length === 0) return [];
  const uses = effects.flatMap((effect) => {
    const [former, workload] = [isPassingHook(effect) ? undefined : timeline.formerOf(effect), effect.after];
    if (!workload || !(former || volumesOf(workload).some(({ claims }) => claims.length > 0))) return [];
    return needsOfPods(workload).map(({ needed }) => ({ former, workload, needed }));
  });
  const readers = groupBy(uses, ({ needed }) => identityOfRef(needed));
  const oldClaimsOf = (workload: KubeObject, isRunning: boolean) =>
    volumesOf(workload)
      .flatMap(({ claims }) => claims)
      .flatMap((name) => {
        const metadata = { name, namespace: workload.metadata.namespace };
        const claim = surroundings.get(refOf({ apiVersion: 'v1', kind: CLAIMS.kind, metadata })).found;
        if (!claim || stringAt(claim, 'status', 'phase') !== 'Bound' || cascade.isRemoved(claim)) return [];
        // Any other claim was made by the user, and may well be empty.
        const isTemplated = claimPrefixesOf(workload).some((prefix) => name.startsWith(prefix));
        return isRunning || isTemplated || belongsTo(claim, surroundings.release) ? claim : [];
      });
  return secrets.flatMap((effect) => {
    const { object, generatedKeys } = effect;
    const users = (readers.get(identityOf(object)) ?? []).filter(
      ({ former, workload }) => !former || readsInPlaceOfAnother(object, former, workload),
    );
    const keys = users.length > 0 ? (generatedKeys?.() ?? []).filter((key) => isOpenTo(effect, key)) : [];
    // A `lookup` may have carried the old password over.
    const known = (keys.length > 0 ? users : [])
      .flatMap(({ former }) => (former ? secretsReadBy(former) : []))
      .flatMap((ref) => surroundings.get(ref).found ?? [])
      .flatMap((secret) => Object.values(storedDataOf(secret)));
    const paths = keys.filter((key) => !known.includes(storedDataOf(object)[key] ?? null)).map((key) => ['data', key]);
    const claims =
      paths.length > 0 ? users.flatMap(({ former, workload }) => oldClaimsOf(workload, Boolean(former))) : [];
    // Pods that have run with another password may keep their data outside the cluster.
    const hasData = claims.length > 0 || (paths.length > 0 && users.some(({ former }) => former));
    return hasData ? riskOf(NEW_SECRET_FOR_OLD_DATA, object, { paths, claims }) : [];
  });
}

const secretsReadBy = (workload: KubeObject) =>
  needsOfPods(workload).flatMap(({ needed, isForPulling }) =>
    needed.kind === 'Secret' && !isForPulling ? needed : [],
  );

/** Whether the pods read `secret` before, give up another, or fill an old variable from it. Otherwise it serves something new. */
function readsInPlaceOfAnother(secret: KubeObject, former: KubeObject, workload: KubeObject): boolean {
  const variablesOf = (object: KubeObject) => containersOf(object).flatMap((container) => listAt(container, 'env'));
  const known = new Set(variablesOf(former).map((entry) => stringAt(entry, 'name')));
  const kept = new Set(secretsReadBy(workload).map(identityOfRef));
  return (
    secretsReadBy(former).some((ref) => identityOfRef(ref) === identityOf(secret) || !kept.has(identityOfRef(ref))) ||
    variablesOf(workload).some(
      (entry) =>
        stringAt(entry, 'valueFrom', 'secretKeyRef', 'name') === secret.metadata.name &&
        known.has(stringAt(entry, 'name')),
    )
  );
}
