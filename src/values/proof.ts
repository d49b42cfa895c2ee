// Proves values by a render of the real chart: which edits it keeps, and what else it changes.
import type { ObjectDiff } from '../compare/policy.ts';
import { isUserError, orUserError, type UserError } from '../core/errors.ts';
import type { JsonObject } from '../core/json.ts';
import { type Assignment, assigned, isAtOrBelow } from './assignments.ts';
import { collateralOf, type Damage, stillNeeded } from './collateral.ts';
import { type Edit, type EditedObject, type Shortfall, shortfallOf } from './edits.ts';
import { type LiveObjects, sideEffects } from './effects.ts';
import { rendersAlike } from './nulls.ts';
import type { ReleaseChart } from './release-chart.ts';
import type { Render } from './renders.ts';
import { gainedRepeats } from './repeats.ts';

/** docs/values.md states this limit. */
export const MOST_HELM_RUNS = 120;

/** Values that belong together, and the edits that they brought the render closer to. */
export interface SearchStep {
  template: string;
  assignments: Assignment[];
  edits: Edit[];
}

/** Some steps, proved by their render. */
export interface Proof {
  steps: SearchStep[];
  render: Render;
  shortfalls: Shortfall[];
  /** The edits that the render does not keep. */
  open: Set<Edit>;
  effects: ObjectDiff[];
  /** The live fields and objects that the values would harm. Empty in every proof that the search gives. */
  damage: Damage[];
}

export interface ProofSubject {
  chart: ReleaseChart;
  edited: EditedObject[];
  cluster: LiveObjects;
}

export class Prover {
  /** The state before any value is added. */
  readonly start: Proof;
  /** How often Helm has run, for proofs and for probes. */
  runs = 0;
  private readonly subject: ProofSubject;

  constructor(subject: ProofSubject) {
    this.subject = subject;
    this.start = this.judge([], subject.chart.baseline);
  }

  /** Renders the real chart. Gives Helm's error where it refuses the values. */
  async prove(steps: SearchStep[]): Promise<Proof | UserError> {
    if (steps.length === 0) return this.start;
    this.runs++;
    const render = await orUserError(this.subject.chart.render(this.valuesAfter(steps)));
    return isUserError(render) ? render : this.judge(steps, render);
  }

  private judge(steps: SearchStep[], render: Render): Proof {
    const { chart, edited, cluster } = this.subject;
    const shortfalls = edited.map((one) => shortfallOf(one, render));
    const effects = sideEffects(chart.baseline, render, cluster, chart.random);
    const open = new Set(shortfalls.flatMap(({ open }) => open));
    const needed = steps.length > 0 ? stillNeeded(render, edited) : [];
    return {
      steps,
      render,
      shortfalls,
      open,
      effects,
      damage: [...collateralOf(effects, edited).damage, ...needed, ...gainedRepeats(chart.baseline, render)],
    };
  }

  valuesAfter(steps: SearchStep[]): JsonObject {
    return assigned(this.subject.chart.values, assignmentsOf(steps));
  }

  rendersAlike(first: Proof, second: Proof): boolean {
    return rendersAlike(first.render, second.render, this.subject.chart.random);
  }
}

/** The assignments of all steps, without those that a later one overrides. */
export function assignmentsOf(steps: SearchStep[]): Assignment[] {
  const all = steps.flatMap(({ assignments }) => assignments);
  return all.filter(({ path }, at) => !all.slice(at + 1).some((later) => isAtOrBelow(path, later.path)));
}
