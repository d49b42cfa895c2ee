// The same job at one size and at ten times that, where everything differs.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { after, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { withMarks } from '../../src/manifest/marks.ts';
import { textTable } from '../../src/report/table.ts';
import { startProxy } from '../support/api-proxy.ts';
import { fileWith, manifestOf, newScene, ownControlPlane } from '../support/lab.ts';
import { base64, configMap, deployment, secret } from '../support/objects.ts';
import { helm3Record } from '../support/records.ts';
import { startWatch } from '../support/watch.ts';
import { exitingWith, race, secondsOf } from './measure.ts';

const rows = [['GROWTH', 'SECONDS', 'AT TEN TIMES', 'FACTOR', 'REQUESTS', 'AT TEN TIMES', 'SLOWEST CTRL-C']];
const notes = [];
after(() => console.log(`\n${textTable(rows)}\n${notes.join('\n')}`));

const range = (from, to) => Array.from({ length: to - from }, (_, index) => from + index);
const quietScene = async () => newScene({ plane: await ownControlPlane({ controllerManager: undefined }) });
const INTERRUPTED_AT = [0.2, 0.35, 0.5, 0.65, 0.8];

async function measure(scene, args, code) {
  const { seconds } = await race({ seconds: () => exitingWith([code], scene.run(args)) }, 3);
  const proxy = await startProxy(scene);
  await exitingWith([code], scene.run(args, { env: proxy.env }));
  await proxy.stop();
  return { seconds, requests: proxy.calls.length, args };
}

async function slowestInterruption(scene, { args, seconds }) {
  let slowest = 0;
  for (const share of INTERRUPTED_AT) {
    const { child, exited } = await scene.start(args, { stdio: 'ignore' });
    await sleep(share * seconds * 1000);
    slowest = Math.max(slowest, await secondsOf(() => child.kill('SIGINT') && exited));
  }
  return slowest;
}

async function report(name, scene, small, large) {
  const interruption = await slowestInterruption(scene, large);
  const figures = [small.seconds, large.seconds, large.seconds / small.seconds].map((value) => value.toFixed(2));
  rows.push([name, ...figures, `${small.requests}`, `${large.requests}`, interruption.toFixed(2)]);
}

/** A record of `recorded`, with `live` in the cluster. */
async function plant(scene, name, recorded, live) {
  await scene.create(helm3Record(scene, recorded, { name }), 'helm');
  const release = { name, namespace: scene.namespace };
  await pLimit(16).map(live, (object) => scene.create(withMarks(object, release), 'kubectl-edit'));
}

test('growth: releases that have all drifted, in one namespace', async () => {
  const scene = await quietScene();
  const objects = (name, edit) => [
    configMap(name, { colour: `blue${edit}` }),
    secret(name, { password: `${name}-Horse-1${edit}` }),
    deployment({ name, container: { image: `shop/web:1${edit}` } }),
  ];
  const [diffs, deletes] = [[], []];
  for (const [from, to] of [
    [0, 100],
    [100, 1000],
  ]) {
    await pLimit(8).map(range(from, to), (index) =>
      plant(scene, `r${index}`, objects(`r${index}`, ''), objects(`r${index}`, '2')),
    );
    diffs.push(await measure(scene, ['diff'], 1));
    deletes.push(await measure(scene, ['delete', ...range(0, to).map((index) => `r${index}`), '--dry-run'], 0));
  }
  await report('diff: 100 drifted releases', scene, ...diffs);
  await report('delete --dry-run: 100 releases', scene, ...deletes);
  await scene.plane.stop();
});

test('growth: the health of releases that are all edited and not ready', async () => {
  const scene = await quietScene();
  const objects = (name, tag) => [configMap(name), deployment({ name, container: { image: `shop/web:${tag}` } })];
  const [diffs, healths] = [[], []];
  for (const [from, to] of [
    [0, 100],
    [100, 1000],
  ]) {
    await pLimit(8).map(range(from, to), (index) =>
      plant(scene, `r${index}`, objects(`r${index}`, 1), objects(`r${index}`, 2)),
    );
    diffs.push(await measure(scene, ['diff', '-A'], 1));
    healths.push(await measure(scene, ['health', '--server-side'], 1));
  }
  await report('diff -A: 100 edited releases', scene, ...diffs);
  await report('health --server-side: the same', scene, ...healths);
  await scene.plane.stop();
});

test('growth: one large release', async () => {
  const scene = await quietScene();
  const role = (name, rules) => ({
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'Role',
    metadata: { name },
    rules,
  });
  const [roles, secrets, files] = [[], [], []];
  for (const size of [1, 10]) {
    const rules = range(0, 200 * size).map((index) => ({
      apiGroups: [`g${index % 20}`],
      resources: [`r${index}`],
      verbs: ['get', 'list'],
    }));
    await plant(scene, `rules${size}`, role(`rules${size}`, rules), [role(`rules${size}`, rules.toReversed())]);
    roles.push(await measure(scene, ['diff', `rules${size}`], 0));

    const own = await newScene({ plane: scene.plane });
    const logins = (edit) =>
      range(0, 500 * size).map((index) => secret(`s${index}`, { password: base64(`${edit}-${index}-Horse`) }));
    await plant(own, 'secrets', logins('recorded'), logins('edited'));
    secrets.push(await measure(scene, ['diff', 'secrets', '-n', own.namespace], 1));

    const side = (tag) =>
      fileWith(
        manifestOf(
          range(0, 2000 * size).map((index) =>
            deployment({ name: `w${index}`, container: { image: `shop/web:${tag}` } }),
          ),
        ),
      );
    files.push(await measure(scene, ['compare', side(1), side(2)], 1));
  }
  await report('diff: 200 RBAC rules in another order', scene, ...roles);
  await report('diff: 500 drifted Secrets', scene, ...secrets);
  await report('compare: 2,000 changed Deployments', scene, ...files);
  await scene.plane.stop();
});

test('growth: a watch over 1,000 rounds', async () => {
  const scene = await quietScene();
  await plant(scene, 'app', [configMap(), secret()], [configMap(), secret()]);
  const watch = await startWatch(scene, ['--every', '1ms']);
  const megabytes = [];
  for (let round = 1; round <= 1500; round++) {
    await scene.edit(secret(), (live) => Object.assign(live.data, { password: base64(`edit-number-${round}`) }));
    while (watch.events.length < round) await sleep(2);
    if (round % 250 === 0)
      megabytes.push(
        Math.round(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${watch.child.pid}/status`, 'utf8'))[1] / 1000),
      );
  }
  assert.equal(watch.events.length, 1500);
  notes.push(`A watch with a new edit in each round held ${megabytes.join(', ')} MB after every 250 rounds.`);
  await watch.stop();
  await scene.plane.stop();
});
