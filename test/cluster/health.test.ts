// This control plane has no node, so no Tiller here has a ready pod.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { eventually, newScene } from '../support/lab.ts';
import { base64, deployment as workload } from '../support/objects.ts';
import { createAll, health, initObjects, newCertificates } from '../support/tiller.ts';

const certificates = await newCertificates();
const ALWAYS = ['tiller-pod-not-ready', 'tiller-service-no-endpoints'];

async function diagnose(options, change = () => {}, args = []) {
  const scene = await newScene();
  const objects = initObjects(scene, { certificates, ...options });
  change(objects);
  await createAll(scene, objects);
  const found = await health(scene, args);
  return { ...found, scene, faults: found.ids.filter((id) => !ALWAYS.includes(id)) };
}

describe('health', { concurrency: 3 }, async () => {
  test('what helm init makes has no fault but the pod that cannot run here', async () => {
    const { ids, code, json } = await diagnose();
    assert.deepEqual([ids, code, json.result], [ALWAYS, 1, 'unhealthy']);
    for (const finding of json.findings)
      assert.deepEqual(Object.keys(finding), ['id', 'severity', 'object', 'message', 'remedy']);
  });

  test('a Tiller is found whatever it is called, and its clients are not taken for one', async () => {
    const scene = await newScene();
    const env = [{ name: 'TILLER_NAMESPACE', value: scene.namespace }];
    await scene.create(workload({ name: 'deployer', container: { image: 'mirror.example/helm/tiller:v2.17.0' } }));
    await scene.create(
      workload({ name: 'custom', container: { command: ['sh', '-c', 'exec /bin/tiller -storage secret'] } }),
    );
    await scene.create(
      workload({
        name: 'tiller-proxy',
        container: { image: 'kubeapps/tiller-proxy:1', env, args: ['--host=tiller-deploy:44134'] },
      }),
    );
    const { json } = await health(scene);
    assert.deepEqual(
      json.tillers.map(({ name, storage }) => `${name} ${storage}`),
      ['custom secret', 'deployer configmap'],
    );
  });

  test('R48: a missing service account is named, with what the ReplicaSet says', async () => {
    const { scene, faults } = await diagnose({}, (objects) => delete objects.account);
    assert.deepEqual(faults, ['tiller-account-missing']);
    await eventually(async () =>
      /serviceaccount "tiller" not found/.test((await health(scene)).finding('tiller-pod-not-ready').message),
    );
  });

  test('R49: the retired registry is a warning before any pull has failed', async () => {
    const { faults, finding } = await diagnose({ container: { image: 'gcr.io/kubernetes-helm/tiller:v2.16.12' } });
    assert.deepEqual([faults, finding('tiller-image-unavailable').severity], [['tiller-image-unavailable'], 'warning']);
  });

  test("R51: Tiller's own account is checked, against its own kind of storage", async () => {
    const { faults, finding } = await diagnose(
      { container: { command: ['/tiller', '--storage=secret'] } },
      ({ binding }) => Object.assign(binding.roleRef, { name: 'view' }),
    );
    assert.deepEqual(faults, ['tiller-storage-forbidden']);
    assert.match(finding('tiller-storage-forbidden').message, /get, list, create, update, delete secrets/);
  });

  test('a mistyped storage driver means memory', async () => {
    const { faults, finding } = await diagnose({ container: { args: ['--storage=secrets'] } });
    assert.deepEqual(faults, ['tiller-storage-unknown']);
    assert.match(finding('tiller-storage-unknown').message, /"secrets".*memory/);
  });

  test('a Tiller that does not verify clients is reported with what its account may do', async () => {
    assert.match(
      (await diagnose({ certificates: undefined })).finding('tiller-unauthenticated').message,
      /cluster-admin/,
    );
    const { finding, scene } = await diagnose({ container: { args: ['-tls-verify=false'] } }, ({ binding }) =>
      Object.assign(binding, { kind: 'RoleBinding', roleRef: { kind: 'ClusterRole', name: 'edit' } }),
    );
    assert.match(
      finding('tiller-unauthenticated').message,
      new RegExp(`uses TLS but.*read Secrets in ${scene.namespace}`),
    );
  });

  const stranger = await newCertificates();
  for (const [id, data] of [
    ['tiller-cert-expired', (await newCertificates({ daysLeft: -1 })).data],
    ['tiller-cert-expiring', (await newCertificates({ daysLeft: 10 })).data],
    ['tiller-cert-key-mismatch', { 'tls.key': stranger.data['tls.key'] }],
    ['tiller-cert-wrong-chain', { 'ca.crt': stranger.data['ca.crt'] }],
    ['tiller-cert-invalid', { 'tls.crt': base64('not a certificate') }],
  ]) {
    test(`R52: ${id}, and no key is printed`, async () => {
      const planted = { ...certificates.data, ...data };
      const { faults, output } = await diagnose({}, ({ secret }) => Object.assign(secret, { data: planted }), [
        '--debug',
      ]);
      assert.deepEqual(faults, [id]);
      const keyLine = Buffer.from(planted['tls.key'], 'base64').toString().split('\n')[2];
      assert.ok(!output.includes(keyLine) && !output.includes(planted['tls.key'].slice(60, 100)));
    });
  }

  test("R52: the client's certificate is checked too", async () => {
    const { faults, finding } = await diagnose({}, undefined, (await newCertificates({ daysLeft: -3 })).clientFlags);
    assert.deepEqual(
      [faults, finding('tiller-cert-expired').object],
      [['tiller-cert-expired'], 'the client certificate'],
    );
  });
});
