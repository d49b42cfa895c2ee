// Seals a receipt by adding its verdict and digests, and verifies a sealed one.
import { type ObjectResult, outcomeOf } from '../../compare/result.ts';
import { type JsonObject, jsonEqual, mapStrings } from '../../core/json.ts';
import { printable } from '../../core/text.ts';
import { sealOf } from './digest.ts';
import {
  type Comparison,
  RECEIPT_API_VERSION,
  RECEIPT_KIND,
  type Receipt,
  receiptSchema,
  type Spec,
  violations,
} from './schema.ts';
import { judgeProof, runtimeResult } from './verdict.ts';

export type Unsealed = Omit<Spec, 'result' | 'reason' | 'checks' | 'comparisons'> & {
  comparisons: Omit<Comparison, 'digest'>[];
};

export function seal(name: string, unsealed: Unsealed): Receipt {
  const {
    notes,
    legs,
    hooks,
    cleanup,
    prerequisites,
    failure,
    comparisons: bare,
    ...run
  } = mapStrings(unsealed, asStored);
  const comparisons = bare.map((comparison) => ({ ...comparison, digest: sealOf(comparison) }));
  const { result, reason, checks } = judgeProof({ ...run, failure, legs, comparisons });
  // The fields are in the order in which a person reads them.
  const spec = { result, reason, ...run, checks, failure, notes, prerequisites, legs, hooks, comparisons, cleanup };
  const receipt = {
    apiVersion: RECEIPT_API_VERSION,
    kind: RECEIPT_KIND,
    metadata: { name: asStored(name) },
    spec,
  } as const;
  return { ...receipt, digest: sealOf(receipt) };
}

/** Control characters are spelled out on the way to any file, so the digest has to be of that spelling. */
function asStored(text: string): string {
  return printable(Buffer.from(text).toString());
}

/** Every way in which a receipt contradicts its schema, its digests or its own evidence. */
export function faultsOf(content: JsonObject): string[] {
  const malformed = violations(receiptSchema, content);
  if (malformed.length > 0) return malformed;
  const { spec, digest } = content as unknown as Receipt;
  const faults = digest === sealOf(content) ? [] : ['the digest of the whole receipt does not match its content'];
  for (const comparison of spec.comparisons) {
    const { name, result, objects } = comparison;
    if (comparison.digest !== sealOf(comparison))
      faults.push(`the digest of the comparison ${name} does not match its content`);
    if (result !== outcomeOf(objects) || objects.some(hidesDifferences))
      faults.push(`the result of the comparison ${name} does not follow from its objects`);
  }
  for (const [name, leg] of Object.entries(spec.legs)) {
    const { result, objects = [] } = leg?.runtime ?? {};
    const follows = result === 'not-checked' || !result ? objects.length === 0 : result === runtimeResult(objects);
    if (!follows) faults.push(`the runtime result of the ${name} leg does not follow from its objects`);
  }
  const judged = judgeProof(spec);
  // The wording may change from one release to the next; the digest covers it.
  const outcomes = ({ checks }: Pick<Spec, 'checks'>) => checks.map(({ name, result }) => `${name} ${result}`);
  if (!jsonEqual(outcomes(spec), outcomes(judged))) faults.push('the checks do not follow from the evidence');
  if (spec.result !== judged.result)
    faults.push(`the verdict is ${spec.result}, but the evidence gives ${judged.result}`);
  return faults;
}

function hidesDifferences({ status, differences }: ObjectResult): boolean {
  return status === 'same' && differences.length > 0;
}
