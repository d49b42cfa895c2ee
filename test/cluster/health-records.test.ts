import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { describe, test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { installWithHelm2, loadCase, messageOf, recordOf } from '../support/helm2.ts';
import { newScene } from '../support/lab.ts';
import { base64, configMap } from '../support/objects.ts';
import { helm3Record } from '../support/records.ts';
import { createAll, health, initObjects } from '../support/tiller.ts';

/** The findings about records, as `id Kind/name` lines. */
async function recordFindings(scene) {
  const { json, code } = await health(scene, ['-n', scene.namespace]);
  assert.equal(code, 1);
  const findings = json.findings.filter(({ id }) => id.startsWith('release-'));
  return { findings, lines: findings.map(({ id, object }) => `${id} ${object.split(' ')[0]}`).sort() };
}

describe('health of release records', { concurrency: 3 }, () => {
  test('stuck releases of either generation', async () => {
    const scene = await newScene();
    await installWithHelm2(scene, [], { name: 'old', status: 'DELETING' });
    await installWithHelm2(scene, [], { name: 'past', status: 'PENDING_INSTALL' });
    await installWithHelm2(scene, [], { name: 'past', revision: 2 });
    const pending = (name, ageMs) => {
      const info = { status: 'pending-upgrade', last_deployed: new Date(Date.now() - ageMs).toISOString() };
      return scene.create(helm3Record(scene, [], { name, info }));
    };
    await Promise.all([pending('app', 3_600_000), pending('busy', 0)]);
    const { lines, findings } = await recordFindings(scene);
    assert.deepEqual(lines, [
      'release-running Secret/sh.helm.release.v1.busy.v1',
      'release-stuck ConfigMap/old.v1',
      'release-stuck Secret/sh.helm.release.v1.app.v1',
    ]);
    assert.match(findings.map(({ remedy }) => remedy).join(), /--recover.*delete old/);
  });

  test('a corrupt, truncated or hugely compressed record is one finding, and stops nothing else', async () => {
    const scene = await newScene();
    const bomb = gzipSync(Buffer.alloc(100 * 1024 * 1024)).toString('base64');
    const damage = {
      corrupt: () => base64('nonsense'),
      truncated: (payload) => payload.slice(0, 60),
      huge: () => bomb,
    };
    for (const [name, spoil] of Object.entries(damage)) {
      const record = recordOf(messageOf({ name, namespace: scene.namespace }));
      await scene.create({ ...record, data: { release: spoil(record.data.release) } });
    }
    await installWithHelm2(scene, configMap(), { name: 'sound', status: 'PENDING_UPGRADE' });
    assert.deepEqual((await recordFindings(scene)).lines, [
      ...['corrupt', 'huge', 'truncated'].map((name) => `release-record-corrupt ConfigMap/${name}.v1`),
      'release-stuck ConfigMap/sound.v1',
    ]);
    const narrow = ['--tiller-namespace', scene.namespace];
    const [list, diff] = [await scene.runJson(['list', ...narrow]), await scene.runJson(['diff', ...narrow])];
    assert.deepEqual([list.code, list.json.releases.map(({ chart }) => chart)], [2, ['', '', 'app-1.0.0', '']]);
    assert.deepEqual(
      [diff.code, diff.json.releases.map(({ result }) => result)],
      [2, ['incomplete', 'incomplete', 'same', 'incomplete']],
    );
  });

  test('removed APIs, and a record near the size limit', async () => {
    const scene = await newScene();
    const { name } = await loadCase(scene, 'removed-apis', { live: false });
    const large = messageOf({ name: 'large', namespace: scene.namespace });
    large.chart.files = [{ name: 'blob', data: randomBytes(720_000) }];
    await scene.create(recordOf(large));
    const { lines, findings } = await recordFindings(scene);
    assert.deepEqual(lines, ['release-record-large ConfigMap/large.v1', `release-removed-api ConfigMap/${name}.v1`]);
    assert.match(
      findings.find(({ id }) => id === 'release-removed-api').message,
      /extensions\/v1beta1 Ingress \(removed in 1\.22\)/,
    );
  });

  test('R59: a release that both generations hold is a warning while a Tiller could delete it', async () => {
    const scene = await newScene();
    await installWithHelm2(scene, configMap());
    await scene.run(['migrate']);
    const severities = async () =>
      (await recordFindings(scene)).findings.map(({ id, severity }) => `${id} ${severity}`);
    assert.deepEqual(await severities(), ['release-held-by-both info']);
    await createAll(scene, initObjects(scene));
    assert.deepEqual(await severities(), ['release-held-by-both warning']);
  });
});
