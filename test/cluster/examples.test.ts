import assert from 'node:assert/strict';
import { readFileSync, symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { before, test } from 'node:test';
import { parse } from 'yaml';
import { ROOT } from '../../build/paths.ts';
import { ensureActionlint } from '../../build/tools.ts';
import { pathWithHelmfile } from '../support/helm-diff.ts';
import { chartWith, eventually, executable, folderWith, newScene, ownControlPlane, tools } from '../support/lab.ts';
import { configMap, customKind } from '../support/objects.ts';
import { exitsWith, pathWithOnly } from '../support/plugins.ts';

const example = (path) => join(ROOT, 'examples', path);
let scene, reader;

// The examples check every release, so they get a cluster of their own.
before(async () => {
  const plane = await ownControlPlane();
  scene = await newScene({ plane });
  const other = await newScene({ plane, helm: 4 });
  const { crd, make } = customKind();
  await scene.create(crd);
  await scene.resource(make());
  const role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name: 'widgets' } };
  await Promise.all([scene.helm('install', 'web', example('charts/web')), other.install([make({ size: 1 }), role])]);
  await scene.kubectl('apply', '-f', example('in-cluster/read-only-role.yaml'));
  const path = '/api/v1/namespaces/drift-check/serviceaccounts/drift-check/token';
  const body = { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenRequest' };
  const { status } = await scene.cluster.requester.send({ method: 'POST', path, body });
  reader = { KUBECONFIG: scene.kubeconfig({ user: { token: status.token } }) };
  await eventually(async () => (await scene.run(['list'], { env: reader })).code === 0, 'the role');
});

test("the read-only role is enough for the CronJob's check, and cannot write", async () => {
  const file = example('in-cluster/cronjob.yaml');
  await scene.kubectl('label', 'namespace', 'drift-check', 'pod-security.kubernetes.io/warn=restricted');
  await scene.kubectl('apply', '--warnings-as-errors', '-f', file);
  const pod = parse(readFileSync(file, 'utf8')).spec.jobTemplate.spec.template.spec;
  assert.equal(pod.serviceAccountName, 'drift-check');
  const check = () => scene.runJson(pod.containers[0].args, { env: reader });

  const clean = await check();
  assert.deepEqual([clean.code, clean.json.releases.map(({ result }) => result)], [0, ['same', 'same']], clean.output);
  await scene.kubectl('set', 'image', 'deployment/web', 'app=shop/web:hotfix');
  const drifted = await check();
  assert.equal(drifted.code, 1, drifted.output);
  assert.match(drifted.stdout, /shop\/web:hotfix/);
  assert.match(
    await exitsWith(1, scene.exec(tools.kubectl, ['delete', 'deployment/web'], { env: reader })),
    /Forbidden/,
  );
});

test('the role runs no command in a pod, and every look works with it', async () => {
  for (const [resource, subresource] of [
    ['nodes', 'proxy'],
    ['pods', 'exec'],
  ])
    await exitsWith(
      1,
      scene.exec(tools.kubectl, ['auth', 'can-i', 'get', resource, '--subresource', subresource], { env: reader }),
    );
  const looks = [
    ['list'],
    ['health'],
    ['diff', 'web', '--revision', '1'],
    ['diff', 'web', example('charts/web')],
    ['diff', 'new', chartWith(configMap())],
  ];
  for (const args of looks) {
    const { code, output } = await scene.run(args, { env: reader });
    assert.ok(code < 2, output);
  }
  await scene.kubectl('set', 'env', 'deployment/web', 'ACCEPTED=1');
  const file = join(folderWith(), 'accepted.yaml');
  await exitsWith(0, scene.run(['accept', 'web', '--ignore-file', file], { env: reader }));
  await exitsWith(0, scene.run(['diff', 'web', '--ignore-file', file], { env: reader }));
});

for (const helm of [3, 4]) {
  test(`Helm ${helm}: with the role, a chart's lookup finds what it would with every right`, async () => {
    const chart = chartWith(`apiVersion: v1
kind: ConfigMap
metadata: {name: found}
data:
  named: {{ (lookup "apps/v1" "Deployment" .Release.Namespace "web").metadata.uid }}
  clusterWide: {{ (lookup "v1" "Namespace" "" .Release.Namespace).metadata.uid }}
  listed: "{{ len (lookup "apps/v1" "Deployment" .Release.Namespace "").items }}"
  absent: "{{ len (lookup "v1" "Secret" .Release.Namespace "absent") }}"
  abilities: {{ .Capabilities.KubeVersion.Version }} {{ len .Capabilities.APIVersions }}`);
    const foundBy = async (user) => {
      const env = { ...user, HELM_BIN: tools[`helm${helm}`] };
      const { code, json, output } = await scene.runJson(['diff', 'new', chart], { env });
      assert.equal(code, 1, output);
      return json.releases[0].upgrade.objects[0].content.data;
    };
    const found = await foundBy(reader);
    assert.deepEqual([found.listed, found.absent], ['1', '0']);
    assert.deepEqual(found, await foundBy({}));
  });
}

test('the CI step posts the Markdown report, and fails as the check does', async () => {
  await scene.kubectl('set', 'env', 'deployment/web', 'DEBUG=1');
  const { run } = parse(readFileSync(example('ci/drift-report.yml'), 'utf8')).jobs.drift.steps.at(-1);
  // Stands in for GitHub's program, and prints what would be posted.
  const folder = folderWith({ gh: '#!/bin/sh\necho "gh $1 $2 $3"; cat "$5"\n' });
  const env = {
    PATH: [folder, pathWithOnly({ tillerless: executable }), process.env.PATH].join(delimiter),
    RUNNER_TEMP: folder,
    GITHUB_STEP_SUMMARY: join(folder, 'summary'),
    PULL_REQUEST: '7',
  };
  const step = (kubeconfig) => scene.exec('bash', ['-e', '-c', run], { env: { ...env, KUBECONFIG_TEXT: kubeconfig } });
  assert.match(await exitsWith(1, step(readFileSync(reader.KUBECONFIG, 'utf8'))), /^gh pr comment 7\n#[\s\S]*DEBUG/);
  assert.match(await exitsWith(2, step('')), /^gh pr comment 7\nThe drift check could not run/);
});

test('actionlint passes the workflows', async () => {
  const actionlint = ensureActionlint();
  const workflows = [
    join(ROOT, '.github/workflows/release.yml'),
    example('ci/drift-report.yml'),
    example('ci/plan.yml'),
  ];
  // It checks the scripts too where shellcheck is on the PATH.
  const PATH = [join(actionlint, '..'), process.env.PATH].join(delimiter);
  assert.equal(await exitsWith(0, scene.exec(actionlint, workflows, { env: { PATH } })), '');
});

test("the tutorial's commands do what it says", async () => {
  const page = readFileSync(join(ROOT, 'docs/tutorial.md'), 'utf8');
  const commands = [...page.matchAll(/```sh\n(.*?)\n```/gs)].flatMap(([, block]) => block.split('\n'));
  const cwd = folderWith();
  symlinkSync(join(ROOT, 'examples'), join(cwd, 'examples'));
  const programs = pathWithOnly({ tillerless: executable, helm: scene.helmProgram, kubectl: tools.kubectl });
  const env = { PATH: [programs, pathWithHelmfile(scene)].join(delimiter) };
  const codes = [];
  for (const command of commands.filter((line) => !line.includes('--watch'))) {
    const { code, stderr } = await scene.exec('bash', ['-c', command], { cwd, env, input: '' });
    assert.ok(code < 2, `${command}: ${stderr}`);
    if (command.startsWith('tillerless diff')) codes.push(code);
  }
  assert.deepEqual(codes, [1, 1, 0, 0]);
});
