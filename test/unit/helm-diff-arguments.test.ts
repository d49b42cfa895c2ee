import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { readHelmDiffLine } from '../../src/cli/helm-diff/command-line.ts';
import { buildHelmDiffProgram } from '../../src/cli/helm-diff/program.ts';
import { ourSpellings } from '../../src/cli/helm-diff/spellings.ts';
import { Invocation } from '../../src/cli/invocation.ts';
import { buildProgram } from '../../src/cli/program.ts';
import { UserError } from '../../src/core/errors.ts';
import { goPattern } from '../../src/core/go-pattern.ts';
import { SEED } from '../support/random.ts';

const HOST = { kind: 'helm', name: 'helm diff' };

/** What the subcommand would be given. */
function parse(args, env = {}) {
  const program = buildHelmDiffProgram(new Invocation(HOST), true);
  let parsed;
  for (const command of program.commands) {
    command.configureOutput({ outputError() {} }).action(() => {
      parsed = { command: command.name(), operands: command.args, ...command.opts() };
    });
  }
  const { words, ignored } = readHelmDiffLine(args, program, HOST, env);
  program.parse(words, { from: 'user' });
  return { ...parsed, ignored };
}

const LENIENT = { HELM_DIFF_IGNORE_UNKNOWN_FLAGS: 'true' };
const READ = [
  ['web chart', { command: 'upgrade', operands: ['web', 'chart'], output: 'diff' }],
  ['--context 3 -q revision web 1', { command: 'revision', context: 3, suppressSecrets: true }],
  ['upgrade web chart -C -1', { context: -1 }],
  ['upgrade --dry-run web chart', { dryRun: 'client', operands: ['web', 'chart'] }],
  ['upgrade web chart --dry-run=server', { dryRun: 'server' }],
  ['upgrade web chart --reset-values=False -f=a --values b', { resetValues: undefined, values: ['a', 'b'] }],
  [
    'upgrade web chart --server-side auto --post-renderer-args --dry-run',
    { postRendererArgs: ['--dry-run'], dryRun: undefined },
  ],
  ['--release local local a b', { command: 'local', release: 'local', operands: ['a', 'b'] }],
  [
    'upgrade web chart',
    { threeWayMerge: true, context: 2, color: true },
    { HELM_DIFF_THREE_WAY_MERGE: 'true', HELM_DIFF_OUTPUT_CONTEXT: '2', HELM_DIFF_COLOR: '1' },
  ],
  ['upgrade web chart --three-way-merge=false', { threeWayMerge: false }, { HELM_DIFF_THREE_WAY_MERGE: 'true' }],
  [
    'rollback web 1 --no-color',
    { color: false, output: 'json' },
    { HELM_DIFF_THREE_WAY_MERGE: 'true', HELM_DIFF_COLOR: 'true', HELM_DIFF_OUTPUT: 'json' },
  ],
  ['--output simple release a b', { output: 'simple' }, { HELM_DIFF_OUTPUT: 'json' }],
  ['upgrade web chart --no-color --color', { color: false }],
  [
    'upgrade web chart',
    { context: undefined, output: 'diff' },
    { HELM_DIFF_OUTPUT_CONTEXT: 'all', HELM_DIFF_OUTPUT: 'x' },
  ],
  ['rollback web 1', { failOn: ['data-loss'] }, { HELM_DIFF_FAIL_ON: 'data-loss' }],
  ['version', { operands: [] }, { HELM_DIFF_FAIL_ON: 'data-loss' }],
  ['version', { command: 'version' }, { HELM_DIFF_OUTPUT: 'json' }],
  [
    'upgrade --timeout 5m web chart --wait --description=x --set a=1',
    { operands: ['web', 'chart'], set: ['a=1'], ignored: ['--timeout', '--wait', '--description'] },
    LENIENT,
  ],
];
for (const [line, expected, env] of READ) {
  test(`reads ${line} ${Object.keys(env ?? {})}`, () => {
    const parsed = parse(line.split(' '), env);
    assert.deepEqual(Object.fromEntries(Object.keys(expected).map((key) => [key, parsed[key]])), expected);
  });
}

const REFUSED = {
  'upgrade web chart --adopt x': /unknown flag: --adopt/,
  'upgrade web chart --api-key=hunter2': /unknown flag: --api-key;/,
  '--three-way-merge revision web 1': /unknown flag: --three-way-merge/,
  'upgrade web chart -o json': /unknown flag: -o/,
  'upgrade web chart --output yaml': /Allowed choices/,
  'upgrade web chart --context production': /--kube-context chooses a cluster/,
  'upgrade web chart --install=perhaps': /--install takes true or false/,
  'upgrade web chart --dry-run=maybe': /Allowed choices/,
  'upgrade web chart --set': /--set needs a value/,
  'upgrade web chart --suppress-output-line-regex (': /not a regular expression/,
  'upgrade web chart -D half': /a number/,
  'revision web latest': /whole number/,
  'upgrade web': /missing required argument/,
};
for (const [line, message] of Object.entries(REFUSED))
  test(`refuses ${line}`, () => assert.throws(() => parse(line.split(' ')), message));

test('a comparison that cannot honour HELM_DIFF_FAIL_ON refuses it', () => {
  for (const line of ['revision web 1', 'release a b', 'local a b'])
    assert.throws(() => parse(line.split(' '), { HELM_DIFF_FAIL_ON: 'data-loss' }), /HELM_DIFF_FAIL_ON is set/);
});

test('a flag means the same wherever it stands, and in each of its spellings', () => {
  const value = fc.oneof(fc.string({ minLength: 1 }), fc.constantFrom('upgrade', 'local', '--', '--install', '-h'));
  const flag = fc.oneof(
    fc.tuple(fc.constantFrom('--set', '--values', '--suppress', '--version', '--api-versions'), value),
    fc.tuple(fc.constant('--context'), fc.integer({ min: -1, max: 99 }).map(String)),
    fc.tuple(fc.constantFrom('--install', '--no-hooks', '--reset-values', '--detailed-exitcode', '--three-way-merge')),
  );
  const placed = fc.array(fc.record({ flag, place: fc.nat(3), joined: fc.boolean() }), { maxLength: 8 });
  const property = fc.property(placed, fc.constantFrom({}, LENIENT), (unsorted, env) => {
    const flags = unsorted.toSorted((a, b) => a.place - b.place);
    const spelled = ({ flag: [name, given], joined }) =>
      joined ? [`${name}=${given ?? 'True'}`] : given === undefined ? [name] : [name, given];
    const scattered = [['upgrade'], ['web'], ['chart'], []].flatMap((word, at) => [
      ...flags.filter(({ place }) => place === at).flatMap(spelled),
      ...word,
    ]);
    const plain = ['upgrade', 'web', 'chart', ...flags.map(({ flag }) => flag.join('='))];
    assert.deepEqual(parse(scattered, env), parse(plain));
  });
  fc.assert(property, { seed: SEED, numRuns: 300 });
});

test('any words end in a subcommand that reads, or in a message', () => {
  const ours = buildProgram(new Invocation(HOST)).commands.flatMap((command) => [
    command.name(),
    ...command.options.map(({ long }) => long),
  ]);
  const word = fc.oneof(
    fc.constantFrom(...ours, 'upgrade', 'setup', '--', '-', ''),
    fc.string().filter((text) => !/^-.*h/.test(text)),
  );
  const property = fc.property(fc.array(word, { maxLength: 5 }), fc.constantFrom({}, LENIENT), (args, env) => {
    try {
      assert.match(parse(args, env).command, /^(upgrade|revision|rollback|release|local|version)$/);
    } catch (error) {
      assert.ok(error instanceof UserError || error.code?.startsWith('commander.'), error);
    }
  });
  fc.assert(property, { seed: SEED, numRuns: 500 });
});

test("Go's patterns keep their meaning, and do not backtrack", () => {
  assert.ok(goPattern('(?i)^(?P<key>CHART): \\d\\-x').test('chart: 1-x'));
  assert.ok(goPattern('a\\\\z').test('a\\z'));
  for (const pattern of ['^[[:alpha:]]+$', 'end\\z', '\\pL', '\\Qe\\E'])
    assert.ok(goPattern(pattern).test('end'), pattern);
  for (const pattern of ['(?=a)', '(a)\\1']) assert.equal(goPattern(pattern), undefined);
  assert.equal(goPattern('^(\\w+-?)+$').test(`${'a'.repeat(5000)}!`), false);
});

test("helm-diff's spellings are named in ours, and ours are left alone", () => {
  const program = buildProgram(new Invocation({ kind: 'helm', name: 'helm parity' }));
  const hints = (line) => ourSpellings(line.split(' '), program).join('\n');
  assert.match(hints('revision web 1 2'), /revision: write diff RELEASE --revision/);
  assert.match(hints('upgrade web chart --allow-unreleased'), /--allow-unreleased: /);
  assert.match(hints('web --context 3 --output simple'), /--context: .*\n.*--output simple: /);
  for (const line of ['web --context production', 'local ./chart', 'install web chart -o json', 'web --typo'])
    assert.equal(hints(line), '', line);
});
