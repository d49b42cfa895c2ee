// Tiller in a real pod: the real one where TILLER_BIN names it, else the stand-in under this machine's Node.
import assert from 'node:assert/strict';
import { existsSync, realpathSync } from 'node:fs';
import { describe, test } from 'node:test';
import { installWithHelm2 } from '../support/helm2.ts';
import { eventually, newScene, POD_IMAGE } from '../support/lab.ts';
import { deployment as workload } from '../support/objects.ts';
import { createAll, health, initObjects, newCertificates, realHelm2, standInScript } from '../support/tiller.ts';

const certificates = await newCertificates();

function runnable(scene, port) {
  const objects = initObjects(scene, { certificates, container: { image: POD_IMAGE } });
  const pod = objects.deployment.spec.template.spec;
  const [container] = pod.containers;
  const program = realHelm2 ? [realpathSync(process.env.TILLER_BIN)] : [process.execPath, standInScript('tiller')];
  container.command = [...program, `-listen=:${port}`, `-probe-listen=:${port + 1}`];
  for (const [index, entry] of container.ports.entries()) entry.containerPort = port + index;
  container.livenessProbe = undefined;
  container.readinessProbe = { httpGet: { path: '/readiness', port: port + 1 }, periodSeconds: 1, timeoutSeconds: 10 };
  const libraries = realHelm2 ? [] : ['/lib', '/lib64', '/usr/lib'].filter(existsSync);
  for (const [index, path] of [...program, ...libraries].entries()) {
    pod.volumes.push({ name: `host-${index}`, hostPath: { path } });
    container.volumeMounts.push({ name: `host-${index}`, mountPath: path, readOnly: true });
  }
  if (realHelm2) {
    // Only from the node's own (private) network can a pod reach the API server.
    pod.hostNetwork = true;
    const { hostname, port: apiPort } = new URL(scene.plane.server);
    container.env.push(
      { name: 'KUBERNETES_SERVICE_HOST', value: hostname },
      { name: 'KUBERNETES_SERVICE_PORT', value: apiPort },
    );
  }
  return objects;
}

describe('Tiller in a pod', { concurrency: 3 }, () => {
  test('the missing Service is diagnosed and fixed', async () => {
    const scene = await newScene();
    await createAll(scene, { ...runnable(scene, 44134), service: undefined });
    await scene.kubectl('rollout', 'status', 'deployment/tiller-deploy', '--timeout=180s');
    const before = await health(scene, certificates.clientFlags);
    assert.deepEqual(
      [before.code, before.ids, before.json.tillers[0].version],
      [1, ['tiller-service-missing'], 'v2.17.0'],
      before.output,
    );
    assert.deepEqual((await health(scene)).ids, ['tiller-service-missing', 'tiller-tls-mismatch']);
    assert.deepEqual((await health(scene, (await newCertificates()).clientFlags)).ids, [
      'tiller-service-missing',
      'tiller-tls-mismatch',
    ]);

    const after = await health(scene, ['--fix', '--yes', ...certificates.clientFlags]);
    assert.deepEqual([after.code, after.ids], [0, []], after.output);
    assert.match(await scene.kubectl('get', 'endpoints', 'tiller-deploy'), /:44134/);
  });

  test('the missing Secret is diagnosed and fixed, and the pod starts', async () => {
    const scene = await newScene();
    const { service, secret: _secret, ...rest } = runnable(scene, 44144);
    await scene.create(service);
    assert.ok((await health(scene)).finding('tiller-service-orphaned'));
    await createAll(scene, rest);
    const before = await eventually(async () => {
      const found = await health(scene);
      return /"tiller-secret" not found/.test(found.finding('tiller-pod-not-ready').message) && found;
    }, 'the failed mount');
    assert.match(before.finding('tiller-secret-missing').message, /tiller-service-orphaned/);

    const after = await health(scene, [
      '--fix',
      '--yes',
      '--timeout',
      '3m',
      ...certificates.serverFlags,
      ...certificates.clientFlags,
    ]);
    assert.deepEqual([after.code, after.ids, after.json.tillers[0].version], [0, [], 'v2.17.0'], after.output);
  });

  test('a migration restarts no pod', async () => {
    const scene = await newScene();
    await installWithHelm2(scene, workload({ container: { image: POD_IMAGE } }));
    await scene.kubectl('rollout', 'status', 'deployment/web', '--timeout=180s');
    const state = () =>
      scene.kubectl('get', 'pods,replicasets', '-o', 'jsonpath={.items[*].metadata.uid} {..restartCount}');
    const before = await state();
    assert.equal((await scene.run(['migrate', 'app'])).code, 0);
    await scene.kubectl('rollout', 'status', 'deployment/web', '--timeout=180s');
    assert.equal(await state(), before);
  });
});
