import assert from 'node:assert/strict';
import { generateKeyPairSync, sign } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { before, describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { listen, loopbackCertificate, startProxy } from '../support/api-proxy.ts';
import { adminCertificate } from '../support/certificates.ts';
import { assertNoDrift } from '../support/drift.ts';
import {
  chartWith,
  eventually,
  executable,
  fileWith,
  folderWith,
  manifestOf,
  newScene,
  ownControlPlane,
  sharedPlane,
  tools,
} from '../support/lab.ts';
import { base64, configMap } from '../support/objects.ts';

const certificate = adminCertificate();
const issuer = await startIssuer();
let scene;

/** An OIDC issuer that rotates its refresh token, as real ones do. */
async function startIssuer() {
  const { publicKey, privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const state = { refreshToken: 'refresh-1', lifetime: 600 };
  state.idToken = (lifetime) => {
    const claims = {
      iss: state.url,
      aud: 'cli',
      sub: 'me',
      groups: ['system:masters'],
      exp: Math.floor(Date.now() / 1000) + lifetime,
    };
    const signed = [{ alg: 'RS256' }, claims]
      .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
      .join('.');
    return `${signed}.${sign('sha256', Buffer.from(signed), privateKey).toString('base64url')}`;
  };
  const server = createServer(loopbackCertificate(sharedPlane), async (request, response) => {
    const answer = (body, status = 200) =>
      response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
    if (request.url === '/keys') return answer({ keys: [publicKey.export({ format: 'jwk' })] });
    if (request.url !== '/token')
      return answer({ issuer: state.url, jwks_uri: `${state.url}/keys`, token_endpoint: `${state.url}/token` });
    const known = new URLSearchParams(await text(request)).get('refresh_token') === state.refreshToken;
    if (!known || request.headers.authorization !== `Basic ${base64('cli:client-secret')}`) return answer({}, 400);
    state.refreshToken += '1';
    return answer({ id_token: state.idToken(state.lifetime), refresh_token: state.refreshToken });
  });
  state.url = `https://127.0.0.1:${(await listen(server)).port}`;
  return state;
}

const as = (user) => ({ env: { KUBECONFIG: scene.kubeconfig({ user }) } });
const plugin = (script, more = {}) => ({
  exec: {
    apiVersion: 'client.authentication.k8s.io/v1',
    command: fileWith(`#!/bin/sh\n${script}\n`, 'plugin'),
    interactiveMode: 'Never',
    ...more,
  },
});
const expiredLogin = () => ({
  'idp-issuer-url': issuer.url,
  'idp-certificate-authority': sharedPlane.caFile,
  'client-id': 'cli',
  'client-secret': 'client-secret',
  'id-token': issuer.idToken(-60),
  'refresh-token': issuer.refreshToken,
});
const credential = (status) => `cat <<'END'\n${JSON.stringify({ kind: 'ExecCredential', status })}\nEND`;

describe('authentication', () => {
  before(async () => {
    const apiserverFlags = [
      `--client-ca-file=${certificate.cert}`,
      `--oidc-issuer-url=${issuer.url}`,
      `--oidc-ca-file=${sharedPlane.caFile}`,
      '--oidc-client-id=cli',
      '--oidc-groups-claim=groups',
    ];
    scene = await newScene({ plane: await ownControlPlane({ apiserverFlags, controllerManager: undefined }) });
    await scene.install(configMap());
  });

  test('a client certificate: in files, inline, by flags and from a plugin', async () => {
    const [cert, key] = [readFileSync(certificate.cert, 'utf8'), readFileSync(certificate.key, 'utf8')];
    await assertNoDrift(scene, [], [], as({ 'client-certificate': certificate.cert, 'client-key': certificate.key }));
    await assertNoDrift(scene, [], [], as({ 'client-certificate-data': base64(cert), 'client-key-data': base64(key) }));
    await assertNoDrift(scene, [], ['--client-certificate', certificate.cert, '--client-key', certificate.key], as({}));
    await assertNoDrift(scene, [], [], as(plugin(credential({ clientCertificateData: cert, clientKeyData: key }))));
  });

  test("a token: by flag, and from a file that is named relative to the kubeconfig's folder", async () => {
    await assertNoDrift(scene, [], ['--token', scene.plane.token], as({ token: 'wrong' }));
    const options = as({ tokenFile: 'token' });
    writeFileSync(join(dirname(options.env.KUBECONFIG), 'token'), `${scene.plane.token}\n`);
    await assertNoDrift(scene, [], [], options);
  });

  test('an exec plugin runs once, with its arguments as text, its environment and the cluster', async () => {
    const log = fileWith('', 'log');
    const script = `echo "$1|$REGION|$KUBERNETES_EXEC_INFO" >> ${log}\n${credential({ token: scene.plane.token })}`;
    const user = plugin(script, {
      args: ['$(id); x'],
      env: [{ name: 'REGION', value: 'north' }],
      provideClusterInfo: true,
    });
    await assertNoDrift(scene, [], [], as(user));
    const [argument, region, info] = readFileSync(log, 'utf8').split('|');
    assert.deepEqual(
      [argument, region, JSON.parse(info).spec.cluster.server],
      ['$(id); x', 'north', scene.plane.server],
    );
  });

  test('a credential that expires in mid-run is renewed', async () => {
    const used = fileWith('', 'used');
    const user = plugin(
      `if [ -s ${used} ]; then\n${credential({ token: scene.plane.token })}\nelse echo x > ${used}\n${credential({ token: 'short-lived' })}\nfi`,
    );
    const { url } = await startProxy(scene, (call) => {
      if (!call.url.includes('/configmaps/')) call.headers.authorization = `Bearer ${scene.plane.token}`;
      return call.forward();
    });
    await assertNoDrift(scene, [], ['--server', url], as(user));
  });

  test('an expired OIDC token is refreshed, and the rotated tokens are saved for kubectl', async () => {
    const accepted = () => scene.run(['list', '--token', issuer.idToken(600)]);
    await eventually(async () => (await accepted()).code === 0, 'the server to load the issuer');
    const config = expiredLogin();

    const options = as({ 'auth-provider': { name: 'oidc', config } });
    await assertNoDrift(scene, [], [], options);
    assert.match(readFileSync(options.env.KUBECONFIG, 'utf8'), /refresh-11/);
    await scene.kubectl('--kubeconfig', options.env.KUBECONFIG, 'get', 'configmap', 'settings');
    const spent = await scene.run(['app'], as({ 'auth-provider': { name: 'oidc', config } }));
    assert.match(
      spent.stderr,
      /^error: the OIDC token has expired and cannot be refreshed: .* answered 400; log in again\n$/,
    );
  });

  test('with single-use refresh tokens, an install outlives its ID token, and runs side by side take turns', async () => {
    // Ten seconds of these count as a margin.
    issuer.lifetime = 11;
    const options = as({ 'auth-provider': { name: 'oidc', config: expiredLogin() } });
    const slowly = await startProxy(scene, (call) => sleep(call.isWrite ? 400 : 0).then(call.forward));
    for (const HELM_BIN of [tools.helm3, tools.helm4]) {
      const spent = issuer.refreshToken.length;
      const args = ['install', 'oidc', chartWith(configMap('oidc')), '--server', slowly.url];
      const { code, output } = await scene.run(args, { env: { ...options.env, HELM_BIN } });
      assert.deepEqual([code, issuer.refreshToken.length > spent + 1], [0, true], output);
    }
    issuer.lifetime = 600;
    await sleep(1500);
    await Promise.all([1, 2, 3].map(() => assertNoDrift(scene, [], [], options)));
    await scene.kubectl('--kubeconfig', options.env.KUBECONFIG, 'get', 'configmap', 'settings');
  });

  test('a plugin that needs the terminal is asked once, though Helm renders', async () => {
    const log = fileWith('', 'log');
    const user = plugin(`[ -t 0 ] || exit 1\necho login >> ${log}\n${credential({ token: scene.plane.token })}`, {
      interactiveMode: 'Always',
    });
    const command = `${executable} diff app ${chartWith(configMap())}`;
    const { code, stdout } = await scene.exec('script', ['-qec', command, '/dev/null'], as(user));
    assert.deepEqual([code, readFileSync(log, 'utf8')], [0, 'login\n'], stdout);
  });

  test("the kuberc's policy decides whether a plugin runs", async () => {
    const user = plugin(credential({ token: scene.plane.token }));
    const allowing = (entry) => ({ credentialPluginPolicy: 'Allowlist', credentialPluginAllowlist: [entry] });
    const POLICIES = [
      [{ credentialPluginPolicy: 'DenyAll' }, {}, /kuberc .* not allowed: policy set to 'DenyAll'/],
      [{ credentialPluginPolicy: 'DenyAll' }, { KUBERC: 'off' }, /^$/],
      [allowing({ command: 'aws' }), {}, /not permitted by the credential plugin allowlist/],
      [allowing({ name: user.exec.command }), {}, /^$/],
      [{ credentialPluginPolicy: 'Sometimes' }, {}, /unknown plugin policy/],
    ];
    for (const [policy, env, message] of POLICIES) {
      const HOME = folderWith({
        '.kube/kuberc': manifestOf({ apiVersion: 'kubectl.config.k8s.io/v1beta1', kind: 'Preference', ...policy }),
      });
      const { stderr } = await scene.run(['app', chartWith(configMap())], { env: { ...as(user).env, HOME, ...env } });
      assert.match(stderr, message);
    }
  });

  test('a credential that fails gives one message and exit 2', async () => {
    const failures = [
      [{ token: 'not-a-real-token' }, /refused the credentials of context "lab"/],
      [{ tokenFile: 'absent' }, /token file: cannot read .*absent: no such file/],
      [
        { exec: { command: 'no-such-plugin', installHint: 'Get it from your cloud.' } },
        /no-such-plugin: not found. Get it from/,
      ],
      [plugin('exit 3'), /exited with 3/],
      [plugin('echo not-a-real-token'), /printed no ExecCredential/],
      [
        { 'client-certificate-data': base64('junk'), 'client-key-data': base64('junk') },
        /check the kubeconfig's certificates/,
      ],
    ];
    for (const [user, message] of failures) {
      const { code, stdout, stderr } = await scene.run(['app'], as(user));
      assert.deepEqual([code, stdout, stderr.split('\n').length], [2, '', 2], stderr);
      assert.match(stderr, message);
      assert.doesNotMatch(stderr, /not-a-real-token/);
    }
  });
});
