import { cached, groupBy, once } from '../core/collections.ts';
import { isUserError, type UserError } from '../core/errors.ts';
import { dig, type Json, type JsonObject, stringifyJson } from '../core/json.ts';
import type { Log } from '../core/log.ts';
import { displayName, type KubeObject } from '../manifest/object.ts';
import { type Assignment, leavesIn, mergedValues, type ValuePath } from './assignments.ts';
import { type Damage, isOnlyRenamed, lostByOthers } from './collateral.ts';
import { endsInDigestPrefix, namesDigest, splitsDigest } from './digests.ts';
import {
  type Edit,
  type EditedObject,
  editsServed,
  type Shortfall,
  searchable,
  shortfallOf,
  wordsThatDiffer,
} from './edits.ts';
import { countOfEffects } from './effects.ts';
import { decoded } from './embedded.ts';
import { distanceOf, findLeads, type Lead, tryGuesses, type Workbench, withoutNeedlessValues } from './leads.ts';
import { marker } from './markers.ts';
import { withoutNeedlessSteps, withTypesOfDefaults } from './polish.ts';
import { ProbeChart } from './probe-chart.ts';
import { probesFor } from './probes.ts';
import { assignmentsOf, MOST_HELM_RUNS, type Proof, type ProofSubject, Prover, type SearchStep } from './proof.ts';
import { rankProbes } from './ranking.ts';
import { ChartReads } from './reads/chart-reads.ts';
import { chartTree, defaultsOf } from './reads/chart-tree.ts';
import { isChecksum, objectsOfRender, type Render } from './renders.ts';
import { rendersDiffer, shadowedInTemplate } from './shadowing.ts';
import { TemplateReads } from './template-reads.ts';

export interface SearchRequest extends ProofSubject {
  /** How many of these objects are in the cluster already. */
  countExisting(objects: KubeObject[]): Promise<number>;
  log: Log;
}

const PROBED_AGAIN = 16;
const MOST_LEADS_RENDERED = 4;
// A removal counts as this many changed words, so that setting `false` ranks before a null.
const REMOVAL_SIZE = 2;

const objectsOnlyIn = (render: Render, other: Render) =>
  [...render].flatMap(([identity, { object }]) => (other.has(identity) ? [] : object));

export class ValueSearch {
  readonly edits: Edit[];
  readonly prover: Prover;
  /** The edits for which the search ended at its limit. */
  readonly unsearched = new Set<Edit>();
  /** Values that would bring the render closer to an edit, if the chart allowed them. */
  readonly refusals = new Map<Edit, { assignments: Assignment[]; error: UserError }>();
  /** Values that would keep an edit, at the cost of other live fields or objects. */
  readonly rejections = new Map<Edit, { assignments: Assignment[]; damage: Damage[] }>();
  /** Values that would come closer to an edit, but may act on a subchart that cannot be rendered. */
  readonly needingChart = new Map<Edit, Assignment[]>();
  readonly defaults: JsonObject;
  private readonly request: SearchRequest;
  private readonly reads: TemplateReads;
  private readonly probeChart: () => ProbeChart;

  constructor(request: SearchRequest) {
    const { files, renderChart } = request.chart;
    const tree = chartTree(files);
    this.request = request;
    this.edits = request.edited.flatMap(({ edits }) => edits);
    this.prover = new Prover(request);
    this.defaults = defaultsOf(tree);
    this.reads = new TemplateReads(request.chart, new ChartReads(tree), this.defaults);
    this.probeChart = once(
      () => new ProbeChart(files, new Set(this.reads.printing.map(({ text }) => text)), renderChart),
    );
  }

  async run(): Promise<Proof> {
    const { chart, edited } = this.request;
    let proof = this.prover.start;
    const templateOf = ({ identity = '' }: EditedObject) => chart.baseline.get(identity)?.template ?? '';
    // In the manifest's order, so that a configuration is settled before the checksum of it. Deleted objects come
    // last, since many switches remove an object, and the other edits tell which one was meant.
    const ordered = edited.toSorted((a, b) => Number(!a.live) - Number(!b.live));
    for (const [template, objects] of groupBy(ordered, templateOf)) {
      proof = await this.searchWithWholeDigests(template, objects, proof);
      if (this.prover.runs >= MOST_HELM_RUNS)
        for (const edit of objects.flatMap(({ edits }) => edits)) this.unsearched.add(edit);
    }
    return withTypesOfDefaults(this.prover, this.defaults, await withoutNeedlessSteps(this.prover, this.reads, proof));
  }

  /** Proves the steps again without the assignments in `left`. */
  async without(left: Set<Assignment>, { steps }: Proof): Promise<Proof> {
    const rest = steps.map((step) => ({ ...step, assignments: step.assignments.filter((one) => !left.has(one)) }));
    const proof = await this.prover.prove(rest.filter(({ assignments }) => assignments.length > 0));
    if (isUserError(proof) || proof.damage.length > 0) return this.prover.start;
    return withoutNeedlessSteps(this.prover, this.reads, proof);
  }

  /** The key in a render of the object that was edited. */
  identityOf(edit: Edit): string {
    return this.request.edited.find(({ edits }) => edits.includes(edit))?.identity ?? '';
  }

  /** For each edit, remembers the values that would keep it with the least damage. */
  private reject(assignments: Assignment[], kept: Edit[], damage: Damage[]): void {
    // Values that shadow others are the last that a user should hear of.
    const costOf = (all?: Damage[]) => [all ? Number(all.some(({ shadows }) => shadows)) : 2, all?.length ?? 0];
    for (const edit of kept)
      if (damage.length > 0 && compareRanks(costOf(damage), costOf(this.rejections.get(edit)?.damage)) < 0)
        this.rejections.set(edit, { assignments, damage });
  }

  /** Searches once more where the answer splits a digest, and the template reads a value that may take it whole. */
  private async searchWithWholeDigests(name: string, edited: EditedObject[], start: Proof): Promise<Proof> {
    const found = await this.searchTemplate(name, edited, start);
    const template = this.reads.template(name);
    const isSplit = assignmentsOf(found.steps.slice(start.steps.length)).some(endsInDigestPrefix);
    if (!isSplit || !template || !this.reads.of(template).some(({ path }) => namesDigest(path))) return found;
    const whole = await this.searchTemplate(name, edited, start, ({ assignments }) => !assignments.some(splitsDigest));
    return [...whole.open].every((edit) => found.open.has(edit)) ? whole : found;
  }

  private async searchTemplate(
    name: string,
    edited: EditedObject[],
    start: Proof,
    isAllowed = (_lead: Lead) => true,
  ): Promise<Proof> {
    const { chart, cluster, log } = this.request;
    const template = this.reads.template(name);
    let proof = start;
    if (!template) return proof;
    const bench: Workbench = {
      edited,
      cluster,
      random: chart.random,
      parse: (output) => chart.reader.readOutput(output, name),
      reject: (...rejection) => this.reject(...rejection),
      print: (sets) =>
        this.probeChart().outputs(template, this.prover.valuesAfter(proof.steps), sets, () => {
          const [first] = edited.flatMap(({ edits }) => edits);
          log.progress(
            `trying values for ${first && displayName(first.ref)}: render ${this.prover.runs + 1} of at most ${MOST_HELM_RUNS}`,
          );
          return this.prover.runs++ < MOST_HELM_RUNS;
        }),
    };
    // A subchart's own `global` is the top chart's, which is probed as that.
    const reads = this.reads
      .of(template)
      .filter(({ path }) => path[0] === 'global' || path[template.chart.scope.length] !== 'global');
    const probed = new Set<string>();
    const keyOf = ({ path, value }: Assignment) => stringifyJson([path, value]);
    let leads: Lead[] = [];
    for (;;) {
      const shortfalls = edited.map((one) => shortfallOf(one, proof.render));
      const isDone = ({ open, gaps }: Shortfall) =>
        open.length === 0 || (gaps.length > 0 && searchable(gaps).length === 0);
      if (shortfalls.every(isDone)) return proof;
      const values = mergedValues(this.defaults, this.prover.valuesAfter(proof.steps));
      // A step may have switched on what an earlier probe did not reach, so the most promising are tried again.
      const probes = probesFor(reads, values);
      const ranked = rankProbes(probes, shortfalls).filter(
        (probe, rank) => rank < PROBED_AGAIN || !probed.has(keyOf(probe)),
      );
      const waiting = [...ranked];
      const earlier = leads.map(({ assignments }) => assignments);
      leads = await tryGuesses(bench, earlier);
      let next = await this.takeBest(bench, name, leads.filter(isAllowed), proof);
      while (!next && waiting.length > 0 && this.prover.runs < MOST_HELM_RUNS) {
        leads = await findLeads(bench, waiting);
        next = await this.takeBest(bench, name, leads.filter(isAllowed), proof);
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
      if (this.prover.runs > MOST_HELM_RUNS || (best && (best.effects === 0 || lead.distance > best.lead.distance)))
        break;
      const { assignments } = await withoutNeedlessValues(bench, lead);
      const step: SearchStep = { template, assignments: assignments.map((one) => this.asUserValue(one)), edits: [] };
      const proof = await this.prover.prove([...before.steps, step]);
      if (isUserError(proof)) {
        for (const edit of lead.edits) cached(this.refusals, edit, () => ({ ...step, error: proof }));
        continue;
      }
      if (!isProgress(before, proof)) continue;
      const kept = [...before.open].filter((edit) => !proof.open.has(edit));
      const renamed = kept.filter((edit) => isOnlyRenamed(edit, proof.effects));
      step.edits = editsServed(before.shortfalls, proof.shortfalls);
      const damage = await this.damageOf(step, kept, before, proof);
      if (damage) {
        this.reject(
          step.assignments,
          kept.filter((edit) => !renamed.includes(edit)),
          damage,
        );
        continue;
      }
      const existing = await this.request.countExisting(objectsOnlyIn(proof.render, before.render));
      // Renaming a deleted object is no answer where the new name is taken: Helm would refuse to adopt that object.
      if (existing > 0 && renamed.length > 0) continue;
      const effects = Math.max(countOfEffects(proof.effects) - existing - countOfEffects(before.effects), 0);
      const gain = best ? distanceOf(best.proof.shortfalls) - distanceOf(proof.shortfalls) : 1;
      if (best && (effects > best.effects || (effects === best.effects && gain <= 0))) continue;
      const shadows = await this.shadowedBy(bench, template, assignments, proof);
      if (shadows?.length === 0) best = { proof, lead, effects };
      else if (shadows)
        this.reject(
          step.assignments,
          kept,
          kept.slice(0, 1).map(({ ref }) => ({ ref, shadows })),
        );
    }
    return best?.proof;
  }

  /** The user's values that moved the template's output, and move nothing in `proof`. Absent at the search's limit. */
  private async shadowedBy(
    bench: Workbench,
    name: string,
    answer: Assignment[],
    proof: Proof,
  ): Promise<ValuePath[] | undefined> {
    const { chart } = this.request;
    const template = this.reads.template(name);
    const given = leavesIn(chart.values).filter((one) => template && this.reads.readsAny(template, [one]));
    const changes = await shadowedInTemplate(bench, answer, given);
    if (!changes) return undefined;
    const shadowed: ValuePath[] = [];
    for (const change of changes) {
      if (this.prover.runs > MOST_HELM_RUNS) return shadowed.length > 0 ? shadowed : undefined;
      const other = await this.prover.prove([...proof.steps, { template: name, assignments: [change], edits: [] }]);
      if (isUserError(other) || !rendersDiffer(proof.render, other.render, chart)) shadowed.push(change.path);
    }
    return shadowed;
  }

  /** Why the last step of `proof` is no answer for the edits `kept`. Absent where it is one. */
  private async damageOf(step: SearchStep, kept: Edit[], before: Proof, proof: Proof): Promise<Damage[] | undefined> {
    if (proof.damage.length > 0) return proof.damage;
    const keepsDeletion = kept.some(({ change }) => !change);
    const lost = keepsDeletion ? lostByOthers(proof.effects, before.effects, this.request.edited) : [];
    if (lost.length > 0) return lost;
    if (!(await this.printsInventedSwitch(step, before, proof))) return undefined;
    return proof.effects.flatMap(({ ref, findings = [] }) =>
      findings.filter((one) => !isChecksum(one)).map((change) => ({ ref, change })),
    );
  }

  /** Whether the step sets `true` where any text would keep the same edits, and the chart prints that text. */
  private async printsInventedSwitch(step: SearchStep, before: Proof, proof: Proof): Promise<boolean> {
    const [only, another] = step.assignments;
    if (only?.value !== true || another || countOfEffects(proof.effects) === 0) return false;
    // While one of the step's edits is open, a later step may still put the real value in place of `true`.
    if (typeof dig(this.defaults, ...only.path) === 'boolean' || step.edits.some((edit) => proof.open.has(edit)))
      return false;
    const marked = await this.prover.prove([
      ...before.steps,
      { ...step, assignments: [{ ...only, value: marker(0) }] },
    ]);
    const isMarked = ({ render }: Proof) => stringifyJson(objectsOfRender(render).map(decoded)).includes(marker(0));
    return !isUserError(marked) && marked.open.size <= proof.open.size && isMarked(marked) && !isMarked(proof);
  }

  private narrowestFirst(leads: Lead[], { open, render, steps }: Proof): Lead[] {
    if (leads.length < 2) return leads;
    const values = mergedValues(this.defaults, this.prover.valuesAfter(steps));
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
      const readers = this.reads.printing.filter((template) => this.reads.readsAny(template, assignments));
      const wanted = readers.filter(({ name }) => wanting.has(name)).length;
      const size = assignments.reduce(
        (sum, { path, value: to }) =>
          sum + wordsThatDiffer({ from: dig(values, ...path), to }).length + (to === undefined ? removalSize(path) : 0),
        0,
      );
      const isGlobal = Number(assignments.some(({ path }) => path[0] === 'global'));
      const isTooWide = Number(canSpareOtherFields && lead.followers > 0);
      // A text that loses a `{{ }}` stops following the value in it.
      const frozen = assignments.reduce(
        (sum, { path, value }) => sum + Math.max(actionsIn(dig(values, ...path)) - actionsIn(value), 0),
        0,
      );
      return {
        lead,
        rank: [isTooWide, frozen, distance, effects, -wanted, assignments.length, size, readers.length, isGlobal],
      };
    });
    return ranked.sort((a, b) => compareRanks(a.rank, b.rank)).map(({ lead }) => lead);
  }

  /** Only a null takes one of the chart's defaults away. */
  private asUserValue({ path, value }: Assignment): Assignment {
    return { path, value: value === undefined && dig(this.defaults, ...path) != null ? null : value };
  }
}

const actionsIn = (value: Json | undefined) => stringifyJson(value ?? null).split('{{').length - 1;

/** The first place in which two ranks differ decides. */
const compareRanks = (a: number[], b: number[]) => a.map((value, at) => value - (b[at] ?? 0)).find(Boolean) ?? 0;

/** Whether `after` is closer to the edits, and still keeps every edit that `before` kept. */
function isProgress(before: Proof, after: Proof): boolean {
  return (
    distanceOf(after.shortfalls) < distanceOf(before.shortfalls) &&
    [...after.open].every((edit) => before.open.has(edit))
  );
}
