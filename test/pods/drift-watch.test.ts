import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { ROOT } from '../../build/paths.ts';

import { freePorts } from '../../src/core/ports.ts';
import { findOnPath, startProgram } from '../../src/core/program.ts';
import { eventually, fileWith, folderWith, newScene } from '../support/lab.ts';
import { configMap } from '../support/objects.ts';
import { importOwnImage, routeToApiServer } from '../support/own-image.ts';
import { exitsWith } from '../support/plugins.ts';

const [[prometheus], [promtool]] = ['prometheus', 'promtool'].map((program) => findOnPath(program));
const skip =
  !(prometheus && promtool) && !process.env.TEST_REQUIRE_PODS && 'it needs prometheus and promtool on the PATH';

test('the chart runs as a restricted pod, and a hand edit fires its alert until it is reverted', { skip }, async () => {
  const [scene, shop] = await Promise.all([newScene(), newScene()]);
  const [image] = await Promise.all([
    importOwnImage(scene),
    routeToApiServer(scene),
    shop.install(configMap(), { args: ['--labels', `watched=${scene.namespace}`] }),
    scene.kubectl('label', 'namespace', scene.namespace, 'pod-security.kubernetes.io/enforce=restricted'),
  ]);
  const values = {
    image,
    every: '1s',
    extraArgs: ['-l', `watched=${scene.namespace}`],
    ignoreFile: 'version: 1\nignore:\n  - path: data.note\n',
    alerts: { driftFor: '1s' },
  };
  const chart = join(ROOT, 'examples/charts/drift-watch');
  await exitsWith(0, scene.run(['install', 'watch', chart, '-f', fileWith(JSON.stringify(values))]));
  await exitsWith(0, scene.run(['diff', 'watch']));

  const target = `${await scene.kubectl('get', 'pods', '-o', 'jsonpath={.items[0].status.podIP}')}:9464`;
  const rules = fileWith((await scene.get(configMap('watch-alerts'))).data['rules.yaml']);
  assert.match(await exitsWith(0, scene.exec(promtool, ['check', 'rules', rules])), /4 rules found/);
  const config = {
    global: { scrape_interval: '1s', evaluation_interval: '1s' },
    rule_files: [rules],
    scrape_configs: [{ job_name: 'tillerless', static_configs: [{ targets: [target] }] }],
  };
  const [port] = await freePorts(1);
  const flags = [`--config.file=${fileWith(JSON.stringify(config))}`, `--storage.tsdb.path=${folderWith()}`];
  await startProgram(prometheus, [...flags, `--web.listen-address=127.0.0.1:${port}`], { stdio: 'ignore' });
  const api = async (path) => (await (await fetch(`http://127.0.0.1:${port}/api/v1/${path}`)).json()).data;
  const firing = async () => (await api('alerts')).alerts.filter(({ state }) => state === 'firing');

  await shop.edit(configMap(), (live) => Object.assign(live.data, { note: 'ignored' }));
  await eventually(async () => (await api('query?query=tillerless_last_check_success')).result[0].value[1] === '1');
  await eventually(async () => (await firing()).length === 0, 'a quiet start');

  await shop.edit(configMap(), (live) => Object.assign(live.data, { colour: 'red' }));
  const { labels } = await eventually(async () => (await firing())[0], 'the alert');
  assert.deepEqual([labels.alertname, labels.namespace, labels.release], ['HelmReleaseDrifted', shop.namespace, 'app']);
  const input = await (await fetch(`http://${target}/metrics`)).text();
  assert.equal(await exitsWith(0, scene.exec(promtool, ['check', 'metrics'], { input })), '');

  await exitsWith(0, shop.run(['revert', 'app', '--yes', '--only', 'data.colour'], { cwd: folderWith() }));
  await eventually(async () => (await firing()).length === 0, 'the alert to clear');
  assert.deepEqual((await scene.kubectl('logs', 'deployment/watch')).match(/drift \w+/g), [
    'drift appeared',
    'drift went',
  ]);
  await exitsWith(0, scene.run(['delete', 'watch', '--yes']));
});
