// An upgrade keeps what it does not own, so its pod template may hold what a webhook added during an earlier edit. This
// file traces a value to the template in which it first appeared, and says whose write that was.
import { oncePer } from '../core/collections.ts';
import { jsonEqual, own } from '../core/json.ts';
import { type FieldPath, PathSet } from '../manifest/field-path.ts';
import { annotationOf, type KubeObject } from '../manifest/object.ts';
import type { EarlierPodTemplate, RevisionWrite } from './admission.ts';
import { findChanges } from './changes.ts';
import { type DriftedObject, RESTARTED_AT } from './expected.ts';
import type { Finding } from './findings.ts';

// A controller keeps a new template within moments, and times are known to the second.
export const CONTROLLER_LAG_MS = 2000;
// A busy controller takes longer. A template that late must show the revision's own change.
const BUSY_CONTROLLER_LAG_MS = 60_000;

type Template = EarlierPodTemplate;

const templateOf = (object?: KubeObject) => own(object?.spec, 'template');
const firstNumberOf = ({ numbers }: Template) => Math.min(...numbers);
const lastNumberOf = ({ numbers }: Template) => Math.max(...numbers);

/** Whether the controller has counted more templates than the revisions and a restart explain. */
export function hasSpareTemplate(findings: Finding[], live: KubeObject, writes: RevisionWrite[]): boolean {
  const count =
    annotationOf(live, 'deployment.kubernetes.io/revision') ??
    annotationOf(live, 'deprecated.daemonset.template.generation');
  const repeats = writes.filter(
    ({ object }, index) => index > 0 && jsonEqual(templateOf(object), templateOf(writes[index - 1]?.object)),
  );
  const restarts = findings.some(({ path }) => RESTARTED_AT(path)) ? 1 : 0;
  return Number(count) > (writes.at(-1)?.revision ?? Infinity) - repeats.length + restarts;
}

export class TemplateOrigins {
  /** The oldest first. */
  private readonly templates: Template[];
  private readonly writes: RevisionWrite[];
  private readonly subject: DriftedObject;
  private readonly findings: Finding[];
  private readonly makers = new Map<Template, RevisionWrite>();

  constructor(templates: Template[], writes: RevisionWrite[], subject: DriftedObject, findings: Finding[]) {
    this.templates = templates.toSorted((a, b) => a.createdAt - b.createdAt || firstNumberOf(a) - firstNumberOf(b));
    this.writes = writes;
    this.subject = subject;
    this.findings = findings;
    if (templates.length > 0) this.findMakers();
  }

  /** When a write that was no revision's brought the value. `undefined` where the templates show no such write. */
  strayWriteOf(holds: (template: Template) => boolean): number | undefined {
    const current = this.templates.toSorted((a, b) => lastNumberOf(a) - lastNumberOf(b)).at(-1);
    const origin = current && holds(current) ? this.originOf(current, holds) : undefined;
    if (origin && !this.isAccountedFor(origin)) return origin.createdAt;
    // The last revision's template lacks the value, and an edit has gone back to an older one, or has not rolled out.
    const lacking = this.templates
      .slice(origin ? this.templates.indexOf(origin) : 0)
      .find((template) => this.makers.has(template) && this.makers.get(template) === this.writes.at(-1));
    return lacking && !holds(lacking) ? Infinity : undefined;
  }

  private originOf(template: Template, holds: (template: Template) => boolean): Template {
    let earlier = this.before(template);
    // An edit may only have put back what the installer's template had.
    if (earlier && !holds(earlier) && !this.isAccountedFor(template))
      while (earlier && !this.isAccountedFor(earlier)) earlier = this.before(earlier);
    return earlier && holds(earlier) ? this.originOf(earlier, holds) : template;
  }

  /** The template that this one replaced when it was made. */
  private readonly before = oncePer((template: Template): Template | undefined => {
    const older = this.templates.slice(0, this.templates.indexOf(template));
    return older.find(({ numbers }) => numbers.includes(firstNumberOf(template) - 1)) ?? older.at(-1);
  });

  private changedPaths(from: KubeObject, to: KubeObject): FieldPath[] {
    return findChanges(from, to, 'neither', this.subject.shape)
      .map(({ path }) => path)
      .filter((path) => path[1] === 'template' && path.at(-1) !== 'pod-template-hash');
  }

  private readonly newIn = oncePer((template: Template): FieldPath[] => {
    const before = this.before(template);
    return before ? this.changedPaths(before.workload, template.workload) : [];
  });

  private readonly changedBy = oncePer((write: RevisionWrite): PathSet => {
    const before = this.writes[this.writes.indexOf(write) - 1]?.object;
    return new PathSet(before && write.object ? this.changedPaths(before, write.object).map((path) => ({ path })) : []);
  });

  /** A revision makes at most one template. Those that send a new one choose first, since several may share a second. */
  private findMakers(): void {
    const claim = (write: RevisionWrite, until: number, fits: (template: Template) => boolean = () => true) => {
      const made = this.templates.find(
        (template) =>
          !this.makers.has(template) &&
          template.createdAt >= write.from &&
          template.createdAt < until &&
          fits(template),
      );
      if (made) this.makers.set(made, write);
      return made !== undefined;
    };
    const unmatched = this.writes.filter((write, index) => {
      const sent = templateOf(write.object);
      if (this.writes.slice(0, index).some(({ object }) => jsonEqual(templateOf(object), sent))) return true;
      const nextStart = this.writes[index + 1]?.from ?? Infinity;
      const until = Math.min(write.to + BUSY_CONTROLLER_LAG_MS, nextStart + CONTROLLER_LAG_MS);
      const showsChange = (template: Template) =>
        this.before(template)
          ? this.newIn(template).some((path) => this.changedBy(write).overlaps(path))
          : template.createdAt <= nextStart;
      return !claim(write, until, showsChange);
    });
    for (const write of unmatched) claim(write, write.to + CONTROLLER_LAG_MS);
  }

  /** Nothing is known of what came before the oldest template, or before the oldest stored revision. */
  private readonly isAccountedFor = oncePer(
    (template: Template): boolean =>
      this.makers.has(template) ||
      !this.before(template) ||
      template.createdAt < (this.writes[0]?.from ?? Infinity) ||
      this.isExpectedEdit(template),
  );

  /** Whether the edit was a restart, a controller's job, or one that a later revision has taken into the chart. */
  private isExpectedEdit(template: Template): boolean {
    const admitted = new PathSet(this.findings.filter(({ reason }) => reason === 'admission'));
    const expected = new PathSet(this.findings.filter(({ reason }) => reason && reason !== 'admission'));
    const undone = new PathSet(findChanges(template.workload, this.subject.recorded, 'neither', this.subject.shape));
    const isAdopted = (path: FieldPath) =>
      !undone.overlaps(path) &&
      this.writes.some((write) => write.from >= template.createdAt && this.changedBy(write).overlaps(path));
    const edited = this.newIn(template).filter((path) => !admitted.overlaps(path));
    return (
      edited.length > 0 && edited.every((path) => RESTARTED_AT(path) || expected.overlaps(path) || isAdopted(path))
    );
  }
}
