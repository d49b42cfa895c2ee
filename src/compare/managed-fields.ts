// Reads `managedFields`: who wrote a field, and what kind of writer that is.
import { unique } from '../core/collections.ts';
import {
  dig,
  isObject,
  isZero,
  type Json,
  type JsonObject,
  jsonEqual,
  objectAt,
  own,
  parseJson,
} from '../core/json.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import { valueAt } from '../manifest/field-path.ts';
import { RELEASE_NAME_ANNOTATION } from '../manifest/marks.ts';
import type { KubeObject, ManagedFieldsEntry } from '../manifest/object.ts';

// Before Kubernetes 1.25, a manager's time was updated only when its set of fields changed.
export const FIRST_MINOR_THAT_TIMES_EVERY_WRITE = 25;

export interface FieldManager {
  entry: ManagedFieldsEntry;
  manager: string;
  /**
   * How many steps of the path the manager owns. Fewer than all means that it owns something around the field, as a
   * whole.
   */
  depth: number;
}

/** The managers of the field at `path`, the latest writer first. */
export function managersOf(live: KubeObject, path: FieldPath): FieldManager[] {
  const spellings = spellingsOf(live, path);
  const owners = (live.metadata.managedFields ?? []).flatMap((entry) => {
    const depth = Math.max(...spellings.map((spelling) => ownedDepth(entry.fieldsV1 ?? {}, spelling)));
    return depth ? [{ entry, manager: entry.manager ?? 'unknown', depth }] : [];
  });
  // A manager whose keys were all taken over still lists their map, so only the deepest claims are real.
  const deepest = Math.max(...owners.map((owner) => owner.depth));
  return owners
    .filter((owner) => owner.depth === deepest)
    .reverse()
    .sort((a, b) => Date.parse(b.entry.time ?? '') - Date.parse(a.entry.time ?? '') || 0);
}

/**
 * The managers that still list a field which is gone. Whoever removes a field takes it off every list, but a webhook
 * drops it after the lists are made. An element of an atomic list counts as listed by whoever has the list.
 */
export function managersStillListing(live: KubeObject, path: FieldPath, removed: Json | undefined): FieldManager[] {
  return (live.metadata.managedFields ?? []).flatMap((entry) => {
    const trail = ownedTrail(entry.fieldsV1 ?? {}, path);
    const depth = trail.length;
    const next = path[depth];
    const hasTheField = depth === path.length && isListed(removed, dig(entry.fieldsV1, ...trail));
    const hasTheList = depth > 0 && typeof next === 'object' && !next.keys && next.index !== undefined;
    return hasTheField || (hasTheList && valueAt(live, path.slice(0, depth)))
      ? [{ entry, manager: entry.manager ?? 'unknown', depth }]
      : [];
  });
}

/**
 * An apply also lists the zeros that the server does not store, such as an empty `value` in `env`. No removal takes
 * those off the list, so they show nothing about the part that held them.
 */
function isListed(value: Json | undefined, fields: Json | undefined): boolean {
  if (!isObject(fields)) return false;
  if ('.' in fields || Object.keys(fields).length === 0) return true;
  return Array.isArray(value)
    ? Object.values(fields).some((element) => isListed(undefined, element))
    : Object.entries(objectAt(value)).some(([name, inner]) => !isZero(inner) && isListed(inner, fields[`f:${name}`]));
}

/** The managers that wrote this part, something in it, or something around it as a whole. */
export function writersWithin(live: KubeObject, part: FieldPath): string[] {
  const entries = (live.metadata.managedFields ?? []).filter(({ fieldsV1 = {} }) => ownedDepth(fieldsV1, part) > 0);
  return unique(entries.map(({ manager = 'unknown' }) => manager));
}

/** A server-side apply owns a field under the name that it sent, though the server stores the value under another. */
function spellingsOf({ kind }: KubeObject, path: FieldPath): FieldPath[] {
  if (kind === 'Secret' && path[0] === 'data') return [path, path.with(0, 'stringData')];
  return path.at(-1) === 'serviceAccountName' ? [path, path.with(-1, 'serviceAccount')] : [path];
}

const ownedDepth = (fields: JsonObject, path: FieldPath) => ownedTrail(fields, path).length;

/** The keys of `fields` that lead to the field, or to what they own around it as a whole. Empty where they own neither. */
export function ownedTrail(fields: JsonObject, path: FieldPath): string[] {
  const trail: string[] = [];
  let node = fields;
  for (const step of path) {
    const key = typeof step === 'string' ? `f:${step}` : elementKey(node, step.item);
    const child = key && own(node, key);
    if (!isObject(child)) return Object.keys(node).length === 0 ? trail : [];
    trail.push(key as string);
    node = child;
  }
  return trail;
}

/** The server names an element by its keys with their defaults, which a recorded element may leave out. */
const defaultKey = (name: string) => (name === 'protocol' ? 'TCP' : '');

function elementKey(list: JsonObject, item: Json): string | undefined {
  return Object.keys(list).find((candidate) => {
    if (!/^[kv]:/.test(candidate)) return false;
    const identity = parseJson(candidate.slice(2));
    if (candidate.startsWith('v') || !isObject(identity)) return jsonEqual(identity, item);
    return Object.entries(identity).every(([name, value]) => jsonEqual(value, own(item, name) ?? defaultKey(name)));
  });
}

// The server names a manager after the start of its User-Agent, so a browser is "Mozilla".
const PERSONS_TOOL = new RegExp(
  `^(${[
    'tillerless-re(vert|store)|kubectl.*|oc|k9s.*|(open|free)?lens.*|headlamp.*|(kubernetes-)?dashboard.*|kubenav|aptakube|octant|mozilla',
    'go-http-client|openapi-generator|swagger-codegen|kubernetes java client|kubernetesclient|fabric8.*|okhttp',
    'python.*|kr8s|pykube.*|lightkube|node|node-fetch|undici|axios|got|ruby|rest-client|java.*|apache-httpclient',
    'curl|wget|httpie|postmanruntime|insomnia',
  ].join('|')})$`,
  'i',
);
const EDITING_TOOL = new RegExp(
  `^(${[
    'argocd(-server)?|rancher.*|agent|portainer.*|ks-apiserver|kubeapps.*|devtron.*|kubevious|kuboard.*|.*console.*',
    'terraform.*|hashicorp.*|(open)?tofu.*|pulumi.*|ansible.*|crossplane-kubernetes.*|cdk8s.*|clouddriver.*|spinnaker.*',
    'kapp|kpt|skaffold|tilt|tanka|kubecfg|flux|istioctl|eksctl|gcloud|az|jenkins.*|octopus.*|harness.*|.*mcp.*',
  ].join('|')})$`,
  'i',
);
const KNOWN_INSTALLER = /^(helm|helm-controller|terraform-provider-helm.*)$/;
const TILLER = 'Go-http-client';
/** The name under which this program writes. */
export const OUR_MANAGER = 'tillerless';

/** The names under which this program writes on a person's behalf. Neither counts as an installer or a controller. */
export const REVERT_MANAGER = 'tillerless-revert';
export const RESTORE_MANAGER = 'tillerless-restore';

/** Helm, or a program that embeds Helm 3 or 4. */
export const isHelmManager = (manager: string) => KNOWN_INSTALLER.test(manager);

export function isKnownInstaller(manager: string): boolean {
  return KNOWN_INSTALLER.test(manager) || manager === OUR_MANAGER || manager === TILLER;
}

/** The names that the server gives to writers it does not know. */
export function isUnnamedManager(manager: string): boolean {
  return /^(unknown|before-first-apply|ancient-changes)$/.test(manager);
}

/** A writer that the server does not know may be a person too. */
export function isInteractiveClient(manager: string): boolean {
  return PERSONS_TOOL.test(manager) || isUnnamedManager(manager);
}

/** A console's server or a deployment tool: it writes what a person asked for, and may also be a release's installer. */
export const isEditingTool = (manager: string) => EDITING_TOOL.test(manager);

export const writesForPeople = (manager: string) => isInteractiveClient(manager) || isEditingTool(manager);

/** The managers of this object that are the release's installer, under any of its names. */
export function installersOf(live: KubeObject, storage: 'helm2' | 'helm3'): Set<string> {
  const markers = managersOf(live, ['metadata', 'annotations', RELEASE_NAME_ANNOTATION])
    .filter((owner) => owner.depth === 3 && !isInteractiveClient(owner.manager))
    .map((owner) => owner.manager);
  const tillerWroteIt = storage === 'helm2' || markers.includes(OUR_MANAGER);
  const managers = (live.metadata.managedFields ?? []).map((entry) => entry.manager ?? '');
  return new Set(
    managers.filter(
      (name) => markers.includes(name) || KNOWN_INSTALLER.test(name) || (tillerWroteIt && name === TILLER),
    ),
  );
}
