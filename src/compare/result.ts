// Finished results: masked, and in the shape that `-o json` prints.
import type { Json, JsonObject } from '../core/json.ts';
import type { ObjectRef } from '../manifest/object.ts';
import type { RuleEntry, RuleFields } from './ignore.ts';

export type Operation = 'install' | 'upgrade' | 'rollback';
export type Outcome = 'same' | 'different' | 'incomplete';

export interface Author {
  manager: string;
  /** The manager's last write to the object, which need not be the write of this field. */
  time?: string;
}

export interface Difference {
  path: string;
  change: 'modified' | 'added' | 'removed';
  from?: Json;
  to?: Json;
  by?: Author;
  /** The known controller or platform whose job this is. */
  controller?: string;
  /** For an unknown controller's write: the entry of an ignore file that would accept it. */
  rule?: RuleFields;
  /** Another stored revision that set this value. */
  revision?: number;
  /** In an upgrade preview: what the upgrade does to this drifted field. */
  onUpgrade?: 'revert' | 'keep' | 'conflict' | 'fail' | 'adopt';
  note?: string;
}

export type Reason =
  | 'autoscaled'
  | 'aggregated'
  | 'ca-injected'
  | 'restarted'
  | 'defaulted'
  | 'finished'
  | 'controller'
  | 'admission'
  | 'pruned'
  | 'ignored'
  | 'unstable'
  | 'allowed'
  | 'renamed';

/** `path` is empty where it is about the whole object. */
export interface Expected extends Partial<Difference> {
  path: string;
  reason: Reason;
  /** The rule of an ignore file that covers it. */
  ignoredBy?: RuleEntry;
}

export type ObjectStatus = 'same' | 'changed' | 'missing' | 'extra' | 'unchecked';

export interface ObjectResult extends ObjectRef {
  status: ObjectStatus;
  differences: Difference[];
  expected: Expected[];
  /** Why the object is unchecked, terminating, or otherwise remarkable. */
  note?: string;
  terminating?: boolean;
  /** In an upgrade preview, of an object that is created or deleted. */
  content?: JsonObject;
  /** Of a CRD: its differences, or its content, summed up. */
  schema?: SchemaSummary;
}

/** Fields are written as a resource has them: `v1 spec.ports[].name`. */
export interface SchemaSummary {
  versions: { added: string[]; removed: string[] };
  fields: { added: string[]; removed: string[]; changed: string[] };
  descriptions: number;
}

/** Worst first. docs/preview.md explains each. */
export const SUMMARY_IDS = [
  'failure',
  'data-loss',
  'credential',
  'protection',
  'deleted',
  'recreated',
  'missing-reference',
  'in-use',
  'scale-down',
  'restart',
  'stale-config',
  'overwrite',
  'unexpected',
  'unused-value',
  'privilege',
  'exposure',
  'image',
  'rotated-secret',
] as const;
export type SummaryId = (typeof SUMMARY_IDS)[number];

/** A summary lists the reasons to refuse that it has no id for as `failure`. docs/install.md explains each. */
export type RiskId =
  | Exclude<SummaryId, 'failure'>
  | 'rejected'
  | 'immutable'
  | 'conflict'
  | 'not-owned'
  | 'missing-crd'
  | 'missing-namespace'
  | 'forbidden'
  | 'record-too-large'
  | 'unchecked'
  | 'release-state'
  | 'new-render'
  | 'helm-version'
  | 'caveat'
  | 'fail-on';

/** A risk in words. */
export interface RiskResult<Id = RiskId> {
  id: Id;
  object?: ObjectRef;
  message: string;
  remedy?: string;
}

export interface HookResult extends ObjectResult {
  events: string[];
}

/** What an upgrade would change in the record: `extra` objects are created, `missing` ones deleted. */
export interface UpgradeResult {
  operation: Operation | 'reinstall' | 'uninstall' | 'correction';
  chart: string;
  /** The version that renders or rolls back. */
  helm: string;
  /** The tool whose way of running Helm this shows, where that is not the helm program's. */
  deployer?: 'Flux';
  /** Whether `crds` are applied over those that exist. */
  appliesCrds?: boolean;
  attention: RiskResult<SummaryId>[];
  /** Changes to the chart's default values. */
  defaults: Difference[];
  objects: ObjectResult[];
  hooks: HookResult[];
  /** `crds/` against the cluster. Helm never upgrades these. */
  crds: ObjectResult[];
}

/** `partial`: some namespaces could not be searched. `absent`: it lacks the release or namespace that was named. */
export type ContextStatus = 'read' | 'partial' | 'absent' | 'unreachable' | 'slow' | 'forbidden' | 'failed';

export interface ContextResult {
  name: string;
  status: ContextStatus;
  error?: string;
}

/** Whether a release that was not found there is really not there. */
export const wasSearched = ({ status }: Pick<ContextResult, 'status'>) => status === 'read' || status === 'absent';

export interface ReleaseResult {
  /** The kube context. In a comparison of two live sides, that of the first. */
  context?: string;
  name: string;
  namespace: string;
  /** 0 where there is no record. */
  revision: number;
  chart?: string;
  storage?: 'helm2' | 'helm3';
  /** The release's newest revision, unless that is deployed. */
  newest?: { revision: number; status: string };
  result: Outcome;
  /** The names of the two sides, unless they are the record and the live objects. */
  sides?: { from: string; to: string };
  /** Of two live sides: the chart on each, absent where it lacks the release. */
  charts?: { from?: string; to?: string };
  objects: ObjectResult[];
  hooks?: HookResult[];
  values?: Difference[];
  upgrade?: UpgradeResult;
  notes?: string[];
  /** Why the release could not be checked. */
  error?: string;
}

export interface DiffResult {
  result: Outcome;
  /** Absent where no cluster was read. */
  contexts?: ContextResult[];
  releases: ReleaseResult[];
  /** Places where releases could not be looked for. */
  errors?: string[];
  /**
   * What `errors` is made from, for a report that groups them.
   * @hidden
   */
  gaps?: ContextGap[];
  idleRules?: IdleRule[];
}

/** What could not be read in a context. `status` is set where nothing could. */
export interface ContextGap {
  context: string;
  status?: ContextStatus;
  cause: string;
}

/** One line for gaps that differ only in their context. */
export function gapLine(gaps: ContextGap[]): string {
  const { status, cause } = gaps[0] as ContextGap;
  const names = gaps.map(({ context }) => context).join(', ');
  return `${gaps.length > 1 ? 'contexts' : 'context'} ${names}${status ? ` (${status})` : ''}: ${cause}`;
}

export interface IdleRule extends RuleEntry {
  state: 'expired' | 'untrusted' | 'unused';
  /** Of an unused rule whose field still differs: what it is pinned to, and has changed since. */
  endedPin?: 'write' | 'value';
}

export function objectResult(ref: ObjectRef, status: ObjectStatus, details: Partial<ObjectResult> = {}): ObjectResult {
  return { ...ref, status, differences: [], expected: [], ...details };
}

export function worstOutcome(outcomes: Outcome[]): Outcome {
  if (outcomes.includes('incomplete')) return 'incomplete';
  return outcomes.includes('different') ? 'different' : 'same';
}

export function outcomeOf(objects: ObjectResult[]): Outcome {
  if (objects.some(({ status }) => status === 'unchecked')) return 'incomplete';
  return objects.every(({ status }) => status === 'same') ? 'same' : 'different';
}

export function diffResult(releases: ReleaseResult[], errors: string[] = []): DiffResult {
  if (errors.length > 0) return { result: 'incomplete', releases, errors };
  return { result: worstOutcome(releases.map((release) => release.result)), releases };
}

/** Names the one context that a result comes from. */
export function inContext({ result, releases, ...rest }: DiffResult, context: string): DiffResult {
  return {
    result,
    contexts: [{ name: context, status: rest.errors ? 'partial' : 'read' }],
    releases: releases.map((release) => ({ context, ...release })),
    ...rest,
  };
}

/** The id of each item in the summaries of a preview or a plan, which `--fail-on` chooses from. */
export function summaryIdsIn({
  releases,
  attention = [],
}: DiffResult & { attention?: { id: SummaryId }[] }): SummaryId[] {
  const risks = [...attention, ...releases.flatMap(({ upgrade }) => upgrade?.attention ?? [])];
  return [...new Set(risks.map(({ id }) => id))];
}
