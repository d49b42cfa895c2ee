import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { assertDrift, assertNoDrift } from '../support/drift.ts';
import { newScene, uniqueName } from '../support/lab.ts';
import { configMap, customKind, deployment } from '../support/objects.ts';

const map = (name, rest = '') => `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\n${rest}`;
const names = ({ release }) => release.objects.map(({ name }) => name).sort();

for (const helm of [3, 4]) {
  describe(`manifests that Helm ${helm} accepts`, { concurrency: 3 }, () => {
    test('R18: Lists are flattened, and a kind that only ends in List is an object', async () => {
      const scene = await newScene({ helm });
      const { crd, make } = customKind(undefined, 'AllowList');
      await scene.create(crd);
      await scene.resource(make());
      const list = (...items) => ({ apiVersion: 'v1', kind: 'List', items });
      await scene.install([list(configMap('a')), list(configMap('b'), configMap('c')), make({ ips: ['x'] })]);
      assert.deepEqual(names(await assertNoDrift(scene)), ['a', 'b', 'c', 'one']);
      await scene.edit(configMap('c'), (live) => Object.assign(live.data, { colour: 'red' }));
      await assertDrift(scene, ['ConfigMap/c data.colour']);
    });

    test('R19: of a repeated key the last wins, with a warning', async () => {
      const scene = await newScene({ helm });
      await scene.install(map('a', 'data:\n  colour: red\n  colour: blue\n'));
      const { release } = await assertNoDrift(scene);
      assert.match(release.notes[0], /line \d+: key "colour" is repeated/);
    });

    test('R20: scalars resolve as Go resolves them', async () => {
      const scene = await newScene({ helm });
      const volumes = ['0644', '0o755'].map((defaultMode, index) => ({
        name: `v${index}`,
        secret: { secretName: 's', defaultMode },
      }));
      const text = JSON.stringify(deployment({ pod: { volumes, hostPID: 'yes', enableServiceLinks: 'off' } }), null, 1);
      await scene.install(`# read as YAML\n${text.replace(/"(0644|0o755|yes|off)"/g, '$1')}`);
      assert.equal((await scene.get(deployment())).spec.template.spec.volumes[1].secret.defaultMode, 493);
      await assertNoDrift(scene);
    });

    test('R21: documents split where Helm splits them', async () => {
      const scene = await newScene({ helm });
      const files = {
        'templates/a.yaml': `# only a comment\n---\n${map('a', 'data:\n  block: |\n    one\n    ---\n    two\n  quoted: "x --- y"\n')}`,
        'templates/b.yaml': `# only a comment\n---\n${map('b', 'data:\n  kept: |+\n    text\n\n\n')}`,
      };
      await scene.install(`${map('c')}---${map('d')}`, { files });
      assert.deepEqual(names(await assertNoDrift(scene)), ['a', 'b', 'c', 'd']);
    });

    test("R22: an object without a namespace is in the release's, and a cluster-scoped one is in none", async () => {
      const [scene, other] = [await newScene({ helm }), await newScene()];
      const metadata = { name: uniqueName('role'), namespace: 'nowhere' };
      const role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata };
      await scene.install([configMap(), configMap('settings', { there: '1' }, { namespace: other.namespace }), role]);
      const { release } = await assertNoDrift(scene);
      assert.deepEqual(
        release.objects.map(({ namespace }) => namespace),
        [scene.namespace, other.namespace, ''],
      );
    });

    test('keys such as __proto__ are ordinary data', async () => {
      const scene = await newScene({ helm });
      await scene.install(map('a', 'data:\n  __proto__: x\n  constructor: y2\n'));
      await assertNoDrift(scene);
      await scene.kubectl('patch', 'configmap/a', '-p', '{"data":{"__proto__":"z","constructor":null,"toString":"t"}}');
      await assertDrift(
        scene,
        ['__proto__', 'constructor', 'toString'].map((key) => `ConfigMap/a data.${key}`),
      );
    });
  });
}
