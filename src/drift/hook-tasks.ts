// What a release holds only for its tasks, such as the Job of a hook, and what those tasks delete.

import { groupBy } from '../core/collections.ts';
import { isObject, type Json, listAt, objectAt, own, valuesAlong } from '../core/json.ts';
import { isCrd } from '../manifest/kinds.ts';
import { annotationOf, type KubeObject } from '../manifest/object.ts';
import { containersOf, matchesSelector, podLabelsOf, podSpecOf } from '../manifest/pod-spec.ts';

type Test = (object: KubeObject) => boolean;

export const NAMED_KINDS = ['Secret', 'ConfigMap', 'ServiceAccount', 'PersistentVolumeClaim'];
const FIELD_OF_KIND = NAMED_KINDS.map((kind) => [kind, new RegExp(kind, 'i')] as const);

/** `Secret/db` for a `secretName: db` or a `secretRef: {name: db}`. Custom resources follow the same convention. */
function namesIn(value: Json | undefined, field = '', parent = ''): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => namesIn(item, field, parent));
  if (isObject(value)) return Object.entries(value).flatMap(([key, item]) => namesIn(item, key, field));
  const naming = /^(name|claimName)$/.test(field) ? parent : field;
  return FIELD_OF_KIND.filter(([, pattern]) => pattern.test(naming)).map(([kind]) => `${kind}/${value}`);
}

const namedBy = (objects: KubeObject[]) =>
  new Set(objects.flatMap((object) => (isCrd(object) ? [] : namesIn(object.spec))));

const commandsOf = (task: KubeObject) =>
  containersOf(task).map((container) => [...listAt(container, 'command'), ...listAt(container, 'args')].join(' '));

/** A hook's own text is left out, since the script of a task may name its ConfigMap. */
function settingsIn(object: KubeObject): string[] {
  const variables = containersOf(object).flatMap((container) => valuesAlong(container, 'env.value'));
  const isConfiguration = object.kind === 'ConfigMap' && !annotationOf(object, 'helm.sh/hook');
  return [...commandsOf(object), ...variables, ...(isConfiguration ? Object.values(objectAt(object.data)) : [])].map(
    String,
  );
}

const wordsOf = (text: string): string[] => text.match(/[\w.-]+/g) ?? [];

const selects = (policy: KubeObject, workload: KubeObject) =>
  matchesSelector(objectAt(policy, 'spec', 'podSelector'), podLabelsOf(workload));

/** Tests whether an object is the account, RBAC, configuration or network policy of `tasks`, and of nothing in `running`. */
export function servingOnly(tasks: KubeObject[], running: KubeObject[]): Test {
  if (tasks.length === 0) return () => false;
  const [ofTasks, ofOthers] = [namedBy(tasks), namedBy(running)];
  // A program may also fill or read a Secret or a ConfigMap whose name it is given.
  for (const word of tasks.flatMap(commandsOf).flatMap(wordsOf)) ofTasks.add(`Secret/${word}`).add(`ConfigMap/${word}`);
  for (const word of running.flatMap(settingsIn).flatMap(wordsOf))
    ofOthers.add(`Secret/${word}`).add(`ConfigMap/${word}`);
  const isTheirs = (name: string) => ofTasks.has(name) && !ofOthers.has(name);
  const nameOf = (reference: Json | undefined) => `${own(reference, 'kind')}/${own(reference, 'name')}`;
  const bindings = groupBy(running, ({ roleRef }) => nameOf(roleRef));
  const allOf = <T>(items: T[], test: (item: T) => boolean) => items.length > 0 && items.every(test);

  return function serves(object: KubeObject): boolean {
    const { kind, metadata } = object;
    if (/^(Cluster)?RoleBinding$/.test(kind)) return allOf(listAt(object, 'subjects').map(nameOf), isTheirs);
    if (/^(Cluster)?Role$/.test(kind)) return allOf(bindings.get(`${kind}/${metadata.name}`) ?? [], serves);
    if (/^(PodSecurityPolicy|SecurityContextConstraints)$/.test(kind)) {
      const grantsIt = (role: KubeObject) =>
        role.kind.endsWith('Role') &&
        listAt(role, 'rules').some((rule) => listAt(rule, 'resourceNames').includes(metadata.name));
      return allOf(running.filter(grantsIt), serves);
    }
    if (kind !== 'NetworkPolicy') return isTheirs(`${kind}/${metadata.name}`);
    const isSelected = (workload: KubeObject) => podSpecOf(workload) && selects(object, workload);
    // A policy that selects a pod without labels reaches beyond the release.
    const stranger = { apiVersion: 'v1', kind: 'Pod', metadata: { name: '' } };
    return tasks.some(isSelected) && !running.some(isSelected) && !selects(object, stranger);
  };
}

/** Tests whether a command of `tasks` deletes the object by its kind and name. */
export function cleanedUpBy(tasks: KubeObject[]): Test {
  const deletions = tasks
    .flatMap(commandsOf)
    .flatMap((command): string[] => command.match(/\bdelete [^\n;|&]+/g) ?? [])
    .map((deletion) => wordsOf(deletion.toLowerCase()));
  return ({ kind, metadata }) => {
    const spellings = ['', 's', 'es'].map((ending) => kind.toLowerCase() + ending);
    return deletions.some((words) => words.includes(metadata.name) && spellings.some((word) => words.includes(word)));
  };
}
