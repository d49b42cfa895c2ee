// The receipts of the public confighub/helm-expt harness, checked by that harness's own rules.
import * as z from 'zod/mini';
import { type JsonObject, jsonEqual } from '../../core/json.ts';
import { sha256 } from './digest.ts';
import { type ProofVerdict, violations } from './schema.ts';

export const PUBLIC_API_VERSION = 'helm-expt.confighub.com/v1alpha1';
export const PUBLIC_KIND = 'LiveHelmInstallerKindParityReceipt';

const text = z.string();
const texts = z.array(text);
const maybeText = z.nullish(text);
const result = z.enum(['pass', 'watch', 'blocked']);
const outcome = z.optional(z.object({ result }));

const block = z.object({
  result,
  helmObjectCount: z.optional(z.int()),
  installerObjectCount: z.optional(z.int()),
  missingFromInstaller: texts,
  extraInInstaller: texts,
  semanticDiffs: texts,
  semanticNormalizations: texts,
  comparisonSHA256: text,
  allowedMissingFromInstaller: z.optional(texts),
  unallowedMissingFromInstaller: z.optional(texts),
  allowedExtraInInstaller: z.optional(texts),
  unallowedExtraInInstaller: z.optional(texts),
});

const runtime = z.object({
  result,
  workloads: maybeText,
  pods: maybeText,
  notReady: z.optional(z.array(z.object({ pod: maybeText, status: maybeText, blockedReason: maybeText }))),
  diagnostics: z.optional(z.array(z.object({ pod: maybeText, logsTail: maybeText }))),
  apiServices: outcome,
});

const leg = z.optional(
  z.object({ result, runtime: z.optional(runtime), stderr: maybeText, getManifestError: maybeText }),
);
const perLeg = { regularHelm: outcome, cubInstallerApply: outcome };

const schema = z.object({
  spec: z.object({
    chart: text,
    version: z.coerce.string(),
    result,
    observedAt: maybeText,
    run: z.optional(z.object({ namespace: maybeText, cleanup: z.optional(z.object({ result: maybeText })) })),
    legs: z.optional(z.object({ regularHelm: leg, cubInstallerApply: leg })),
    semanticComparison: z.optional(
      z.object({
        allowedExtraInstallerObjects: z.optional(texts),
        regularHelmRenderVsLive: z.optional(block),
        helmVsCubInstallerApply: z.optional(block),
      }),
    ),
    checks: z.optional(z.array(z.object({ name: text, result, detail: maybeText }))),
    operatingPolicy: z.optional(z.object(perLeg)),
    crdObservations: z.optional(z.object({ ...perLeg, requiredCRDParity: outcome })),
    failure: z.optional(z.object({ message: text })),
  }),
});

export type PublicSpec = z.infer<typeof schema>['spec'];
export type PublicBlock = z.infer<typeof block>;

export interface PublicFindings {
  /** Absent where the receipt is malformed. */
  spec?: PublicSpec;
  faults: string[];
  /** What cannot be recomputed from the receipt. */
  gaps: string[];
}

const MOST_DIFFS_LISTED = 50;
const NO_STORED_MANIFEST = 'missing-live-helm-manifest';
const CHECK_OF_BLOCK = {
  regularHelmRenderVsLive: 'regular-helm-render-live-parity',
  helmVsCubInstallerApply: 'semantic-object-parity',
} as const;

export function checkPublicReceipt(content: JsonObject): PublicFindings {
  const malformed = violations(schema, content);
  if (malformed.length > 0) return { faults: malformed, gaps: [] };
  const { spec } = schema.parse(content);
  const [faults, gaps]: [string[], string[]] = [[], []];
  const expect = (what: string, written: string | undefined, computed: string) => {
    if (written && written !== computed) faults.push(`${what} is ${written}, but the evidence gives ${computed}`);
  };
  for (const name of Object.keys(CHECK_OF_BLOCK) as (keyof typeof CHECK_OF_BLOCK)[]) {
    const comparison = spec.semanticComparison?.[name];
    if (!comparison) continue;
    const check = spec.checks?.find((candidate) => candidate.name === CHECK_OF_BLOCK[name]);
    expect(`the check ${check?.name}`, check?.result, comparison.result);
    if (comparison.comparisonSHA256 === sha256(NO_STORED_MANIFEST)) {
      expect(`the result of ${name}`, comparison.result, 'blocked');
      continue;
    }
    if (comparison.comparisonSHA256 !== comparisonSha256(comparison)) {
      if (comparison.semanticDiffs.length === MOST_DIFFS_LISTED)
        gaps.push(
          `${name} lists only its first ${MOST_DIFFS_LISTED} differences, so its comparisonSHA256 cannot be recomputed`,
        );
      else faults.push(`the comparisonSHA256 of ${name} does not match its content`);
    }
    if (!addsUp(comparison)) faults.push(`the counts and lists of ${name} do not add up`);
    const allowedExtra =
      name === 'helmVsCubInstallerApply' ? (spec.semanticComparison?.allowedExtraInstallerObjects ?? []) : [];
    const allowed = blockResults(comparison, allowedExtra);
    if (!allowed.includes(comparison.result)) expect(`the result of ${name}`, comparison.result, allowed[0] ?? '');
  }
  expect('the result of the Helm leg', spec.legs?.regularHelm?.result, helmLegResult(spec));
  expect('the result of the installer leg', spec.legs?.cubInstallerApply?.result, installerLegResult(spec));
  expect('the verdict', spec.result, overallResult(spec));
  return { spec, faults, gaps };
}

/** Later versions of the harness split the extra and missing objects into allowed and unallowed ones. */
const isLateForm = (comparison: PublicBlock) => comparison.unallowedExtraInInstaller !== undefined;

/** Over the text that Python's `json.dumps(..., sort_keys=True)` gives. */
function comparisonSha256(comparison: PublicBlock): string {
  const late = isLateForm(comparison);
  const fields = {
    ...(late && {
      allowedExtra: comparison.allowedExtraInInstaller,
      allowedMissing: comparison.allowedMissingFromInstaller,
    }),
    diffs: comparison.semanticDiffs,
    extra: comparison.extraInInstaller,
    missing: comparison.missingFromInstaller,
    semanticNormalizations: comparison.semanticNormalizations,
    ...(late && {
      unallowedExtra: comparison.unallowedExtraInInstaller,
      unallowedMissing: comparison.unallowedMissingFromInstaller,
    }),
  };
  const quote = (word: string) =>
    JSON.stringify(word).replace(/[^ -~]/g, (sign) => `\\u${sign.charCodeAt(0).toString(16).padStart(4, '0')}`);
  const members = Object.entries(fields).map(([key, list = []]) => `${quote(key)}: [${list.map(quote).join(', ')}]`);
  return sha256(`{${members.join(', ')}}`);
}

const without = (keys: string[], allowed: string[] = []) => keys.filter((key) => !allowed.includes(key));

function addsUp(comparison: PublicBlock): boolean {
  const { helmObjectCount, installerObjectCount, missingFromInstaller: missing, extraInInstaller: extra } = comparison;
  if (helmObjectCount !== undefined && helmObjectCount - missing.length + extra.length !== installerObjectCount)
    return false;
  return (
    !isLateForm(comparison) ||
    (jsonEqual(without(extra, comparison.allowedExtraInInstaller), comparison.unallowedExtraInInstaller) &&
      jsonEqual(without(missing, comparison.allowedMissingFromInstaller), comparison.unallowedMissingFromInstaller))
  );
}

/** Early versions of the harness demanded the allowed extras and later ones do not, and a receipt names no version. */
function blockResults(comparison: PublicBlock, allowedExtra: string[]): ProofVerdict[] {
  const unallowed = [
    ...comparison.semanticDiffs,
    ...without(comparison.missingFromInstaller, comparison.allowedMissingFromInstaller),
    ...without(comparison.extraInInstaller, comparison.allowedExtraInInstaller ?? allowedExtra),
  ];
  if (unallowed.length > 0) return ['blocked'];
  return !isLateForm(comparison) && without(allowedExtra, comparison.extraInInstaller).length > 0
    ? ['pass', 'blocked']
    : ['pass'];
}

const allPass = (...parts: ({ result: ProofVerdict } | undefined)[]) =>
  parts.every((part) => !part || part.result === 'pass');

type PublicRuntime = z.infer<typeof runtime>;

function runtimeResult(observed: PublicRuntime | undefined): ProofVerdict {
  const { result: written = 'blocked', notReady = [] } = observed ?? {};
  if (notReady.some(({ blockedReason }) => blockedReason)) return 'blocked';
  return written === 'pass' && notReady.length > 0 ? 'watch' : written;
}

function helmLegResult({ legs, operatingPolicy, crdObservations, semanticComparison }: PublicSpec): ProofVerdict {
  const { runtime: observed, stderr, getManifestError } = legs?.regularHelm ?? {};
  const parts = [
    operatingPolicy?.regularHelm,
    observed?.apiServices,
    crdObservations?.regularHelm,
    semanticComparison?.regularHelmRenderVsLive,
  ];
  return stderr || getManifestError || !allPass(...parts) ? 'blocked' : runtimeResult(observed);
}

function installerLegResult({ legs, operatingPolicy, crdObservations }: PublicSpec): ProofVerdict {
  const observed = legs?.cubInstallerApply?.runtime;
  const parts = [
    operatingPolicy?.cubInstallerApply,
    observed?.apiServices,
    crdObservations?.cubInstallerApply,
    crdObservations?.requiredCRDParity,
  ];
  return runtimeResult(observed) === 'pass' && !allPass(...parts) ? 'watch' : runtimeResult(observed);
}

/** The harness gives `watch`, not `blocked`, where only the installer leg is blocked. */
function overallResult({ failure, legs, semanticComparison, crdObservations }: PublicSpec): ProofVerdict {
  const { regularHelm, cubInstallerApply } = legs ?? {};
  const compared = semanticComparison?.helmVsCubInstallerApply?.result === 'pass';
  if (failure || !compared || !regularHelm || !cubInstallerApply || regularHelm.result === 'blocked') return 'blocked';
  if (crdObservations?.requiredCRDParity?.result === 'blocked') return 'blocked';
  return allPass(regularHelm, cubInstallerApply) ? 'pass' : 'watch';
}
