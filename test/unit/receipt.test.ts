import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import fc from 'fast-check';
import { parseYaml } from '../../src/manifest/yaml/documents.ts';
import { sealOf } from '../../src/prove/receipt/digest.ts';
import { checkPublicReceipt } from '../../src/prove/receipt/helm-expt.ts';
import { receiptJsonSchema } from '../../src/prove/receipt/schema.ts';
import { faultsOf, seal } from '../../src/prove/receipt/seal.ts';
import { judgeProof } from '../../src/prove/receipt/verdict.ts';
import { asData } from '../../src/report/data.ts';

const read = (path) => readFileSync(join(import.meta.dirname, path), 'utf8');
const sample = () => parseYaml(read('../fixtures/receipt-v1.yaml'), 'the sample');

test('the stored sample of version 1 is intact', () => {
  assert.deepEqual([faultsOf(sample()), sample().spec.result], [[], 'blocked']);
});

test('the published schema is the one in use; "receipt schema" prints it', () => {
  assert.deepEqual(JSON.parse(read('../../docs/receipt.schema.json')), JSON.parse(JSON.stringify(receiptJsonSchema())));
});

test('a change to any one value is noticed', () => {
  const receipt = sample();
  let tried = 0;
  const alterEach = (parent) => {
    for (const [key, value] of Object.entries(parent)) {
      if (typeof value === 'object' && value) alterEach(value);
      else {
        parent[key] = typeof value === 'string' ? `${value}x` : Number(value) + 1;
        assert.notDeepEqual(faultsOf(receipt), [], key);
        parent[key] = value;
        tried++;
      }
    }
  };
  alterEach(receipt);
  assert.ok(tried > 200);
});

test('a new digest does not make a verdict follow from the evidence', () => {
  const resealed = (change) => {
    const receipt = sample();
    change(receipt.spec);
    for (const comparison of receipt.spec.comparisons) comparison.digest = sealOf(comparison);
    return faultsOf({ ...receipt, digest: sealOf(receipt) }).join('\n');
  };
  assert.match(
    resealed((spec) => Object.assign(spec, { result: 'pass' })),
    /the verdict is pass, but the evidence gives blocked/,
  );
  assert.match(
    resealed((spec) => Object.assign(spec.comparisons[1], { result: 'same' })),
    /does not follow from its objects/,
  );
  assert.match(
    resealed((spec) => Object.assign(spec.legs.installer.runtime, { result: 'ready' })),
    /installer leg does not follow/,
  );
  assert.match(
    resealed((spec) => Object.assign(spec, { result: 'pass', comparisons: [], legs: {}, checks: [] })),
    /evidence gives blocked/,
  );
});

test('whatever a difference holds, the receipt is intact once written and read again', async () => {
  const awkward = fc.constantFrom(
    ...[
      'yes',
      '0o17',
      '0644',
      '1e3',
      '1_000',
      '<<',
      '=',
      '~',
      '2026-01-02',
      '__proto__',
      ' ',
      '\n',
      '\t',
      '\r',
      '\u0085',
      '\u202e',
      '\ufeff',
      '\uffff',
      '\ud800',
      '#',
      ': ',
      '- ',
      '---',
      'a',
    ],
  );
  const text = fc.oneof(fc.string({ unit: 'binary' }), fc.string({ unit: awkward, maxLength: 4 }));
  const leaf = fc.oneof(
    text,
    fc.double({ noNaN: true, noDefaultInfinity: true }),
    fc.boolean(),
    fc.constantFrom(null, 2n ** 62n + 1n),
  );
  const value = fc.oneof(leaf, fc.array(leaf), fc.dictionary(text, leaf));
  const property = fc.asyncProperty(value, async (to) => {
    const { spec } = sample();
    spec.comparisons = spec.comparisons.slice(1, 2);
    spec.comparisons[0].objects.find(({ status }) => status === 'changed').differences[0].to = to;
    const { result: _result, reason: _reason, checks: _checks, ...unsealed } = spec;
    assert.deepEqual(faultsOf(parseYaml(await asData(seal('web', unsealed), 'yaml'), 'the receipt')), []);
  });
  await fc.assert(property, { numRuns: 150, seed: 5, examples: [['0o17_0']] });
});

describe('the verdict on runtime, where the objects match', () => {
  const leg = (states) => ({
    install: { result: 'done' },
    runtime: {
      result: 'ready',
      objects: states.split(' ').map((state, index) => ({
        apiVersion: 'v1',
        kind: 'Pod',
        namespace: '',
        name: `p${index}`,
        state,
        message: state,
      })),
    },
  });
  const comparisons = ['render-record', 'record-manifests', 'live'].map((name) => ({
    name,
    result: 'same',
    from: {},
    to: {},
    objects: [],
  }));
  const cases = [
    ['ready', 'ready', 'pass'],
    ['ready', 'failed', 'blocked'],
    ['failed', 'ready', 'blocked'],
    ['waiting', 'ready', 'blocked'],
    ['failed', 'failed', 'watch'],
    ['waiting', 'failed', 'watch'],
    ['waiting', 'waiting', 'watch'],
    ['failed ready', 'ready failed', 'blocked'],
    ['ready', 'ready failed', 'blocked'],
    ['unchecked', 'unchecked', 'blocked'],
  ];
  for (const [helm, installer, result] of cases) {
    test(`${helm} against ${installer} is ${result}`, () => {
      assert.equal(judgeProof({ comparisons, legs: { helm: leg(helm), installer: leg(installer) } }).result, result);
    });
  }
});

describe("the public harness's receipts", () => {
  const sha256 = (text) => createHash('sha256').update(text).digest('hex');
  const EXTRA = 'v1|Namespace||caf\u00e9';
  const LISTED = '["v1|Namespace||caf\\u00e9"]';
  const common = {
    result: 'pass',
    helmObjectCount: 1,
    installerObjectCount: 2,
    missingFromInstaller: [],
    extraInInstaller: [EXTRA],
    semanticDiffs: [],
    semanticNormalizations: ['a', 'b'],
  };
  const early = {
    ...common,
    comparisonSHA256: sha256(`{"diffs": [], "extra": ${LISTED}, "missing": [], "semanticNormalizations": ["a", "b"]}`),
  };
  const late = {
    ...common,
    allowedExtraInInstaller: [EXTRA],
    allowedMissingFromInstaller: [],
    unallowedExtraInInstaller: [],
    unallowedMissingFromInstaller: [],
    comparisonSHA256: sha256(
      `{"allowedExtra": ${LISTED}, "allowedMissing": [], "diffs": [], "extra": ${LISTED}, "missing": [], "semanticNormalizations": ["a", "b"], "unallowedExtra": [], "unallowedMissing": []}`,
    ),
  };
  const legOf = (result) => ({ result, runtime: { result } });
  const check = (block, { result = 'pass', helm = 'pass', installer = 'pass' } = {}) =>
    checkPublicReceipt({
      spec: {
        chart: 'shop/web',
        version: '1.0.0',
        result,
        legs: { regularHelm: legOf(helm), cubInstallerApply: legOf(installer) },
        semanticComparison: { allowedExtraInstallerObjects: [EXTRA], helmVsCubInstallerApply: block },
      },
    });

  test('both forms of the hash are recomputed', () => {
    for (const block of [early, late]) {
      assert.deepEqual(check(block).faults, []);
      assert.match(check({ ...block, semanticNormalizations: ['a'] }).faults.join(), /comparisonSHA256/);
    }
  });

  test('keep their own rule, under which a blocked installer leg is only watch', () => {
    assert.deepEqual(check(early, { installer: 'blocked', result: 'watch' }).faults, []);
    assert.match(check(early, { installer: 'blocked', result: 'blocked' }).faults.join(), /evidence gives watch/);
    assert.match(check(early, { helm: 'blocked', result: 'watch' }).faults.join(), /evidence gives blocked/);
  });

  test('a list that was cut at 50 cannot be checked, which is not a fault', () => {
    const semanticDiffs = Array.from({ length: 50 }, (_, index) => `v1|Pod||p${index}`);
    const { faults, gaps } = check({ ...early, result: 'blocked', semanticDiffs }, { result: 'blocked' });
    assert.deepEqual([faults, gaps.length], [[], 1]);
  });
});
