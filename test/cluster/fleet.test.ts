import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { before, describe, test } from 'node:test';
import { ifPossible } from '../../src/core/errors.ts';
import { kubeStatus, startProxy } from '../support/api-proxy.ts';
import { fileWith, folderWith, newScene, ownControlPlane, sharedPlane, uniqueName } from '../support/lab.ts';
import { configMap } from '../support/objects.ts';
import { exitsWith, hostsOf } from '../support/plugins.ts';
import { kubeconfigOf } from '../support/two-clusters.ts';

const namespace = uniqueName('shop');
const inShop = ['-n', namespace];
const version = (number) => ({ files: { 'Chart.yaml': `apiVersion: v2\nname: app\nversion: ${number}\n` } });
const cellsOf = (table) =>
  table
    .trim()
    .split('\n')
    .map((row) => row.split(/ {3,}/));
const lastTable = (stdout) => cellsOf(stdout.split('\n\n').at(-1));
let staging, eu, us, env;

/** Contexts that lead to the shared cluster through proxies. */
async function through(handlers) {
  const planes = { staging: sharedPlane };
  for (const [name, handle] of Object.entries(handlers))
    planes[name] = { ...sharedPlane, server: (await startProxy(staging, handle)).url };
  return { KUBECONFIG: kubeconfigOf(planes) };
}

before(async () => {
  const own = await Promise.all([0, 1].map(() => ownControlPlane({ controllerManager: undefined })));
  [staging, eu, us] = await Promise.all([sharedPlane, ...own].map((plane) => newScene({ plane, namespace })));
  env = { KUBECONFIG: kubeconfigOf({ staging: staging.plane, 'prod-eu': eu.plane, 'prod-us': us.plane }) };
  await Promise.all([
    staging.install(configMap(), version('2.0.0')),
    staging.install(configMap('new'), { name: 'new', args: ['--labels', 'team=web'] }),
    eu.install(configMap()),
    us.install(configMap()),
  ]);
  await eu.edit(configMap(), (live) => Object.assign(live.data, { colour: 'red' }));
});

describe('three clusters', { concurrency: 3 }, () => {
  test("under Helm, -n with the current context's own namespace holds for every context, and for health", async () => {
    const KUBECONFIG = fileWith(readFileSync(env.KUBECONFIG));
    await staging.kubectl('--kubeconfig', KUBECONFIG, 'config', 'use-context', 'staging');
    await staging.kubectl('--kubeconfig', KUBECONFIG, 'config', 'set-context', 'staging', '--namespace', namespace);
    const diff = (...flags) =>
      hostsOf(staging).helm(['parity', 'diff', '--contexts', 'prod-eu', ...flags], { env: { KUBECONFIG } });
    assert.match(await exitsWith(1, diff(...inShop)), /ConfigMap\/settings/);
    assert.match(await exitsWith(0, diff()), /No releases found/);

    await (await newScene()).install(configMap());
    const health = await hostsOf(staging).helm(['parity', 'health', ...inShop, '-o', 'json'], { env: { KUBECONFIG } });
    assert.deepEqual(
      JSON.parse(health.stdout).releases.map((release) => release.namespace),
      [namespace, namespace],
    );
  });

  test('the report ends in releases by clusters, under both hosts', async () => {
    const { helm, kubectl } = hostsOf(staging);
    const args = ['diff', ...inShop, '--contexts', 'staging,prod-*'];
    for (const running of [helm(['parity', ...args], { env }), kubectl(['tillerless', ...args], { env })]) {
      const { code, stdout: output } = await running;
      assert.equal(code, 1);
      assert.match(output, /^app \(.*\) in prod-eu .*\n.*ConfigMap\/settings/m);
      assert.deepEqual(lastTable(output), [
        ['RELEASE', 'NAMESPACE', 'staging', 'prod-eu', 'prod-us'],
        ['app', namespace, 'app-2.0.0 same', 'app-1.0.0 drifted', 'app-1.0.0 same'],
        ['new', namespace, 'app-1.0.0 same', '-', '-'],
      ]);
    }
  });

  test('every format names the context', async () => {
    const report = async (format, ...args) =>
      (await staging.run(['diff', ...inShop, '-o', format, ...args], { env })).stdout;
    for (const format of ['text', 'json', 'yaml', 'markdown', 'junit', 'html', 'prometheus'])
      assert.match(await report(format, '--context', 'prod-eu'), /prod-eu/, format);
    const { releases } = JSON.parse(await report('json', '--all-contexts'));
    assert.deepEqual(
      releases.map(({ context, name }) => `${context}/${name}`),
      ['prod-eu/app', 'prod-us/app', 'staging/app', 'staging/new'],
    );
    assert.match((await report('html', '--all-contexts')).split('<table')[1], /<th>prod-eu<\/th>.*app-1.0.0 drifted/s);
    assert.match(await report('markdown', '--all-contexts'), /\| new \| .* \| - \| - \| app-1.0.0 same \|\n$/);
  });

  test('a release need not be everywhere, but must be somewhere', async () => {
    await exitsWith(0, staging.run(['diff', 'new', ...inShop, '--all-contexts'], { env }));
    assert.match(
      await exitsWith(2, staging.run(['diff', 'nope', ...inShop, '--all-contexts'], { env })),
      /no release "nope"/,
    );
  });

  test('--summary, -l and --exclude-namespace', async () => {
    const summary = await exitsWith(0, staging.run(['diff', '--summary']));
    assert.deepEqual(cellsOf(summary).slice(2, -1), [
      ['app', namespace, 'app-2.0.0', 'same', 'No drift in 1 object'],
      ['new', namespace, 'app-1.0.0', 'same', 'No drift in 1 object'],
    ]);
    for (const command of ['diff', 'list']) {
      const names = async (scene, ...args) =>
        (await scene.runJson([command, ...args])).json.releases.map(({ name }) => name);
      assert.deepEqual(await names(staging, '-l', 'team=web'), ['new']);
      assert.deepEqual(await names(staging, '-l', 'team notin (web)'), ['app']);
      assert.deepEqual(await names(eu, '-A', '--exclude-namespace', 'shop-*'), []);
    }
    const { json } = await staging.runJson(['health', ...inShop, '-l', 'team=web']);
    assert.deepEqual([json.context, json.releasesChecked], ['lab', 1]);
  });

  test('list and health', async () => {
    const listed = await exitsWith(0, staging.run(['list', ...inShop, '--all-contexts'], { env }));
    assert.deepEqual(lastTable(listed)[1].slice(2), ['app-1.0.0 deployed', 'app-1.0.0 deployed', 'app-2.0.0 deployed']);
    const health = await exitsWith(0, staging.run(['health', ...inShop, '--contexts', 'prod-*'], { env }));
    assert.deepEqual(lastTable(health).slice(1), [
      // The next upgrade overwrites the edit, which is only `info`.
      ['prod-eu', 'healthy', '1', '1'],
      ['prod-us', 'healthy', '1', '0'],
    ]);
    const { json } = await staging.runJson(['health', ...inShop, '--contexts', 'prod-*'], { env });
    assert.deepEqual(
      json.releases.map(({ context, result }) => `${context} ${result}`),
      ['prod-eu healthy', 'prod-us healthy'],
    );
  });

  test('one that is slow or forbidden is reported as such, and stops no other', async () => {
    const env = await through({ slow: () => undefined, closed: () => kubeStatus(403, 'Forbidden') });
    const args = [...inShop, '--all-contexts', '--context-timeout', '5s'];
    const [diff, list, metrics] = await Promise.all([
      staging.runJson(['diff', ...args], { env }),
      staging.runJson(['list', ...args], { env }),
      staging.run(['diff', ...args, '-o', 'prometheus'], { env }),
    ]);
    for (const { code, json } of [diff, list])
      assert.deepEqual(
        [code, json.contexts.map(({ status }) => status), json.releases.length],
        [2, ['forbidden', 'slow', 'read'], 2],
      );
    assert.equal(metrics.code, 2);
    assert.deepEqual(metrics.stdout.match(/(?<=^tillerless_last_check_success).*/gm), [
      '{context="closed"} 0',
      '{context="slow"} 0',
      '{context="staging"} 1',
    ]);
  });

  test('contexts that share a login run it once', async () => {
    const calls = join(folderWith(), 'calls');
    const credential = JSON.stringify({
      apiVersion: 'client.authentication.k8s.io/v1',
      kind: 'ExecCredential',
      status: { token: sharedPlane.token },
    });
    const command = fileWith(`#!/bin/sh\necho run >> ${calls}\necho '${credential}'\n`, 'login');
    const config = JSON.parse(readFileSync(kubeconfigOf({ a: sharedPlane, b: sharedPlane, c: sharedPlane }), 'utf8'));
    for (const entry of config.users)
      entry.user = { exec: { apiVersion: 'client.authentication.k8s.io/v1', command, interactiveMode: 'Never' } };
    await exitsWith(
      0,
      staging.run(['diff', ...inShop, '--all-contexts', '--kubeconfig', fileWith(JSON.stringify(config))]),
    );
    assert.equal(readFileSync(calls, 'utf8'), 'run\n');
  });

  test('what cannot be meant is refused', async () => {
    const refusals = [
      ...['revert', 'accept', 'install', 'rollback', 'delete', 'migrate'].map((name) => [
        [name, 'app', '--all-contexts'],
        /one context at a time/,
      ]),
      [['health', '--fix', '--contexts', 'staging'], /one context at a time/],
      [['diff', '--contexts', 'prod,staging'], /no context of the kubeconfig matches "prod"/],
      [['diff', '--all-contexts', '--context', 'staging'], /--context is about one cluster/],
      [['diff', 'app', '--revision', '1', '--all-contexts'], /--all-contexts does not go with --revision/],
      [['diff', '--listen', '9464'], /--listen needs --watch/],
      [['diff', '--watch', '-o', 'html'], /--watch prints text or json/],
      [['diff', '-l', 'a=b=c'], /no label selector/],
    ];
    for (const [args, message] of refusals) assert.match(await exitsWith(2, staging.run(args, { env })), message);
  });
});

test('a cluster that stops midway is not clean, and the others are reported', async () => {
  const proxy = await startProxy(us, async (call) => {
    if (call.url.includes('/configmaps/settings')) ifPossible(() => process.kill(us.plane.pids[1], 'SIGKILL'));
    return call.forward();
  });
  const planes = { staging: staging.plane, 'prod-eu': eu.plane, 'prod-us': { ...us.plane, server: proxy.url } };
  const args = ['diff', 'app', ...inShop, '--contexts', 'staging,prod-*', '--request-timeout', '3s'];
  const midway = await staging.run(args, { env: { KUBECONFIG: kubeconfigOf(planes) } });
  const after = await staging.run(args, { env });
  assert.deepEqual(
    [midway, after].map(({ code, stdout }) => [code, ...lastTable(stdout)[1].slice(2)]),
    [
      [2, 'app-2.0.0 same', 'app-1.0.0 drifted', 'app-1.0.0 incomplete'],
      [2, 'app-2.0.0 same', 'app-1.0.0 drifted', '(unreachable)'],
    ],
  );
});
