// `health` beside `diff -A`, on sound releases.
import { randomBytes } from 'node:crypto';
import { after, test } from 'node:test';
import pLimit from 'p-limit';
import { DEPLOYMENTS, resourcePath } from '../../src/cluster/resource.ts';
import { textTable } from '../../src/report/table.ts';
import { newScene, ownControlPlane } from '../support/lab.ts';
import { configMap, deployment, secret, service } from '../support/objects.ts';
import { cloneRelease } from './fleet.ts';
import { exitingWith, race } from './measure.ts';

const rows = [['RELEASES', 'REVISIONS', 'DIFF -A', 'HEALTH', 'FACTOR', 'HEALTH --SERVER-SIDE', 'FACTOR']];
after(() => rows.length > 1 && console.log(`\n${textTable(rows)}`));

/** As the controller would, which does not run here. */
async function reportReady({ cluster }) {
  const status = { observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1 };
  await pLimit(16).map(await cluster.list(DEPLOYMENTS, ''), ({ metadata: { namespace, name } }) =>
    cluster.send({
      method: 'PATCH',
      path: `${resourcePath(DEPLOYMENTS, namespace, name)}/status`,
      contentType: 'application/merge-patch+json',
      body: { status },
    }),
  );
}

for (const [revisions, sizes] of [
  [1, [100, 1000]],
  [10, [100]],
]) {
  test(`health of sound releases: ${revisions} in each history`, async () => {
    const scene = await newScene({ plane: await ownControlPlane({ controllerManager: undefined }) });
    // A record holds its chart, so it is larger than its manifest.
    const files = { 'README.md': randomBytes(10_000).toString('hex') };
    await scene.install([configMap(), secret(), service('web', { clusterIP: 'None' }), deployment()], { files });
    const run =
      (...args) =>
      () =>
        exitingWith([0], scene.run(args));
    for (const [index, to] of sizes.entries()) {
      await cloneRelease(scene, 'app', { from: sizes[index - 1] ?? 1, to, revisions });
      await reportReady(scene);
      const { diff, ...healths } = await race(
        { diff: run('diff', '-A'), plain: run('health'), serverSide: run('health', '--server-side') },
        5,
      );
      const figures = [diff, ...Object.values(healths).flatMap((seconds) => [seconds, seconds / diff])];
      rows.push([`${to}`, `${revisions}`, ...figures.map((figure) => figure.toFixed(2))]);
    }
    await scene.plane.stop();
  });
}
