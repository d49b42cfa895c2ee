// Helm takes its own flags out of a plugin's arguments, and hands them over in the environment.
import assert from 'node:assert/strict';
import { basename, delimiter, dirname } from 'node:path';
import { before, describe, test } from 'node:test';
import { startProxy } from '../support/api-proxy.ts';
import { chartWith, fileWith, newScene } from '../support/lab.ts';
import { configMap } from '../support/objects.ts';
import { exitsWith, hostsOf } from '../support/plugins.ts';

const contextFor = ({ namespace }, name) =>
  fileWith(JSON.stringify({ contexts: [{ name, context: { cluster: 'lab', user: 'lab', namespace } }] }));

for (const major of [3, 4]) {
  describe(`helm parity on Helm ${major}, with no Node on the PATH`, { concurrency: 2 }, () => {
    let home, away, hosts;
    const parity = (args, options) => hosts.helm(['parity', ...args], options);
    const listed = async (args, options) => {
      const { code, stdout, stderr } = await hosts.helm([...args, '-o', 'json'], options);
      assert.equal(code, 0, stderr);
      return JSON.parse(stdout).releases.map(({ name }) => name);
    };
    const withCluster = (cluster) => ({ env: { KUBECONFIG: home.kubeconfig({ cluster }) } });

    before(async () => {
      [home, away] = await Promise.all([newScene({ helm: major }), newScene({ helm: major })]);
      await Promise.all([home.install(configMap(), { name: 'here' }), away.install(configMap(), { name: 'there' })]);
      await away.edit(configMap(), (live) => Object.assign(live.data, { colour: 'red' }));
      home.env.KUBECONFIG += delimiter + contextFor(away, 'other');
      hosts = hostsOf(home);
    });

    test("help and messages use its name and Helm's flags", async () => {
      const help = await exitsWith(0, parity(['diff', '--help']));
      assert.match(help, /^Usage: helm parity diff/);
      assert.match(help, /--kube-context/);
      assert.doesNotMatch(help, /--context |kubectl tillerless/);
      assert.match(await exitsWith(2, parity(['--bogus'])), /See "helm parity --help"/);
      assert.match(await exitsWith(0, parity(['--version'])), /^\d+\.\d+\.\d+/);
      assert.match(await exitsWith(0, hosts.helm(['help', 'parity'])), /helm parity --help/);
    });

    test('the exit code passes through', async () => {
      await exitsWith(0, parity([]));
      assert.match(await exitsWith(1, parity(['there', '-n', away.namespace])), /data\.colour/);
      await exitsWith(0, parity(['there', '-n', away.namespace, '--no-exit-code']));
      await exitsWith(2, parity(['there']));
    });

    test('the namespace arrives in every spelling, before or after the name', async () => {
      const { namespace } = away;
      for (const args of [
        ['-n', namespace, 'parity', 'list'],
        ['parity', 'list', `--namespace=${namespace}`],
        ['parity', `-n${namespace}`, 'list'],
        ['parity', 'list', `-n=${namespace}`],
        ['parity', 'list', '--kube-context', 'other'],
      ]) {
        assert.deepEqual(await listed(args), ['there'], args.join(' '));
      }
      assert.deepEqual(await listed(['parity', 'list'], { env: { HELM_NAMESPACE: namespace } }), ['there']);
    });

    test('-A wins over the namespace that Helm always sets', async () => {
      const proxy = await startProxy(home);
      await parity(['list', '-An', away.namespace], { env: proxy.env });
      assert.ok(proxy.calls.some(({ url }) => url.startsWith('/api/v1/secrets?') && url.includes('helm')));
    });

    test('-ojson, which Helm reads as a namespace, is refused, and -o=json is not', async () => {
      assert.match(await exitsWith(2, parity(['-ojson', 'here'])), /write -o json/);
      assert.equal(JSON.parse(await exitsWith(0, parity(['-o=json', 'here']))).result, 'same');
    });

    test("--context is refused, and an unknown --kube-context does not fall back to Helm's default", async () => {
      assert.match(await exitsWith(2, parity(['--context', 'other'])), /--kube-context/);
      assert.match(await exitsWith(2, parity(['--kube-context', 'absent'])), /context "absent" is not in/);
    });

    test('the Helm that install starts gets the context and the namespace that Helm took away', async () => {
      const [scene, chart] = [await newScene({ helm: major }), chartWith(configMap('made'))];
      const env = { KUBECONFIG: [home.env.KUBECONFIG, contextFor(scene, 'third')].join(delimiter) };
      await exitsWith(0, parity(['install', 'new', chart, '--kube-context', 'third'], { env }));
      assert.ok(await scene.get(configMap('made')));
      assert.equal(await home.get(configMap('made')), undefined);
    });

    test('a flag that a bare --kube-insecure-skip-tls-verify swallows does not turn a dry run into a real one', async () => {
      await parity(['delete', 'here', '--yes', '--kube-insecure-skip-tls-verify', '--dry-run']);
      assert.ok(await home.get(configMap()));
    });

    test('a flag after "--" still sets the namespace', async () => {
      assert.match(await exitsWith(1, parity(['diff', '--', 'there', '--namespace', away.namespace])), /data\.colour/);
    });

    test('a relative --kubeconfig is read from the working folder', async () => {
      const file = away.env.KUBECONFIG;
      assert.deepEqual(await listed(['parity', 'list', '--kubeconfig', basename(file)], { cwd: dirname(file) }), [
        'there',
      ]);
    });

    test('the server, the token and the CA need no kubeconfig', async () => {
      const { server, token, caFile } = home.plane;
      const flags = ['--kube-apiserver', server, '--kube-token', token, '--kube-ca-file', caFile, '-n', home.namespace];
      const output = await exitsWith(0, parity(['list', '--debug', ...flags], { env: { KUBECONFIG: '' } }));
      assert.match(output, /^here /m);
      assert.ok(!output.includes(token));
    });

    test('impersonated groups are sent once each', async () => {
      const proxy = await startProxy(home);
      const flags = ['--kube-as-user', 'visitor', '--kube-as-group', 'a', '--kube-as-group', 'b'];
      await exitsWith(2, parity(['list', ...flags], { env: proxy.env }));
      const { headers } = proxy.calls[0];
      assert.deepEqual([headers['impersonate-user'], headers['impersonate-group']], ['visitor', 'a, b']);
    });

    test('the certificate is verified unless the flag says true', async () => {
      const untrusted = withCluster({ 'certificate-authority': undefined });
      assert.match(await exitsWith(2, parity(['list'], untrusted)), /certificate/);
      await exitsWith(0, parity(['--kube-insecure-skip-tls-verify=true', 'list'], untrusted));
      await exitsWith(0, parity(['list', '--kube-insecure-skip-tls-verify'], untrusted));
      assert.match(await exitsWith(0, parity(['--help'])), /add\s+=true/);
    });

    test('--kube-tls-server-name is the name that is verified', async () => {
      await exitsWith(0, parity(['list', '--kube-tls-server-name', 'kubernetes.default']));
      assert.match(await exitsWith(2, parity(['list', '--kube-tls-server-name', 'elsewhere'])), /certificate/);
    });

    test('--debug works in both forms, and is otherwise off', async () => {
      for (const flag of ['--debug', '--debug=true']) assert.match((await parity(['list', flag])).stderr, /^debug: /m);
      assert.equal((await parity(['list'])).stderr, '');
    });

    test("the flags that tune Helm's own client are accepted", async () => {
      const flags = [
        '--qps',
        '5',
        '--burst-limit=10',
        '--content-cache',
        'x',
        '--repository-cache',
        'y',
        '--color',
        'never',
      ];
      assert.deepEqual(await listed(['parity', 'list', ...flags]), ['here']);
    });
  });
}
