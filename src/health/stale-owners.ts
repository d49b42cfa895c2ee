// Finds fields that have the chart's value and another field manager, so that a later server-side apply conflicts.
import type { Shape } from '../compare/shape.ts';
import { once, unique } from '../core/collections.ts';
import type { FieldPath, PathSet } from '../manifest/field-path.ts';
import { belongsTo } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { groupKind, nameOf } from '../manifest/object.ts';
import { conditionalFieldsOf, whyUnseen } from '../release/conditional-fields.ts';
import { handOverStep, staleOwnersFor } from '../run/hand-over.ts';
import type { HandOverStep } from '../run/steps.ts';
import type { ComingWrite } from './blocked-writes.ts';
import { upgradeOf } from './effects.ts';
import type { HealthFinding, Inspected, ReleaseScope, Repair } from './model.ts';
import type { NextObject, NextRender } from './next-render.ts';

export class StaleOwners {
  private readonly scope: ReleaseScope;
  private readonly inspected: Inspected;
  private readonly next: NextRender;
  private readonly fields: (paths: FieldPath[]) => string;

  constructor(scope: ReleaseScope, inspected: Inspected, next: NextRender, fields: (paths: FieldPath[]) => string) {
    this.scope = scope;
    this.inspected = inspected;
    this.next = next;
    this.fields = fields;
  }

  /** The finding that `--fix` repairs comes first, if there is one. */
  findings(
    { object, recorded = object, resource, live }: ComingWrite & NextObject & { live: KubeObject },
    shape: Shape,
    immutable: PathSet,
  ): HealthFinding[] {
    const { release: stored, current } = this.inspected;
    const whole = { ...handOverStep(resource, recorded, current), isBeforeSwitch: true, shape };
    // Only the conflict keeps the next upgrade from replacing a random password.
    const lasting = once(() => {
      const owners = staleOwnersFor(live, { ...whole, recorded: object, mayBeDropped: undefined });
      return new Set(owners.flatMap(({ trails }) => trails.map(String)));
    });
    const mayChange = (trail: readonly string[]) =>
      recorded === object
        ? groupKind(object) === 'Secret' && trail[0] === 'f:data' && this.next.isInDoubt(object)
        : !lasting().has(String(trail));
    const step = {
      ...whole,
      mayBeDropped: (trail: readonly string[]) => whole.mayBeDropped?.(trail) || mayChange(trail),
    };
    const owners = belongsTo(live, stored) ? staleOwnersFor(live, step) : [];
    const left = belongsTo(live, stored) ? this.leftWithOwners(live, step) : [];
    if (owners.every(({ paths }) => paths.every((path) => immutable.overlaps(path)))) return left;
    const managers = unique(owners.map(({ entry }) => entry.manager)).join(' and ');
    const fields = this.fields(owners.flatMap(({ paths }) => paths));
    const description = `hand back to Helm what ${managers} owns of ${nameOf(live)}: ${fields}`;
    const repair: Repair = { step: { ...step, description }, of: { stored, current } };
    const finding: HealthFinding = {
      id: 'release-stale-owner',
      severity: 'warning',
      object: nameOf(live),
      message: `${managers} still owns ${fields}. The value is the chart's, so nothing has drifted, but the next upgrade that changes it conflicts`,
      remedy: `Run health --fix${this.scope.serverSide ? ' --server-side' : ''} -n ${stored.namespace}, which hands it back to Helm; no value changes and no pod restarts`,
      repair,
    };
    return [finding, ...left];
  }

  private leftWithOwners(live: KubeObject, step: HandOverStep): HealthFinding[] {
    const mayMove = (trail: readonly string[]) => !step.mayBeDropped?.(trail);
    const owners = staleOwnersFor(live, { ...step, mayBeDropped: mayMove });
    if (owners.length === 0) return [];
    const managers = unique(owners.map(({ entry }) => entry.manager)).join(' and ');
    const conditional = conditionalFieldsOf(this.inspected.current, step.recorded);
    const unseen = whyUnseen(this.inspected.current, step.recorded);
    const doubt = unseen ?? conditional?.cause;
    const why = doubt
      ? `${doubt}, so the next render may lack it, and Helm as its only owner would erase it`
      : 'may render another value each time, so the next upgrade may conflict over it, and Helm as its only owner would replace it';
    const preview = `diff ${upgradeOf(this.inspected, this.scope)} before you upgrade, and health again afterwards`;
    const finding: HealthFinding = {
      id: 'release-stale-owner',
      severity: 'info',
      object: nameOf(live),
      message: `${managers} keeps ${this.fields(owners.flatMap(({ paths }) => paths))}, even under --fix: the template ${why}`,
      remedy: unseen
        ? `Upgrade with install ${upgradeOf(this.inspected, this.scope)}, which sees the next render and hands back to Helm what that holds`
        : conditional
          ? `Run ${preview}`
          : `Put the live value into the values, or make the chart look it up. Run ${preview}`,
    };
    return [finding];
  }
}
