// Holds `plan` against what Flux then does. With FLUX, its real controllers decide; without, what they were recorded to do.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { gunzipSync, gzipSync } from 'node:zlib';
import { ROOT } from '../../build/paths.ts';
import { once } from '../../src/core/collections.ts';
import { newCheckout } from '../support/flux/checkout.ts';
import { fluxLab, withKustomize } from '../support/flux/lab.ts';
import { CHARTS, MERGES, randomMerges, usual } from '../support/flux/merges.ts';
import { fluxObject, kustomization } from '../support/flux/objects.ts';
import { foretoldOutcome, forRecording, observedOutcome, putBack, stateOf } from '../support/flux/outcomes.ts';
import { FLUX, reconcileAll } from '../support/flux/real-flux.ts';
import { folderWith, newScene } from '../support/lab.ts';
import { configMap } from '../support/objects.ts';
import { SEED } from '../support/random.ts';

const [STATES, OUTCOMES] = ['states.json.gz', 'outcomes.json'].map((file) => join(ROOT, 'test/fixtures/flux', file));
const RECORDED_HOST = '127.0.0.1:1';
const RECORDED_RANDOM_MERGES = [8, 1];
const isRecording = FLUX && process.env.FLUX_RECORD;

const [states, outcomes] = [gunzipSync(readFileSync(STATES)), readFileSync(OUTCOMES)].map((text) => JSON.parse(text));
const { plane, servers } = await fluxLab(FLUX ? { isReal: true } : { controllerManager: undefined });
for (const chart of CHARTS) servers.publish(chart);
const random = FLUX && !isRecording ? [Number(process.env.TEST_ROUNDS ?? 8), SEED] : RECORDED_RANDOM_MERGES;

const merges = { ...MERGES, ...randomMerges(...random) };
const urlOf = (name) => `http://${servers.host}/git/${name}`;
const namespaceOf = (name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
const mergeAt = ({ namespace }) => namespace.replace(/-b$/, '');

/** Commits what comes before the merge, awaiting `settle` after each commit. `merge` then writes the merge's files. */
async function checkoutOf(name, settle = async () => {}) {
  const { before, second, after, isCommitted } = merges[name];
  const checkout = newCheckout(urlOf(name));
  servers.repositories.set(name, checkout.root);
  const files = usual(name);
  const write = (change) => {
    change?.(files, name);
    checkout.write(files);
  };
  for (const change of [before, ...(second ? [second] : [])]) {
    write(change);
    checkout.commit();
    await settle();
  }
  function merge() {
    write(after);
    if (isCommitted) checkout.commit();
  }
  return { ...checkout, merge };
}

async function planBeforeFlux(name) {
  const scene = await newScene({ plane, helm: 4, namespace: name });
  await scene.create(namespaceOf(`${name}-b`));
  await bootstrap(scene, urlOf(name));
  const checkout = await checkoutOf(name, () => reconcileAll(scene));
  await merges[name].byHand?.(scene);
  const before = await stateOf(scene);
  checkout.merge();
  const { code, json, output } = await scene.runJson(['plan', checkout.root, '--show-secrets'], withKustomize());
  if (!merges[name].isCommitted) checkout.commit();
  await reconcileAll(scene);
  outcomes[name] = observedOutcome(before, await stateOf(scene));
  states[name] = JSON.parse(JSON.stringify(before.map(forRecording)).replaceAll(servers.host, RECORDED_HOST));
  if (isRecording) {
    writeFileSync(STATES, gzipSync(JSON.stringify(states)));
    writeFileSync(OUTCOMES, `${JSON.stringify(outcomes, null, 2)}\n`);
  }
  assert.equal(code, json.result === 'same' ? 0 : 1, output);
  return json;
}

/** The merges share nothing but the charts, so one run plans them all, with each checkout as a source. */
const planOfAll = once(async () => {
  const scene = await newScene({ plane, helm: 4 });
  const sources = [];
  for (const name of Object.keys(merges)) {
    await Promise.all([name, `${name}-b`].map((each) => scene.create(namespaceOf(each))));
    await putBack(scene, JSON.parse(JSON.stringify(states[name]).replaceAll(RECORDED_HOST, servers.host)));
    const checkout = await checkoutOf(name);
    checkout.merge();
    sources.push(`--source=GitRepository/${name}/checkout=${checkout.root}`);
  }
  const { json } = await scene.runJson(['plan', folderWith(), ...sources, '--show-secrets'], withKustomize());
  assert.equal(json.errors, undefined);
  assert.deepEqual(
    json.attention.filter(({ object }) => !merges[mergeAt(object)]),
    [],
  );
  return json;
});

async function planOfRecorded(name) {
  const json = await planOfAll();
  return {
    releases: json.releases.filter((release) => mergeAt(release) === name),
    attention: json.attention.filter(({ object }) => mergeAt(object) === name),
  };
}

describe('plan foretells what Flux does', { concurrency: 3 }, () => {
  for (const [name, merge] of Object.entries(merges)) {
    test(name, async () => {
      const { releases, attention } = await (FLUX ? planBeforeFlux(name) : planOfRecorded(name));
      const output = JSON.stringify({ releases, attention });
      assert.deepEqual(foretoldOutcome({ releases, attention }), outcomes[name]);
      for (const { action, result } of releases) assert.equal(result, action === 'none' ? 'same' : 'different', output);
      const web = releases.find((release) => release.name !== 'other');
      if (merge.says) assert.match(web.reason, merge.says);
      if (name.startsWith('random')) return;
      assert.equal(web.pending, merge.isPending);
      const risks = [...attention, ...releases.flatMap(({ upgrade }) => upgrade?.attention ?? [])].map(({ id }) => id);
      assert.deepEqual([risks.includes('data-loss'), risks.includes('failure')], [merge.loses === true, false], output);
    });
  }
});

async function bootstrap(scene, url) {
  await scene.create(configMap('cluster', { HOST: servers.host, REGION: 'north' }));
  await scene.create(fluxObject('GitRepository', 'checkout', { url, ref: { branch: 'main' } }));
  await scene.create(fluxObject('HelmRepository', 'charts', { url: `http://${servers.host}` }));
  await scene.create(kustomization('root', './cluster'));
}
