// Holds `helm diff` to real helm-diff: the same objects, and the same exit codes. docs/helm-diff.md lists the exceptions.
// HELM_DIFF is its plugin folder, and CORPUS a folder of charts a year apart, as for `npm run upgrades`.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { globPattern } from '../../src/core/text.ts';
import { chartPairsIn, corpusControlPlane, installOlder } from '../support/corpus.ts';
import { helmDiffIn, theirPlugins } from '../support/helm-diff.ts';
import { chartWith, newScene } from '../support/lab.ts';
import { configMap, secret, service } from '../support/objects.ts';

const { HELM_DIFF, CORPUS } = process.env;
const skip = !HELM_DIFF && 'HELM_DIFF is not set';
const FEWEST_CHARTS = 30;

/** `--normalize-manifests` takes comments and the order of keys out of helm-diff's answer, as they are out of ours. */
async function bothAnswers(scene, args, env = {}) {
  // In `release`, it would also take out the comment by which helm-diff pairs the templates.
  const normalized = args[0] === 'release' ? [] : ['--normalize-manifests'];
  const asked = [...args, ...normalized, '--detailed-exitcode', '--output', 'simple'];
  const answer = ({ code, stdout, stderr }) => ({
    code,
    objects: stdout
      .split('\n')
      .filter((line) => / to (be \w+|change ownership)\.$/.test(line) && !line.startsWith('Plan:'))
      .sort(),
    stderr,
  });
  const [ours, theirs] = await Promise.all([
    helmDiffIn(scene)(asked, { env }),
    helmDiffIn(scene, theirPlugins())(asked, { env }),
  ]);
  return { ours: answer(ours), theirs: answer(theirs) };
}

function assertAlike({ ours, theirs }, what) {
  const note = `${what}\nours: ${ours.stderr}\ntheirs: ${theirs.stderr}`;
  assert.deepEqual(
    { code: ours.code, objects: ours.objects, note },
    { code: theirs.code, objects: theirs.objects, note },
  );
}

for (const helm of [3, 4]) {
  test(`Helm ${helm}: each subcommand`, { skip }, async () => {
    const scene = await newScene({ helm });
    const chartOf = (colour, extra) =>
      chartWith([], {
        'templates/settings.yaml': JSON.stringify(configMap('{{ .Release.Name }}', { colour })),
        'templates/login.yaml': JSON.stringify(secret('{{ .Release.Name }}', { password: `${colour}-horse-1` })),
        [`templates/${extra}.yaml`]: JSON.stringify(service(`{{ .Release.Name }}-${extra}`)),
      });
    const [blue, red] = [chartOf('blue', 'old'), chartOf('red', 'new')];
    await scene.helm('install', 'web', blue);
    await scene.helm('upgrade', 'web', red);
    await scene.helm('install', 'twin', blue);
    for (const args of [
      ['upgrade', 'web', red],
      ['upgrade', 'web', blue],
      ['upgrade', 'web', blue, '--three-way-merge'],
      ['upgrade', 'web', blue, '--dry-run'],
      ['upgrade', 'web', chartWith('{{ fail "broken" }}')],
      ['upgrade', 'absent', blue],
      ['upgrade', 'absent', blue, '--allow-unreleased'],
      ['upgrade', 'web', red, '--no-such-flag'],
      ['revision', 'web', '1', '2'],
      ['revision', 'web', '2'],
      ['revision', 'web', '1', '9'],
      ['rollback', 'web', '1'],
      ['rollback', 'web', '2'],
      ['release', 'web', 'twin'],
      ['release', 'web', 'web'],
      ['local', blue, red],
      ['local', red, red],
    ])
      assertAlike(await bothAnswers(scene, args), args.join(' '));

    const { ours, theirs } = await bothAnswers(scene, ['revision', 'web', '1']);
    assert.deepEqual([ours.objects, ours.code, theirs.code], [theirs.objects, 2, 0]);
  });

  test(`Helm ${helm}: a year's upgrade of public charts`, {
    skip: skip || (!CORPUS && 'CORPUS is not set'),
  }, async (t) => {
    const pairs = chartPairsIn(CORPUS);
    assert.ok(process.env.TEST_CHARTS || pairs.length >= FEWEST_CHARTS, `${CORPUS} has only ${pairs.length} charts`);
    const plane = await corpusControlPlane({ controllerManager: undefined });
    for (const pair of pairs) {
      await t.test(pair.name, async () => {
        const scene = await installOlder(plane, pair, helm);
        for (const chart of [pair.older, pair.newer]) {
          // We always render with `lookup`, which helm-diff does under Helm 3 only when asked.
          // Given no values, helm-diff renders with the old chart's defaults, which Helm does not.
          const flags = [...pair.args, '--dry-run=server', '--reset-values'];
          const answers = await bothAnswers(scene, ['upgrade', pair.name, chart, ...flags]);
          assertAlike(withoutRandomNames(answers), chart);
        }
      });
    }
    await plane.stop();
  });
}

/** Where we print a placeholder for the end of a name, helm-diff prints what its render made up. */
function withoutRandomNames({ ours, theirs }) {
  const patterns = ours.objects
    .filter((line) => line.includes('(random)'))
    .map((line) => [line, globPattern(line.replace('(random)', '*'))]);
  const objects = theirs.objects.map((line) =>
    ours.objects.includes(line) ? line : (patterns.find(([, pattern]) => pattern.test(line))?.[0] ?? line),
  );
  return { ours, theirs: { ...theirs, objects: objects.sort() } };
}
