// Real helmfile, through the plugin `diff`.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { helmfile } from '../support/helm-diff.ts';
import { chartWith, newScene } from '../support/lab.ts';
import { configMap, customKind, secret } from '../support/objects.ts';
import { exitsWith } from '../support/plugins.ts';

describe('helmfile', { concurrency: 2 }, () => {
  for (const helm of [3, 4]) {
    test(`Helm ${helm}: a new release, no change, a change, a broken chart and drift`, async () => {
      const scene = await newScene({ helm });
      const { crd, make } = customKind();
      const [settings, widget] = [configMap('settings', { colour: '{{ .Values.colour }}' }), make({ size: 1 })];
      await scene.create(crd);
      await scene.resource(widget);
      const chart = chartWith([settings, secret(), widget]);
      function run(args, { colour = 'blue', env = {}, ...release } = {}) {
        const releases = [{ name: 'web', namespace: scene.namespace, chart, values: [{ colour }], ...release }];
        return helmfile(scene, { releases }, [...args, '--skip-deps'], { env });
      }
      const revision = async () => JSON.parse(await scene.helm('status', 'web', '-o', 'json')).version;
      const colour = async () => (await scene.get(settings)).data.colour;

      const added = await exitsWith(2, run(['diff', '--detailed-exitcode']));
      assert.match(added, new RegExp(`^${scene.namespace}, settings, ConfigMap \\(v1\\) has been added:$`, 'm'));
      assert.doesNotMatch(added, /correct-horse|Y29ycmVjd/);
      assert.equal(await scene.get(settings), undefined);
      await exitsWith(0, run(['apply']));

      await exitsWith(0, run(['diff', '--detailed-exitcode']));
      await exitsWith(0, run(['apply']));
      assert.equal(await revision(), 1);

      // helmfile reads plugin.yaml's version before it passes this.
      const green = { colour: 'green', suppressOutputLineRegex: ['^kind:'] };
      const changed = await exitsWith(0, run(['diff'], green));
      assert.match(changed, /^- {3}colour: blue\n\+ {3}colour: green\n {2}metadata:$/m);
      await exitsWith(0, run(['apply'], green));
      assert.deepEqual([await revision(), await colour()], [2, 'green']);

      const broken = { chart: chartWith('{{ fail "no such colour" }}') };
      assert.match(await exitsWith(1, run(['diff'], broken)), /no such colour/);
      assert.doesNotMatch(await exitsWith(1, run(['apply'], broken)), /Upgrading release/);

      await scene.edit(settings, (live) => Object.assign(live.data, { colour: 'red' }));
      await scene.edit(widget, (live) => Object.assign(live.spec, { size: 9 }));
      await exitsWith(0, run(['diff', '--detailed-exitcode'], green));
      const live = { ...green, env: { HELM_DIFF_THREE_WAY_MERGE: 'true' } };
      const healing = await exitsWith(
        0,
        run(['apply', ...(helm === 4 ? ['--sync-args=--force-conflicts'] : [])], live),
      );
      assert.match(healing, /^- {3}colour: red\n\+ {3}colour: green$/m);
      // Helm 3 patches a custom resource without looking at it.
      assert.match(
        healing,
        helm === 4 ? /^- {3}size: 9\n\+ {3}size: 1$/m : /Widget\/one has drifted, and Helm will leave that: spec.size/,
      );
      assert.deepEqual([await colour(), (await scene.get(widget)).spec.size], ['green', helm === 4 ? 1 : 9]);
      await exitsWith(0, run(['diff', '--detailed-exitcode'], live));
      assert.equal(await revision(), 3);
    });
  }
});
