// The reasons for which a difference between a record and a live object is expected.
import { dig, type Json, jsonEqual, objectAt, stringAt } from '../core/json.ts';
import { valueAt } from '../manifest/field-path.ts';
import { groupKind, groupOf, type KubeObject } from '../manifest/object.ts';
import type { PathPattern } from '../manifest/path-pattern.ts';
import { pathPattern } from '../manifest/path-pattern.ts';
import type { Change } from './changes.ts';
import { type FieldManager, isPersonsTool } from './managed-fields.ts';
import type { Reason } from './result.ts';
import { foldStringData } from './server-rewrites.ts';
import type { Shape } from './shape.ts';

export interface DriftedObject {
  recorded: KubeObject;
  live: KubeObject;
  installers: Set<string>;
  shape: Shape;
}

/** Whether the change is to the field that `kubectl scale` and autoscalers write. */
export function isReplicaCount({ path }: Change, { scaledField }: Shape): boolean {
  return jsonEqual(path as Json, (typeof scaledField === 'string' ? scaledField : 'spec.replicas').split('.'));
}

function mayBeReplicaCount(change: Change, shape: Shape): boolean {
  if (isReplicaCount(change, shape) || /replicas$/i.test(String(change.path.at(-1)))) return true;
  return shape.scaledField === true && change.change === 'added' && Number.isInteger(change.to);
}

const RESTARTED_AT = pathPattern('spec.template.metadata.annotations["kubectl.kubernetes.io/restartedAt"]');
const CA_BUNDLE = pathPattern(
  'webhooks[].clientConfig.caBundle',
  'spec.caBundle',
  'spec.conversion.webhook.clientConfig.caBundle',
);
const PLACEHOLDER = /^(\\n|dummy|todo|tbd|change.?me|replace.?me|.*placeholder.*)?$/i;

/** The reasons that the values alone show. */
export function reasonByValue(
  change: Change,
  { recorded, live, shape }: DriftedObject,
  autoscalers: KubeObject[],
): Reason | undefined {
  if (isReplicaCount(change, shape) && autoscalers.some((autoscaler) => scales(autoscaler, live, change.to)))
    return 'autoscaled';
  const aggregates = groupKind(live) === 'ClusterRole.rbac.authorization.k8s.io' && recorded.aggregationRule;
  if (aggregates && change.path[0] === 'rules') return 'aggregated';
  if (change.change === 'removed') return undefined;
  if (CA_BUNDLE(change.path) && isPlaceholder(change.from)) return 'ca-injected';
  return RESTARTED_AT(change.path) ? 'restarted' : undefined;
}

export function isPlaceholder(bundle: Json | undefined): boolean {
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

const METADATA = pathPattern(
  ...['', 'spec.template.', 'spec.jobTemplate.spec.template.'].map(
    (holder) => `${holder}metadata.labels|annotations|finalizers|ownerReferences`,
  ),
);
const CONTROLLER_FIELDS: Record<string, PathPattern> = {
  Service: pathPattern('spec.loadBalancerIP|loadBalancerClass'),
  ServiceAccount: pathPattern('secrets|imagePullSecrets[]'),
  PersistentVolumeClaim: pathPattern('spec.storageClassName'),
  Endpoints: pathPattern('subsets[]'),
  'Lease.coordination.k8s.io': pathPattern('spec.*'),
  'Route.route.openshift.io': pathPattern('spec.host'),
};

export function areControllers(owners: FieldManager[], installers: Set<string>): boolean {
  return owners.length > 0 && owners.every(({ manager }) => !isPersonsTool(manager) && !installers.has(manager));
}

export function isControllersAddition(change: Change, owners: FieldManager[], subject: DriftedObject): boolean {
  if (!areControllers(owners, subject.installers)) return false;
  const { recorded } = subject;
  if (fillsEmptyData(change, recorded)) return true;

  const kind = groupKind(recorded);
  const listed = Object.hasOwn(CONTROLLER_FIELDS, kind) && CONTROLLER_FIELDS[kind]?.(change.path) === true;
  return change.change === 'added' && (listed || METADATA(change.path));
}

function fillsEmptyData({ path: [section], change, from }: Change, recorded: KubeObject): boolean {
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
export function cameWithInstall(
  change: Change,
  owners: FieldManager[],
  subject: DriftedObject,
  history: InstallHistory,
): boolean {
  if (subject.installers.size === 0 || change.change === 'removed') return false;
  // `kubectl scale` can leave replicas with no owner or the old one, and a withdrawn `stringData` key leaves its data.
  if (mayBeReplicaCount(change, subject.shape)) return false;
  const isSecretData = subject.live.kind === 'Secret' && change.path[0] === 'data';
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
const CONVERTED_FIELD = pathPattern('metadata.annotations["autoscaling.alpha.kubernetes.io/*"]');

// A manager's fields are listed as its own API version spells them, so in another version they may seem unowned.
function mayComeFromOtherVersion(
  { path }: Change,
  { live, installers }: DriftedObject,
  { others }: InstallHistory,
): boolean {
  if (path[0] === 'metadata' && path[1] === 'labels') return false;
  const versionChanged = others.some(({ object }) => object && object.apiVersion !== live.apiVersion);
  if (versionChanged && CONVERTED_FIELD(path)) return true;
  return (live.metadata.managedFields ?? []).some(
    ({ apiVersion, manager = '', fieldsV1 = {} }) =>
      apiVersion !== live.apiVersion &&
      !installers.has(manager) &&
      Object.keys(fieldsV1).some((key) => key !== 'f:status' && (key !== 'f:metadata' || isPersonsTool(manager))),
  );
}

// Such a write belongs to a revision whose record is gone. Flux alone writes between revisions, to correct drift.
function wroteAfterRecord({ manager, entry }: FieldManager, { recordedAt }: InstallHistory): boolean {
  return (
    manager !== 'helm-controller' && Date.parse(entry.time ?? '') > Date.parse(recordedAt ?? '') + INSTALLER_SLACK_MS
  );
}

// Helm 3 merges into an atomic map and then owns all of it, keys that were added by hand included.
function mayHaveAbsorbed(
  { depth }: FieldManager,
  { path }: Change,
  recorded: KubeObject,
  history: InstallHistory,
): boolean {
  if (typeof path[depth] !== 'string') return false;
  const objects = [recorded, ...history.others.flatMap(({ object }) => object ?? [])];
  const maps = objects.map((object) => objectAt(valueAt(object, path.slice(0, depth))));
  // Owning a map that was always empty is not owning it whole.
  if (maps.every((map) => Object.keys(map).length === 0)) return false;
  return !history.complete || maps.some((map) => !jsonEqual(map, maps[0]));
}
