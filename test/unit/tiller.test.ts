import assert from 'node:assert/strict';
import { test } from 'node:test';
import { initAdvice, isCompatible } from '../../src/tiller/health/client-version.ts';
import { parseHelm2Arguments } from '../../src/tiller/local/helm2-arguments.ts';
import { readSettings } from '../../src/tiller/settings.ts';

test('R50: the clients that Tiller v2.17.0 accepts', () => {
  for (const client of ['v2.0.0', 'v2.16.1', '2.17.0', 'v2.17.9', 'v2.99+unreleased'])
    assert.ok(isCompatible(client, 'v2.17.0'), client);
  for (const client of ['v2.18.0', 'v3.0.0', 'v1.0.0', 'v2.17.0-rc.1'])
    assert.ok(!isCompatible(client, 'v2.17.0'), client);
});

test("R55: an old client's helm init is blamed on the removed API", () => {
  assert.match(initAdvice('v2.14.3'), /v2\.14\.3.*extensions\/v1beta1/);
  assert.equal(initAdvice('v2.17.0'), '');
});

test("a container's settings are read by Tiller's rules", () => {
  const settings = (container, pod = {}) => readSettings(container, pod, 'home');
  assert.partialDeepStrictEqual(settings({}), {
    storage: 'configmap',
    storageNamespace: 'home',
    port: 44134,
    localhostOnly: false,
    tls: false,
  });
  assert.partialDeepStrictEqual(settings({ env: [{ name: 'TILLER_TLS_VERIFY', value: '0' }] }), {
    tls: true,
    verifiesClients: true,
  });
  assert.partialDeepStrictEqual(
    settings({ args: ['-tls', '-listen', '127.0.0.1:5000', '--storage=$(S)'], env: [{ name: 'S', value: 'secret' }] }),
    { tls: true, verifiesClients: false, localhostOnly: true, port: 5000, storage: 'secret' },
  );
  const container = {
    args: ['--tls', '--tls-cert=/pki/server.pem'],
    env: [{ name: 'TILLER_TLS_CERTS', value: '/elsewhere' }],
    volumeMounts: [{ name: 'pki', mountPath: '/pki/' }],
  };
  const volumes = [{ name: 'pki', secret: { secretName: 'pki', items: [{ key: 'crt', path: 'server.pem' }] } }];
  assert.deepEqual(settings(container, { volumes }).tlsFiles, {
    cert: { secret: 'pki', key: 'crt' },
    key: undefined,
    ca: undefined,
  });
});

test('the releases that a Helm 2 command line names, wherever its flags stand', () => {
  for (const [line, verb, releases] of [
    ['delete --purge a b', 'delete', ['a', 'b']],
    ['--debug del --timeout 5 -- a', 'delete', ['a']],
    ['--tiller-namespace x upgrade -if values.yaml --set a=b web ./chart', 'upgrade', ['web']],
    ['upgrade --version=1 -fvalues.yaml web ./chart', 'upgrade', ['web']],
    ['rollback --description upgrade web 2', 'rollback', ['web']],
    ['install ./chart -n web --replace', 'install', ['web']],
    ['get values --revision 2 web', 'get', ['web']],
    ['list -a', 'list', []],
  ]) {
    const command = parseHelm2Arguments(line.split(' '));
    assert.deepEqual([command.verb, command.releases], [verb, releases], line);
  }
  assert.throws(() => parseHelm2Arguments(['list', '--kube-context=other']), /before the "--"/);
  assert.throws(() => parseHelm2Arguments(['list', '--host', '127.0.0.1:1']), /private Tiller/);
});
