import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { account, assertGone, assertThere, deleting, hook, recordsIn } from '../support/delete.ts';
import { installWithHelm2 } from '../support/helm2.ts';
import { newScene, POD_IMAGE } from '../support/lab.ts';
import { job, secret } from '../support/objects.ts';

const PASSWORD = 'planted-password-4711';
const login = secret('login', { password: PASSWORD });
const WITH_LOGIN = { envFrom: [{ secretRef: { name: 'login' } }] };

const task = (name, script, { container, pod, spec } = {}) =>
  job({
    name,
    spec: { backoffLimit: 0, ...spec },
    pod,
    container: { image: POD_IMAGE, command: ['sh', '-c', script], ...container },
  });

describe('delete hooks with real pods', { concurrency: 4 }, () => {
  for (const generation of [2, 3]) {
    test(`Helm ${generation}: one Job finishes while the release stands, and another after it has gone`, async () => {
      const scene = await newScene();
      const objects = [login, account()];
      const optionalLogin = { envFrom: [{ secretRef: { name: 'login', optional: true } }] };
      const hooks = [
        hook(
          task('backup', 'sleep 1; test -n "$password"', {
            container: WITH_LOGIN,
            pod: { serviceAccountName: 'operator' },
          }),
          'pre-delete',
          { policy: 'hook-succeeded' },
        ),
        hook(task('notify', 'test -z "$password"', { container: optionalLogin }), 'post-delete'),
      ];
      await (generation === 2 ? installWithHelm2(scene, objects, { hooks }) : scene.install([...objects, ...hooks]));
      const { stdout } = await deleting(scene);
      assert.match(stdout, /ran +Job\/backup +pre-delete hook.*stays +Job\/notify +made by a post-delete hook/s);
      assert.equal((await scene.get(hooks[1])).status.succeeded, 1);
      await assertGone(scene, [...objects, hooks[0]]);
      assert.deepEqual(await recordsIn(scene), []);
    });
  }

  test('a Job that fails stops the delete, and its log is shown without the secret', async () => {
    const scene = await newScene();
    const backup = hook(
      task('backup', 'echo "no bucket for $password"; exit 3', { container: WITH_LOGIN }),
      'pre-delete',
      { policy: 'hook-failed' },
    );
    await scene.install([login, backup]);
    const { output } = await deleting(scene, ['app'], 1);
    assert.match(output, /the pre-delete hook Job\/backup failed: .*no bucket for \(masked\)/s);
    assert.ok(!output.includes(PASSWORD));
    await assertThere(scene, [login]);
    await assertGone(scene, [backup]);
  });

  test('a Job that fails and removes itself at once is not taken for done', async () => {
    const scene = await newScene();
    await scene.install([
      login,
      hook(task('backup', 'exit 3', { spec: { ttlSecondsAfterFinished: 0 } }), 'pre-delete'),
    ]);
    assert.match((await deleting(scene, ['app'], 1)).stderr, /Job\/backup failed/);
    await assertThere(scene, [login]);
  });
});
