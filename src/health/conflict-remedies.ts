// The remedy for a conflict under server-side apply. It depends on who wrote each field.
import type { Observed } from '../cluster/live-objects.ts';
import { shapeOf } from '../compare/builtin-shapes.ts';
import { scaledPathOf } from '../compare/expected.ts';
import type { Finding } from '../compare/findings.ts';
import { isHelmManager, isInteractiveClient, managersOf } from '../compare/managed-fields.ts';
import { respelled } from '../compare/other-versions.ts';
import type { Shape } from '../compare/shape.ts';
import { cached, groupBy, unique } from '../core/collections.ts';
import { someOf } from '../core/text.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import { formatPath, PathSet, valueAt } from '../manifest/field-path.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { groupKind, nameOf } from '../manifest/object.ts';
import { leaveOutOfChart } from '../risk/failures.ts';
import { findImmutable } from '../risk/immutable.ts';

const MOST_NAMED = 10;

/** `keep` says how to keep the edit. It comes first where undoing has a cost. */
export function revertOrKeep({ name, namespace }: ReleaseName, keep: string, costs: string[]): string {
  const revert = `revert ${name} -n ${namespace}`;
  return costs.length > 0
    ? `To keep the edit, ${keep}. Running ${revert} undoes it, at a cost: ${someOf(costs, MOST_NAMED)}`
    : `Run ${revert}, which undoes the edit; or ${keep}`;
}

/** `revert` leaves an expected difference alone, such as the replicas of an autoscaled workload. */
export const isRevertible = ({ reason }: Finding) => reason === undefined;

export class ConflictRemedies {
  private readonly release: ReleaseName;
  private readonly observed: Observed[];
  private readonly nameFields: (paths: FieldPath[]) => string;
  private readonly ownedByHelmAlone = new Map<string, KubeObject[]>();

  constructor(release: ReleaseName, observed: Observed[], nameFields: (paths: FieldPath[]) => string) {
    this.release = release;
    this.observed = observed;
    this.nameFields = nameFields;
  }

  /** `refused` is the drift that `revert` would refuse to undo, and `costs` are those of undoing the rest. */
  remedyFor(
    paths: FieldPath[],
    live: KubeObject,
    drift: Finding[],
    shape: Shape = shapeOf(live),
    refused: Finding[] = [],
    costs: string[] = [],
  ): string {
    const irreversible = new PathSet(refused);
    const [drifted, revertible] = [new PathSet(drift), new PathSet(drift.filter(isRevertible))];
    const autoscaled = new PathSet(drift.filter(({ reason }) => reason === 'autoscaled'));
    const managedFields = live.metadata.managedFields?.map((entry) => respelled(entry, live));
    const owned = { ...live, metadata: { ...live.metadata, managedFields } };
    const remedyOf = (path: FieldPath) => {
      const controllers = unique(managersOf(owned, path).map(({ manager }) => manager)).filter(
        (manager) => !isInteractiveClient(manager) && !isHelmManager(manager),
      );
      if (drifted.overlaps(path) && findImmutable([{ path, change: 'removed' }], live).length > 0)
        return 'The field is immutable, so force cannot write it. Put the live value into the chart';
      const leaveOut = () => this.leaveOut(path, live, shape);
      if (autoscaled.overlaps(path)) return `Since it has an autoscaler, ${leaveOut()}`;
      if (controllers.length > 0) return `If that is the job of ${controllers.join(' and ')}, ${leaveOut()}`;
      if (irreversible.overlaps(path))
        return 'Put the live value into the chart or its values, and upgrade with install, which hands the field back to Helm. Undoing the edit is not safe';
      if (revertible.overlaps(path))
        return revertOrKeep(
          this.release,
          'put the live value into the chart, and upgrade with install, which hands the field back to Helm',
          costs,
        );
      return drifted.overlaps(path)
        ? `If the live value is to stay, ${leaveOut()}`
        : "Upgrade once with --force-conflicts. The value is the chart's in another spelling, so nothing is lost there, but the flag overwrites the release's other conflicts too: mend those first";
    };
    const groups = [...groupBy(paths, remedyOf)];
    return groups
      .map(([remedy, fields]) => (groups.length > 1 ? `For ${this.nameFields(fields)}: ${remedy}` : remedy))
      .join('. ');
  }

  private leaveOut(path: FieldPath, live: KubeObject, shape: Shape): string {
    const isReplicas = formatPath(path) === formatPath(scaledPathOf(shape));
    const siblings = this.siblingsOf(path, live, isReplicas);
    const names = someOf(
      siblings.map((sibling) => nameOf(sibling, this.release.namespace)),
      MOST_NAMED,
    );
    const [first] = siblings;
    const warning =
      first &&
      (isReplicas
        ? `Helm alone owns that field of ${names}, which would drop to 1 replica without it. Keep it in the chart there, or first give each a second owner, as in: ${coOwningCommand(first, path)}`
        : `Keep it in the chart for ${names}, where Helm alone owns it and the value would be erased`);
    return [
      `${leaveOutOfChart([path], this.nameFields)} in the same upgrade that has --server-side=true`,
      warning,
      `${nameOf(live, this.release.namespace)} keeps its live value, though a new install starts without it`,
      `A client-side upgrade would ${isReplicas ? 'scale it to 1' : 'erase the value'}`,
      'Else put the live value into the chart, or upgrade with --force-conflicts, which overwrites it until it is written again and the conflict is back. That flag overwrites every other conflict of the release too',
    ]
      .filter(Boolean)
      .join('. ');
  }

  /** The objects that lose their value if the same edit of a template, or of the values, reaches them too. */
  private siblingsOf(path: FieldPath, conflicting: KubeObject, isReplicas: boolean): KubeObject[] {
    const kind = isReplicas ? '' : groupKind(conflicting);
    return cached(this.ownedByHelmAlone, `${kind} ${formatPath(path)}`, () =>
      this.observed.flatMap(({ object, live }) => {
        if (!live || valueAt(object, path) == null) return [];
        const hasValueToLose = isReplicas ? valueAt(live, path) !== 1 : groupKind(live) === kind;
        return hasValueToLose && managersOf(live, path).every(({ manager }) => isHelmManager(manager)) ? [live] : [];
      }),
    );
  }
}

/** An apply of the live value changes nothing, and the server prunes no field that has another owner. */
function coOwningCommand(live: KubeObject, path: FieldPath): string {
  const { apiVersion, kind, metadata } = live;
  const field = path.reduceRight<unknown>((value, step) => ({ [String(step)]: value }), valueAt(live, path));
  const object = { apiVersion, kind, metadata: { name: metadata.name, namespace: metadata.namespace } };
  return `echo '${JSON.stringify(Object.assign(object, field))}' | kubectl apply -f - --server-side --field-manager=keep-replicas`;
}
