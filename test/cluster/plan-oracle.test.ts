// Holds `plan` against what Flux then does. With FLUX, its real controllers decide; without, what they were recorded to do.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { gunzipSync, gzipSync } from 'node:zlib';
import { ROOT } from '../../build/paths.ts';
import { newCheckout } from '../support/flux/checkout.ts';
import { fluxLab, withKustomize } from '../support/flux/lab.ts';
import { CHARTS, MERGES, randomMerges, usual } from '../support/flux/merges.ts';
import { fluxObject, kustomization } from '../support/flux/objects.ts';
import { foretoldOutcome, forRecording, observedOutcome, putBack, stateOf } from '../support/flux/outcomes.ts';
import { FLUX, reconcileAll } from '../support/flux/real-flux.ts';
import { newScene } from '../support/lab.ts';
import { configMap } from '../support/objects.ts';
import { SEED } from '../support/random.ts';

const [STATES, OUTCOMES] = ['states.json.gz', 'outcomes.json'].map((file) => join(ROOT, 'test/fixtures/flux', file));
const RECORDED_HOST = '127.0.0.1:1';
const RECORDED_RANDOM_MERGES = [8, 1];
const isRecording = FLUX && process.env.FLUX_RECORD;

const [states, outcomes] = [gunzipSync(readFileSync(STATES)), readFileSync(OUTCOMES)].map((text) => JSON.parse(text));
const { plane, servers } = await fluxLab({ isReal: Boolean(FLUX) });
for (const chart of CHARTS) servers.publish(chart);
const random = FLUX && !isRecording ? [Number(process.env.TEST_ROUNDS ?? 8), SEED] : RECORDED_RANDOM_MERGES;

// For the suite's time, a replay takes the merges that lose data, and a seeded quarter of the others.
const merges = Object.entries({ ...MERGES, ...randomMerges(...random) }).filter(
  ([, { loses }], index) => FLUX || process.env.TEST_ROUNDS || loses || (index + SEED) % 4 === 0,
);

describe('plan foretells what Flux does', { concurrency: 3 }, () => {
  for (const [name, merge] of merges) {
    test(name, async () => {
      const scene = await newScene({ plane, helm: 4, namespace: name });
      await scene.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: `${name}-b` } });
      const url = `http://${servers.host}/git/${name}`;
      const checkout = newCheckout(url);
      servers.repositories.set(name, checkout.root);
      const files = usual(name);
      const write = (change) => {
        change?.(files, name);
        checkout.write(files);
      };

      if (FLUX) await bootstrap(scene, url);
      for (const change of [merge.before, ...(merge.second ? [merge.second] : [])]) {
        write(change);
        checkout.commit();
        if (FLUX) await reconcileAll(scene);
      }
      if (FLUX) await merge.byHand?.(scene);
      else await putBack(scene, JSON.parse(JSON.stringify(states[name]).replaceAll(RECORDED_HOST, servers.host)));
      const before = FLUX && (await stateOf(scene));

      write(merge.after);
      if (merge.isCommitted) checkout.commit();
      const { code, json, output } = await scene.runJson(['plan', checkout.root, '--show-secrets'], withKustomize());
      if (FLUX) {
        if (!merge.isCommitted) checkout.commit();
        await reconcileAll(scene);
        outcomes[name] = observedOutcome(before, await stateOf(scene));
        states[name] = JSON.parse(JSON.stringify(before.map(forRecording)).replaceAll(servers.host, RECORDED_HOST));
      }
      if (isRecording) {
        writeFileSync(STATES, gzipSync(JSON.stringify(states)));
        writeFileSync(OUTCOMES, `${JSON.stringify(outcomes, null, 2)}\n`);
      }

      assert.deepEqual(foretoldOutcome(json), outcomes[name]);
      assert.equal(code, Object.keys(outcomes[name].actions).length > 0 || merge.loses ? 1 : 0, output);
      const web = json.releases.find((release) => release.name !== 'other');
      if (merge.says) assert.match(web.reason, merge.says);
      if (name.startsWith('random')) return;
      assert.equal(web.pending, merge.isPending);
      const risks = [json, ...json.releases.flatMap(({ upgrade }) => upgrade ?? [])].flatMap(({ attention }) =>
        attention.map(({ id }) => id),
      );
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
