// Finds the values whose render has the live edits. Probes suggest leads, and a lead is accepted only after a render of
// the real chart proves it.
import type { ObjectDiff } from '../compare/policy.ts';
import { cached, groupBy, once, unique } from '../core/collections.ts';
import { isUserError, orUserError, type UserError } from '../core/errors.ts';
import { dig, type Json, type JsonObject, stringifyJson } from '../core/json.ts';
import type { Log } from '../core/log.ts';
import { displayName, type KubeObject } from '../manifest/object.ts';
import { type Assignment, assigned, isAtOrBelow, mergedValues, type ValuePath } from './assignments.ts';
import { collateralOf, isOnlyRenamed } from './collateral.ts';
import {
  type Edit,
  type EditedObject,
  editsServed,
  type Shortfall,
  searchable,
  shortfallOf,
  wordsThatDiffer,
} from './edits.ts';
import { countOfEffects, type LiveObjects, sideEffects } from './effects.ts';
import { distanceOf, findLeads, type Lead, tryGuesses, type Workbench, withoutNeedlessValues } from './leads.ts';
import { nullsFor, rendersAlike } from './nulls.ts';
import { ProbeChart } from './probe-chart.ts';
import { probesFor } from './probes.ts';
import { rankProbes } from './ranking.ts';
import { ChartReads, type Template } from './reads/chart-reads.ts';
import { chartTree, defaultsOf } from './reads/chart-tree.ts';
import { ReadSet } from './reads/read-set.ts';
import type { Read } from './reads/walk.ts';
import type { ReleaseChart } from './release-chart.ts';
import type { Render } from './renders.ts';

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
  open: Set<Edit>;
  effects: ObjectDiff[];
  /** Empty in every proof that the search gives. */
  damage: Edit[];
}

export interface SearchRequest {
  chart: ReleaseChart;
  edited: EditedObject[];
  cluster: LiveObjects;
  /** How many of these objects are in the cluster already. */
  countExisting(objects: KubeObject[]): Promise<number>;
  log: Log;
}

/** docs/values.md states this limit. */
const MOST_HELM_RUNS = 120;
const PROBED_AGAIN = 16;
const MOST_LEADS_RENDERED = 4;
// A removal counts as this many changed words, so that setting `false` ranks before a null.
const REMOVAL_SIZE = 2;

const objectsOnlyIn = (render: Render, other: Render) =>
  [...render].flatMap(([identity, { object }]) => (other.has(identity) ? [] : object));

export class ValueSearch {
  readonly edits: Edit[];
  /** The state before any value is added. */
  readonly start: Proof;
  /** The edits for which the search ended at its limit. */
  readonly unsearched = new Set<Edit>();
  /** Values that would bring the render closer to an edit, if the chart allowed them. */
  readonly refusals = new Map<Edit, { assignments: Assignment[]; error: UserError }>();
  /** Values that would keep an edit, at the cost of other live fields or objects. */
  readonly rejections = new Map<Edit, { assignments: Assignment[]; damage: Edit[] }>();
  /** Values that would come closer to an edit, but may act on a subchart that cannot be rendered. */
  readonly needingChart = new Map<Edit, Assignment[]>();
  readonly defaults: JsonObject;
  private readonly request: SearchRequest;
  private readonly reads: ChartReads;
  private readonly probeChart: () => ProbeChart;
  /** The templates that print an object. */
  private readonly printing: Template[];
  private readonly readSets = new Map<Template, ReadSet>();
  private runs = 0;

  constructor(request: SearchRequest) {
    const { files, baseline, renderChart } = request.chart;
    const tree = chartTree(files);
    this.request = request;
    this.edits = request.edited.flatMap(({ edits }) => edits);
    this.start = this.judge([], baseline);
    this.defaults = defaultsOf(tree);
    this.reads = new ChartReads(tree);
    const names = unique([...baseline.values()].map(({ template }) => template));
    this.printing = names.flatMap((name) => this.reads.templates.get(name) ?? []);
    this.probeChart = once(() => new ProbeChart(files, new Set(this.printing.map(({ text }) => text)), renderChart));
  }

  async run(): Promise<Proof> {
    const { chart, edited } = this.request;
    let proof = this.start;
    const templateOf = ({ identity = '' }: EditedObject) => chart.baseline.get(identity)?.template ?? '';
    // In the manifest's order, so that a configuration is settled before the checksum of it. Deleted objects come
    // last, since many switches remove an object, and the other edits tell which one was meant.
    for (const [template, objects] of groupBy(
      edited.toSorted((a, b) => Number(!a.live) - Number(!b.live)),
      templateOf,
    )) {
      proof = await this.searchTemplate(template, objects, proof);
      if (this.runs >= MOST_HELM_RUNS)
        for (const edit of objects.flatMap(({ edits }) => edits)) this.unsearched.add(edit);
    }
    return this.withTypesOfDefaults(await this.withoutNeedlessSteps(proof));
  }

  /** The key in a render of the object that was edited. */
  identityOf(edit: Edit): string {
    return this.request.edited.find(({ edits }) => edits.includes(edit))?.identity ?? '';
  }

  /** With each value in the type of its default, where that renders the same. */
  private async withTypesOfDefaults(found: Proof): Promise<Proof> {
    let proof = found;
    for (const one of assignmentsOf(found.steps)) {
      const value = inTypeOf(dig(this.defaults, ...one.path), one.value);
      if (value === one.value) continue;
      const retyped = (other: Assignment) => (other === one ? { ...one, value } : other);
      const next = await this.prove(
        proof.steps.map((step) => ({ ...step, assignments: step.assignments.map(retyped) })),
      );
      if (!isUserError(next) && rendersAlike(proof.render, next.render, this.request.chart.random)) proof = next;
    }
    return proof;
  }

  /** Proves the steps again without the assignments in `left`. */
  async without(left: Set<Assignment>, { steps }: Proof): Promise<Proof> {
    const rest = steps.map((step) => ({ ...step, assignments: step.assignments.filter((one) => !left.has(one)) }));
    const proof = await this.prove(rest.filter(({ assignments }) => assignments.length > 0));
    return isUserError(proof) || proof.damage.length > 0 ? this.start : this.withoutNeedlessSteps(proof);
  }

  /** With a null for each key that is taken out, where that renders the same: another file may set the key too. */
  async withNulls(found: Proof): Promise<Proof> {
    let proof = found;
    for (const step of found.steps) {
      for (const removal of step.assignments.filter(({ value }) => value === undefined)) {
        for (const nulled of nullsFor(removal.path, this.valuesAfter(proof.steps))) {
          if (this.runs > MOST_HELM_RUNS || !assignmentsOf(proof.steps).includes(removal)) break;
          const next = await this.prove([...proof.steps, { ...step, assignments: [nulled] }]);
          if (!isUserError(next) && rendersAlike(proof.render, next.render, this.request.chart.random)) proof = next;
        }
      }
    }
    return proof;
  }

  private reject(assignments: Assignment[], kept: Edit[], damage: Edit[]): void {
    for (const edit of kept)
      if (damage.length < (this.rejections.get(edit)?.damage.length ?? Number.POSITIVE_INFINITY))
        this.rejections.set(edit, { assignments, damage });
  }

  /** Renders the real chart. Gives Helm's error where it refuses the values. */
  async prove(steps: SearchStep[]): Promise<Proof | UserError> {
    if (steps.length === 0) return this.start;
    this.runs++;
    const render = await orUserError(this.request.chart.render(this.valuesAfter(steps)));
    return isUserError(render) ? render : this.judge(steps, render);
  }

  private judge(steps: SearchStep[], render: Render): Proof {
    const { chart, edited, cluster } = this.request;
    const shortfalls = edited.map((one) => shortfallOf(one, render));
    const effects = sideEffects(chart.baseline, render, cluster, chart.random);
    const open = new Set(shortfalls.flatMap(({ open }) => open));
    return { steps, render, shortfalls, open, effects, damage: collateralOf(effects, edited).damage };
  }

  private valuesAfter(steps: SearchStep[]): JsonObject {
    return assigned(this.request.chart.values, assignmentsOf(steps));
  }

  private async searchTemplate(name: string, edited: EditedObject[], start: Proof): Promise<Proof> {
    const { chart, cluster, log } = this.request;
    const template = this.reads.templates.get(name);
    let proof = start;
    if (!template) return proof;
    const bench: Workbench = {
      edited,
      cluster,
      random: chart.random,
      parse: (output) => chart.reader.readOutput(output, name),
      reject: (...rejection) => this.reject(...rejection),
      print: (sets) =>
        this.probeChart().outputs(template, this.valuesAfter(proof.steps), sets, () => {
          const [first] = edited.flatMap(({ edits }) => edits);
          log.progress(
            `trying values for ${first && displayName(first.ref)}: render ${this.runs + 1} of at most ${MOST_HELM_RUNS}`,
          );
          return this.runs++ < MOST_HELM_RUNS;
        }),
    };
    // A subchart's own `global` is the top chart's, which is probed as that.
    const reads = this.readsOf(template).filter(
      ({ path }) => path[0] === 'global' || path[template.chart.scope.length] !== 'global',
    );
    const probed = new Set<string>();
    const keyOf = ({ path, value }: Assignment) => stringifyJson([path, value]);
    let leads: Lead[] = [];
    for (;;) {
      const shortfalls = edited.map((one) => shortfallOf(one, proof.render));
      const isDone = ({ open, gaps }: Shortfall) =>
        open.length === 0 || (gaps.length > 0 && searchable(gaps).length === 0);
      if (shortfalls.every(isDone)) return proof;
      const values = mergedValues(this.defaults, this.valuesAfter(proof.steps));
      // A step may have switched on what an earlier probe did not reach, so the most promising are tried again.
      const probes = probesFor(reads, values);
      const ranked = rankProbes(probes, shortfalls).filter(
        (probe, rank) => rank < PROBED_AGAIN || !probed.has(keyOf(probe)),
      );
      const waiting = [...ranked];
      const earlier = leads.map(({ assignments }) => assignments);
      leads = await tryGuesses(bench, earlier);
      let next = await this.takeBest(bench, name, leads, proof);
      while (!next && waiting.length > 0 && this.runs < MOST_HELM_RUNS) {
        leads = await findLeads(bench, waiting);
        next = await this.takeBest(bench, name, leads, proof);
      }
      for (const probe of ranked.slice(0, ranked.length - waiting.length)) probed.add(keyOf(probe));
      if (!next) return proof;
      proof = next;
    }
  }

  /** Of the leads that come equally close, the one that keeps most in the whole chart, and changes least besides. */
  private async takeBest(bench: Workbench, template: string, leads: Lead[], before: Proof): Promise<Proof | undefined> {
    let best: { proof: Proof; lead: Lead; effects: number } | undefined;
    const provable = leads.filter(({ assignments, edits }) => {
      const doubtful = assignments.filter(this.request.chart.reachesSubchart);
      if (doubtful.length > 0) for (const edit of edits) cached(this.needingChart, edit, () => doubtful);
      return doubtful.length === 0;
    });
    for (const lead of this.narrowestFirst(provable, before).slice(0, MOST_LEADS_RENDERED)) {
      if (this.runs > MOST_HELM_RUNS || (best && (best.effects === 0 || lead.distance > best.lead.distance))) break;
      const { assignments } = await withoutNeedlessValues(bench, lead);
      const step: SearchStep = { template, assignments: assignments.map((one) => this.asUserValue(one)), edits: [] };
      const proof = await this.prove([...before.steps, step]);
      if (isUserError(proof))
        for (const edit of lead.edits) cached(this.refusals, edit, () => ({ ...step, error: proof }));
      if (isUserError(proof) || !isProgress(before, proof)) continue;
      const kept = [...before.open].filter((edit) => !proof.open.has(edit));
      const renamed = kept.filter((edit) => isOnlyRenamed(edit, proof.effects));
      if (proof.damage.length > 0) {
        this.reject(
          step.assignments,
          kept.filter((edit) => !renamed.includes(edit)),
          proof.damage,
        );
        continue;
      }
      step.edits = editsServed(before.shortfalls, proof.shortfalls);
      const existing = await this.request.countExisting(objectsOnlyIn(proof.render, before.render));
      // A new name that another object has already is no way to leave one out: Helm would refuse to adopt that.
      if (existing > 0 && renamed.length > 0) continue;
      const effects = Math.max(countOfEffects(proof.effects) - existing - countOfEffects(before.effects), 0);
      const gain = best ? distanceOf(best.proof.shortfalls) - distanceOf(proof.shortfalls) : 1;
      if (!best || effects < best.effects || (effects === best.effects && gain > 0)) best = { proof, lead, effects };
    }
    return best?.proof;
  }

  private narrowestFirst(leads: Lead[], { open, render, steps }: Proof): Lead[] {
    if (leads.length < 2) return leads;
    const values = mergedValues(this.defaults, this.valuesAfter(steps));
    const { edited } = this.request;
    const wanting = new Set(
      edited
        .filter(({ edits }) => edits.some((edit) => open.has(edit)))
        .map(({ identity = '' }) => render.get(identity)?.template),
    );
    const canSpareOtherFields = leads.some(({ followers, keepsAnEdit }) => followers === 0 && keepsAnEdit);
    // A key that only the user gave is better taken out than emptied: a loop would still print it.
    const removalSize = (path: ValuePath) =>
      dig(this.defaults, ...path) === undefined && typeof dig(values, ...path) !== 'boolean' ? -1 : REMOVAL_SIZE;
    const ranked = leads.map((lead) => {
      const { assignments, distance, effects } = lead;
      // A value that reaches other edited objects may keep their edits too. One that reaches the rest is too wide.
      const readers = this.printing.filter((template) => this.isReadBy(template, assignments));
      const wanted = readers.filter(({ name }) => wanting.has(name)).length;
      const size = assignments.reduce(
        (sum, { path, value: to }) =>
          sum + wordsThatDiffer({ from: dig(values, ...path), to }).length + (to === undefined ? removalSize(path) : 0),
        0,
      );
      const isGlobal = Number(assignments.some(({ path }) => path[0] === 'global'));
      const isTooWide = Number(canSpareOtherFields && lead.followers > 0);
      return {
        lead,
        rank: [isTooWide, distance, effects, -wanted, assignments.length, size, readers.length, isGlobal],
      };
    });
    const byRank = (a: number[], b: number[]) => a.map((value, at) => value - (b[at] ?? 0)).find(Boolean) ?? 0;
    return ranked.sort((a, b) => byRank(a.rank, b.rank)).map(({ lead }) => lead);
  }

  private readsOf(template: Template): Read[] {
    const values = mergedValues(this.defaults, this.request.chart.values);
    return [...this.reads.of(template), ...this.reads.throughTpl([template], values)];
  }

  private isReadBy(template: Template, assignments: Assignment[]): boolean {
    const reads = cached(this.readSets, template, () => new ReadSet(this.readsOf(template)));
    return assignments.some(({ path }) => reads.has(path));
  }

  /** Only a null takes one of the chart's defaults away. */
  private asUserValue({ path, value }: Assignment): Assignment {
    return { path, value: value === undefined && dig(this.defaults, ...path) != null ? null : value };
  }

  /** Drops a step that only came closer to an edit which in the end is not kept, or whose work a later one does. */
  private async withoutNeedlessSteps(found: Proof): Promise<Proof> {
    let proof = found;
    for (const step of found.steps.toReversed()) {
      const serves = step.edits.filter((edit) => !proof.open.has(edit));
      const isShared = (edit: Edit) => proof.steps.some((other) => other !== step && other.edits.includes(edit));
      const template = this.reads.templates.get(step.template) as Template;
      const mayBeSuperseded = proof.steps
        .slice(proof.steps.indexOf(step))
        .some((later) => later.template !== step.template && this.isReadBy(template, later.assignments));
      if (!serves.every(isShared) && !mayBeSuperseded) continue;
      const without = await this.prove(proof.steps.filter((other) => other !== step));
      if (isUserError(without) || without.damage.length > 0) continue;
      if ([...without.open].every((edit) => proof.open.has(edit))) proof = without;
    }
    return proof;
  }
}

/** The assignments of all steps, without those that a later one overrides. */
export function assignmentsOf(steps: SearchStep[]): Assignment[] {
  const all = steps.flatMap(({ assignments }) => assignments);
  return all.filter(({ path }, at) => !all.slice(at + 1).some((later) => isAtOrBelow(path, later.path)));
}

/** An empty text as a default stands for no value, and so has no type. */
function inTypeOf(like: Json | undefined, value: Json | undefined): Json | undefined {
  if (value === undefined || typeof value === 'object') return value;
  const spellings = [String(value), Number(value), String(value) === 'true'];
  return spellings.find((one) => like !== '' && typeof one === typeof like && String(one) === String(value)) ?? value;
}

/** Whether `after` is closer to the edits, and still keeps every edit that `before` kept. */
function isProgress(before: Proof, after: Proof): boolean {
  return (
    distanceOf(after.shortfalls) < distanceOf(before.shortfalls) &&
    [...after.open].every((edit) => before.open.has(edit))
  );
}
