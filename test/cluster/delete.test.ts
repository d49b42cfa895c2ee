// The ordinary course of a delete, and what it leaves behind.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { findOnPath } from '../../src/core/program.ts';
import {
  account,
  annotated,
  assertGone,
  assertThere,
  claim,
  deleting,
  hook,
  KEEP,
  leasesIn,
  map,
  named,
  namesOf,
  recordingProxy,
  recordsIn,
  statefulSet,
} from '../support/delete.ts';
import {
  chartWith,
  eventually,
  executable,
  manifestOf,
  namesIn,
  needsKubernetes,
  newScene,
  uniqueName,
} from '../support/lab.ts';
import { customKind, deployment, secret, service } from '../support/objects.ts';
import { helm3Record } from '../support/records.ts';

describe('delete', { concurrency: 4 }, () => {
  for (const helm of [3, 4]) {
    test(`it leaves a namespace as Helm ${helm}'s uninstall does, and the name installs again`, async () => {
      const chart = [
        deployment(),
        service(),
        secret(),
        account(),
        map('plain'),
        annotated(map('kept'), KEEP),
        annotated(map('odd-policy'), { 'helm.sh/resource-policy': 'delete' }),
        hook(map('on-install'), 'post-install'),
        hook(map('before'), 'pre-delete'),
        hook(map('before-and-gone'), 'pre-delete', { policy: 'hook-succeeded' }),
        hook(map('after'), 'post-delete'),
      ];
      const [ours, helms] = await Promise.all([newScene({ helm }), newScene({ helm })]);
      await Promise.all([ours.install(chart), helms.install(chart)]);
      await Promise.all([deleting(ours), helms.helm('uninstall', 'app')]);
      const kinds = 'deployments,services,secrets,serviceaccounts,configmaps,leases';
      const [left, expected] = await Promise.all([ours, helms].map((scene) => namesIn(scene, kinds)));
      assert.deepEqual(left, expected);
      assert.ok(left.includes('configmap/kept'));
      await ours.helm('install', 'app', chartWith(chart));
    });
  }

  test('a dry run prints the plan and writes nothing; the real run reports each object', async () => {
    const scene = await newScene();
    await scene.install([
      deployment(),
      map('gone'),
      map('plain'),
      annotated(map('kept'), KEEP),
      hook(map('bye'), 'pre-delete'),
    ]);
    await scene.delete(map('gone'));
    const proxy = await recordingProxy(scene);
    const { stdout } = await deleting(scene, ['app', '--dry-run'], 0, proxy);
    assert.equal(
      stdout,
      `app (${scene.namespace})
  run            ConfigMap/bye     pre-delete hook
  delete         Deployment/web
  already gone   ConfigMap/gone
  delete         ConfigMap/plain
  stays          ConfigMap/kept    helm.sh/resource-policy: keep (--delete-kept)
Would delete 2 objects and 1 record; 1 object stays behind
`,
    );
    assert.deepEqual(
      proxy.calls.filter(({ isWrite }) => isWrite),
      [],
    );
    const { json } = await scene.runJson(['delete', 'app', '--purge']);
    assert.equal(json.result, 'deleted');
    assert.deepEqual(
      json.releases[0].objects.map(({ name, status, flag }) => [name, status, flag].join(' ').trim()),
      ['web deleted', 'gone absent', 'plain deleted', 'kept kept', 'bye kept'],
    );
    assert.deepEqual(json.releases[0].records, [{ storage: 'helm3', namespace: scene.namespace, count: 1 }]);
  });

  test('a release that does not exist is exit 0, with a word on its namesake, which stays', async () => {
    const [here, there] = await Promise.all([newScene({ create: false }), newScene()]);
    const name = uniqueName('web');
    await there.install(map('plain'), { name });
    const { stdout } = await deleting(here, [name]);
    assert.match(stdout, new RegExp(`No release "${name}".*there is one in ${there.namespace}`));
    await assertThere(there, [map('plain')]);
    assert.match((await deleting(here, ['a,owner=helm'], 2)).stderr, /not a release name/);
  });

  test('--keep-history leaves a record that Helm reads, and a later delete runs no hook again', async () => {
    const scene = await newScene();
    await scene.install([map('plain'), hook(map('bye'), 'pre-delete')]);
    await deleting(scene, ['app', '--keep-history']);
    assert.deepEqual(
      JSON.parse(await scene.helm('history', 'app', '-o', 'json')).map(({ status }) => status),
      ['uninstalled'],
    );
    await scene.create(map('plain'));
    const proxy = await recordingProxy(scene);
    await deleting(scene, ['app', '--keep-history'], 0, proxy);
    await deleting(scene, ['app'], 0, proxy);
    assert.deepEqual(proxy.writes(), ['DELETE secrets/sh.helm.release.v1.app.v1']);
    await deleting(scene, ['app', '--keep-history', '--purge'], 2);
  });

  test('objects of every stored revision go, after a failed upgrade too', async () => {
    const scene = await newScene();
    await scene.install([map('old'), service()]);
    await assert.rejects(scene.install([map('new'), service('web', { ports: [{ port: 99999 }] })]));
    await assertThere(scene, [map('old'), map('new')]);
    assert.match((await deleting(scene)).stdout, /deleted +ConfigMap\/old +left by revision 1/);
    await assertGone(scene, [map('old'), map('new'), service()]);
    assert.deepEqual(await recordsIn(scene), []);
  });

  test('R37, R45: a release stuck uninstalling, with removed and unserved kinds, is finished', async () => {
    const scene = await newScene();
    const budget = named('policy/v1', 'PodDisruptionBudget', 'web', { spec: { minAvailable: 1 } });
    await scene.create(budget, 'helm');
    const manifest = [
      named('policy/v1beta1', 'PodSecurityPolicy', 'old'),
      { ...budget, apiVersion: 'policy/v1beta1' },
      customKind().make(),
      map('gone'),
    ];
    await scene.create(helm3Record(scene, manifest, { status: 'uninstalling' }));
    const { stdout } = await deleting(scene);
    assert.match(stdout, /already gone +Widget\/one +its kind is no longer served/);
    await assertGone(scene, [budget]);
    assert.deepEqual(await recordsIn(scene), []);
  });

  test('R43, R44: hook objects, claims, crds/ and kept objects are listed, and each has its own flag', async () => {
    const scene = await newScene();
    const { crd } = customKind();
    const left = {
      hooks: hook(map('setup'), 'post-install,post-upgrade'),
      claims: claim('data-db-0'),
      crds: crd,
      kept: annotated(map('kept'), KEEP),
    };
    await scene.install([statefulSet(), claim('uploads'), left.hooks, left.kept], {
      files: { 'crds/widget.yaml': manifestOf(crd) },
    });
    await scene.create(claim('data-db-backup'));
    await eventually(() => scene.get(left.claims), "the StatefulSet's claim");
    for (const word of Object.keys(left)) {
      const { json } = await scene.runJson(['delete', 'app', '--dry-run', `--delete-${word}`]);
      const flags = json.releases[0].objects.flatMap(({ flag }) => flag ?? []);
      assert.deepEqual(
        flags.sort(),
        Object.keys(left)
          .filter((other) => other !== word)
          .map((other) => `--delete-${other}`)
          .sort(),
      );
    }
    const unasked = await scene.run(['delete', 'app']);
    assert.deepEqual([unasked.code, /pass --yes/.test(unasked.stderr)], [2, true]);
    const first = await deleting(scene, ['app', '--keep-history', '--yes']);
    assert.match(first.stderr, /PersistentVolumeClaim\/uploads: deleting it destroys the data/);
    assert.match(first.stdout, /stays +PersistentVolumeClaim\/data-db-0 +claim of StatefulSet\/db \(--delete-claims\)/);
    await assertThere(scene, Object.values(left));
    const second = await deleting(scene, ['app', '--yes', ...Object.keys(left).map((word) => `--delete-${word}`)]);
    assert.match(second.stderr, /PersistentVolumeClaim\/data-db-0: deleting it destroys the data/);
    await assertGone(scene, Object.values(left));
    assert.deepEqual(await namesOf(scene, 'v1', 'PersistentVolumeClaim'), ['data-db-backup']);
  });

  test('R44: a claim that goes with its StatefulSet is named too', needsKubernetes(27), async () => {
    const scene = await newScene();
    await scene.install(statefulSet({ persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' } }));
    await eventually(async () => (await scene.get(claim('data-db-0'))).metadata.ownerReferences, "the claim's owner");
    assert.match(
      (await deleting(scene, ['app', '--dry-run'])).stdout,
      /This destroys the data of PersistentVolumeClaim\/data-db-0/,
    );
  });

  test('on a terminal it names the claims and asks; --yes does not ask', {
    skip: findOnPath('script').length === 0 || process.platform !== 'linux',
  }, async () => {
    const scene = await newScene();
    const onTerminal = (args, input) =>
      scene.exec('script', ['-qec', `"$PROGRAM" delete ${args}`, '/dev/null'], { input, env: { PROGRAM: executable } });
    await Promise.all([scene.install(claim('uploads')), scene.install(map('plain'), { name: 'other' })]);
    const declined = await onTerminal('app', 'n\n');
    assert.equal(declined.code, 2, declined.stdout);
    assert.match(declined.stdout, /destroys the data of PersistentVolumeClaim\/uploads.*\[y\/N\]/s);
    await assertThere(scene, [claim('uploads')]);
    assert.equal((await onTerminal('app', 'y\n')).code, 0);
    assert.doesNotMatch((await onTerminal('other --yes', '')).stdout, /y\/N/);
    assert.deepEqual([...(await recordsIn(scene)), ...(await leasesIn(scene))], []);
  });

  test('an unreachable server is exit 2, or 0 under --ignore-unreachable, which excuses nothing else', async () => {
    const scene = await newScene();
    const proxy = await recordingProxy(scene);
    await proxy.stop();
    assert.match((await deleting(scene, ['app'], 2, proxy)).stderr, /cannot reach the API server/);
    const { stdout } = await deleting(scene, ['app', '--ignore-unreachable', '-o', 'json'], 0, proxy);
    assert.deepEqual(JSON.parse(stdout), { result: 'unreachable', releases: [] });
    await deleting(scene, ['app', '--ignore-unreachable', '--token', 'expired-token'], 2);
    await deleting(scene, ['app', '--ignore-unreachable', '--tls-server-name', 'other.test'], 2);
  });
});
