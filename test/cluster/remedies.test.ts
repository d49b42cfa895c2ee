// Each remedy of the checks is followed, and the problem must then be gone. CI takes a seeded third; TEST_ROUNDS=3 takes all.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { cronJob, inBeta, schemaWith, shipping, withField } from '../support/helm-situations.ts';
import { assertInstalls, hookFor, install } from '../support/install.ts';
import { chartWith, needsHelm3, needsKubernetes, newScene, uniqueName } from '../support/lab.ts';
import { configMap, customKind, deployment } from '../support/objects.ts';
import { SEED } from '../support/random.ts';

const THIRDS = Number(process.env.TEST_ROUNDS ?? 1);

const coloured = (colour, metadata) => configMap('settings', { colour }, metadata);
const paint = (scene, manager) =>
  scene.edit(coloured(), ({ data }) => Object.assign(data, { colour: 'green' }), manager);
const withEnv = (...env) => cronJob('task', { container: { env } });
const pulling = (...imagePullSecrets) => cronJob('task', { pod: { imagePullSecrets } });
const sized = () => customKind(schemaWith({ size: { type: 'integer' } }));

async function served(scene, kind = sized()) {
  await scene.create(kind.crd, 'kubectl-create');
  await scene.resource(kind.make());
  return kind;
}

/**
 * Each problem has the Helm, its id, and a set-up that gives the call: `chart`, `files` and `flags`. Each way has the words
 * of the remedy, whose flags are passed as they stand there, and what else changes in the call.
 */
const PROBLEMS = {
  "a conflict with a person's edit": {
    helm: 4,
    id: 'conflict',
    async arrange(scene) {
      await scene.install(coloured('blue'));
      await paint(scene);
      return { chart: coloured('blue') };
    },
    ways: { 'put the live value into the chart': () => ({ chart: coloured('green') }), 'pass --force-conflicts': null },
  },

  'a conflict with a controller': {
    helm: 4,
    id: 'conflict',
    async arrange(scene) {
      await scene.install(coloured('blue'));
      await paint(scene, 'painting-operator');
      return { chart: coloured('blue'), flags: ['--allow-drift'] };
    },
    ways: { 'leave the field out of the chart': () => ({ chart: configMap('settings', { size: '1' }) }) },
  },

  'an immutable field': {
    helm: 3,
    id: 'immutable',
    async arrange(scene) {
      await scene.install({ ...coloured('blue'), immutable: true });
      return { chart: { ...coloured('red'), immutable: true } };
    },
    ways: {
      'keep the old value': () => ({ chart: { ...coloured('blue'), immutable: true } }),
      'pass --recreate ConfigMap/settings': null,
    },
  },

  'a list key twice': {
    helm: 4,
    id: 'rejected',
    arrange: () => ({ chart: withEnv({ name: 'A' }, { name: 'A' }) }),
    ways: { 'correct the chart': () => ({ chart: withEnv({ name: 'A' }) }), 'pass --server-side=false': null },
  },

  "a patch's directive": {
    helm: 4,
    id: 'rejected',
    arrange: () => ({ chart: withEnv({ name: 'A', $patch: 'replace' }) }),
    ways: { 'correct the chart': () => ({ chart: withEnv({ name: 'A' }) }) },
  },

  'a merge of two sound objects that is not sound': {
    helm: 3,
    id: 'rejected',
    async arrange(scene) {
      const probed = (handler) => deployment({ spec: { replicas: 0 }, container: { readinessProbe: handler } });
      const setProbe = (readinessProbe) =>
        scene.edit(probed(), ({ spec }) => Object.assign(spec.template.spec.containers[0], { readinessProbe }));
      await scene.install(probed({ tcpSocket: { port: 80 } }));
      await setProbe({ httpGet: { port: 80 } });
      return { chart: probed({ tcpSocket: { port: 80 } }), setProbe };
    },
    ways: { 'edit that field by hand first': (_, { setProbe }) => setProbe({ tcpSocket: { port: 80 } }) },
  },

  'an entry without its merge key': {
    helm: 3,
    id: 'rejected',
    async arrange(scene) {
      await scene.install(pulling({}));
      return { chart: pulling({}, { name: 'registry' }) };
    },
    ways: {
      'pass --force-replace': () => ({ chart: pulling({ name: 'registry' }) }),
    },
  },

  "a hook's leftover": {
    helm: 3,
    id: 'rejected',
    async arrange(scene) {
      const chart = [configMap('other'), coloured('blue', hookFor('pre-install,pre-upgrade', 'hook-failed'))];
      await scene.install(chart);
      return { chart };
    },
    ways: {
      'delete it': (scene) => scene.delete(coloured()),
      'add before-hook-creation': () => ({
        chart: [configMap('other'), coloured('blue', hookFor('pre-upgrade', 'hook-failed,before-hook-creation'))],
      }),
    },
  },

  "a hook's leftover that no apply can change": {
    helm: 4,
    id: 'rejected',
    async arrange(scene) {
      const hook = (colour) => ({
        ...coloured(colour, hookFor('pre-install,pre-upgrade', 'hook-failed')),
        immutable: true,
      });
      await scene.install([configMap('other'), hook('blue')]);
      return { chart: [configMap('other'), hook('red')] };
    },
    ways: { 'delete it': (scene) => scene.delete(coloured()) },
  },

  "a field of the chart's newer CRD": {
    helm: 4,
    id: 'missing-crd',
    async arrange(scene) {
      const { crd, make } = await served(scene);
      await scene.install(make({ size: 1 }));
      return { chart: make({ size: 1, colour: 'red' }), files: shipping(withField(crd, 'colour')) };
    },
    ways: { 'pass --upgrade-crds': null },
  },

  'a version of a templated CRD that is new': {
    helm: 3,
    id: 'missing-crd',
    async arrange(scene) {
      const { crd, make } = sized();
      await scene.install(crd);
      await scene.resource(make());
      const [version] = crd.spec.versions;
      crd.spec.versions.push({ ...version, name: 'v1beta1', storage: false });
      return { chart: [crd, inBeta(make())] };
    },
    ways: {
      async 'upgrade once without this object'(scene, { chart: [crd, resource] }) {
        await scene.install(crd);
        await scene.resource(resource);
      },
    },
  },

  'a kind that nobody brings': {
    helm: 3,
    id: 'missing-crd',
    arrange: (_, kind = sized()) => ({ chart: kind.make(), kind }),
    ways: { 'install its CRD first': (scene, { kind }) => served(scene, kind) },
  },

  'an absent namespace': {
    helm: 3,
    id: 'missing-namespace',
    arrange: () => ({ chart: coloured('blue', { namespace: uniqueName('t') }) }),
    ways: { 'create it': (_, { chart }) => newScene({ namespace: chart.metadata.namespace }) },
  },

  'an object that exists': {
    helm: 3,
    id: 'not-owned',
    async arrange(scene) {
      await scene.create(coloured('green'));
      return { chart: coloured('blue') };
    },
    ways: { 'rename one of the two': () => ({ chart: configMap('renamed') }), 'pass --take-ownership': null },
  },

  "another's CRD, which a subchart ships too": {
    helm: 4,
    id: 'not-owned',
    async arrange(scene) {
      const { crd } = await served(scene);
      return { chart: coloured('blue'), files: shipping(withField(crd, 'colour'), true) };
    },
    ways: { 'pass --skip-crds': null },
  },

  'a role that may not watch': {
    helm: 4,
    id: 'forbidden',
    async arrange(scene) {
      const user = await scene.userWith([
        { apiGroups: ['*'], resources: ['secrets', 'leases'], verbs: ['*'] },
        { apiGroups: [''], resources: ['configmaps'], verbs: ['get', 'create', 'patch'] },
      ]);
      return { chart: coloured('blue'), flags: [...user, '--wait'] };
    },
    ways: {
      'grant that': (scene, { flags: [, name] }) =>
        scene.userWith([{ apiGroups: [''], resources: ['configmaps'], verbs: ['watch', 'list'] }], { name }),
      'pass --wait=legacy': null,
    },
  },
};

const flagsIn = (words) => /pass (--.*)/.exec(words)?.[1].split(' ') ?? [];
let count = SEED;
const sampled = (ways) => ways.filter(() => count++ % 3 < THIRDS);

describe('remedies', { concurrency: 2, ...needsKubernetes(27) }, () => {
  for (const [problem, { helm, id, arrange, ways }] of Object.entries(PROBLEMS)) {
    for (const [words, follow] of sampled(Object.entries(ways))) {
      test(`${problem}: ${words}`, helm === 3 && words.includes('ownership') ? needsHelm3(17) : {}, async () => {
        const scene = await newScene({ helm });
        const call = await arrange(scene);
        const { files, flags = [] } = call;
        const { json, output } = await install(scene, call.chart, flags, { files });
        assert.ok(
          json.problems.some((found) => found.id === id && found.remedy.includes(words)),
          output,
        );
        const { chart = call.chart } = (await follow?.(scene, call)) ?? {};
        await assertInstalls(scene, chart, [...flags, ...flagsIn(words)], { files });
      });
    }
  }

  for (const words of sampled(['--force-replace', '--server-side=true --force-conflicts'])) {
    test(`a custom resource that Helm adopts and does not write: ${words}`, async () => {
      const scene = await newScene({ helm: 4 });
      const { make } = await served(scene);
      await scene.create(make({ size: 1 }), 'kubectl-create');
      await scene.helm('install', 'app', chartWith(coloured('blue')), '--server-side=false');
      const chart = [coloured('blue'), make({ size: 2 })];
      const { json, output } = await install(scene, chart, ['--take-ownership', '--dry-run']);
      assert.ok(
        json.preview.upgrade.attention.some(({ remedy }) => remedy?.includes(words)),
        output,
      );
      await assertInstalls(scene, chart, ['--take-ownership', ...words.split(' ')]);
      assert.equal((await scene.get(make())).spec.size, 2);
    });
  }
});
