import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { eventually, executable, fileWith, folderWith, newScene, POD_IMAGE } from '../support/lab.ts';
import { configMap } from '../support/objects.ts';

test("with no kubeconfig, the check uses the pod's own service account", async () => {
  const scene = await newScene();
  await scene.install(configMap());
  await scene.edit(configMap(), (live) => Object.assign(live.data, { colour: 'red' }));
  await scene.kubectl('create', 'role', 'reader', '--verb=get,list', '--resource=secrets,configmaps');
  await scene.kubectl(
    'create',
    'rolebinding',
    'reader',
    '--role=reader',
    `--serviceaccount=${scene.namespace}:default`,
  );
  const pod = {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'holder' },
    spec: { containers: [{ name: 'app', image: POD_IMAGE }] },
  };
  await eventually(() => scene.create(pod), 'the default service account');
  await scene.kubectl('wait', '--for=condition=Ready', '--timeout=120s', 'pod/holder');

  // A pod has no route to the API server on loopback, so its mounted files are put where a pod has them.
  const folder = '/var/run/secrets/kubernetes.io/serviceaccount';
  const read = (name) => scene.kubectl('exec', 'holder', '--', 'cat', `${folder}/${name}`);
  const files = folderWith({
    token: await read('token'),
    namespace: await read('namespace'),
    'ca.crt': readFileSync(scene.plane.caFile),
  });
  const script = 'mount -t tmpfs tmpfs /var/run && mkdir -p "$1" && cp "$2"/* "$1" && exec "$3" app';
  const env = {
    KUBECONFIG: '',
    KUBERNETES_SERVICE_HOST: '127.0.0.1',
    KUBERNETES_SERVICE_PORT: new URL(scene.plane.server).port,
  };
  const inPod = (variables) =>
    scene.exec('unshare', ['--mount', 'sh', '-c', script, 'sh', folder, files, executable], { env: variables });
  const { code, stdout, stderr } = await inPod(env);

  assert.equal(code, 1, stderr);
  assert.match(stdout, /~ data\.colour/);

  const KUBECONFIG = fileWith(readFileSync(scene.env.KUBECONFIG, 'utf8').replace(`"${scene.namespace}"`, '""'));
  const withContext = await inPod({ ...env, KUBECONFIG });
  assert.equal(withContext.code, 1, `a context without a namespace means the pod's: ${withContext.stderr}`);
});
