// The receipt's format: its types, its validation and its published JSON Schema all come from here.
import * as z from 'zod/mini';
import type { ObjectResult } from '../../compare/result.ts';

export const RECEIPT_API_VERSION = 'tillerless/v1';
export const RECEIPT_KIND = 'ParityReceipt';

const about = <T extends z.ZodMiniType>(description: string, schema: T): T => schema.check(z.describe(description));
const text = z.string();
const texts = z.array(text);
const count = z.int().check(z.nonnegative());
const digest = text.check(z.regex(/^sha256:[0-9a-f]{64}$/));
const time = z.iso.datetime();
const verdict = z.enum(['pass', 'watch', 'blocked']);
const ref = { apiVersion: text, kind: text, namespace: text, name: text };

const difference = {
  path: text,
  change: z.optional(z.enum(['modified', 'added', 'removed'])),
  from: z.optional(z.unknown()),
  to: z.optional(z.unknown()),
};

const comparedObject = z.object({
  ...ref,
  status: about(
    '`missing` is only on the first side, `extra` only on the second.',
    z.enum(['same', 'changed', 'missing', 'extra', 'unchecked']),
  ),
  differences: z.array(z.object(difference)),
  expected: about(
    'Differences that have a reason, and do not count.',
    z.array(z.object({ ...difference, reason: text })),
  ),
  note: z.optional(text),
});

const side = z.object({ name: text, objects: count, digest: about('Of its objects, masked.', digest) });

const comparison = z.object({
  name: z.enum(['render-record', 'record-manifests', 'live', 'prerequisites']),
  result: z.enum(['same', 'different', 'incomplete']),
  from: side,
  to: side,
  objects: z.array(comparedObject),
  normalizations: about(
    'What is written differently on the two sides, yet means the same.',
    z.array(z.object({ rule: text, object: text, paths: texts })),
  ),
  digest: about('Of the other fields of this comparison.', digest),
});

const diagnosis = z.object({
  kind: text,
  cause: text,
  pod: z.optional(text),
  events: texts,
  logs: z.array(z.object({ container: text, previous: z.boolean(), lines: texts })),
});

const watchedObject = z.object({
  ...ref,
  state: about(
    '`ready` only if it was so, with no restart, throughout the stability window.',
    z.enum(['ready', 'waiting', 'failed', 'unchecked']),
  ),
  message: text,
  restarts: count,
  diagnosis: z.optional(diagnosis),
});

const step = z.object({ result: z.enum(['done', 'failed']), message: z.optional(text) });

const leg = z.object({
  method: about('How this leg installs.', text),
  cluster: z.object({ name: text, version: text }),
  install: z.optional(step),
  afterInstall: z.optional(step),
  runtime: z.optional(
    z.object({
      result: z.enum(['ready', 'unsettled', 'broken', 'incomplete', 'not-checked']),
      note: z.optional(text),
      objects: z.array(watchedObject),
    }),
  ),
});

const hook = z.object({
  kind: text,
  name: text,
  events: texts,
  ranOn: about('The legs on which it ran.', z.array(z.enum(['helm', 'installer']))),
});

const cleanupItem = z.object({
  leg: z.enum(['helm', 'installer']),
  what: text,
  result: z.enum(['removed', 'terminating', 'kept', 'failed']),
  detail: z.optional(text),
});

const spec = z.object({
  result: about('The verdict. It follows from the comparisons, the legs and the failure.', verdict),
  reason: text,
  startedAt: time,
  finishedAt: time,
  release: z.optional(z.object({ name: text, namespace: text })),
  chart: z.object({ reference: text, name: z.optional(text), version: z.optional(text), digest: z.optional(digest) }),
  values: z.optional(z.object({ digest: about("Of the user's values, merged and masked.", digest) })),
  tools: about('The version of each program.', z.record(text, text)),
  provider: z.optional(z.object({ name: text, nodes: z.optional(count), nodeImage: z.optional(text) })),
  settings: z.optional(
    z.object({
      timeoutSeconds: z.number(),
      stableForSeconds: z.number(),
      upgradeFrom: z.optional(text),
      afterInstall: z.optional(text),
      flags: about('The flags that excuse differences, or make them count.', texts),
    }),
  ),
  checks: z.array(z.object({ name: text, result: z.enum([...verdict.options, 'skipped']), detail: text })),
  failure: z.optional(
    about('Why the run could not finish. What it had not reached is absent.', z.object({ stage: text, message: text })),
  ),
  notes: texts,
  prerequisites: z.optional(z.object({ source: text, digest, objects: z.array(z.object(ref)) })),
  legs: z.object({ helm: z.optional(leg), installer: z.optional(leg) }),
  hooks: z.array(hook),
  comparisons: z.array(comparison),
  cleanup: z.object({ result: z.enum(['done', 'kept', 'failed']), items: z.array(cleanupItem) }),
});

export const receiptSchema = about(
  'The evidence of one run of `tillerless prove`. Later releases may add fields under this version.',
  z.object({
    apiVersion: z.literal(RECEIPT_API_VERSION),
    kind: z.literal(RECEIPT_KIND),
    metadata: z.object({ name: text }),
    spec,
    digest: about('Of everything else, as compact JSON with sorted keys. It is not a signature.', digest),
  }),
);

export type ProofVerdict = z.infer<typeof verdict>;
export type LegEvidence = z.infer<typeof leg>;
export type LegName = z.infer<typeof cleanupItem>['leg'];
export type Runtime = NonNullable<LegEvidence['runtime']>;
export type CleanupItem = z.infer<typeof cleanupItem>;
export type Comparison = Omit<z.infer<typeof comparison>, 'objects'> & { objects: ObjectResult[] };
export type Spec = Omit<z.infer<typeof spec>, 'comparisons'> & { comparisons: Comparison[] };
export type Check = Spec['checks'][number];
export type Receipt = Omit<z.infer<typeof receiptSchema>, 'spec'> & { spec: Spec };

export function receiptJsonSchema(): object {
  return { title: RECEIPT_KIND, ...z.toJSONSchema(receiptSchema, { io: 'input', target: 'draft-7' }) };
}

/** Where `value` departs from `schema`, in words. */
export function violations(schema: z.ZodMiniType, value: unknown): string[] {
  const issues = schema.safeParse(value).error?.issues ?? [];
  return issues.map(({ path }) => `${path.join('.')} is missing or not valid`);
}
