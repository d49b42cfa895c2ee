// Whether helm-controller will act, and why. It follows internal/reconcile/state.go there, and does no I/O.
import { createHash } from 'node:crypto';
import {
  dig,
  isZero,
  type Json,
  type JsonObject,
  jsonEqual,
  listAt,
  objectAt,
  own,
  stringAt,
} from '../../core/json.ts';
import { conditionOf } from '../../manifest/conditions.ts';
import { annotationOf, type KubeObject } from '../../manifest/object.ts';
import { type ReleaseTarget, targetOf } from '../../release/flux.ts';
import type { Action } from '../model.ts';
import { isSameSpec, specOf } from './objects.ts';

/** The newest record of the release that a HelmRelease has, or will find. */
export interface DeployedRelease extends ReleaseTarget {
  revision: number;
  status: string;
  chart: { name: string; version: string };
  values: JsonObject;
  /** Whether Flux wrote the record. */
  isOwn: boolean;
}

export interface ReleaseFacts {
  /** The HelmRelease as it will be after the merge. */
  helmRelease: KubeObject;
  chart: { name: string; version: string };
  values: JsonObject;
  /** Absent where the cluster has no such HelmRelease yet. */
  today?: {
    helmRelease: KubeObject;
    /** Absent where today's values cannot be merged, as when a ConfigMap is missing. */
    values?: JsonObject;
    /** Whether today's HelmRelease resolves to the same chart. */
    hasSameChart: boolean;
  };
  deployed?: DeployedRelease;
}

export interface Trigger {
  text: string;
  /** Flux would act on this trigger even without the merge. */
  isPending: boolean;
}

export interface Decision {
  action: Action;
  causes: Trigger[];
  /** Why Flux does not act on the causes. */
  blockedBy?: string;
}

export function decide(facts: ReleaseFacts): Decision {
  const { helmRelease, today, deployed } = facts;
  const moves = deployed && today ? reinstallCauses(facts, deployed, today) : [];
  const action = !deployed ? 'install' : moves.length > 0 ? 'reinstall' : 'upgrade';
  const causes = !deployed ? [installCause(facts)] : moves.length > 0 ? moves : upgradeCauses(facts, deployed);
  if (causes.length === 0) return { action: 'none', causes };
  if (specOf(helmRelease).suspend) return { action: 'none', causes, blockedBy: 'the HelmRelease is suspended' };
  if (!today) return { action, causes };
  if (specOf(today.helmRelease).suspend)
    return { action, causes: [{ text: 'the merge resumes it', isPending: false }, ...causes] };
  const isStalled = conditionOf(today.helmRelease, 'Stalled')?.holds;
  if (!isStalled)
    return { action, causes: [...causes, ...otherWayOfDeploying(causes, helmRelease, today.helmRelease)] };
  const revived = causes.map((cause) => ({ ...cause, isPending: false }));
  if (causes.some(({ isPending }) => !isPending)) return { action, causes: revived };
  // Any change to the spec, the chart or the values clears the count of failures.
  const attempted = stringAt(today.helmRelease, 'status', 'lastAttemptedRevision') ?? facts.chart.version;
  const hasSameInputs = attempted === facts.chart.version && jsonEqual(today.values, facts.values);
  const isRetried =
    isRequested('Force', helmRelease, today.helmRelease) || isRequested('Reset', helmRelease, today.helmRelease);
  if (hasSameInputs && !isRetried && isSameSpec(specOf(today.helmRelease), specOf(helmRelease)))
    return { action: 'none', causes, blockedBy: 'it has failed, and Flux has given up' };
  return { action, causes: [{ text: 'the change makes Flux try again', isPending: false }, ...revived] };
}

const HOW_FLUX_DEPLOYS = ['install', 'upgrade', 'rollback', 'uninstall', 'postRenderStrategy'];

/** These fields start no upgrade. But with other ones, a pending upgrade is not the one that would come anyway. */
function otherWayOfDeploying(causes: Trigger[], helmRelease: KubeObject, live: KubeObject): Trigger[] {
  if (!causes.some(({ isPending }) => isPending)) return [];
  return HOW_FLUX_DEPLOYS.filter(
    (field) => !isSameSpec({ [field]: specOf(helmRelease)[field] }, { [field]: specOf(live)[field] }),
  ).map((field) => ({ text: `spec.${field} changes`, isPending: false }));
}

/** Flux honours `forceAt` or `resetAt` once, and only if `requestedAt` holds the same new token. */
function isRequested(request: 'Force' | 'Reset', helmRelease: KubeObject, live: KubeObject): boolean {
  const [token, reconcile] = [request.toLowerCase(), 'requested'].map((name) =>
    annotationOf(helmRelease, `reconcile.fluxcd.io/${name}At`),
  );
  const handled = [request, 'Reconcile'].map((name) => stringAt(live, 'status', `lastHandled${name}At`));
  return Boolean(token) && token === reconcile && !handled.includes(token);
}

function installCause({ today, values, helmRelease }: ReleaseFacts): Trigger {
  if (!today) return { text: 'the HelmRelease is new', isPending: false };
  const isSame =
    today.hasSameChart && jsonEqual(today.values, values) && isSameSpec(specOf(today.helmRelease), specOf(helmRelease));
  return { text: 'it has no release yet', isPending: isSame };
}

const TARGET_PARTS = { name: 'name', namespace: 'namespace', storageNamespace: 'storage namespace' } as const;

function reinstallCauses(
  { helmRelease, chart }: ReleaseFacts,
  deployed: DeployedRelease,
  today: NonNullable<ReleaseFacts['today']>,
): Trigger[] {
  const [wanted, earlier] = [targetOf(helmRelease), targetOf(today.helmRelease)];
  const moved = (Object.keys(TARGET_PARTS) as (keyof ReleaseTarget)[])
    .filter((part) => wanted[part] !== deployed[part])
    .map((part) => ({
      text: `the release's ${TARGET_PARTS[part]} changes from ${deployed[part]} to ${wanted[part]}`,
      isPending: wanted[part] === earlier[part],
    }));
  const isInPlace = stringAt(helmRelease, 'spec', 'upgrade', 'chartNameChangeStrategy') === 'InPlaceUpdate';
  if (chart.name === deployed.chart.name || isInPlace || !deployed.isOwn) return moved;
  const text = `the chart's name changes from ${deployed.chart.name} to ${chart.name}`;
  return [...moved, { text, isPending: today.hasSameChart }];
}

function upgradeCauses({ helmRelease, chart, values, today }: ReleaseFacts, deployed: DeployedRelease): Trigger[] {
  if (!today) return [{ text: 'Flux adopts the release that exists', isPending: false }];
  const [spec, earlier, status] = [
    specOf(helmRelease),
    specOf(today.helmRelease),
    objectAt(today.helmRelease, 'status'),
  ];
  const causes: Trigger[] = [];
  const add = (holds: unknown, text: string, isPending: boolean) => holds && causes.push({ text, isPending });
  const [from, to] = [deployed.chart, chart].map(({ name, version }) =>
    deployed.chart.name === chart.name ? version : `${name}-${version}`,
  );
  add(from !== to, `the chart goes from ${from} to ${to}`, today.hasSameChart);
  // Also under preserveValues: Flux compares the values that it is given with all the values of the record.
  add(!jsonEqual(values, deployed.values), 'the values change', jsonEqual(today.values, values));
  for (const { field, observed, text, asGoWritesIt } of POST_RENDERING) {
    // If Flux has not reconciled the live spec, only the digest in the status says what was last deployed.
    const isBehind =
      own(status, 'history') &&
      (earlier.suspend || status.observedGeneration !== today.helmRelease.metadata.generation);
    const [digest, earlierDigest] = [spec, earlier].map((side) => side[field] && digestOf(asGoWritesIt(side[field])));
    const isSame = (digest ?? '') === (earlierDigest ?? '');
    add(isBehind ? (digest ?? '') !== (status[observed] ?? '') : !isSame, text, isSame);
  }
  add(
    isRequested('Force', helmRelease, today.helmRelease),
    'reconcile.fluxcd.io/forceAt asks for it',
    isRequested('Force', today.helmRelease, today.helmRelease),
  );
  const seen = dig(listAt(status, 'history')[0], 'version') ?? deployed.revision;
  if (deployed.status !== 'deployed') add(true, `revision ${deployed.revision} is ${deployed.status}`, true);
  else add(!deployed.isOwn || seen !== deployed.revision, `revision ${deployed.revision} is not Flux's`, true);
  return causes;
}

/** The fields of a Go struct in their order, without the empty ones. */
function struct(value: Json | undefined, fields: string, inner: Record<string, (item: Json) => Json> = {}): Json {
  const present = fields.split(' ').filter((field) => !isZero(own(value, field)));
  return Object.fromEntries(
    present.map((field) => [field, (inner[field] ?? ((item) => item))(own(value, field) ?? null)]),
  );
}
const each = (convert: (item: Json) => Json) => (list: Json | undefined) => listAt(list).map(convert);
const sorted = (map: Json) => struct(map, Object.keys(objectAt(map)).sort().join(' '));
const TARGET = 'group version kind namespace name annotationSelector labelSelector';

const POST_RENDERING = [
  {
    field: 'postRenderers',
    observed: 'observedPostRenderersDigest',
    text: 'the post-renderers change',
    asGoWritesIt: each((renderer) =>
      struct(renderer, 'kustomize', {
        kustomize: (kustomize) =>
          struct(kustomize, 'patches images', {
            patches: each((patch) => struct(patch, 'patch target', { target: (target) => struct(target, TARGET) })),
            images: each((image) => struct(image, 'name newName newTag digest')),
          }),
      }),
    ),
  },
  {
    field: 'commonMetadata',
    observed: 'observedCommonMetadataDigest',
    text: 'commonMetadata changes',
    asGoWritesIt: (metadata: Json | undefined) =>
      struct(metadata, 'annotations labels', { annotations: sorted, labels: sorted }),
  },
];

function digestOf(value: Json): string {
  const text = JSON.stringify(value).replace(/[<>&]/g, (sign) => `\\u00${sign.charCodeAt(0).toString(16)}`);
  return `sha256:${createHash('sha256').update(`${text}\n`).digest('hex')}`;
}

/** Why Flux will undo drift that it leaves today. */
export function whyDriftIsUndone(live: KubeObject, helmRelease: KubeObject): string | undefined {
  const [before, after] = [live, helmRelease].map((side) => objectAt(side, 'spec', 'driftDetection'));
  if (after?.mode !== 'enabled' || specOf(helmRelease).suspend) return undefined;
  if (before?.mode !== 'enabled') return 'the merge turns on driftDetection';
  if (specOf(live).suspend) return 'the merge resumes it under driftDetection';
  return isSameSpec(before.ignore, after.ignore) ? undefined : 'driftDetection.ignore changes';
}
