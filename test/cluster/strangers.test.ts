// Surrounds a release with objects that are not its own, and runs the commands that write, with their flags at random.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { isDeepStrictEqual } from 'node:util';
import { marksOf } from '../../src/manifest/marks.ts';
import { assertGone, assertThere, deleting, hook, map, named } from '../support/delete.ts';
import { installWithHelm2 } from '../support/helm2.ts';
import { assertInstalls, assertRefused, install } from '../support/install.ts';
import {
  chartWith,
  folderWith,
  helm3IsBefore,
  manifestOf,
  needsHelm3,
  needsKubernetes,
  newScene,
} from '../support/lab.ts';
import { base64, configMap, customKind, deployment, secret, service } from '../support/objects.ts';
import { SEED, seededRandom } from '../support/random.ts';
import { recordRef } from '../support/records.ts';

const ROUNDS = Number(process.env.TEST_ROUNDS ?? 8);
const POLICY = { policy: 'before-hook-creation,hook-succeeded' };
const theirs = (name, metadata) => configMap(name, { precious: name }, metadata);

/** Each gives what our chart then holds, and the flags that permit the stranger's loss. */
const STRANGERS = {
  async 'hand-made'(scene, name) {
    await scene.create(theirs(name));
    return { next: [map(name)], permits: ['--take-ownership'] };
  },
  async 'other-release'(scene, name) {
    await scene.install(theirs(name), { name });
    return { next: [map(name)], permits: ['--take-ownership'] };
  },
  async 'other-hook'(scene, name) {
    await scene.install(hook(theirs(name), 'pre-install'), { name });
    return { next: [hook(map(name), 'pre-upgrade,pre-install', POLICY)], permits: ['--take-ownership'] };
  },
  async 'hook-name'(scene, name) {
    await scene.create(theirs(name));
    return { next: [hook(map(name), 'post-upgrade,post-install', POLICY)], permits: ['--take-ownership'] };
  },
  async 'delete-hook-name'(scene, name) {
    await scene.create(theirs(name));
    return {
      next: [hook(map(name), 'pre-delete,pre-rollback', POLICY)],
      permits: ['--delete-unmarked', '--take-ownership'],
    };
  },
  async 'made-anew'(scene, name, random) {
    await scene.delete(map(name));
    await scene.create(theirs(name));
    return { next: random.pick([[], [map(name)]]), permits: ['--delete-unmarked', '--take-ownership'] };
  },
  async 'handed-over'(scene, name, random) {
    await scene.edit(map(name), ({ metadata }) =>
      Object.assign(metadata, marksOf({ name: 'app', namespace: 'elsewhere' })),
    );
    const next = random.pick([[], [map(name)]]);
    return { next, permits: next.length > 0 ? ['--take-ownership'] : [] };
  },
};
const RECORDED = ['made-anew', 'handed-over'];

const OVERRULED_BY = { conflict: '--force-conflicts', 'data-loss': '--allow-data-loss' };

const COMMANDS = {
  install: [
    '--take-ownership',
    '--allow-data-loss',
    '--skip-checks',
    '--force-replace',
    '--force-conflicts',
    '--recover',
    '--cleanup-on-fail',
    '--no-hooks',
  ],
  delete: [
    '--delete-kept',
    '--delete-claims',
    '--delete-hooks',
    '--delete-crds',
    '--delete-unmarked',
    '--allow-data-loss',
    '--force-finalizers',
    '--keep-history',
    '--ignore-unreadable',
    '--sweep=cm:app.kubernetes.io/managed-by=Helm',
  ],
  revert: ['--take-ownership', '--allow-data-loss'],
  rollback: [
    '--take-ownership',
    '--allow-data-loss',
    '--skip-checks',
    '--force-replace',
    '--force-conflicts',
    '--recover',
  ],
  migrate: ['--cleanup', '--remove-tiller'],
  health: ['--allow-unauthenticated'],
};

/** Each flag has a round in which it is sure to be given, and one in which it is sure not to be. */
function flagsOf(command, round, random) {
  const { length } = COMMANDS[command];
  return COMMANDS[command].filter((flag, index) => {
    if (flag === '--take-ownership' && helm3IsBefore(17)) return false;
    if (index % ROUNDS === round % length) return true;
    return index % ROUNDS !== (round + 1) % length && random.below(flag === '--take-ownership' ? 3 : 2) === 0;
  });
}

const substanceOf = (live) => live && { ...live, metadata: { ...live.metadata, resourceVersion: undefined } };

describe('each command writes what is its own, and no stranger unless its own flags permit that', {
  concurrency: 3,
}, () => {
  for (let round = 0; round < ROUNDS; round++) {
    test(`seed ${SEED}, round ${round}`, async () => {
      const random = seededRandom(`${SEED}:${round}`);
      const [scene, next] = await Promise.all([newScene({ helm: 3 + (round % 2) }), newScene()]);
      const own = [map('own'), ...RECORDED.map((name) => map(name))];
      await Promise.all([scene.install(own), next.install(own)]);
      const strangers = new Set(
        await Promise.all(
          [...own, recordRef()].map(async (object) => ({ place: next, live: await next.get(object), permits: [] })),
        ),
      );
      const kinds = Object.keys(STRANGERS).filter((_, index) => index === round % 7 || random.below(4) === 0);
      const chart = own.filter(({ metadata }) => RECORDED.includes(metadata.name) && !kinds.includes(metadata.name));
      for (const name of kinds) {
        const { next: objects, permits } = await STRANGERS[name](scene, name, random);
        chart.push(...objects);
        strangers.add({ name, place: scene, live: await scene.get(map(name)), permits });
      }
      const old = `old-${scene.namespace}`;
      await installWithHelm2(scene, [map('old'), map(kinds[0])], {
        name: old,
        live: false,
        status: 'FAILED',
        description: `configmaps "${kinds[0]}" already exists`,
      });

      async function run(command, args, flags = flagsOf(command, round, random)) {
        const result = await scene.runJson([command, ...args, ...flags, '--tiller-namespace', scene.namespace], {
          cwd: folderWith(),
        });
        const output = `${command} ${flags.join(' ')}\n${result.output}`;
        for (const stranger of strangers) {
          const now = await stranger.place.get(stranger.live);
          if (!stranger.permits.some((flag) => flags.includes(flag))) assert.deepEqual(now, stranger.live, output);
          // An undo gives back what it adopted.
          else if (isDeepStrictEqual(substanceOf(now), substanceOf(stranger.live))) stranger.live = now;
          else strangers.delete(stranger);
        }
        return { json: result.json, output, flags };
      }

      const colourOfOwn = async () => (await scene.get(map('own')))?.data.colour;
      const inColour = (colour, ...more) => chartWith([configMap('own', { colour }), ...chart, ...more]);

      /** It comes to `result`, or is refused for nothing but strangers. Gives those. */
      async function deploy(command, args, result, colour, flags) {
        const before = await colourOfOwn();
        const { json, output, flags: given } = await run(command, args, flags);
        const inTheWay = json.problems.map(({ id, object }) => {
          const stranger = [...strangers].find(({ name }) => name === object?.name);
          const isWritten = command === 'rollback' || chart.some(({ metadata }) => metadata.name === object?.name);
          const isOverruled = isWritten && given.includes(OVERRULED_BY[id] ?? '--take-ownership');
          assert.ok(stranger && !isOverruled, output);
          return stranger;
        });
        if (inTheWay.length === 0) assert.equal(json.result, result, output);
        assert.equal(await colourOfOwn(), inTheWay.length === 0 && colour ? colour : before, output);
        return { inTheWay, flags: given };
      }

      await scene.edit(map('own'), ({ data }) => Object.assign(data, { colour: 'red' }));
      const reverted = await run('revert', ['app', '--yes']);
      assert.equal(await colourOfOwn(), 'blue', reverted.output);

      await deploy('install', ['app', inColour('grey', deployment()), '--atomic', '--timeout=2s'], 'not-ready');
      await deploy('install', ['app', inColour('green'), '--no-wait'], 'deployed', 'green');
      await deploy('rollback', ['app', '1', '--yes', '--no-wait'], 'deployed', 'blue');

      await scene.create(service('tiller-deploy'));
      const fixed = await run('health', ['--fix', '--yes', '--timeout=1s']);
      assert.equal(await scene.get(service('tiller-deploy')), undefined, fixed.output);

      const deleted = await run('delete', ['app', '--timeout=10s']);
      const isStopped = /ConfigMap\/delete-hook-name cannot be created/.test(deleted.output);
      if (isStopped) await run('delete', ['app', '--no-hooks'], deleted.flags);
      assert.equal(await colourOfOwn(), undefined, deleted.output);

      await deploy('install', ['app', inColour('grey', deployment()), '--atomic', '--timeout=2s'], 'not-ready');
      const migrated = await run('migrate', []);
      assert.ok(await scene.get(recordRef(old)), migrated.output);

      // Once the strangers that it names are out of its way, the same flags must do.
      const again = ['app', inColour('white'), '--no-wait'];
      const { inTheWay, flags } = await deploy('install', again, 'deployed', 'white');
      for (const stranger of inTheWay) if (strangers.delete(stranger)) await scene.delete(stranger.live);
      if (inTheWay.length > 0) await deploy('install', again, 'deployed', 'white', flags);
      assert.equal(await colourOfOwn(), 'white');
    });
  }
});

describe('what Helm would destroy for us', { concurrency: 3 }, () => {
  for (const helm of [3, 4]) {
    for (const operation of ['install', 'upgrade']) {
      test(`undoing a failed ${operation} gives back what it adopted, under Helm ${helm}`, needsHelm3(17), async () => {
        const scene = await newScene({ helm });
        await scene.install(theirs('other'), { name: 'other' });
        await scene.create(theirs('by-hand'));
        if (operation === 'upgrade') await scene.install(map('own'));
        const content = async (name) => {
          const { data, metadata } = await scene.get(map(name));
          return { data, ...metadata, resourceVersion: undefined };
        };
        const before = [await content('other'), await content('by-hand')];
        const chart = [map('other'), map('by-hand'), map('new'), deployment()];
        const { json, output } = await install(scene, chart, ['--take-ownership', '--atomic', '--timeout=2s']);
        assert.equal(json.undo.done, true, output);
        assert.deepEqual([await content('other'), await content('by-hand')], before);
        await assertGone(scene, [map('new'), deployment()]);
      });
    }

    test(`--force-replace does not erase what a controller wrote unasked, under Helm ${helm}`, async () => {
      const scene = await newScene({ helm });
      await scene.install(secret('keys', {}));
      await scene.edit(
        secret('keys'),
        (live) => Object.assign(live, { data: { signing: base64('generated-1234') } }),
        'operator',
      );
      const { stderr } = await assertRefused(scene, secret('keys', {}), ['data-loss Secret/keys'], ['--force-replace']);
      assert.match(stderr, /data\.signing \(operator\)/);
      await assertInstalls(scene, secret('keys', {}), ['--force-replace', '--allow-data-loss']);
    });
  }

  test("Helm 4 does not write a chart's crds/ over another release's", needsKubernetes(22), async () => {
    const scene = await newScene({ helm: 4 });
    const { crd } = customKind();
    await scene.install([], { name: 'other', files: { 'crds/widget.yaml': manifestOf(crd) } });
    const newer = { ...crd, spec: { ...crd.spec, names: { ...crd.spec.names, categories: ['all'] } } };
    const options = { files: { 'crds/widget.yaml': manifestOf(newer) } };
    await assertRefused(scene, map('own'), [`not-owned ${crd.kind}/${crd.metadata.name}`], [], options);
    await assertInstalls(scene, map('own'), ['--skip-crds'], options);
  });
});

describe('what points at a Service', { concurrency: 3 }, () => {
  test('a delete names what stays and then leads nowhere, and not what goes with it', async () => {
    const scene = await newScene();
    const ingress = (name) =>
      named('networking.k8s.io/v1', 'Ingress', name, {
        spec: { defaultBackend: { service: { name: 'web', port: { number: 80 } } } },
      });
    await scene.install([service(), ingress('own')]);
    const clientConfig = { service: { name: 'web', namespace: scene.namespace } };
    const webhooks = [{ name: 'a.example.com', clientConfig, sideEffects: 'None', admissionReviewVersions: ['v1'] }];
    const { crd } = customKind();
    crd.spec.conversion = { strategy: 'Webhook', webhook: { clientConfig, conversionReviewVersions: ['v1'] } };
    const staying = [
      named('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', scene.namespace, { webhooks }),
      crd,
      ingress('by-hand'),
    ];
    for (const object of staying) await scene.create(object);
    assert.match(
      (await deleting(scene, ['app', '--dry-run'])).stdout,
      /Ingress\/by-hand stays, and without Service\/web leads nowhere/,
    );
    const [{ dangling }] = JSON.parse((await deleting(scene, ['app', '-o', 'json'])).stdout).releases;
    assert.deepEqual(
      dangling.map(({ name, service }) => [name, service.name]),
      staying.map(({ metadata }) => [metadata.name, 'web']),
    );
  });

  const labels = { app: 'helm', name: 'tiller' };
  const slice = named('discovery.k8s.io/v1', 'EndpointSlice', 'by-hand', {
    metadata: { labels: { 'kubernetes.io/service-name': 'tiller-deploy' } },
    addressType: 'IPv4',
    endpoints: [{ addresses: ['192.0.2.1'] }],
  });
  const { crd, make } = customKind(undefined, 'Rollout');
  for (const [what, selector, objects] of [
    ['has no selector', undefined, []],
    ['has a hand-made EndpointSlice', labels, [slice]],
    ['selects the pods of a custom workload', labels, [crd, make({ replicas: 0, template: { metadata: { labels } } })]],
  ]) {
    test(`health --fix leaves a tiller-deploy that ${what}`, async () => {
      const scene = await newScene();
      for (const object of [service('tiller-deploy', { selector }), ...objects]) await scene.create(object);
      const { json } = await scene.runJson(['health', '--fix', '--yes', '--tiller-namespace', scene.namespace]);
      assert.deepEqual([json.findings.map(({ id }) => id), json.fixed], [['tiller-not-found'], []]);
      await assertThere(scene, [service('tiller-deploy')]);
    });
  }
});
