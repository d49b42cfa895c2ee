// Fields of a record that the server dropped, because its schema lacks them.
import type { Change } from '../compare/changes.ts';
import type { Finding } from '../compare/findings.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import { shapeFromCrd } from '../compare/schema-shapes.ts';
import type { Shape } from '../compare/shape.ts';
import { indexBy } from '../core/collections.ts';
import { isZero } from '../core/json.ts';
import { kindDefinedBy } from '../manifest/kinds.ts';
import { groupKind } from '../manifest/object.ts';
import type { StoredRevision } from '../release/history.ts';
import { crdsIn } from './chart-crds.ts';

const OUTDATED_CRD = "the server dropped it: its CRD is older than the chart's; install with --upgrade-crds";

export function declares(root: Shape, { path }: Change): boolean {
  let shape: Shape | undefined = root;
  for (const step of path) {
    const next: Shape | undefined = (typeof step === 'string' ? shape.field?.(step) : undefined) ?? shape.element;
    if (!next) return typeof step !== 'string' || !shape.closed;
    shape = next;
  }
  return true;
}

/** An empty field asked for nothing, so nothing is lost with it. `false` and `0` are settings. */
export function asPruned(changes: Change[]): Finding[] {
  return changes
    .filter(({ from }) => from === false || from === 0 || !isZero(from))
    .map((change) => ({ ...change, reason: 'pruned', note: "the server's schema lacks this field" }));
}

const isPruned = ({ reason }: Finding) => reason === 'pruned';

/** A pruned field that the chart's own `crds/` declares is drift: the cluster is not what the release says. */
export function withOutdatedCrds(objects: ObjectDiff[], current: StoredRevision): ObjectDiff[] {
  if (!objects.some(({ findings }) => findings?.some(isPruned))) return objects;
  const crds = indexBy(crdsIn(current), kindDefinedBy);
  return objects.map((diff) => {
    const crd = diff.findings?.some(isPruned) && crds.get(groupKind(diff.ref));
    const shape = crd && shapeFromCrd(crd, diff.ref);
    if (!shape) return diff;
    const findings = diff.findings?.map((finding) =>
      isPruned(finding) && declares(shape, finding)
        ? { ...finding, reason: undefined, needsNewerCrd: true, note: OUTDATED_CRD }
        : finding,
    );
    return { ...diff, findings };
  });
}
