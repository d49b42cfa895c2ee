// The writes that a proof makes without Helm: applying plain manifests, and removing what it created.
import { isCustom } from '../cluster/absence.ts';
import { groupBy } from '../core/collections.ts';
import { byInstallOrder } from '../manifest/kind-order.ts';
import { isCrd, isNamespace } from '../manifest/kinds.ts';
import type { KubeObject } from '../manifest/object.ts';
import type { DeleteStep, Deletion, Step } from '../run/steps.ts';

const FIELD_MANAGER = 'tillerless-prove';

/**
 * Applies as a GitOps tool does: server-side, with Namespaces and CRDs first. `objects` have their namespaces filled
 * in.
 */
export function applySteps(objects: KubeObject[]): Step[] {
  const rank = (object: KubeObject) => (isNamespace(object) ? 0 : isCrd(object) ? 1 : 2);
  const ordered = objects.map(withoutServerFields).sort((a, b) => rank(a) - rank(b) || byInstallOrder(a, b));
  return [...groupBy(ordered, ({ kind }) => kind).values()].map((group) => ({
    action: 'apply-all',
    objects: group,
    manager: FIELD_MANAGER,
  }));
}

/** An export from another cluster carries fields that this one would refuse. */
function withoutServerFields({ status: _status, ...object }: KubeObject): KubeObject {
  const { uid: _uid, resourceVersion: _version, managedFields: _managers, ...metadata } = object.metadata;
  return { ...object, metadata };
}

const WAVES = ['custom resources', 'webhooks', 'objects', 'definitions', 'namespaces'] as const;

/** Custom resources come first, while their operator can still finalize them, and a webhook before the pods that it calls. */
export function removalSteps(deletions: Deletion[]): DeleteStep[] {
  return WAVES.map((wave) => ({
    action: 'delete',
    deletions: deletions.filter(({ object }) => waveOf(object) === wave),
  }));
}

function waveOf(object: KubeObject): (typeof WAVES)[number] {
  if (isNamespace(object)) return 'namespaces';
  if (isCrd(object)) return 'definitions';
  if (object.kind === 'APIService' || object.kind.endsWith('WebhookConfiguration')) return 'webhooks';
  return isCustom(object) ? 'custom resources' : 'objects';
}
