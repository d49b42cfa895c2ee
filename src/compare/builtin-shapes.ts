// The generated table lists a struct's fields as `name:type`. It spells a type as Go does: `*` for a pointer, `{}` for
// a map, and `[]` for a list, with its merge keys or `=` (a set) between the brackets.
import { cached } from '../core/collections.ts';
import { groupOf, type KindRef } from '../manifest/object.ts';
import { BETA_DEFAULTS, BETA_KINDS, BETA_TYPES } from './beta-apis.ts';
import { DEFAULTS } from './defaults.ts';
import generated from './kubernetes-types.generated.json' with { type: 'json' };
import { SERVER_REWRITES } from './server-rewrites.ts';
import { ANY, type JsonType, type Shape } from './shape.ts';

const kinds: Record<string, string> = { ...generated.kinds, ...BETA_KINDS };
const types: Record<string, string> = { ...generated.types, ...BETA_TYPES };

const ORDERED_KEYED_LISTS: Record<string, Shape['order']> = {
  initContainers: 'counts',
  variables: 'counts',
  env: 'unless-referenced',
  'MutatingWebhookConfiguration.webhooks': 'counts',
};
// Kubernetes replaces these lists whole, yet gives their order no meaning.
const UNORDERED_LISTS = new Set(
  `metrics tolerations subjects verbs apiGroups resources resourceNames nonResourceURLs accessModes add drop values
  matchExpressions policyTypes loadBalancerSourceRanges operations Role.rules ClusterRole.rules`.split(/\s+/),
);

// How writes merge, where the types' keys do not tell. test/cluster/prediction.test.ts holds these to the server's schema.
const ATOMIC = new Set(
  `ConfigMapKeySelector autoscaling/v1.CrossVersionObjectReference EndpointAddress EndpointPort FileKeySelector LabelSelector
  LocalObjectReference MatchResources NamedRuleWithOperations NodeSelector NodeSelectorTerm ObjectFieldSelector
  ObjectReference OwnerReference ParamKind ParamRef ResourceFieldSelector RoleRef ScopeSelector SecretKeySelector
  SecretReference ServiceBackendPort rbac/v1.Subject TopologySelectorTerm TypedLocalObjectReference Variable
  PodSpec.nodeSelector ReplicationControllerSpec.selector ServiceSpec.selector Scheduling.nodeSelector`.split(/\s+/),
);
const RETAINS_KEYS = new Set(['DeploymentStrategy', 'Volume', 'PodResourceClaim']);
const REPLACED = new Set(['PodDisruptionBudgetSpec.selector', 'ResourceRequirements.claims']);
const MERGED_SETS = new Set(['finalizers', 'podCIDRs']);

const SCALARS: Record<string, Shape> = {
  string: { types: ['string'] },
  int: { types: ['integer'] },
  bool: { types: ['boolean'] },
  'int-or-string': { types: ['integer', 'string'] },
  quantity: { types: ['number', 'string'], format: 'quantity' },
  bytes: { types: ['string'], format: 'bytes' },
  time: { types: ['string'], format: 'time' },
  float: { types: ['number'], format: 'float' },
};
const MAP: JsonType[] = ['object'];

const structs = new Map<string, Shape>();

function structShape(id: string): Shape {
  return cached(structs, id, () => {
    const typeName = id.slice(id.lastIndexOf('.') + 1);
    const declared = new Map(types[id]?.split(' ').map((field) => field.split(':') as [string, string]));
    const defaults = DEFAULTS[typeName] ?? {};
    const fields = new Map<string, Shape>();
    return {
      // In places, a CRD's schema may be a boolean or a list of schemas.
      types: typeName === 'JSONSchemaProps' ? undefined : MAP,
      goType: typeName,
      closed: true,
      atomic: ATOMIC.has(typeName) || ATOMIC.has(id),
      patch: RETAINS_KEYS.has(typeName) ? 'retain-keys' : undefined,
      normalize: SERVER_REWRITES[typeName],
      field(name) {
        const type = declared.get(name);
        return type === undefined ? undefined : cached(fields, name, () => fieldShape(type, typeName, name));
      },
      defaultOf(name, context) {
        const inBeta = BETA_DEFAULTS[context.root.apiVersion]?.[typeName];
        const rules = inBeta && Object.hasOwn(inBeta, name) ? inBeta : defaults;
        const rule = Object.hasOwn(rules, name) ? rules[name] : undefined;
        return typeof rule === 'function' ? rule(context) : rule;
      },
    };
  });
}

function fieldShape(type: string, owner: string, field: string): Shape {
  const [shape, qualified] = [parseType(type, owner, field), `${owner}.${field}`];
  if (ATOMIC.has(qualified)) return { ...shape, atomic: true };
  if (qualified === 'PersistentVolumeSpec.claimRef') return { ...shape, atomic: false };
  return REPLACED.has(qualified) || (shape.order === 'set' && !MERGED_SETS.has(field))
    ? { ...shape, patch: 'replace' }
    : shape;
}

function parseType(type: string, owner: string, field: string): Shape {
  if (type.startsWith('*')) return { ...parseType(type.slice(1), owner, field), dropsZero: false };
  if (type === '{}quantity')
    return { types: MAP, dropsZero: true, element: { ...SCALARS.quantity, format: 'resource', dropsZero: true } };
  if (type.startsWith('{}')) return { types: MAP, dropsZero: true, element: parseType(type.slice(2), owner, field) };
  if (type.startsWith('[')) {
    const close = type.indexOf(']');
    const element = parseType(type.slice(close + 1), owner, field);
    return { types: ['array'], dropsZero: true, element, ...listOrder(type.slice(1, close), owner, field) };
  }
  if (type === 'any') return ANY;
  return { ...(SCALARS[type] ?? structShape(type)), dropsZero: true };
}

function listOrder(keys: string, owner: string, field: string): Shape {
  if (keys === '=') return { order: 'set' };
  const qualified = `${owner}.${field}`;
  if (!keys) return { order: UNORDERED_LISTS.has(field) || UNORDERED_LISTS.has(qualified) ? 'irrelevant' : 'counts' };
  return { keys: keys.split(','), order: ORDERED_KEYED_LISTS[field] ?? ORDERED_KEYED_LISTS[qualified] ?? 'irrelevant' };
}

/** A beta version borrows the table of its stable one. */
function lookUp(ref: KindRef): string[] | undefined {
  const stable = `${groupOf(ref)}/${/\/(v\d+)/.exec(ref.apiVersion)?.[1]}`;
  return (kinds[`${ref.apiVersion} ${ref.kind}`] ?? kinds[`${stable} ${ref.kind}`])?.split(' ');
}

export function builtinShape(ref: KindRef): Shape | undefined {
  const [id] = lookUp(ref) ?? [];
  return id === undefined ? undefined : structShape(id);
}

export function builtinScope(ref: KindRef): 'Cluster' | 'Namespaced' | undefined {
  return lookUp(ref)?.[1] as 'Cluster' | 'Namespaced' | undefined;
}

export const objectMetaShape = (): Shape => ({ ...structShape('meta/v1.ObjectMeta'), dropsZero: true });

/** For a kind whose schema is not at hand, only the metadata is known. */
export function shapeOf(ref: KindRef): Shape {
  return builtinShape(ref) ?? { field: (name) => (name === 'metadata' ? objectMetaShape() : undefined) };
}
