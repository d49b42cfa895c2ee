// Finds deleted classes, roles and accounts that an object outside the plan still names.
import { listAt, stringAt, valuesAlong } from '../../core/json.ts';
import type { KindRef, KubeObject } from '../../manifest/object.ts';
import { groupKind } from '../../manifest/object.ts';
import { isRecordOf } from '../../release/ownership.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { listWidely } from '../surroundings.ts';
import { afterThePlan, INGRESSES } from './graph.ts';

const STILL_NAMED: Cause<{ related: KubeObject[] }> = {
  id: 'in-use',
  message: ({ related }, wording) => `it is deleted, and ${wording.names(related)} would still refer to it`,
  remedy: () => 'change those first',
};

const binding = (kind: string): KindRef => ({ apiVersion: 'rbac.authorization.k8s.io/v1', kind });
const bindsTo = (user: KubeObject, role: KubeObject) =>
  stringAt(user, 'roleRef', 'kind') === role.kind && stringAt(user, 'roleRef', 'name') === role.metadata.name;

const grantsTo = (user: KubeObject, { kind, metadata }: KubeObject) =>
  listAt(user, 'subjects').some(
    (subject) =>
      stringAt(subject, 'kind') === kind &&
      stringAt(subject, 'name') === metadata.name &&
      (stringAt(subject, 'namespace') ?? user.metadata.namespace) === metadata.namespace,
  );

const REFERRERS = new Map<string, { kinds: KindRef[]; names(user: KubeObject, object: KubeObject): boolean }>([
  [
    'IngressClass.networking.k8s.io',
    { kinds: [INGRESSES], names: ({ spec }, { metadata }) => stringAt(spec, 'ingressClassName') === metadata.name },
  ],
  ['ServiceAccount', { kinds: [binding('RoleBinding')], names: grantsTo }],
  [
    'Secret',
    {
      kinds: [{ apiVersion: 'v1', kind: 'ServiceAccount' }],
      names: (account, { metadata }) => valuesAlong(account, 'imagePullSecrets.name').includes(metadata.name),
    },
  ],
  ['Role.rbac.authorization.k8s.io', { kinds: [binding('RoleBinding')], names: bindsTo }],
  [
    'ClusterRole.rbac.authorization.k8s.io',
    { kinds: [binding('RoleBinding'), binding('ClusterRoleBinding')], names: bindsTo },
  ],
]);

export function findReferrers(context: RuleContext): Risk[] {
  const { effects, surroundings, timeline } = context;
  return effects.flatMap(({ action, before, hook }) => {
    const rule =
      before && action === 'delete' && !hook && !timeline.atTheEnd(before) && REFERRERS.get(groupKind(before));
    if (!before || !rule || isRecordOf(before, surroundings.release)) return [];
    const { namespace } = before.metadata;
    const users = rule.kinds.flatMap(
      (kind) =>
        (namespace
          ? surroundings.list(kind, namespace)
          : listWidely(surroundings, kind, [surroundings.release.namespace])
        ).found,
    );
    const related = users.filter((live) => {
      const user = afterThePlan(live, context);
      return user && rule.names(user, before);
    });
    return related.length > 0 ? riskOf(STILL_NAMED, before, { related }) : [];
  });
}
