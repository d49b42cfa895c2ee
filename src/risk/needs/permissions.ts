// Finds running pods whose service account loses a permission, a cloud identity or a pull secret.
import { CLUSTER_ROLE_BINDINGS, ROLE_BINDINGS } from '../../cluster/resource.ts';
import { groupBy, groupByEach } from '../../core/collections.ts';
import { listAt, stringAt, valuesAlong } from '../../core/json.ts';
import type { KubeObject, ObjectRef } from '../../manifest/object.ts';
import { annotationOf, groupKind, groupOf, identityOfRef, refOf } from '../../manifest/object.ts';
import { hasPods, podSpecOf } from '../../manifest/pod-spec.ts';
import type { Effect } from '../effect.ts';
import { isPassingHook, undoesDrift } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { perPlan } from '../rule-context.ts';
import {
  BINDINGS,
  getAfterThePlan,
  listAfterThePlan,
  namedBy,
  usersOf,
  workloadAfterThePlan,
  workloadsIn,
} from './graph.ts';

const ACCESS_LOST: Cause<{ related: KubeObject[]; lost: string[] }> = {
  id: 'in-use',
  message: ({ related, lost }, wording) => `the pods of ${wording.names(related)} lose ${wording.some(lost)}`,
  remedy: () => 'if they need that, grant it in the chart or by another object first',
};

/** A webhook copies these into a pod when it is created. */
export const INJECTED_IDENTITIES = ['eks.amazonaws.com/role-arn', 'azure.workload.identity/client-id'];
const CLOUD_IDENTITIES = [...INJECTED_IDENTITIES, 'iam.gke.io/gcp-service-account'];

/** A verb, an API group, a resource and an object's name. Each may be `*`. */
type Permission = string[];

export const isBinding = (object: KubeObject) => BINDINGS.some((kind) => groupKind(kind) === groupKind(object));
export const accountsOf = (binding: KubeObject) => namedBy(binding).filter(({ kind }) => kind === 'ServiceAccount');
export const roleOf = (binding: KubeObject) => namedBy(binding).find(({ kind }) => kind.endsWith('Role'));
const isAmong = (ref: ObjectRef, refs: ObjectRef[]) =>
  refs.some((other) => identityOfRef(other) === identityOfRef(ref));

export function accountOfPods(workload: KubeObject): ObjectRef {
  const pod = podSpecOf(workload);
  const name = stringAt(pod, 'serviceAccountName') || stringAt(pod, 'serviceAccount') || 'default';
  return { apiVersion: 'v1', kind: 'ServiceAccount', name, namespace: workload.metadata.namespace ?? '' };
}

/** The workloads that have pods when the plan ends, by the name of their account. */
export const workloadsByAccount = perPlan((context, namespace) =>
  groupBy(
    workloadsIn(context.surroundings, namespace).found.flatMap((live) => {
      const workload = workloadAfterThePlan(live, context);
      return workload && hasPods(workload) ? { live, workload } : [];
    }),
    ({ workload }) => accountOfPods(workload).name,
  ),
);

/** The bindings when the plan ends, by the identity of each account that they name. The empty namespace is the cluster. */
const bindingsByAccount = perPlan((context, namespace) =>
  groupByEach(listAfterThePlan(namespace ? ROLE_BINDINGS : CLUSTER_ROLE_BINDINGS, namespace, context), (binding) =>
    accountsOf(binding).map(identityOfRef),
  ),
);

export function findLostAccess(context: RuleContext): Risk[] {
  return context.effects.flatMap((effect) => {
    const { after } = effect;
    const before = context.timeline.formerOf(effect);
    if (!before || before === after || isPassingHook(effect)) return [];
    const isRbac = groupOf(before) === 'rbac.authorization.k8s.io';
    const losses = isRbac ? lostPermissions(before, effect, context) : lostIdentity(before, effect, context);
    const facts = { related: losses.flatMap(({ users }) => users), lost: losses.flatMap(({ lost }) => lost) };
    return facts.related.length > 0 && facts.lost.length > 0 ? riskOf(ACCESS_LOST, before, facts) : [];
  });
}

/** The workloads that run under the account before and after the plan. A chart is taken to know what its own need. */
function runningUnder(account: ObjectRef, effect: Effect, context: RuleContext): KubeObject[] {
  const isByHand = ['subjects', 'rules', 'metadata', 'imagePullSecrets'].some((field) => undoesDrift(effect, field));
  const isInChart = (ref: ObjectRef) =>
    !isByHand && context.timeline.effectsOn(ref).some(({ effect }) => effect.origin);
  // A cloud identity comes from the values, and not from the chart's knowledge of who uses the account.
  const losesIdentity = effect.before && lostCloudIdentities(effect.before, effect.after).length > 0;
  if ((isInChart(account) && !losesIdentity) || !account.namespace) return [];
  // An account that goes is reported by `still-in-use.ts`.
  if (context.timeline.effectsOn(account).at(-1)?.effect.action === 'delete') return [];
  const users = workloadsByAccount(context, account.namespace).get(account.name) ?? [];
  return users.map(({ live }) => live).filter((live) => !isInChart(refOf(live)));
}

export function permissionsOf(role: KubeObject | undefined): Permission[] {
  return listAt(role, 'rules').flatMap((rule) => {
    const words = (field: string, ...none: string[]) =>
      listAt(rule, field).length > 0 ? listAt(rule, field).map(String) : none;
    return words('verbs').flatMap((verb) =>
      words('apiGroups', '').flatMap((group) =>
        words('resources', ...words('nonResourceURLs')).flatMap((resource) =>
          words('resourceNames', '*').map((name) => [verb, group, resource, name]),
        ),
      ),
    );
  });
}

export const beyond = (permissions: Permission[], held: Permission[]) =>
  permissions.filter((wanted) => !held.some((one) => one.every((word, at) => word === '*' || word === wanted[at])));

function lostPermissions(before: KubeObject, effect: Effect, context: RuleContext) {
  const { surroundings } = context;
  const { after } = effect;
  // A deleted role is reported by `still-in-use.ts`, and a controller fills an aggregated one.
  const narrowed = after && !after.aggregationRule ? beyond(permissionsOf(before), permissionsOf(after)) : [];
  const bindings = isBinding(before) ? [before] : narrowed.length > 0 ? usersOf(before, context) : [];
  return bindings.flatMap((binding) => {
    const role = roleOf(binding);
    const stillBound = binding === before && after && role && isAmong(role, namedBy(after)) ? accountsOf(after) : [];
    return accountsOf(binding).flatMap((account) => {
      const users = role && !isAmong(account, stillBound) ? runningUnder(account, effect, context) : [];
      if (!role || users.length === 0) return [];
      const roles = rolesAfterThePlan(account, binding.metadata.namespace, context);
      if (binding === before && isAmong(role, roles)) return [];
      const held = roles.flatMap((ref) => permissionsOf(getAfterThePlan(ref, context).found));
      const had = binding === before ? permissionsOf(surroundings.get(role).found) : narrowed;
      const lost = beyond(had, held).map(([verb, , resource]) => `the right to ${verb} ${resource}`);
      // A role that cannot be read may allow anything.
      if (had.length > 0 && lost.length === 0) return [];
      return { users, lost: binding === before ? [`${role.kind}/${role.name}`] : lost };
    });
  });
}

/** The roles that the account has in a namespace or, without one, in the whole cluster. */
export function rolesAfterThePlan(
  account: ObjectRef,
  namespace: string | undefined,
  context: RuleContext,
): ObjectRef[] {
  return [...(namespace ? [namespace] : []), '']
    .flatMap((place) => bindingsByAccount(context, place).get(identityOfRef(account)) ?? [])
    .flatMap((binding) => roleOf(binding) ?? []);
}

const pullSecretsOf = (holder: unknown) =>
  valuesAlong(holder, 'imagePullSecrets.name').map((name) => `the pull secret ${name}`);

const lostPullSecrets = (before: KubeObject, after?: KubeObject) =>
  pullSecretsOf(after).length === 0 ? pullSecretsOf(before) : [];

const lostCloudIdentities = (before: KubeObject, after?: KubeObject) =>
  CLOUD_IDENTITIES.filter(
    (key) => annotationOf(before, key) && annotationOf(before, key) !== (after && annotationOf(after, key)),
  ).map((key) => `the identity in ${key}`);

/** What pods lose by leaving an account that no record gave them. A chart is taken to know why it changes its own. */
function lostWithAccount(before: KubeObject, after: KubeObject, effect: Effect, context: RuleContext): string[] {
  const { surroundings } = context;
  const [from, to] = [accountOfPods(before), accountOfPods(after)];
  if (from.name === to.name || !hasPods(before)) return [];
  const recorded = surroundings.listingsOf(before).map(({ object }) => accountOfPods(object).name);
  if (recorded.length > 0 ? recorded.includes(from.name) : !undoesDrift(effect, 'spec')) return [];
  const [old, next] = [surroundings.get(from).found, getAfterThePlan(to, context)];
  if (!old || next.unread) return [];
  const permissionsIn = (role: ObjectRef) => permissionsOf(getAfterThePlan(role, context).found);
  const held = rolesAfterThePlan(to, to.namespace, context).flatMap(permissionsIn);
  const roles = rolesAfterThePlan(from, from.namespace, context);
  return [
    ...lostCloudIdentities(old, next.found),
    // A pod gets its account's pull secrets only if it names none.
    ...(pullSecretsOf(podSpecOf(after)).length === 0 ? lostPullSecrets(old, next.found) : []),
    ...roles.filter((role) => beyond(permissionsIn(role), held).length > 0).map(({ kind, name }) => `${kind}/${name}`),
  ];
}

function lostIdentity(before: KubeObject, effect: Effect, context: RuleContext) {
  const { after } = effect;
  if (!after) return [];
  if (podSpecOf(before)) {
    // A successor has no drift of its own, so its predecessor's record tells what was added by hand.
    const recorded = effect.before ? undefined : context.surroundings.listingsOf(before).at(-1)?.object;
    const isByHand = recorded ? pullSecretsOf(podSpecOf(recorded)).length === 0 : undoesDrift(effect, 'spec');
    const isLeftWithNone = isByHand && pullSecretsOf(podSpecOf(after)).length === 0;
    const lost = [
      ...(isLeftWithNone ? pullSecretsOf(podSpecOf(before)) : []),
      ...lostWithAccount(before, after, effect, context),
    ];
    return [{ users: [before], lost }];
  }
  if (groupKind(before) !== 'ServiceAccount') return [];
  const lost = [...lostCloudIdentities(before, after), ...lostPullSecrets(before, after)];
  return lost.length > 0 ? [{ users: runningUnder(refOf(before), effect, context), lost }] : [];
}
