// The one type for "something is, or will go, wrong". A risk is data; its cause turns it into text for a result.
import type { RiskId, RiskResult, SummaryId } from '../compare/result.ts';
import { SUMMARY_IDS } from '../compare/result.ts';
import { someOf } from '../core/text.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import type { KubeObject, ObjectRef } from '../manifest/object.ts';
import { displayName, nameOf, shownRefOf } from '../manifest/object.ts';
import type { Masker } from '../secrets/masker.ts';
import type { Command, Consent, Flag, Ruling } from './consent.ts';
import { hasFlag } from './consent.ts';

export interface Facts {
  /** The fields concerned. Absent where the whole object is. */
  paths?: FieldPath[];
  /** The other objects that are lost or affected. */
  related?: KubeObject[];
}

export interface Risk<Id extends RiskId = RiskId> {
  id: Id;
  /** Absent for a risk to the whole release. */
  object?: ObjectRef;
  facts: Facts;
  cause: Cause<Facts, Id>;
}

/**
 * A risk that a planner may report. Losses and ownership are left to `assess`, so that every command judges them alike.
 */
export type Obstacle = Risk<Exclude<RiskId, 'data-loss' | 'not-owned' | 'credential' | 'protection'>>;

/** One kind of risk: its message, its remedy, and what allows it. `F` are the facts that these are made from. */
export interface Cause<F, Id extends RiskId = RiskId> {
  id: Id;
  /** Pods may start without their data, though the id names no loss. */
  isLoss?: boolean;
  /** Overrides the id's usual ruling. Returning `undefined` keeps that. */
  ruling?(facts: F, consent: Consent, object: ObjectRef): Ruling | undefined;
  /** The flag that lets a refused run go on. */
  flag?(facts: F, command: Command): Flag | undefined;
  /** No remedy suggests the flag, because using it would harm another workload. */
  isFlagUnadvised?: boolean;
  /** Whether the runner backs up the object before the write. */
  isSaved?(facts: F): boolean;
  /** Other objects that the runner backs up, since Kubernetes deletes them with this one. */
  savedWithIt?(facts: F): KubeObject[];
  message(facts: F, wording: Wording): string;
  remedy?(facts: F, wording: Wording): string | undefined;
}

export function riskOf<F extends object, Id extends RiskId>(
  cause: Cause<F, Id>,
  object: KubeObject | ObjectRef | undefined,
  facts: NoInfer<F> & Facts,
): Risk<Id> {
  return {
    id: cause.id,
    object: object && ('metadata' in object ? shownRefOf(object) : object),
    facts,
    cause,
  } as Risk<Id>;
}

const PLAIN_WORDS = {
  message: ({ message }: { message: string }) => message,
  remedy: ({ remedy }: { message: string; remedy?: string }) => remedy,
};

/** For an obstacle whose words are the same for every command, and quote nothing that is unmasked. */
export function obstacle(id: Obstacle['id'], message: string, remedy?: string, object?: KubeObject): Obstacle {
  return riskOf<{ message: string; remedy?: string }, Obstacle['id']>({ id, ...PLAIN_WORDS }, object, {
    message,
    remedy,
  });
}

/** What stops nothing and loses nothing, but would surprise the user afterwards. A run warns of it; no summary lists it. */
export const caveat = (message: string): Obstacle => obstacle('caveat', message);

/** What a message depends on: the command that was run, and the namespace that names leave out. */
export interface Audience {
  command: Command;
  /** For `plan`: what declares the object, and so where a remedy is to be set. */
  deployer?: 'HelmRelease' | 'Kustomization' | 'helmfile';
  /** For `plan`: the Kustomization that applies the object without a keep policy, and so would remove one. */
  removerOfPolicy?(object: ObjectRef): string | undefined;
  namespace: string;
  masker: Masker;
}

/** How a HelmRelease asks for what these flags of Helm do. */
const IN_A_HELM_RELEASE = {
  '--server-side=false': 'turn off serverSideApply',
  '--server-side=true': 'turn on serverSideApply',
  '--force-replace': 'turn on upgrade.force',
};

const MOST_NAMED = 10;

/** Helpers for a cause's message and remedy: names, masked field paths, and the flags of this command. */
export class Wording {
  readonly command: Command;
  readonly deployer: Audience['deployer'];
  /** The program that writes the objects. */
  readonly writer: string;
  readonly masker: Masker;
  /** `Kind/name` of the risk's object, as a flag takes it. */
  readonly target: string;
  private readonly namespace: string;
  private readonly removerOfPolicy: () => string | undefined;

  constructor({ command, deployer, masker, namespace, removerOfPolicy }: Audience, object?: ObjectRef) {
    this.deployer = deployer;
    this.writer = deployer === 'Kustomization' ? 'Flux' : 'Helm';
    this.command = command;
    this.masker = masker;
    this.namespace = namespace;
    this.removerOfPolicy = () => object && removerOfPolicy?.(object);
    this.target = object ? `${object.kind}/${object.name}` : '';
  }

  name(object: KubeObject | ObjectRef): string {
    return 'metadata' in object ? nameOf(object, this.namespace) : displayName(object, this.namespace);
  }

  names(objects: (KubeObject | ObjectRef)[]): string {
    return this.some(objects.map((object) => this.name(object)));
  }

  fields(paths: FieldPath[]): string {
    return this.some(paths.map((path) => this.masker.path(path)));
  }

  some(texts: string[]): string {
    return someOf([...new Set(texts)], MOST_NAMED);
  }

  /** "pass FLAG", where this command has it. A preview points to `install` for those that it lacks. */
  pass(flag: Flag, ...more: string[]): string | undefined {
    const words = [flag, ...more].join(' ');
    if (hasFlag(this.command, flag)) return `pass ${words}`;
    if (this.deployer === 'helmfile' && flag === '--force-conflicts') return 'turn on forceConflicts';
    return this.command === 'preview' ? `run install with ${words}` : undefined;
  }

  /** How to keep Helm from pruning the risk's object. */
  keepIt(): string {
    const remover = this.removerOfPolicy();
    return remover
      ? `to keep it, give it the annotation helm.sh/resource-policy: keep in Git, or ${remover} removes that, and annotate the live object too`
      : 'to keep it, annotate the live object with helm.sh/resource-policy=keep';
  }

  /** How to give Helm one of its own flags, through whatever runs it. */
  tellHelm(flag: keyof typeof IN_A_HELM_RELEASE): string {
    // Helm 3 has no --force-replace, and helmfile's setting spells it for either version.
    if (this.deployer === 'helmfile') return flag === '--force-replace' ? 'turn on force' : `add ${flag} to syncArgs`;
    return this.deployer ? IN_A_HELM_RELEASE[flag] : `pass ${flag}`;
  }

  /** How to keep Helm from running the risk's hook for `event`. */
  skipHook(event = 'pre-upgrade'): string {
    const passing = this.pass('--no-hooks');
    const [action, unhook] = [event.replace(/^\w+-/, ''), `take ${event} out of its helm.sh/hook`];
    if (passing || action === 'delete') return passing ?? `${unhook}, and deploy that first`;
    if (this.deployer === 'HelmRelease') return `${unhook}, or set ${action}.disableHooks`;
    return this.deployer === 'helmfile'
      ? `${unhook}, or add --no-hooks to syncArgs and run helmfile sync; the --no-hooks of apply reaches only the diff`
      : unhook;
  }
}

/** Joins alternative remedies, leaving out those that this command lacks. */
export function eitherOf(...ways: (string | false | undefined)[]): string | undefined {
  return ways.filter(Boolean).join('; or ') || undefined;
}

/** The risk as text, with secrets masked. */
export function toRiskResult({ id, object, facts, cause }: Risk, audience: Audience): RiskResult {
  const wording = new Wording(audience, object);
  const message = audience.masker.knownSecrets(cause.message(facts, wording));
  return { id, object, message, remedy: cause.remedy?.(facts, wording) };
}

/** A reason to refuse, with the flag that would let the run go on. */
export function toRefusalResult(risk: Risk, audience: Audience): RiskResult {
  const result = toRiskResult(risk, audience);
  const flag = risk.cause.isFlagUnadvised ? undefined : risk.cause.flag?.(risk.facts, audience.command);
  const anyway = flag && hasFlag(audience.command, flag) && `to go ahead all the same, pass ${flag}`;
  return { ...result, remedy: [result.remedy, anyway].filter(Boolean).join('; or, ') || undefined };
}

/** One line: the object, the cause and, unless `remedy` is left out, what to do. */
export function riskLine({ object, message, remedy }: Omit<RiskResult, 'id'>, home?: string): string {
  return `${object ? `${displayName(object, home)}: ` : ''}${message}${remedy ? `; ${remedy}` : ''}`;
}

const LOSS_IDS: RiskId[] = ['data-loss', 'credential', 'protection', 'in-use'];

export const isLoss = ({ id, cause }: Risk) => cause.isLoss ?? LOSS_IDS.includes(id);

export const isSummaryId = (id: string): id is SummaryId => SUMMARY_IDS.some((known) => known === id);
