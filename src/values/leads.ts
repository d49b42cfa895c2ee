// The search within one template. A probe changes one value to see where it lands in the output. A lead is a set of
// values that brings the output closer to the live edits.
import { indexBy } from '../core/collections.ts';
import { ifPossible } from '../core/errors.ts';
import { stringifyJson } from '../core/json.ts';
import type { RandomValues } from '../helm/random-values.ts';
import { identityOf, type KubeObject } from '../manifest/object.ts';
import type { Assignment } from './assignments.ts';
import { collateralOf, type Damage, isOnlyRenamed } from './collateral.ts';
import {
  type Edit,
  type EditedObject,
  editsServed,
  plainSides,
  type Shortfall,
  searchable,
  shortfallOf,
  withGapsClosed,
} from './edits.ts';
import { countOfEffects, type LiveObjects, sideEffects } from './effects.ts';
import { decoded } from './embedded.ts';
import { bindingsOf } from './markers.ts';
import type { ValueProbe } from './probes.ts';
import type { Render } from './renders.ts';
import { gainedRepeats } from './repeats.ts';

/** Values that bring a template's output closer to the edits. */
export interface Lead {
  assignments: Assignment[];
  edits: Edit[];
  /** How far this template's output still is from the edits. */
  distance: number;
  effects: number;
  followers: number;
  /** Whether the lead keeps at least one edit in full. */
  keepsAnEdit: boolean;
}

export interface Workbench {
  /** The objects of this template that were edited. */
  edited: EditedObject[];
  cluster: LiveObjects;
  random: RandomValues;
  /** What the template prints with each set of assignments. A set that fails is left out. */
  print(sets: Assignment[][]): Promise<Map<Assignment[], string>>;
  parse(output: string): Render;
  /** Records values that would keep the edits `kept`, but are rejected for their `damage`. */
  reject(assignments: Assignment[], kept: Edit[], damage: Damage[]): void;
}

const FIRST_BATCH = 16;
const LARGEST_BATCH = 128;
const MOST_GUESSES = 96;
const UNCHANGED: Assignment[] = [];

/** The template's output with the present values, and what it lacks. */
interface Control {
  output: string;
  render: Render;
  shortfalls: Shortfall[];
  distance: number;
  goals: Map<string, KubeObject>;
}

/**
 * Takes probes off `waiting` in growing batches, until there are leads. The first batch is enough only for a lead that
 * keeps every edit and changes nothing else, since the second may hold a better one.
 */
export async function findLeads(bench: Workbench, waiting: ValueProbe[]): Promise<Lead[]> {
  const leads: Lead[] = [];
  for (let size = FIRST_BATCH; waiting.length > 0; size = Math.min(3 * size, LARGEST_BATCH)) {
    const batch = new Map(waiting.splice(0, size).map((probe) => [[{ path: probe.path, value: probe.value }], probe]));
    const outputs = await bench.print([UNCHANGED, ...batch.keys()]);
    const control = controlOf(bench, outputs);
    if (!control) return leads;
    const guesses: Assignment[][] = [];
    for (const [set, { solve }] of batch) {
      const render = changedRender(bench, control, outputs.get(set));
      if (render && !solve) leads.push(...asLead(bench, control, set, render));
      if (render && solve) {
        const bindings = [...control.goals].flatMap(([identity, goal]) => {
          const marked = render.get(identity)?.object;
          return bindingsOf(marked && decoded(marked), goal);
        });
        if (bindings.length > 0) guesses.push(...solve(bindings).filter(({ length }) => length > 0));
      }
    }
    leads.push(...(await tryGuesses(bench, [...indexBy(guesses, stringifyJson).values()].slice(0, MOST_GUESSES))));
    if (leads.some(({ distance, effects }) => size > FIRST_BATCH || distance + effects === 0)) break;
  }
  return leads;
}

/** Renders each guess, and returns as leads those that come closer to the edits. */
export async function tryGuesses(bench: Workbench, guesses: Assignment[][]): Promise<Lead[]> {
  if (guesses.length === 0) return [];
  const outputs = await bench.print([UNCHANGED, ...guesses]);
  const control = controlOf(bench, outputs);
  return guesses.flatMap((set) => {
    const render = control && changedRender(bench, control, outputs.get(set));
    return control && render ? asLead(bench, control, set, render) : [];
  });
}

/** Drops from a lead the values that bring the output no closer. */
export async function withoutNeedlessValues(bench: Workbench, lead: Lead): Promise<Lead> {
  const { assignments, distance, effects } = lead;
  if (assignments.length < 2 || distance + effects === 0) return lead;
  const omitting = new Map(assignments.map((one) => [assignments.filter((other) => other !== one), one]));
  const asClose = (others: Lead[]) => others.filter((other) => other.distance <= distance);
  const idle = asClose(await tryGuesses(bench, [...omitting.keys()])).map((other) => omitting.get(other.assignments));
  if (idle.length === 0) return lead;
  return asClose(await tryGuesses(bench, [assignments.filter((one) => !idle.includes(one))]))[0] ?? lead;
}

function controlOf(bench: Workbench, outputs: Map<Assignment[], string>): Control | undefined {
  const output = outputs.get(UNCHANGED);
  if (output === undefined) return undefined;
  const render = bench.parse(output);
  const goals = new Map<string, KubeObject>();
  const shortfalls = bench.edited.map((edited) => {
    const object = render.get(edited.identity ?? '')?.object;
    const shortfall = shortfallOf(edited, render);
    const gaps = object ? searchable(shortfall.gaps).map((gap) => ({ ...gap, ...plainSides(object, gap) })) : [];
    if (object && gaps.length > 0) goals.set(identityOf(object), withGapsClosed(decoded(object), gaps));
    return shortfall;
  });
  return { output, render, shortfalls, distance: distanceOf(shortfalls), goals };
}

export const distanceOf = (shortfalls: Shortfall[]) => shortfalls.reduce((sum, { distance }) => sum + distance, 0);

/** A probe of the wrong type may print what is no YAML. */
function changedRender(bench: Workbench, control: Control, output: string | undefined): Render | undefined {
  return output === undefined || output === control.output ? undefined : ifPossible(() => bench.parse(output));
}

function asLead(
  { edited, cluster, random, reject }: Workbench,
  control: Control,
  assignments: Assignment[],
  render: Render,
): Lead[] {
  const shortfalls = edited.map((one) => shortfallOf(one, render));
  const distance = distanceOf(shortfalls);
  if (distance >= control.distance) return [];
  const effects = sideEffects(control.render, render, cluster, random);
  const edits = editsServed(control.shortfalls, shortfalls);
  const stillOpen = new Set(shortfalls.flatMap(({ open }) => open));
  const kept = edits.filter((edit) => !stillOpen.has(edit));
  const { damage: harmed, followers } = collateralOf(effects, edited);
  const damage = [...harmed, ...gainedRepeats(control.render, render)];
  if (damage.length === 0)
    return [
      { assignments, edits, distance, effects: countOfEffects(effects), followers, keepsAnEdit: kept.length > 0 },
    ];
  reject(
    assignments,
    kept.filter((edit) => !isOnlyRenamed(edit, effects)),
    damage,
  );
  return [];
}
