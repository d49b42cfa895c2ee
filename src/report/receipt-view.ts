// What a receipt's report says, whatever its format and whichever kind of receipt it is.
import {
  type ObjectResult,
  type ObjectStatus,
  objectResult,
  outcomeOf,
  type ReleaseResult,
} from '../compare/result.ts';
import { formatDuration } from '../core/duration.ts';
import { plural } from '../core/text.ts';
import { displayName } from '../manifest/object.ts';
import type { PublicBlock, PublicSpec } from '../prove/receipt/helm-expt.ts';
import type { Check, Comparison, LegEvidence, ProofVerdict, Receipt, Spec } from '../prove/receipt/schema.ts';
import { evidenceLines } from '../readiness/diagnosis.ts';

export interface LegView {
  name: string;
  summary: string;
  objects: { name: string; state: string; message: string; logs: string[]; events: string[] }[];
}

export interface ComparisonView extends ReleaseResult {
  normalizations: Comparison['normalizations'];
}

export interface ReceiptView {
  title: string;
  result: ProofVerdict;
  reason: string;
  /** Why the receipt is not intact. */
  faults: string[];
  checks: Check[];
  notes: string[];
  legs: LegView[];
  comparisons: ComparisonView[];
  facts: [label: string, value: string][];
}

const joined = (separator: string, ...parts: (string | false | null | undefined)[]) =>
  parts.filter(Boolean).join(separator);
const known = (facts: [string, string | null | undefined][]) =>
  facts.filter((fact): fact is [string, string] => Boolean(fact[1]));

export function viewOf({ spec, digest }: Receipt, faults: string[] = []): ReceiptView {
  const { chart, release, result, reason, checks } = spec;
  const namespace = release?.namespace ?? '';
  return {
    title: joined(' ', chart.name ?? chart.reference, chart.version, release && `as ${release.name} (${namespace})`),
    result,
    reason,
    faults,
    checks,
    notes: [...hookNotes(spec), ...spec.notes, ...cleanupNotes(spec)],
    legs: (['helm', 'installer'] as const).flatMap((name) =>
      spec.legs[name] ? legView(name, spec.legs[name], namespace) : [],
    ),
    comparisons: spec.comparisons.map(({ from, to, ...comparison }) => ({
      ...comparison,
      namespace,
      revision: 0,
      sides: { from: from.name, to: to.name },
    })),
    facts: known([
      ['Chart', joined(' ', chart.reference, chart.digest)],
      ['Values', spec.values?.digest],
      [
        'Tools',
        Object.entries(spec.tools)
          .map((tool) => tool.join(' '))
          .join(', '),
      ],
      ['Provider', spec.provider && joined(', ', spec.provider.name, spec.provider.nodeImage)],
      ['Upgraded from', spec.settings?.upgradeFrom],
      ['Prerequisites', spec.prerequisites?.objects.map((object) => displayName(object, namespace)).join(', ')],
      ['Flags', spec.settings?.flags.join(' ')],
      ['Run', `${spec.startedAt}, ${formatDuration(Date.parse(spec.finishedAt) - Date.parse(spec.startedAt))}`],
      ['Cleanup', spec.cleanup.result],
      ['Digest', digest],
    ]),
  };
}

function hookNotes({ hooks }: Spec): string[] {
  return hooks.map(({ kind, name, events, ranOn }) => {
    const where = ['ran on neither leg', `ran only on the ${ranOn[0]} leg`, 'ran on both legs'][ranOn.length];
    return `the hook ${kind}/${name} (${events.join(', ')}) ${where}`;
  });
}

function cleanupNotes({ cleanup }: Spec): string[] {
  return cleanup.items
    .filter(({ result }) => result !== 'removed')
    .map(({ leg, what, result, detail }) =>
      joined(': ', `${what} of the ${leg} leg ${result === 'failed' ? 'was not removed' : `is ${result}`}`, detail),
    );
}

function legView(name: string, { method, cluster, runtime }: LegEvidence, namespace: string): LegView {
  return {
    name,
    summary: `${method}, on ${cluster.name} (${cluster.version})`,
    objects: (runtime?.objects ?? []).map(({ diagnosis, ...object }) => ({
      name: displayName(object, namespace),
      state: object.state,
      message:
        diagnosis?.cause ?? joined(', ', object.message, object.restarts > 0 && plural(object.restarts, 'restart')),
      logs: diagnosis ? evidenceLines({ ...diagnosis, events: [] }) : [],
      events: diagnosis ? evidenceLines({ ...diagnosis, logs: [] }) : [],
    })),
  };
}

export function viewOfPublic(spec: PublicSpec, faults: string[]): ReceiptView {
  const { regularHelm, cubInstallerApply } = spec.legs ?? {};
  const { regularHelmRenderVsLive, helmVsCubInstallerApply, allowedExtraInstallerObjects } =
    spec.semanticComparison ?? {};
  const namespace = spec.run?.namespace ?? '';
  const comparison = (
    name: string,
    from: string,
    to: string,
    block?: PublicBlock,
    allowed?: string[],
  ): ComparisonView[] => {
    if (!block) return [];
    const objects = publicObjects(block, allowed);
    const notes = [
      `${block.helmObjectCount} objects against ${block.installerObjectCount}; only those that differ are listed`,
    ];
    return [
      {
        name,
        namespace,
        revision: 0,
        result: outcomeOf(objects),
        sides: { from, to },
        objects,
        notes,
        normalizations: [],
      },
    ];
  };
  return {
    title: `${spec.chart} ${spec.version}`,
    result: spec.result,
    reason:
      spec.failure?.message ??
      `the comparison is ${helmVsCubInstallerApply?.result}, the Helm leg ${regularHelm?.result} and the installer leg ${cubInstallerApply?.result}`,
    faults,
    checks: (spec.checks ?? []).map(({ detail, ...check }) => ({
      ...check,
      detail: detail?.split('\n').find((line) => !line.startsWith('#')) ?? '',
    })),
    notes: ['this receipt is from the helm-expt harness, and keeps its verdict rule'],
    legs: Object.entries({ helm: regularHelm, installer: cubInstallerApply }).map(([name, leg]) => ({
      name,
      summary: leg?.result ?? 'not reached',
      objects: (leg?.runtime?.notReady ?? []).map(({ pod, status, blockedReason }) => ({
        name: `Pod/${pod}`,
        state: blockedReason ? 'failed' : 'waiting',
        message: joined(', ', status, blockedReason),
        events: [],
        logs: leg?.runtime?.diagnostics?.find((entry) => entry.pod === pod)?.logsTail?.split('\n') ?? [],
      })),
    })),
    comparisons: [
      ...comparison('regularHelmRenderVsLive', 'the render', "Helm's record", regularHelmRenderVsLive),
      ...comparison(
        'helmVsCubInstallerApply',
        "Helm's record",
        'the manifests',
        helmVsCubInstallerApply,
        allowedExtraInstallerObjects,
      ),
    ],
    facts: known([
      ['Run', spec.observedAt],
      ['Cleanup', spec.run?.cleanup?.result],
    ]),
  };
}

function publicObjects(block: PublicBlock, allowedExtra: string[] = []): ObjectResult[] {
  const listed = (keys: string[], status: ObjectStatus, allowed: string[] = []) =>
    keys.map((key) => {
      const [apiVersion = '', kind = '', namespace = '', name = ''] = key.split('|');
      const ref = { apiVersion, kind, namespace, name };
      return allowed.includes(key)
        ? objectResult(ref, 'same', { expected: [{ path: '', reason: 'allowed', note: status }] })
        : objectResult(ref, status);
    });
  return [
    ...listed(block.semanticDiffs, 'changed'),
    ...listed(block.missingFromInstaller, 'missing', block.allowedMissingFromInstaller),
    ...listed(block.extraInInstaller, 'extra', block.allowedExtraInInstaller ?? allowedExtra),
  ];
}
