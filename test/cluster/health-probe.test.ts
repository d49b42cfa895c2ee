// The gRPC probe: through a real API server and a stand-in kubelet, to a real Tiller where TILLER_BIN names one.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { describe, test } from 'node:test';
import { freePorts } from '../../src/core/ports.ts';
import { startProgram } from '../../src/core/program.ts';
import { listen } from '../support/api-proxy.ts';
import { eventually, fileWith, newScene, ownControlPlane } from '../support/lab.ts';
import { addNode, addPod, endpoints, NODE } from '../support/stand-in-node.ts';
import { createAll, health, initObjects, newCertificates, tillerProgram } from '../support/tiller.ts';

const plane = await ownControlPlane({ controllerManager: undefined });
const routes = await addNode(await newScene({ plane }));
const certificates = await newCertificates();

async function stage({ tls = false, route, user, refusal = '' } = {}) {
  const scene = await newScene({ plane });
  const objects = initObjects(scene, { certificates: tls && certificates });
  await createAll(scene, { ...objects, endpoints });
  await addPod(scene, objects.deployment);
  routes.set(scene.namespace, route ?? (await startTiller(scene, tls, user, refusal)));
  return scene;
}

async function startTiller(scene, tls, user, refusal) {
  const [port] = await freePorts(1);
  const { ca, cert, key } = certificates.files;
  const tlsFlags = tls ? ['-tls-verify', `-tls-ca-cert=${ca}`, `-tls-cert=${cert}`, `-tls-key=${key}`] : [];
  const KUBECONFIG = scene.kubeconfig({ user: { token: plane.token, as: user } });
  const env = {
    ...scene.env,
    KUBECONFIG,
    TILLER_NAMESPACE: scene.namespace,
    ...(refusal && { STAND_IN_REFUSAL: refusal }),
  };
  await startProgram(tillerProgram(), [`-listen=127.0.0.1:${port}`, '-probe-listen=127.0.0.1:0', ...tlsFlags], {
    env,
    stdio: 'ignore',
  });
  await eventually(() => {
    const socket = connect(port, '127.0.0.1');
    return once(socket, 'connect').finally(() => socket.destroy());
  }, 'Tiller to listen');
  return port;
}

async function assertOnly(scene, args, id, message) {
  const found = await health(scene, ['--allow-unauthenticated', ...args]);
  assert.deepEqual(
    found.ids.filter((other) => other !== 'tiller-unauthenticated'),
    [id],
    found.output,
  );
  assert.match(found.finding(id).message, message, found.stderr);
  assert.equal(found.code, 1);
  return found;
}

describe('the probe', { concurrency: 3 }, () => {
  test('a sound Tiller with mutual TLS is healthy, and gives its version', async () => {
    const scene = await stage({ tls: true });
    const { code, json, output } = await health(scene, [
      ...certificates.clientFlags,
      '--tls-verify',
      '--tls-ca-cert',
      certificates.files.ca,
    ]);
    assert.deepEqual([code, json.result, json.findings], [0, 'healthy', []], output);
    assert.partialDeepStrictEqual(json.tillers, [{ name: 'tiller-deploy', version: 'v2.17.0', tls: 'mutual' }]);
  });

  test('R52: each TLS mismatch is named', async () => {
    const scene = await stage({ tls: true });
    const stranger = await newCertificates();
    const verified = [...certificates.clientFlags, '--tls-verify', '--tls-ca-cert'];
    const cases = [
      [[], /expects TLS/],
      [['--tls'], /refuses a TLS client without a certificate/],
      [stranger.clientFlags, /refuses the TLS client certificate/],
      [[...verified, stranger.files.ca], /cannot be verified/],
      [[...verified, certificates.files.ca, '--tls-hostname', 'tiller.example'], /is not for "tiller.example"/],
    ];
    for (const [args, message] of cases) await assertOnly(scene, args, 'tiller-tls-mismatch', message);
    assert.equal((await health(scene, ['--no-probe'])).code, 0);
  });

  test('a plain Tiller answers a plain client, and not one with TLS', async () => {
    const scene = await stage();
    assert.equal((await health(scene)).json.tillers[0].version, 'v2.17.0');
    await assertOnly(scene, certificates.clientFlags, 'tiller-tls-mismatch', /does not use TLS/);
  });

  test('R51: only the listing shows broken permissions', async () => {
    const refusal = 'configmaps is forbidden: User "nobody" cannot list resource "configmaps" in API group ""';
    const found = await assertOnly(
      await stage({ user: 'nobody', refusal }),
      [],
      'tiller-list-failed',
      /v2\.17\.0 answers.*User "nobody" cannot list/,
    );
    assert.equal(found.json.tillers[0].version, 'v2.17.0');
  });

  test('R53: a node that cannot forward is a tunnel failure, and is named', async () => {
    const scene = await stage({ tls: true, route: 'unable to do port forwarding: socat not found' });
    for (const args of [[], certificates.clientFlags])
      await assertOnly(scene, args, 'tiller-tunnel-failed', new RegExp(`${NODE}.*socat not found`));
  });

  test("a closed port and a silent one are Tiller's fault, known within seconds", async () => {
    const [closed] = await freePorts(1);
    await assertOnly(await stage({ route: closed }), [], 'tiller-not-answering', /nothing listens on port 44134/);
    const { port } = await listen(createServer());
    await assertOnly(await stage({ route: port }), [], 'tiller-not-answering', /no answer within 5 s/);
  });

  test('a user who may not port-forward gets an incomplete answer, not a fault', async () => {
    const scene = await stage({ tls: true });
    const as = await scene.userWith(
      [
        {
          apiGroups: ['', 'apps'],
          resources: ['pods', 'secrets', 'configmaps', 'services', 'endpoints', 'serviceaccounts', 'deployments'],
          verbs: ['get', 'list'],
        },
        { apiGroups: ['authorization.k8s.io'], resources: ['subjectaccessreviews'], verbs: ['create'] },
      ],
      { clusterWide: true },
    );
    const { code, json } = await health(scene, as);
    assert.deepEqual([code, json.result, json.findings], [2, 'incomplete', []]);
    assert.match(json.errors.join(), /pods\/portforward/);
  });

  test("the tunnel takes the kubeconfig's proxy", async () => {
    const scene = await stage();
    const seen = [];
    const proxy = createServer((client) =>
      client.once('data', (request) => {
        seen.push(String(request).split(' ')[0]);
        const upstream = connect(Number(new URL(plane.server).port), '127.0.0.1').on('error', () => {});
        client.write('HTTP/1.1 200 OK\r\n\r\n');
        client.pipe(upstream).pipe(client);
      }),
    );
    const { port } = await listen(proxy);
    const { json } = await health(scene, [
      '--kubeconfig',
      scene.kubeconfig({ cluster: { 'proxy-url': `http://127.0.0.1:${port}` } }),
    ]);
    assert.equal(json.tillers[0].version, 'v2.17.0');
    assert.deepEqual(seen, ['CONNECT', 'CONNECT']);
  });

  test('R50: a client that Tiller would refuse is shown with both versions, and with what manages Tiller', async () => {
    const scene = await stage({ tls: true });
    await scene.edit(initObjects(scene).deployment, ({ metadata }) =>
      Object.assign(metadata.labels, { 'addonmanager.kubernetes.io/mode': 'Reconcile' }),
    );
    const env = { HELM2_BIN: fileWith('#!/bin/sh\necho "Client: v2.18.0+g0e7f3b6"\n', 'helm2') };
    const { message, remedy } = (await health(scene, certificates.clientFlags, { env })).finding(
      'tiller-version-mismatch',
    );
    assert.match(message, /v2\.17\.0.*v2\.18\.0/);
    assert.match(remedy, /addon manager/);
  });

  test('R49: a pod that cannot pull the retired image gives its waiting reason', async () => {
    const scene = await newScene({ plane });
    const objects = initObjects(scene, { container: { image: 'gcr.io/kubernetes-helm/tiller:v2.16.12' } });
    await createAll(scene, objects);
    await addPod(scene, objects.deployment, { reason: 'ImagePullBackOff', message: 'access denied' });
    const { finding } = await health(scene);
    assert.equal(finding('tiller-image-unavailable').severity, 'error');
    assert.match(finding('tiller-image-unavailable').remedy, /ghcr\.io\/helm\/tiller:v2\.16\.12/);
    assert.match(finding('tiller-pod-not-ready').message, /ImagePullBackOff.*access denied/);
  });

  test('R47: without a flag, every Tiller is listed with the flag that helm needs', async () => {
    const [scene, elsewhere] = [await stage({ route: 'unused' }), await newScene({ plane })];
    const { stdout } = await elsewhere.run(['doctor', '--no-probe']);
    assert.match(
      stdout,
      new RegExp(`Deployment/tiller-deploy \\(${scene.namespace}\\).*--tiller-namespace ${scene.namespace}`),
    );
    const { code, finding } = await health(elsewhere);
    assert.equal(code, 1);
    assert.match(finding('tiller-not-found').remedy, new RegExp(`--tiller-namespace ${scene.namespace}`));
  });
});
