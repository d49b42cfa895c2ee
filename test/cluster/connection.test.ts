import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import { connect, createServer } from 'node:net';
import { delimiter, dirname } from 'node:path';
import { before, describe, test } from 'node:test';
import { stringify } from 'yaml';
import { freePorts } from '../../src/core/ports.ts';
import { issueCertificate } from '../../src/tiller/local/issue-certificate.ts';
import { listen, startProxy } from '../support/api-proxy.ts';
import { assertDrift, assertNoDrift } from '../support/drift.ts';
import { fileWith, folderWith, newScene } from '../support/lab.ts';
import { base64, configMap, deployment } from '../support/objects.ts';

const DRIFT = ['ConfigMap/settings data.colour'];
let scene;

const through = (cluster) => ({ env: { KUBECONFIG: scene.kubeconfig({ cluster }) } });

function relayToServer(socket) {
  const upstream = connect(new URL(scene.plane.server).port, '127.0.0.1').on('error', () => socket.destroy());
  socket.pipe(upstream).pipe(socket);
}

async function assertOneError(args, message, options) {
  const { code, stdout, stderr } = await scene.run(args, options);
  assert.deepEqual([code, stdout], [2, ''], stderr);
  assert.match(stderr, /^error: [^\n]+\n$/);
  assert.match(stderr, message);
}

describe('connecting', { concurrency: 2 }, () => {
  before(async () => {
    scene = await newScene();
    await scene.install([configMap(), deployment()]);
    await scene.edit(configMap(), (live) => Object.assign(live.data, { colour: 'red' }));
  });

  test('in a KUBECONFIG list the first file to name something wins, and a missing file is passed over', async () => {
    const broken = scene.kubeconfig({ cluster: { server: 'https://127.0.0.1:1' } });
    const picker = fileWith(
      `current-context: other\ncontexts: [{name: other, context: {cluster: lab, user: lab, namespace: ${scene.namespace}}}]`,
    );
    await assertDrift(scene, DRIFT, [], {
      env: { KUBECONFIG: [picker, '/no/such/file', scene.env.KUBECONFIG, broken].join(delimiter) },
    });
    await assertDrift(scene, DRIFT, ['--kubeconfig', scene.env.KUBECONFIG], { env: { KUBECONFIG: broken } });
  });

  test('a kubeconfig as people save it', async () => {
    const text = stringify(JSON.parse(readFileSync(scene.env.KUBECONFIG, 'utf8')));
    const windows = `\ufeff${text.replaceAll('\n', '\r\n')}`;
    for (const content of [windows, Buffer.from(windows, 'utf16le'), `# mine\n---\n${text.trim()}`]) {
      await assertDrift(scene, DRIFT, ['--kubeconfig', fileWith(content, 'my config.YAML')]);
    }
  });

  test('a server with a path prefix, no HTTP/2 and no aggregated discovery', async () => {
    const plainDiscovery = (call) => {
      if (/^\/apis?$/.test(call.url)) call.headers.accept = 'application/json';
      return call.forward();
    };
    const { env, calls } = await startProxy(scene, plainDiscovery, { http2: false, prefix: '/k8s/clusters/c-1' });
    await assertDrift(scene, DRIFT, [], { env });
    assert.ok(calls.some(({ url }) => url === '/apis/apps/v1'));
    assert.ok(!calls.some(({ url }) => url === '/apis/storage.k8s.io/v1'), 'only the groups in use are asked for');
  });

  test('an HTTP proxy with a password, and a SOCKS5 proxy', async () => {
    const http = createHttpServer().on('connect', (request, socket) => {
      if (request.headers['proxy-authorization'] !== `Basic ${base64('me:p@ss')}`)
        return socket.end('HTTP/1.1 407 No\r\n\r\n');
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      relayToServer(socket);
    });
    const socks = createServer(async (socket) => {
      for (const answer of [
        [5, 0],
        [5, 0, 0, 1, 0, 0, 0, 0, 0, 0],
      ]) {
        await once(socket, 'data');
        socket.write(Buffer.from(answer));
      }
      relayToServer(socket);
    });
    // Nothing listens at this address, so only the proxy can lead to the server.
    const server = 'https://127.0.0.1:1';
    const [{ port: httpPort }, { port: socksPort }] = [await listen(http), await listen(socks)];
    await assertDrift(scene, DRIFT, [], through({ server, 'proxy-url': `http://me:p%40ss@127.0.0.1:${httpPort}` }));
    await assertDrift(scene, DRIFT, [], through({ server, 'proxy-url': `socks5://127.0.0.1:${socksPort}` }));
    await assertOneError(
      ['app'],
      /refused the tunnel with 407/,
      through({ server, 'proxy-url': `http://127.0.0.1:${httpPort}` }),
    );
  });

  test("the server's certificate is verified, under the name asked for, unless that is turned off", async () => {
    const untrusted = through({ 'certificate-authority': undefined });
    await assertOneError(['app'], /certificate/, untrusted);
    await assertOneError(['app', '--tls-server-name', 'wrong.example.com'], /wrong\.example\.com/);
    await assertDrift(scene, DRIFT, ['--tls-server-name', 'kubernetes.default']);
    await assertDrift(scene, DRIFT, ['--insecure-skip-tls-verify=true'], untrusted);
    await assertDrift(scene, DRIFT, ['--certificate-authority', scene.plane.caFile], untrusted);
  });

  test("a server or HTTPS proxy without a CA in the kubeconfig is held to the machine's roots, and no other is", async () => {
    const validity = { from: new Date(Date.now() - 60_000), to: new Date(Date.now() + 3_600_000) };
    const ca = await issueCertificate('proxy CA', validity);
    const proxy = createHttpsServer(await issueCertificate('proxy', validity, ca)).on('connect', (_, socket) => {
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      relayToServer(socket);
    });
    const proxied = through({ 'proxy-url': `https://127.0.0.1:${(await listen(proxy)).port}` });
    await assertOneError(['app'], /proxy 127.*certificate/, proxied);
    const roots = fileWith(readFileSync(scene.plane.caFile, 'utf8') + ca.cert);
    const folders = [folderWith(), '/nonexistent', dirname(roots)].join(':');
    for (const setting of [{ SSL_CERT_FILE: roots }, { NODE_EXTRA_CA_CERTS: roots }, { SSL_CERT_DIR: folders }]) {
      const trusting = ({ env }) => ({ env: { ...env, ...setting } });
      await assertDrift(scene, DRIFT, [], trusting(through({ 'certificate-authority': undefined })));
      await assertDrift(scene, DRIFT, [], trusting(proxied));
      await assertOneError(['app'], /certificate/, trusting(through({ 'certificate-authority': fileWith(ca.cert) })));
    }
  });

  test('a mistyped command, and a chart in the place of the release, get a hint', async () => {
    for (const args of [
      ['instal', 'app', './chart'],
      ['delte', 'app'],
      ['-n', scene.namespace, 'helth'],
    ]) {
      const { code, stderr } = await scene.run(args);
      assert.equal(code, 2);
      assert.match(stderr, /Did you mean the command "(install|delete|health)"\?\n$/);
    }
    await assertOneError(['install', './chart', 'app'], /looks like a chart/);
  });

  test('a user who may only read one namespace, by impersonation of a user or of groups', async () => {
    const own = await newScene();
    await own.install([configMap(), deployment()]);
    const reader = await own.userWith([{ apiGroups: ['', 'apps'], resources: ['*'], verbs: ['get', 'list'] }]);
    await assertNoDrift(own, [], reader);
    assert.match((await own.run(['list', ...reader])).stdout, /^app /m);
    await assertNoDrift(own, [], ['--as', 'anyone', '--as-group', 'nobody', '--as-group', 'system:masters']);
    await assertOneError(['-A', ...reader], /cannot read the release records: .*forbidden/);
  });

  test('a missing release, an unknown context, a broken kubeconfig and a denied read each give one message', async () => {
    await assertOneError(['nothing'], /no release "nothing" in namespace t-/);
    await assertOneError(['-n', 'mistyped'], /namespace mistyped does not exist/);
    await assertOneError(['a,b'], /"a,b" is not a release name/);
    await assertOneError(['app', '--context', 'prod'], /context "prod" is not in .*; choose one of: lab/);
    await assertOneError(
      ['app', '--kubeconfig', fileWith('clusters:\n- name: a\n b: [\n')],
      /kubeconfig .*file\.yaml: line 3: /,
    );
    await assertOneError(['app', '--kubeconfig', '/no/such/file'], /cannot read \/no\/such\/file: no such file/);
    await assertOneError(['app'], /no kubeconfig at/, { env: { KUBECONFIG: '' } });
    await assertOneError(['app', '--as', 'stranger'], /User "stranger" cannot list resource "secrets".*grant list/);
    await assertOneError(['app'], /HELM_DRIVER=sql is not supported/, { env: { HELM_DRIVER: 'sql' } });
  });

  test('a dead server gives one message within --request-timeout, whether it refuses or stays silent', async () => {
    const [[closed], { port: silent }] = [await freePorts(1), await listen(createServer())];
    await assertOneError(
      ['app', '--server', `https://127.0.0.1:${closed}`],
      /cannot reach the API server .*ECONNREFUSED/,
    );
    const started = Date.now();
    await assertOneError(
      ['app', '--server', `https://127.0.0.1:${silent}`, '--request-timeout', '3s'],
      /no answer within 3 s/,
    );
    assert.ok(Date.now() - started < 5500, 'the timeout is for all tries together');
  });
});
