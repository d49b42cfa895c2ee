// What a pod or a volume demands of a node's labels and name, and whether one node can meet two such demands.
import { groupBy, unique } from '../../core/collections.ts';
import type { Json } from '../../core/json.ts';
import { listAt, objectAt, own, stringAt } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { podSpecOf } from '../../manifest/pod-spec.ts';

/** Stands for the node's name among its labels. No label has a space. */
const NAME = 'node name';

export type Requirement = { key: string; operator: string; values: string[] };

/** A node must meet all the requirements of any one term. */
export type NodeTerms = Requirement[][];

function termsIn(selector: Json | undefined): NodeTerms {
  const requirement = (entry: Json, key = stringAt(entry, 'key') ?? '') => ({
    key,
    operator: stringAt(entry, 'operator') ?? '',
    values: listAt(entry, 'values').map(String),
  });
  const terms = listAt(selector, 'nodeSelectorTerms').map((term) => [
    ...listAt(term, 'matchExpressions').map((entry) => requirement(entry)),
    ...listAt(term, 'matchFields').map((entry) => requirement(entry, NAME)),
  ]);
  return terms.length > 0 ? terms : [[]];
}

export function termsOfPods(workload: KubeObject): NodeTerms {
  const pod = podSpecOf(workload);
  // A Pod's `nodeName` is usually the scheduler's choice, and no demand.
  const nodeName = workload.kind !== 'Pod' && stringAt(pod, 'nodeName');
  const fixed = Object.entries({ ...objectAt(pod, 'nodeSelector'), ...(nodeName && { [NAME]: nodeName }) }).map(
    ([key, value]) => ({ key, operator: 'In', values: [String(value)] }),
  );
  const affinity = objectAt(pod, 'affinity', 'nodeAffinity', 'requiredDuringSchedulingIgnoredDuringExecution');
  return termsIn(affinity).map((term) => [...fixed, ...term]);
}

export const termsOfVolume = ({ spec }: KubeObject) => termsIn(objectAt(spec, 'nodeAffinity', 'required'));

function allows({ operator, values }: Requirement, value: string | undefined): boolean {
  if (operator === 'Exists' || operator === 'DoesNotExist') return (value !== undefined) === (operator === 'Exists');
  if (operator === 'Gt') return Number(value) > Number(values[0]);
  if (operator === 'Lt') return Number(value) < Number(values[0]);
  return values.some((listed) => listed === value) === (operator === 'In');
}

export function meets({ metadata }: KubeObject, terms: NodeTerms): boolean {
  const valueFor = (key: string) => (key === NAME ? metadata.name : stringAt(own(metadata, 'labels'), key));
  return terms.some((term) => term.every((requirement) => allows(requirement, valueFor(requirement.key))));
}

/** Whether no node, present or future, can meet both. */
export function contradict(first: NodeTerms, second: NodeTerms): boolean {
  // Any value behaves as no label, an unlisted value, a listed one, or a number next to a listed one.
  const canHold = (alike: Requirement[]) => {
    const listed = alike.flatMap(({ values }) => values);
    const near = listed.flatMap((value) => [-1, 1].map((step) => String(Number(value) + step)));
    return [undefined, 'any other', ...listed, ...near].some((value) => alike.every((one) => allows(one, value)));
  };
  return !first.some((one) =>
    second.some((other) => [...groupBy([...one, ...other], ({ key }) => key).values()].every(canHold)),
  );
}

/** The nodes to which a workload is pinned: those that it names, or the only one of several that has its labels. */
export function pinOf(workload: KubeObject, nodes: KubeObject[]): string[] {
  const terms = termsOfPods(workload);
  const namesNode = ({ key, operator }: Requirement) =>
    operator === 'In' && (key === NAME || key.endsWith('/hostname'));
  const named = terms.map((term) => term.find(namesNode)?.values);
  const present = nodes.filter((node) => meets(node, terms)).map(({ metadata }) => metadata.name);
  if (!named.every(Boolean)) return present.length === 1 && nodes.length > 1 ? present : [];
  return unique(present.length > 0 ? present : named.flatMap((names) => names ?? [])).toSorted();
}
