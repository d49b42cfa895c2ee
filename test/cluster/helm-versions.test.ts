// Holds the table of what each Helm does to the programs at hand. TEST_HELMS adds other versions.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { HELM_BEHAVIOURS, versionBehaves } from '../../src/helm/versions.ts';
import { startProxy } from '../support/api-proxy.ts';
import { prepareCluster, versionOf } from '../support/helm-agreement.ts';
import { cronJob, inBeta, shipping } from '../support/helm-situations.ts';
import { assertInstalls, assertRefused } from '../support/install.ts';
import { chartWith, everyHelm, fileWith, needsKubernetes, newScene, sharedPlane, tools } from '../support/lab.ts';
import { configMap, customKind } from '../support/objects.ts';

const { widgets, namesakes } = (await prepareCluster(sharedPlane)).kinds;
const widget = (size) => widgets.make({ size });
const clientSide = ({ major }) => (major > 3 ? ['--server-side=false'] : []);
const ruleFor = (resource, verbs) => ({ apiGroups: [''], resources: [resource], verbs });

async function failsToWait(scene, objects, user) {
  const flags = ['--wait', '--timeout=30s', `--kube-as-user=${user}`];
  const { code, stderr } = await scene.exec(scene.helmProgram, ['install', 'app', chartWith(objects), ...flags]);
  if (code !== 0) assert.match(stderr, /cannot list resource "configmaps"/);
  return code !== 0;
}

/** Whether plain Helm shows the behaviour. */
const PROBES = {
  async ignoresGroup(scene) {
    await scene.install(widget(1));
    await scene.install(namesakes.make({ size: 1 }));
    return Boolean(await scene.get(widget()));
  },

  async mergesAdopted(scene, helm) {
    if (!helm.canAdopt) return false;
    const later = (size) => widgets.make({ size }, { name: 'later' });
    await Promise.all([scene.create(widget(1)), scene.create(later(1))]);
    const flags = ['--take-ownership', ...clientSide(helm)];
    await scene.helm('install', 'app', chartWith(widget(2)), ...flags);
    await scene.helm('upgrade', 'app', chartWith([widget(2), later(2)]), ...flags);
    assert.equal((await scene.get(later())).spec.size, 1);
    return (await scene.get(widget())).spec.size === 2;
  },

  async appliesServerSide(scene) {
    await scene.install(configMap());
    return (await scene.get(configMap())).metadata.managedFields[0].operation === 'Apply';
  },

  async installsNameless(scene, helm) {
    const chart = chartWith({ ...configMap(), metadata: { generateName: 'run-' } });
    return (await scene.exec(scene.helmProgram, ['install', 'app', chart, ...clientSide(helm)])).code === 0;
  },

  async replacesStrictly(scene, helm) {
    await scene.install(cronJob('odd'));
    const args = ['upgrade', 'app', chartWith(cronJob('odd', { container: { colour: 'red' } })), '--force'];
    const { code, stderr } = await scene.exec(scene.helmProgram, [...args, ...clientSide(helm)]);
    return code !== 0 && /unknown field/.test(stderr);
  },

  async failsUnlessPruned(scene) {
    const rules = [ruleFor('secrets', ['*']), ruleFor('configmaps', ['get', 'patch'])];
    const [[, user]] = await Promise.all([scene.userWith(rules), scene.install([configMap(), configMap('old')])]);
    const args = ['upgrade', 'app', chartWith(configMap()), `--kube-as-user=${user}`];
    const { code, stderr } = await scene.exec(scene.helmProgram, args);
    if (code !== 0) assert.match(stderr, /failed to delete resource/);
    return code !== 0;
  },

  async watches(scene) {
    const [, user] = await scene.userWith([
      ruleFor('secrets', ['*']),
      ruleFor('configmaps', ['get', 'create', 'patch']),
    ]);
    return failsToWait(scene, configMap(), user);
  },

  async watchesClusterWide(scene) {
    const rules = [ruleFor('secrets', ['*']), ruleFor('configmaps', ['*'])];
    const [[, user], other] = await Promise.all([scene.userWith(rules), newScene()]);
    await other.userWith(rules, { name: user });
    return failsToWait(scene, [configMap(), configMap('far', {}, { namespace: other.namespace })], user);
  },

  async skipsWaitForCrds(scene) {
    const [proxy, { crd }] = [await startProxy(scene), customKind()];
    const args = ['install', 'app', chartWith(configMap(), shipping(crd)), '--disable-openapi-validation'];
    assert.equal((await scene.exec(scene.helmProgram, args, { env: proxy.env })).code, 0);
    await scene.delete(crd);
    return !proxy.calls.some(({ method, url }) => method === 'GET' && url.includes('/customresourcedefinitions'));
  },

  async appliesAdoptedAsLive(scene, { major }) {
    if (major < 4) return false;
    await scene.create(configMap('found', { colour: 'red' }));
    const args = ['install', 'app', chartWith(configMap('found')), '--take-ownership', '--force-conflicts'];
    await scene.exec(scene.helmProgram, args);
    return (await scene.get(configMap('found'))).data.colour === 'red';
  },

  async prunesEarlierVersion(scene) {
    await scene.install(inBeta(widget(1)));
    await scene.install(widget(1));
    return !(await scene.get(widget()));
  },
};

/** For each defect that does harm: the set-up, and the chart and flags that would meet it. */
const HARMS = {
  async prunesEarlierVersion(scene) {
    await scene.install(inBeta(widget(1)));
    return [];
  },
  async appliesAdoptedAsLive(scene) {
    await scene.create(widget(1));
    return ['--take-ownership', '--force-conflicts'];
  },
};

// Asked before any test is declared: the clean-up runs as soon as all declared tests have ended or were skipped.
const versions = await Promise.all(everyHelm.map(async (helm) => versionOf(await newScene({ helm, create: false }))));

for (const [index, program] of everyHelm.entries()) {
  const helm = versions[index];
  describe(`Helm ${helm.version}`, { concurrency: 2, ...needsKubernetes(27) }, () => {
    for (const behaviour of Object.keys(HELM_BEHAVIOURS)) {
      const expected = versionBehaves(helm.version, behaviour);
      test(`${behaviour}: ${expected}`, async () => {
        assert.equal(await PROBES[behaviour](await newScene({ helm: program }), helm), expected);
      });
    }

    for (const defect of Object.keys(HARMS).filter((name) => versionBehaves(helm.version, name))) {
      test(`${defect} is refused, whatever --skip-checks says, and the Helm that the remedy names is sound`, async () => {
        const scene = await newScene({ helm: program });
        const flags = await HARMS[defect](scene);
        const { uid } = (await scene.get(widget())).metadata;
        const { json } = await assertRefused(
          scene,
          widget(2),
          ['helm-version Widget/one'],
          [...flags, '--skip-checks'],
        );
        assert.ok(json.problems[0].remedy.includes(`Helm ${HELM_BEHAVIOURS[defect].until} or later`));
        await assertInstalls(scene, widget(2), flags, { env: { HELM_BIN: tools.helm4 } });
        const { metadata, spec } = await scene.get(widget());
        assert.deepEqual([metadata.uid, spec.size], [uid, 2]);
      });
    }

    test('given values that are empty leave the earlier ones in force, also in a render with no cluster', async () => {
      const scene = await newScene({ helm: program });
      const chart = chartWith(configMap('settings', { colour: '{{ .Values.colour | default `none` }}' }));
      const empty = `--values=${fileWith('# nothing yet\n')}`;
      await scene.helm('install', 'app', chart, '--set=colour=red');
      const offline = ['--disable-validation', '--kube-version=1.20.0', '--detailed-exitcode'];
      const { code, output } = await scene.run(['helm-diff', 'upgrade', 'app', chart, empty, ...offline]);
      await scene.helm('upgrade', 'app', chart, empty);
      assert.deepEqual([code, (await scene.get(configMap())).data.colour], [0, 'red'], output);
    });
  });
}
