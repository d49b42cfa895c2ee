// npm run values -- DIR: hotfixes of public charts, asked back as values. docs/values.md has the method.
import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { dig, isZero } from '../../src/core/json.ts';
import { someOf } from '../../src/core/text.ts';
import { readChartFiles } from '../../src/helm/chart-files.ts';
import { formatPath } from '../../src/manifest/field-path.ts';
import { parseYaml } from '../../src/manifest/yaml/documents.ts';
import { textTable } from '../../src/report/table.ts';
import { assigned, isAtOrBelow, leavesIn, valueName } from '../../src/values/assignments.ts';
import { chartTree } from '../../src/values/reads/chart-tree.ts';
import { knownChart, unreadValues } from '../../src/values/unused.ts';
import { chartPairsIn, corpusControlPlane, installOlder } from '../support/corpus.ts';
import { anotherValue, applyByHand, rendersOf } from '../support/hotfixes.ts';
import { fileWith } from '../support/lab.ts';
import { SEED, seededRandom } from '../support/random.ts';

const folder = process.env.CORPUS;
assert.ok(folder, 'usage: npm run values -- DIR');
const ROUNDS = Number(process.env.TEST_ROUNDS ?? 5);
const OUTCOMES = ['same render', 'secret named', 'kept otherwise', 'not kept', 'wrong'];
const rows = [['chart', ...OUTCOMES, 'values', 'called unused'].map((title) => title.toUpperCase())];
after(() => {
  const sums = rows[0].slice(1).map((_, at) => rows.slice(1).reduce((sum, row) => sum + Number(row[at + 1]), 0));
  console.log(`\n${textTable([...rows, ['all', ...sums.map(String)]])}`);
});

test('public charts', async (t) => {
  const plane = await corpusControlPlane({ controllerManager: undefined });
  for (const { name, newer: chart, args } of chartPairsIn(folder)) {
    await t.test(name, async () => {
      const scene = await installOlder(plane, { name, older: chart, args }, 3);
      const renders = await rendersOf(scene, name, chart, args);
      const defaults = parseYaml(readFileSync(join(chart, 'values.yaml'), 'utf8'), name);
      const documented = leavesIn(defaults).map(({ path, value }) => ({
        path,
        value: anotherValue(path.at(-1), value),
      }));
      const unused = await checkUnused(chart, defaults, documented, renders);

      const [random, waiting, outcomes] = [seededRandom(`${SEED} ${name}`), [...documented], []];
      while (outcomes.length < ROUNDS && waiting.length > 0) {
        const [edit] = waiting.splice(random.below(waiting.length), 1);
        const { outcome, json } = (await askBack(scene, chart, renders, edit)) ?? {};
        if (!outcome) continue;
        outcomes.push(outcome);
        const answer = [
          ...json.values.map(({ key }) => key),
          ...json.notKept.map(({ path, reason }) => `(${reason}: ${path})`),
        ];
        console.log(`${outcome}: ${valueName(edit.path)} -> ${someOf(answer, 6)}`);
      }
      const counts = OUTCOMES.map((outcome) => outcomes.filter((one) => one === outcome).length);
      rows.push([name, ...counts, documented.length, unused].map(String));
      assert.ok(!outcomes.includes('wrong'));
    });
  }
  await plane.stop();
});

/** Changes all the values that are called unused: with the default switches, and with those around them on. */
async function checkUnused(chart, defaults, documented, { render, baseline, differences }) {
  const set = documented.map(({ path, value }) => ({
    path,
    value: isZero(dig(defaults, ...path)) ? value : dig(defaults, ...path),
  }));
  const { paths } = unreadValues(knownChart(chartTree(await readChartFiles(chart))), assigned({}, set));
  const unused = documented.filter(({ path }) => paths.some((unread) => isAtOrBelow(unread, path)));
  const switches = leavesIn(defaults)
    .filter(
      ({ path, value }) =>
        value === false && path.at(-1) === 'enabled' && unused.some((one) => isAtOrBelow(one.path, path.slice(0, -1))),
    )
    .map(({ path }) => ({ path, value: true }));
  for (const on of [unused.length > 0 && [], switches.length > 0 && switches].filter(Boolean)) {
    const before = on.length > 0 ? await render(assigned({}, on)) : baseline;
    const changed = before && (await render(assigned({}, [...unused, ...on]), '--skip-schema-validation'));
    // Last, so that a time which moved between the other two renders counts as random.
    const again = before && (await render(assigned({}, on)));
    if (!changed) console.log(`Helm refuses the unused values of ${chart} with ${on.length} switches on`);
    else
      assert.deepEqual(
        differences(before, changed, again).map(({ identity }) => identity),
        [],
      );
  }
  return unused.length;
}

/** Gives nothing for a value that makes no drift: it changes no object that exists, renames one, or is refused. */
async function askBack(scene, chart, { render, baseline, differences }, edit) {
  const wanted = await render(assigned({}, [edit]));
  const edits = wanted ? differences(baseline, wanted) : [];
  const renames = edits.some(({ before }) => !before) && edits.some(({ after }) => !after);
  const undo = edits.some(({ before }) => before) && !renames && (await applyByHand(scene, edits));
  if (!undo) return undefined;
  const file = fileWith('');
  const flags = existsSync(join(chart, 'charts')) ? ['--chart', chart] : [];
  // The set-up has deleted these.
  if ([...baseline.values()].some(({ object }) => object.kind === 'APIService')) flags.push('--ignore=APIService/*');
  const accept = (...more) =>
    scene.run(['accept', scene.namespace, '--into-values', file, '-o', 'json', ...flags, ...more]);
  const { stdout, stderr, code } = await accept()
    .then((run) => (run.stderr.includes('may act on a subchart') ? accept('--chart', chart) : run))
    .finally(undo);
  if (!stdout) return { outcome: 'not kept', json: { values: [], notKept: [{ reason: 'error', path: stderr }] } };
  const json = JSON.parse(stdout);
  if (code === 0 && json.values.length === 0) return undefined;

  const found = await render(file);
  // The answer may bring random fields that the baseline lacks, such as the ID of a further replica.
  const misses = found && differences(found, wanted).length > 0 ? differences(found, wanted, await render(file)) : [];
  const said = [
    ...json.notKept.map(({ object, path }) => ({ ...object, path })),
    ...json.alsoChanges.flatMap((object) =>
      (object.status === 'changed' ? object.differences : [{ path: '' }]).map(({ path }) => ({ ...object, path })),
    ),
  ];
  const isSaid = ({ kind, metadata }, field) =>
    said.some(
      ({ path, ...ref }) =>
        ref.kind === kind && ref.name === metadata.name && (path.startsWith(field) || field.startsWith(path)),
    );
  // Whatever differs from the hotfix must have been said, unless it is an object that only the hotfix made.
  const isTold = ({ before, changes = [{ path: [] }] }) =>
    !before || changes.every(({ path }) => isSaid(before, formatPath(path)));
  if (!found || !misses.every(isTold)) return { outcome: 'wrong', json };
  if (code === 0) return { outcome: misses.length === 0 ? 'same render' : 'kept otherwise', json };
  const isSecret = json.values.some(({ key, action }) => action === 'secret' && key.startsWith(valueName(edit.path)));
  return { outcome: isSecret ? 'secret named' : 'not kept', json };
}
