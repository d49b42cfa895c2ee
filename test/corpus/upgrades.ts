// npm run upgrades -- DIR: a year's upgrade of public charts under Helm 3 and 4, each held against its preview and its checks.
// With BASELINE, the summary is also held against that of another build.
import assert from 'node:assert/strict';
import { resolve } from 'node:path';
import { test } from 'node:test';
import { fieldsNeedingNewerCrd } from '../../src/preview/prediction/predict-upgrade.ts';
import { summarizeUpgrade } from '../../src/preview/risks.ts';
import { riskLine } from '../../src/risk/risk.ts';
import { chartPairsIn, corpusControlPlane, installOlder } from '../support/corpus.ts';
import { foretell, heldAgainstCluster } from '../support/prediction.ts';

const { CORPUS, BASELINE } = process.env;
assert.ok(CORPUS, 'usage: npm run upgrades -- DIR');
const LONGEST_SUMMARY = 1.1;

async function baselineSummary(scene, { name, newer, args }) {
  const { stdout, stderr } = await scene.exec(resolve(BASELINE), ['diff', name, newer, ...args, '-o', 'json']);
  assert.ok(stdout, stderr);
  return JSON.parse(stdout).releases[0].upgrade.attention;
}

async function upgradeOne(t, scene, pair) {
  const { name, newer, args } = pair;
  const [{ context, upgrade }, checked, earlier] = await Promise.all([
    foretell(scene, name, { reference: newer, args }, {}),
    scene.runJson(['install', name, newer, ...args, '--dry-run']),
    BASELINE ? baselineSummary(scene, pair) : [],
  ]);
  // No webhook has a pod here, and this server calls none.
  const summary = (await summarizeUpgrade(context, upgrade)).filter(
    ({ message }) => !/since the webhook \S+ cannot answer/.test(message),
  );
  const subjectOf = ({ id, object }) => `${id} ${object?.kind}/${object?.name}`;
  const known = new Set(earlier.map(subjectOf));
  for (const item of summary.filter((each) => BASELINE && !known.has(subjectOf(each))))
    t.diagnostic(`new: ${item.id}: ${riskLine(item, name)}`);
  const { problems } = checked.json;
  for (const problem of problems) t.diagnostic(`refused: ${problem.id}: ${riskLine(problem, name)}`);

  // No pod runs here, so no hook could end.
  const flags = ['--no-hooks', '--disable-openapi-validation', ...args];
  const real = await scene.exec(scene.helmProgram, ['upgrade', name, newer, ...flags]);
  const { wrong, stored, failed } = await heldAgainstCluster(scene, upgrade, real);
  assert.deepEqual(wrong, [], `${wrong.join('\n')}\n${real.stderr.slice(-1500)}`);
  const fails = real.code !== 0;
  // Client-side, Helm passes and the server silently drops such a field, which `install` refuses.
  const needsNewerCrd = upgrade.targets.some((target) => fieldsNeedingNewerCrd(target).length > 0);
  assert.deepEqual(
    { isRefused: problems.length > 0, isForetold: summary.some(({ id }) => id === 'failure') },
    { isRefused: fails || needsNewerCrd, isForetold: fails },
  );
  return {
    charts: 1,
    refused: Number(problems.length > 0),
    stored,
    failed,
    items: summary.length,
    baselineItems: earlier.length,
  };
}

for (const helm of [3, 4]) {
  test(`Helm ${helm}`, async (t) => {
    const totals = { charts: 0, refused: 0, stored: 0, failed: 0, items: 0, baselineItems: 0 };
    const plane = await corpusControlPlane({ controllerManager: undefined });
    for (const pair of chartPairsIn(CORPUS)) {
      await t.test(pair.name, async (each) => {
        const counts = await upgradeOne(each, await installOlder(plane, pair, helm), pair);
        for (const key of Object.keys(totals)) totals[key] += counts[key];
      });
    }
    const { charts, refused, stored, failed, items, baselineItems } = totals;
    t.diagnostic(`${charts} charts, ${refused} refused: ${stored} objects stored and ${failed} failed as foretold`);
    t.diagnostic(`the summaries hold ${items} items${BASELINE ? `, and the baseline's ${baselineItems}` : ''}`);
    await plane.stop();
    if (BASELINE) assert.ok(items <= baselineItems * LONGEST_SUMMARY);
  });
}
