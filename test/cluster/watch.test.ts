import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { connect, createServer } from 'node:tls';
import { parseAllDocuments } from 'yaml';
import { ROOT } from '../../build/paths.ts';
import { startProgram } from '../../src/core/program.ts';
import { listen, startProxy } from '../support/api-proxy.ts';
import { eventually, executable, fileWith, folderWith, newScene, ownControlPlane } from '../support/lab.ts';
import { base64, configMap, customKind, secret } from '../support/objects.ts';
import { startWatch } from '../support/watch.ts';

const OFTEN = ['--every', '300ms'];
const told = ({ events }) =>
  events.map(({ event, object, to, cause }) => [event, object?.kind ?? to?.revision, cause].filter(Boolean).join(' '));
const counts = (watch) =>
  Promise.all(['release_drifted_objects', 'release_unchecked_objects', 'last_check_success'].map(watch.metric));

describe('diff --watch', { concurrency: 3 }, () => {
  test('tells what appeared, changed and went, and serves no value', async () => {
    const scene = await newScene();
    await scene.install([configMap(), secret()]);
    const watch = await startWatch(scene, [...OFTEN, '--ignore', 'data.note']);
    await watch.nextCheck();
    assert.deepEqual([told(watch), await counts(watch)], [[], [0, 0, 1]]);
    assert.match(watch.url, /^http:\/\/127\.0\.0\.1:/);
    assert.deepEqual(
      await Promise.all(['/healthz', '/'].map(async (path) => (await fetch(watch.url + path)).status)),
      [200, 404],
    );

    for (const change of [{ password: 'first-Edit-77' }, { password: 'other-Edit-88' }, { note: 'ignored' }]) {
      const [[key, value]] = Object.entries(change);
      await scene.edit(secret(), (live) => Object.assign(live.data, { [key]: base64(value) }));
      await watch.nextCheck();
    }
    assert.deepEqual(
      [told(watch), await counts(watch)],
      [
        ['appeared Secret', 'changed Secret'],
        [1, 0, 1],
      ],
    );
    assert.deepEqual(
      [watch.events[0].context, watch.events[0].namespace, watch.events[0].release],
      ['lab', scene.namespace, 'app'],
    );
    assert.doesNotMatch(
      JSON.stringify(watch.events) + (await watch.metrics()),
      new RegExp(`Edit-|${base64('first-Edit-77')}`),
    );

    await scene.helm('uninstall', 'app');
    await watch.nextCheck();
    assert.deepEqual(told(watch).slice(2), ['went Secret uninstalled', 'gone']);
    assert.doesNotMatch(await watch.metrics(), /release="app"/);
    watch.child.kill('SIGINT');
    assert.equal(await watch.exited, 130);
  });

  test('upgrades and rollbacks by real Helm are told as such, and are no drift', async () => {
    const scene = await newScene({ helm: 4 });
    const objects = (round) =>
      Array.from({ length: 15 }, (_, index) => configMap(`c${index + round}`, { round: `${round}` }));
    await scene.install(objects(0));
    const watch = await startWatch(scene, ['--every', '20ms']);
    await watch.nextCheck();
    for (let round = 1; round < 5; round++) await scene.install(objects(round));
    await watch.nextCheck();
    await eventually(() => told(watch).includes('upgraded 5'), 'the last upgrade');
    await scene.helm('rollback', 'app');
    await eventually(() => told(watch).includes('rolled-back 6'), 'the rollback');
    assert.deepEqual([watch.events.filter(({ object }) => object), await counts(watch)], [[], [0, 0, 1]]);
    assert.match(
      await watch.metrics(),
      /_revision{.*} 6\n.*status="deployed"} 1\n.*chart="app",chart_version="1.0.0"} 1/s,
    );
    await watch.stop();
  });

  test('each round reads the ignore file, and a broken one fails the round', async () => {
    const scene = await newScene();
    await scene.install(configMap());
    await scene.delete(configMap());
    const accepting = 'version: 1\nignore: [ConfigMap/settings]\n';
    const file = fileWith(accepting);
    const watch = await startWatch(scene, [...OFTEN, '--ignore-file', file]);
    const after = async (text) => {
      writeFileSync(file, text);
      await watch.nextCheck();
      return [...(await counts(watch)), await watch.metric('release_accepted_objects')];
    };
    assert.deepEqual(await after(accepting), [0, 0, 1, 1]);
    assert.deepEqual(await after('version: 1\nignore: ['), [0, 1, 0, 1]);
    assert.ok(watch.notices.some((notice) => notice.includes('not checked') && notice.includes(file)));
    assert.deepEqual(await after('version: 1\nignore: []'), [1, 0, 1, 0]);
    assert.deepEqual(await after(accepting), [0, 0, 1, 1]);
    assert.deepEqual(told(watch), ['appeared ConfigMap', 'went ConfigMap accepted']);
    await watch.stop();
  });

  test('a huge integer is drift, and a value nested 3,000 deep is unchecked, with the cause', async () => {
    const [scene, { crd, make }] = [await newScene(), customKind()];
    await scene.create(crd);
    const resource = await scene.resource(make());
    await scene.install(make({ size: 1 }));
    await scene.install(make({ size: 1 }, { name: 'deep' }), { name: 'other' });
    await scene.edit(make(), (live) => Object.assign(live.spec, { size: 2n ** 53n + 1n }));
    const patch = fileWith(`{"spec":{"size":9007199254740993,"free":${'{"a":'.repeat(3000)}1${'}'.repeat(3002)}`);
    await scene.kubectl('patch', `${resource.plural}.${crd.spec.group}/deep`, '--type=merge', `--patch-file=${patch}`);
    const { code, stdout } = await scene.run(['diff']);
    assert.equal(code, 2);
    assert.match(stdout, /9007199254740993.*Widget\/deep +unchecked .*nested deeper than/s);
    const watch = await startWatch(scene, OFTEN);
    await watch.nextCheck();
    assert.deepEqual(told(watch), ['appeared Widget']);
    assert.match(watch.notices.join('\n'), /Widget\/deep.*nested deeper than/);
    await watch.stop();
    const deletion = await scene.run(['delete', 'other', '--yes']);
    assert.equal(deletion.code, 0, deletion.output);
  });

  test('behind an HTTP/1.1 gateway, each round closes its connections', async () => {
    const scene = await newScene();
    await scene.install([configMap(), secret()]);
    const proxy = await startProxy(scene, undefined, { http2: false });
    const watch = await startWatch(scene, ['--every', '20ms'], { env: proxy.env });
    await eventually(() => proxy.sockets.size > 60, 'many rounds');
    // A round under way has many open, so it is the fewest that counts. With a leak, that would stay above 60.
    await eventually(() => [...proxy.sockets].filter(({ destroyed }) => !destroyed).length < 20, 'them to be closed');
    await watch.stop();
  });

  const canMount = spawnSync('unshare', ['--mount', 'true']).status === 0;
  const hasIPv6 = Object.values(networkInterfaces())
    .flat()
    .some(({ address }) => address === '::1');
  test("the chart's pod reaches its API server, and answers its probes, over IPv6", {
    skip: !(canMount && hasIPv6) && 'it needs a mount namespace, and IPv6',
  }, async () => {
    const scene = await newScene();
    await scene.install(configMap());
    const { token } = JSON.parse(readFileSync(scene.env.KUBECONFIG, 'utf8')).users[0].user;
    const account = folderWith({ token, namespace: scene.namespace });
    const [cert, key] = [join(account, 'ca.crt'), join(folderWith(), 'key')];
    const request =
      'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=api -addext subjectAltName=IP:::1';
    execFileSync('openssl', [...request.split(' '), '-keyout', key, '-out', cert], { stdio: 'ignore' });
    const upstream = {
      host: '127.0.0.1',
      port: new URL(scene.plane.server).port,
      ca: readFileSync(scene.plane.caFile),
    };
    const relay = createServer(
      { cert: readFileSync(cert), key: readFileSync(key), ALPNProtocols: ['h2'] },
      (socket) => {
        const server = connect({ ...upstream, ALPNProtocols: ['h2'] }).on('error', () => socket.destroy());
        socket
          .on('error', () => {})
          .on('close', () => server.destroy())
          .pipe(server)
          .pipe(socket);
      },
    );
    const { port } = await listen(relay, { host: '::1', port: 0 });

    const rendered = await scene.helm('template', join(ROOT, 'examples/charts/drift-watch'), '--set', 'image=x');
    const workload = parseAllDocuments(rendered).find((document) => document.get('kind') === 'Deployment');
    const [{ args, startupProbe, livenessProbe }] = workload.toJS().spec.template.spec.containers;
    // The pod's addresses are all that `*` stands for. Here, that is loopback.
    const own = args.filter((arg) => arg !== '--all-namespaces').map((arg) => arg.replace('*:9464', '[::1]:0'));
    const folder = '/var/run/secrets/kubernetes.io/serviceaccount';
    const script = `mount -t tmpfs tmpfs /var/run && mkdir -p ${folder} && cp "$0"/* ${folder} && exec "$@"`;
    const env = {
      PATH: process.env.PATH,
      HOME: folderWith(),
      KUBERNETES_SERVICE_HOST: '::1',
      KUBERNETES_SERVICE_PORT: String(port),
    };
    const pod = await startProgram('unshare', ['--mount', 'sh', '-c', script, account, executable, ...own], {
      env,
      stdio: 'pipe',
    });
    let said = '';
    pod.child.stderr.on('data', (text) => (said += text));
    const [url] = await eventually(() => said.match(/http:\/\/\[::1\]:\d+/), 'the address');
    const ask = (path) => fetch(url + path, { headers: { connection: 'close' } });
    for (const { httpGet } of [startupProbe, livenessProbe])
      assert.deepEqual([httpGet.host, (await ask(httpGet.path)).status], [undefined, 200]);
    await eventually(
      async () => /^tillerless_release_objects{.*in-cluster.*} 1$/m.test(await (await ask('/metrics')).text()),
      'a check',
    );
    await pod.stop();
  });

  test('it outlives an expired token and a restart of the API server', async () => {
    const plane = await ownControlPlane({ controllerManager: undefined });
    const scene = await newScene({ plane });
    const { crd, make } = customKind();
    await scene.create(crd);
    await scene.resource(make());
    await scene.install([configMap(), make({ size: 1 })]);
    await scene.edit(configMap(), (live) => Object.assign(live.data, { colour: 'red' }));
    const tokenFile = fileWith(plane.token);
    const watch = await startWatch(scene, [...OFTEN, '--request-timeout', '2s'], {
      env: { KUBECONFIG: scene.kubeconfig({ user: { tokenFile } }) },
    });
    const until = (expected) =>
      eventually(async () => String(await counts(watch)) === String(expected), `the counts ${expected}`);
    await until([1, 0, 1]);

    writeFileSync(tokenFile, 'no-longer-valid');
    const [, apiserver] = plane.pids;
    const [program, ...flags] = readFileSync(`/proc/${apiserver}/cmdline`, 'utf8').split('\0').slice(0, -1);
    writeFileSync(`${plane.folder}/tokens.csv`, 'renewed-token-1234,admin,admin,system:masters\n');
    process.kill(apiserver, 'SIGKILL');
    await until([1, 2, 0]);
    await startProgram(program, flags, { stdio: 'ignore', killSignal: 'SIGKILL' });
    await eventually(() => watch.notices.join().includes('(forbidden)'), 'the old token to be refused');
    writeFileSync(tokenFile, 'renewed-token-1234');
    await until([1, 0, 1]);
    await watch.nextCheck();
    assert.deepEqual(told(watch), ['appeared ConfigMap']);
    assert.match(watch.notices.join('\n'), /not checked: context lab .*context lab is checked again/s);
    await watch.stop();
  });
});
