// Finds pods that keep the old content of a ConfigMap or Secret, or their account's old token or cloud identity.
import { groupBy, indexBy, unique } from '../../core/collections.ts';
import { objectAt } from '../../core/json.ts';
import { shellWord } from '../../core/text.ts';
import type { KindRef, KubeObject } from '../../manifest/object.ts';
import { annotationOf, groupKind, identityOf, identityOfRef, refOf } from '../../manifest/object.ts';
import { hasPods, podLabelsOf, podSpecOf, rolloutBlockerOf, selectorText } from '../../manifest/pod-spec.ts';
import { changesIn, type Effect } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { droppedCredentials } from '../rules/dropped-credentials.ts';
import { generatedAnew } from '../rules/regenerated-secrets.ts';
import { needsOfPods, ROLLING_KINDS, workloadsIn } from './graph.ts';
import { keysOf } from './missing.ts';
import { INJECTED_IDENTITIES, rolesAfterThePlan, workloadsByAccount } from './permissions.ts';
import { variablesTaken } from './unresolved-variables.ts';

/** With one of these annotations, Reloader or Wave restarts the workload. */
const RELOADED = /reloader\.stakater\.com\/(auto|search|reload)$|^wave\.pusher\.com\/update-on-config-change$/;

interface PodOwner extends KindRef {
  /** The command that restarts its pods, without the namespace. Absent where they have to be deleted. */
  restart?(workload: KubeObject): string;
  /** Its pods stay as they are when its template changes. */
  keepsPods?: boolean;
}

const targetOf = ({ kind, metadata }: KubeObject) => shellWord(`${kind.toLowerCase()}/${metadata.name}`);

const POD_OWNERS: PodOwner[] = [
  ...ROLLING_KINDS.map((kind) => ({
    ...kind,
    restart: (workload: KubeObject) => `kubectl rollout restart ${targetOf(workload)}`,
  })),
  {
    apiVersion: 'argoproj.io/v1alpha1',
    kind: 'Rollout',
    restart: ({ metadata }) => `kubectl argo rollouts restart ${shellWord(metadata.name)}`,
  },
  {
    apiVersion: 'apps.openshift.io/v1',
    kind: 'DeploymentConfig',
    restart: (workload) => `oc rollout latest ${targetOf(workload)}`,
  },
  { apiVersion: 'apps.kruise.io/v1alpha1', kind: 'CloneSet' },
  { apiVersion: 'apps.kruise.io/v1alpha1', kind: 'DaemonSet' },
  { apiVersion: 'apps.kruise.io/v1beta1', kind: 'StatefulSet' },
  { apiVersion: 'apps/v1', kind: 'ReplicaSet', keepsPods: true },
  { apiVersion: 'v1', kind: 'ReplicationController', keepsPods: true },
];
const OWNER_OF_KIND = indexBy(POD_OWNERS, groupKind);

function howToRestart(workload: KubeObject): string {
  const command = OWNER_OF_KIND.get(groupKind(workload))?.restart?.(workload);
  const namespace = `-n ${workload.metadata.namespace}`;
  if (command) return `afterwards run: ${command} ${namespace}`;
  const labels = shellWord(selectorText(podLabelsOf(workload)));
  return `afterwards delete its pods one at a time; to list them, run: kubectl get pods -l ${labels} ${namespace}`;
}

/** The workloads of a namespace, each with the object that holds its pod template. A Rollout may borrow a Deployment's. */
function podOwnersIn(namespace: string, { surroundings }: RuleContext) {
  const { found } = workloadsIn(surroundings, namespace, POD_OWNERS);
  const byName = indexBy(found, ({ kind, metadata }) => `${kind}/${metadata.name}`);
  return found.flatMap((workload) => {
    const { keepsPods } = OWNER_OF_KIND.get(groupKind(workload)) ?? {};
    // An old ReplicaSet is its owner's to replace, even where we may not list that owner.
    if (keepsPods && workload.metadata.ownerReferences?.length) return [];
    const { kind, name } = objectAt(workload.spec, 'workloadRef');
    return { workload, keepsPods, holder: byName.get(`${kind}/${name}`) ?? workload };
  });
}

const STALE_CONFIG: Cause<{ workload: KubeObject; related: KubeObject[]; losesKey: boolean; dropsKey: boolean }> = {
  id: 'stale-config',
  message: ({ related }, wording) => `its pods keep the old content of ${wording.names(related)} until they restart`,
  remedy: ({ workload, losesKey, dropsKey }) => {
    if (losesKey) return 'put the old value back before they do, since the new one may not unlock their data';
    if (dropsKey) return 'they would start without the credential that is removed; put it back if they still need it';
    return howToRestart(workload);
  },
};

const getsNewPods = (workload: KubeObject, onTemplate: Effect) =>
  hasPods(workload) &&
  !rolloutBlockerOf(workload) &&
  changesIn(onTemplate).some(({ path }) => path[0] === 'spec' && path[1] === 'template');

const STALE_TOKEN: Cause<{ workload: KubeObject; related: KubeObject[] }> = {
  id: 'stale-config',
  message: ({ related }, wording) =>
    `${wording.names(related)} is made anew, so the API server refuses its pods' tokens until the kubelet renews them, within an hour`,
  remedy: ({ workload }) => howToRestart(workload),
};

const STALE_IDENTITY: typeof STALE_TOKEN = {
  ...STALE_TOKEN,
  message: ({ related }, wording) =>
    `its pods get the new cloud identity of ${wording.names(related)} only when they restart`,
};

/** A token holds its account's UID. Only pods whose account has a role are taken to call the API server. */
export function findStaleTokens(context: RuleContext): Risk[] {
  const { timeline } = context;
  return timeline.moments.flatMap(({ at, effect: { action, before: account, after } }) => {
    if (!account || !after || groupKind(account) !== 'ServiceAccount') return [];
    const hasNewIdentity = INJECTED_IDENTITIES.some(
      (key) => annotationOf(after, key) && annotationOf(after, key) !== annotationOf(account, key),
    );
    if (action !== 'recreate' && !hasNewIdentity) return [];
    const { name, namespace = '' } = account.metadata;
    const users = (workloadsByAccount(context, namespace).get(name) ?? []).map(({ live }) => live);
    const hasRole = () => rolesAfterThePlan(refOf(account), namespace, context).length > 0;
    if (users.length === 0 || !(hasNewIdentity || hasRole())) return [];
    const restartsLater = (workload: KubeObject) =>
      timeline.effectsOn(refOf(workload)).some((moment) => moment.at > at && getsNewPods(workload, moment.effect));
    const mountsToken = (workload: KubeObject) =>
      (podSpecOf(workload)?.automountServiceAccountToken ?? account.automountServiceAccountToken) !== false;
    return users
      .filter(
        (user) => OWNER_OF_KIND.has(groupKind(user)) && (hasNewIdentity || mountsToken(user)) && !restartsLater(user),
      )
      .map((workload) =>
        riskOf(hasNewIdentity ? STALE_IDENTITY : STALE_TOKEN, workload, { workload, related: [account] }),
      );
  });
}

export function findStaleConfig(context: RuleContext): Risk[] {
  const { effects, timeline, cascade } = context;
  const changed = effects.flatMap((effect) => {
    if (!['ConfigMap', 'Secret'].includes(groupKind(effect.object)) || !timeline.atTheEnd(effect.object)) return [];
    const keys = changesIn(effect).flatMap(({ path: [section, key] }) =>
      /^(data|binaryData)$/.test(String(section)) ? String(key) : [],
    );
    if (keys.length === 0) return [];
    // A key that moves to `binaryData` is gone as a variable.
    const [text, binary] = [objectAt(effect.before, 'data'), objectAt(effect.after, 'binaryData')];
    const held = keysOf(effect.after ?? effect.object).filter(
      (key) => !(Object.hasOwn(text, key) && Object.hasOwn(binary, key)),
    );
    return { config: effect.object, keys, held };
  });
  const byIdentity = groupBy(changed, ({ config }) => identityOf(config));
  const regenerated = new Set(generatedAnew(context).map(({ object }) => object && identityOfRef(object)));
  const dropped = new Map(droppedCredentials(effects).map(({ secret, removals }) => [identityOf(secret), removals]));
  const readsDropped = (holder: KubeObject) =>
    needsOfPods(holder).some(({ needed, readAtStart }) =>
      dropped
        .get(identityOfRef(needed))
        ?.some(({ path }) => readAtStart === 'all' || readAtStart.includes(String(path[1]))),
    );
  const losesVariable = new Set(variablesTaken(context).map(({ workload }) => identityOf(workload)));
  const restarts = ({ workload, holder, keepsPods }: ReturnType<typeof podOwnersIn>[number]) =>
    timeline.effectsOn(refOf(workload)).some(({ effect }) => !effect.after) ||
    (!keepsPods &&
      timeline
        .effectsOn(refOf(holder))
        .some(({ effect }) => getsNewPods(timeline.atTheEnd(workload) ?? workload, effect))) ||
    Object.entries(workload.metadata.annotations ?? {}).some(([key, value]) => RELOADED.test(key) && value !== 'false');

  return unique(changed.map(({ config }) => config.metadata.namespace ?? ''))
    .flatMap((namespace) => podOwnersIn(namespace, context))
    .flatMap((owner) => {
      const { workload, holder } = owner;
      const related = needsOfPods(holder).flatMap(({ needed, readAtStart, keys: required, subPaths }) =>
        (byIdentity.get(identityOfRef(needed)) ?? [])
          // Do not advise a restart if a required key is gone: the pods would not start again.
          .filter(({ held, keys }) =>
            [...required, ...subPaths.filter((key) => keys.includes(key))].every((key) => held.includes(key)),
          )
          .filter(({ keys }) => readAtStart === 'all' || keys.some((key) => readAtStart.includes(key)))
          .map(({ config }) => config),
      );
      const isStale = related.length > 0 && hasPods(workload) && !restarts(owner) && !cascade.isRemoved(workload);
      return isStale && !losesVariable.has(identityOf(workload))
        ? riskOf(STALE_CONFIG, workload, {
            workload,
            related,
            losesKey: related.some((config) => regenerated.has(identityOf(config))),
            dropsKey: readsDropped(holder),
          })
        : [];
    });
}
