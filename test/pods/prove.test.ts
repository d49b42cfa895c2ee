import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { chartWith, fileWith, manifestOf, POD_IMAGE, secondPlane } from '../support/lab.ts';
import { configMap, deployment, job, secret } from '../support/objects.ts';
import { assertVerdict, twoLegs } from '../support/proof.ts';

const running = (script, container = {}) => ({
  container: { image: POD_IMAGE, command: ['sh', '-c', script], ...container },
  pod: { terminationGracePeriodSeconds: 0 },
});
const app = (script, container) => deployment(running(script, container));
const SERVE = 'sleep 3600';
const SHORT_LIVED = app('sleep 20; echo giving up; exit 1');

describe('prove, on two clusters with real pods', { concurrency: true }, () => {
  test('pass', async () => {
    const { prove } = await twoLegs(secondPlane);
    const migration = job({
      name: 'migrate',
      ...running('true'),
      metadata: { annotations: { 'helm.sh/hook': 'pre-install' } },
    });
    const proof = await prove(chartWith([app(SERVE), job(running('true')), migration]), ['--stable-for', '3s']);
    assertVerdict(proof, 'pass', /both legs became ready and stayed so/);
    for (const { runtime } of Object.values(proof.spec.legs)) {
      assert.deepEqual(
        runtime.objects.map(({ kind, state, restarts }) => `${kind} ${state} ${restarts}`),
        ['Deployment ready 0', 'Job ready 0'],
      );
    }
    assert.deepEqual(proof.spec.hooks[0].ranOn, ['helm']);
  });

  test('blocked for one changed field, though both legs run', async () => {
    const { prove } = await twoLegs(secondPlane);
    const withMode = (value) => app(SERVE, { env: [{ name: 'MODE', value }] });
    const proof = await prove(chartWith(withMode('safe')), [
      '--manifests',
      fileWith(manifestOf(withMode('fast'))),
      '--stable-for',
      '1s',
    ]);
    assertVerdict(proof, 'blocked');
    assert.deepEqual(proof.differences('live'), [
      'Deployment/web spec.template.spec.containers[name=app].env[name=MODE].value',
    ]);
    assert.equal(proof.spec.checks.find(({ name }) => name === 'runtime').result, 'pass');
  });

  test('blocked when only one leg crashes, here for want of what a hook makes', async () => {
    const { prove } = await twoLegs(secondPlane);
    const envFrom = [{ configMapRef: { name: 'licence', optional: true } }, { secretRef: { name: 'login' } }];
    const script = `[ -n "$LICENCE" ] && exec ${SERVE}; printf '\\033[31mno licence\\033[0m for %s\\n' "$password"; exit 7`;
    const licence = configMap('licence', { LICENCE: 'yes' }, { annotations: { 'helm.sh/hook': 'pre-install' } });
    const proof = await prove(chartWith([app(script, { envFrom }), secret(), licence]), ['--stable-for', '5s']);
    assertVerdict(
      proof,
      'blocked',
      /only the installer leg does not work: Deployment\/web: crash loop: container app exited with code 7/,
    );
    assert.deepEqual(proof.differences('live'), []);
    const { logs, events } = proof.spec.legs.installer.runtime.objects[0].diagnosis;
    assert.deepEqual(logs[0].lines, ['no licence for (masked)']);
    assert.ok(events.length > 0);
    assert.doesNotMatch(proof.text + proof.output, /correct-horse/);
  });

  test('watch, broken alike, for a pod that turns Ready and then exits', async () => {
    const { prove } = await twoLegs(secondPlane);
    const proof = await prove(chartWith(SHORT_LIVED), ['--stable-for', '25s']);
    assertVerdict(proof, 'watch', /broken alike on both legs: Deployment\/web: crash loop/);
    for (const { runtime } of Object.values(proof.spec.legs)) assert.equal(runtime.result, 'broken');
  });

  test('which a single sample would pass', async () => {
    const { prove } = await twoLegs(secondPlane);
    assertVerdict(await prove(chartWith(SHORT_LIVED), ['--stable-for', '0']), 'pass');
  });
});
