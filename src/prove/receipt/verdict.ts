// The verdict as a function of the evidence, so that whoever holds a receipt can work it out again.
import { plural, someOf } from '../../core/text.ts';
import { displayName, identityOfRef } from '../../manifest/object.ts';
import type { Check, Comparison, LegEvidence, ProofVerdict, Runtime, Spec } from './schema.ts';

export type ProofEvidence = Pick<Spec, 'failure' | 'legs' | 'comparisons' | 'release'>;

const REQUIRED_COMPARISONS = ['render-record', 'record-manifests', 'live'];

export function judgeProof(evidence: ProofEvidence): Pick<Spec, 'result' | 'reason' | 'checks'> {
  const { failure, legs, comparisons } = evidence;
  const home = evidence.release?.namespace;
  const checks = [
    ...(failure ? [check('run', 'blocked', `could not ${failure.stage}: ${failure.message}`)] : []),
    ...stepCheck('install', legs.helm?.install, legs.installer?.install),
    ...comparisons.map((comparison) => comparisonCheck(comparison, home)),
    ...stepCheck('after-install', legs.helm?.afterInstall, legs.installer?.afterInstall),
    ...runtimeCheck(legs.helm?.runtime, legs.installer?.runtime, home),
  ];
  const lacking = ['install', ...REQUIRED_COMPARISONS, 'runtime'].filter(
    (name) => !checks.some((made) => made.name === name),
  );
  if (lacking.length > 0 && !checks.some(({ result }) => result === 'blocked')) {
    checks.push(check('run', 'blocked', `there is no evidence for: ${lacking.join(', ')}`));
  }
  const deciding = checks.find(({ result }) => result === 'blocked') ?? checks.find(({ result }) => result === 'watch');
  if (deciding?.result === 'blocked') return { result: 'blocked', reason: deciding.detail, checks };
  const reason = `the objects match; ${(deciding ?? checks.at(-1))?.detail}`;
  return { result: deciding ? 'watch' : 'pass', reason, checks };
}

/** Whether something could not be checked, as opposed to being checked and found wrong. */
export function isIncomplete({ failure, legs, comparisons }: ProofEvidence): boolean {
  const results = [...comparisons, legs.helm?.runtime, legs.installer?.runtime].map((part) => part?.result);
  return failure !== undefined || results.includes('incomplete');
}

export function runtimeResult(objects: Runtime['objects']): Runtime['result'] {
  const any = (state: string) => objects.some((object) => object.state === state);
  if (any('unchecked')) return 'incomplete';
  if (any('failed')) return 'broken';
  return any('waiting') ? 'unsettled' : 'ready';
}

type Watched = Runtime['objects'][number];

/** An object that works on one leg and not on the other. */
export function disagreement(helm: Watched[], installer: Watched[]): { leg: string; object: Watched } | undefined {
  const works = ({ state }: Watched) => state === 'ready';
  const failsAlone = (own: Watched[], other: Watched[]) =>
    own.find((object) => {
      const counterpart = other.find((candidate) => identityOfRef(candidate) === identityOfRef(object));
      return !works(object) && (counterpart ? works(counterpart) : other.every(works));
    });
  const [onHelm, onInstaller] = [failsAlone(helm, installer), failsAlone(installer, helm)];
  return onInstaller ? { leg: 'installer', object: onInstaller } : onHelm && { leg: 'helm', object: onHelm };
}

function check(name: string, result: ProofVerdict | 'skipped', detail: string): Check {
  return { name, result, detail };
}

function stepCheck(name: string, helm: LegEvidence['install'], installer: LegEvidence['install']): Check[] {
  if (!helm || !installer) return [];
  if (helm.result === 'done' && installer.result === 'done') return [check(name, 'pass', 'done on both legs')];
  if (helm.result !== installer.result) {
    const [leg, { message }] = helm.result === 'failed' ? ['helm', helm] : ['installer', installer];
    return [check(name, 'blocked', `${name} failed on the ${leg} leg alone: ${message}`)];
  }
  // Without an install there are no objects that could match.
  return [check(name, name === 'install' ? 'blocked' : 'watch', `${name} failed on both legs: ${helm.message}`)];
}

function comparisonCheck({ name, result, from, to, objects }: Comparison, home?: string): Check {
  const between = `between ${from.name} and ${to.name}`;
  if (result === 'same') return check(name, 'pass', `no differences in ${plural(objects.length, 'object')} ${between}`);
  const notable = objects.filter(({ status }) =>
    result === 'incomplete' ? status === 'unchecked' : status !== 'same',
  );
  const what = result === 'incomplete' ? 'could not be compared' : notable.length === 1 ? 'differs' : 'differ';
  return check(name, 'blocked', `${someOf(notable.map((object) => displayName(object, home)))} ${what} ${between}`);
}

function runtimeCheck(helm: Runtime | undefined, installer: Runtime | undefined, home?: string): Check[] {
  if (!helm || !installer) return [];
  const as = (result: ProofVerdict | 'skipped', detail: string) => [check('runtime', result, detail)];
  const explain = (object: Watched) => `${displayName(object, home)}: ${object.diagnosis?.cause ?? object.message}`;
  if (helm.result === 'not-checked' && installer.result === 'not-checked')
    return as('skipped', `runtime was not checked: ${helm.note}`);
  const objects = [...helm.objects, ...installer.objects];
  const unchecked = objects.find(({ state }) => state === 'unchecked');
  if (unchecked) return as('blocked', `runtime could not be checked: ${explain(unchecked)}`);
  const alone = disagreement(helm.objects, installer.objects);
  if (alone) return as('blocked', `only the ${alone.leg} leg does not work: ${explain(alone.object)}`);
  const [broken, waiting] = ['failed', 'waiting'].map((wanted) => objects.find(({ state }) => state === wanted));
  if (broken) return as('watch', `runtime is broken alike on both legs: ${explain(broken)}`);
  if (waiting) return as('watch', `runtime is unsettled on both legs: ${explain(waiting)}`);
  return as('pass', objects.length > 0 ? 'both legs became ready and stayed so' : 'there is nothing that runs');
}
