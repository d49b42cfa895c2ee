// The reasons for which a difference between a record and a live object is expected.
import { dig, type Json, jsonEqual, objectAt, stringAt } from '../core/json.ts';
import { groupKind, groupOf, type KubeObject } from '../manifest/object.ts';
import type { Change } from './changes.ts';
import { foldStringData } from './normalizers.ts';
import { isPersonsTool, type Owner } from './ownership.ts';
import { formatPattern, type Step } from './path.ts';
import type { Reason } from './result.ts';
import type { Shape } from './shape.ts';

export interface Subject {
  recorded: KubeObject;
  live: KubeObject;
  installers: Set<string>;
  shape: Shape;
}

/** Whether the change is to the field that `kubectl scale` and autoscalers write. */
export function isReplicaCount({ steps }: Change, { scaledField }: Shape): boolean {
  return formatPattern(steps) === (typeof scaledField === 'string' ? scaledField : 'spec.replicas');
}

function mayBeReplicaCount(change: Change, shape: Shape): boolean {
  if (isReplicaCount(change, shape) || /replicas$/i.test(formatPattern(change.steps))) return true;
  return shape.scaledField === true && change.change === 'added' && Number.isInteger(change.to);
}

const RESTARTED_AT = 'spec.template.metadata.annotations["kubectl.kubernetes.io/restartedAt"]';
const CA_BUNDLE = /^(webhooks\[\]\.clientConfig|spec|spec\.conversion\.webhook\.clientConfig)\.caBundle$/;
const PLACEHOLDER = /^(\\n|dummy|todo|tbd|change.?me|replace.?me|.*placeholder.*)?$/i;

/** The reasons that the values alone show. */
export function reasonByValue(
  change: Change,
  { recorded, live, shape }: Subject,
  autoscalers: KubeObject[],
): Reason | undefined {
  const pattern = formatPattern(change.steps);
  if (isReplicaCount(change, shape) && autoscalers.some((autoscaler) => scales(autoscaler, live, change.to)))
    return 'autoscaled';
  const aggregates = groupKind(live) === 'ClusterRole.rbac.authorization.k8s.io' && recorded.aggregationRule;
  if (aggregates && change.steps[0] === 'rules') return 'aggregated';
  if (change.change === 'removed') return undefined;
  if (CA_BUNDLE.test(pattern) && isPlaceholder(change.from)) return 'ca-injected';
  return pattern === RESTARTED_AT ? 'restarted' : undefined;
}

function isPlaceholder(bundle: Json | undefined): boolean {
  return PLACEHOLDER.test(
    Buffer.from(String(bundle ?? ''), 'base64')
      .toString()
      .trim(),
  );
}

function scales(autoscaler: KubeObject, live: KubeObject, replicas: Json | undefined): boolean {
  const target = objectAt(autoscaler, 'spec', 'scaleTargetRef');
  const group = groupOf({ apiVersion: stringAt(target, 'apiVersion') ?? live.apiVersion, kind: live.kind });
  if (target.kind !== live.kind || target.name !== live.metadata.name || group !== groupOf(live)) return false;
  // An autoscaler stands still at zero replicas, so someone else put them there, unless it may go to zero itself.
  const mayReachZero =
    dig(autoscaler, 'spec', 'minReplicas') === 0 ||
    autoscaler.metadata.ownerReferences?.some((owner) => owner.kind === 'ScaledObject') === true;
  return replicas !== 0 || mayReachZero;
}

const METADATA = /^(spec\.(jobTemplate\.spec\.)?template\.)?metadata\.(labels|annotations|finalizers|ownerReferences)/;
const CONTROLLER_FIELDS: Record<string, RegExp> = {
  Service: /^spec\.(loadBalancerIP|loadBalancerClass)$/,
  ServiceAccount: /^(secrets|imagePullSecrets)\[\]/,
  PersistentVolumeClaim: /^spec\.storageClassName$/,
  Endpoints: /^subsets\[\]/,
  'Lease.coordination.k8s.io': /^spec\./,
  'Route.route.openshift.io': /^spec\.host$/,
};

export function areControllers(owners: Owner[], { installers }: Subject): boolean {
  return owners.length > 0 && owners.every(({ manager }) => !isPersonsTool(manager) && !installers.has(manager));
}

export function isControllersAddition(change: Change, owners: Owner[], subject: Subject): boolean {
  if (!areControllers(owners, subject)) return false;
  const { recorded } = subject;
  if (fillsEmptyData(change, recorded)) return true;
  const pattern = formatPattern(change.steps);
  const kind = groupKind(recorded);
  const listed = Object.hasOwn(CONTROLLER_FIELDS, kind) && CONTROLLER_FIELDS[kind]?.test(pattern) === true;
  return change.change === 'added' && (listed || METADATA.test(pattern));
}

function fillsEmptyData({ steps: [section], change, from }: Change, recorded: KubeObject): boolean {
  const kind = groupKind(recorded);
  if ((kind !== 'Secret' && kind !== 'ConfigMap') || (section !== 'data' && section !== 'binaryData')) return false;
  if (change !== 'added') return from === '' && change === 'modified';
  const { data, binaryData } = foldStringData(recorded);
  return Object.values({ ...objectAt(data), ...objectAt(binaryData) }).every((value) => !value);
}

export interface InstallHistory {
  /** When the installer last wrote a record of this release, by the server's clock. */
  recordedAt?: string;
  /** This object in the other stored revisions; absent from one that lacks it. */
  others: { revision: number; object?: KubeObject }[];
  /** Whether every revision since the first is still stored and readable. */
  complete: boolean;
}

const INSTALLER_SLACK_MS = 60_000;

/**
 * Whether only the installer's own write can have brought this value. The server settles ownership before admission,
 * so what a webhook adds has no owner, and what it changes stays the installer's.
 */
export function cameWithInstall(change: Change, owners: Owner[], subject: Subject, history: InstallHistory): boolean {
  if (subject.installers.size === 0 || change.change === 'removed') return false;
  // `kubectl scale` can leave replicas with no owner or the old one, and a withdrawn `stringData` key leaves its data.
  if (mayBeReplicaCount(change, subject.shape)) return false;
  const isSecretData = subject.live.kind === 'Secret' && change.steps[0] === 'data';
  // An older server does not keep the value of a withdrawn key, but empties it.
  if (isSecretData && change.to === '') return false;
  if (owners.length === 0) {
    return change.change === 'added' && !isSecretData && !mayComeFromOtherVersion(change, subject, history);
  }
  return owners.every(
    (owner) =>
      subject.installers.has(owner.manager) &&
      !wroteAfterRecord(owner, history) &&
      !mayHaveAbsorbed(owner, change, subject.recorded, history),
  );
}

/** Where `autoscaling/v1` shows the fields that only `v2` has. */
const CONVERTED_FIELD = 'metadata.annotations["autoscaling.alpha.kubernetes.io/';

// A manager's fields are listed as its own API version spells them, so in another version they may seem unowned.
function mayComeFromOtherVersion(
  { steps }: Change,
  { live, installers }: Subject,
  { others }: InstallHistory,
): boolean {
  const pattern = formatPattern(steps);
  if (pattern.startsWith('metadata.labels')) return false;
  const versionChanged = others.some(({ object }) => object && object.apiVersion !== live.apiVersion);
  if (versionChanged && pattern.startsWith(CONVERTED_FIELD)) return true;
  return (live.metadata.managedFields ?? []).some(
    ({ apiVersion, manager = '', fieldsV1 = {} }) =>
      apiVersion !== live.apiVersion &&
      !installers.has(manager) &&
      Object.keys(fieldsV1).some((key) => key !== 'f:status' && (key !== 'f:metadata' || isPersonsTool(manager))),
  );
}

// Such a write belongs to a revision whose record is gone. Flux alone writes between revisions, to correct drift.
function wroteAfterRecord({ manager, entry }: Owner, { recordedAt }: InstallHistory): boolean {
  return (
    manager !== 'helm-controller' && Date.parse(entry.time ?? '') > Date.parse(recordedAt ?? '') + INSTALLER_SLACK_MS
  );
}

// Helm 3 merges into an atomic map and then owns all of it, keys that were added by hand included.
function mayHaveAbsorbed({ depth }: Owner, { steps }: Change, recorded: KubeObject, history: InstallHistory): boolean {
  if (typeof steps[depth] !== 'string') return false;
  const objects = [recorded, ...history.others.flatMap(({ object }) => object ?? [])];
  const maps = objects.map((object) => objectAt(valueAt(object, steps.slice(0, depth))));
  // Owning a map that was always empty is not owning it whole.
  if (maps.every((map) => Object.keys(map).length === 0)) return false;
  return !history.complete || maps.some((map) => !jsonEqual(map, maps[0]));
}

function valueAt(object: KubeObject, steps: Change['steps']): Json | undefined {
  return steps.reduce<Json | undefined>((value, step) => {
    if (typeof step === 'string') return dig(value, step);
    return Array.isArray(value) ? elementAt(value, step) : undefined;
  }, object);
}

/** A label is a position, or names the list's keys. A written element may leave a key to its default. */
function elementAt(list: Json[], { label, item }: Exclude<Step, string>): Json | undefined {
  const keys = label.match(/(?<=^|,)\w+(?==)/g);
  if (!keys) return list[Number(label)];
  return list.find((written) =>
    keys.every((key) => dig(written, key) == null || jsonEqual(dig(written, key), dig(item, key))),
  );
}
