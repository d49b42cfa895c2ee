// Each prediction about drift is checked against what real Helm then does.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { check } from '../support/drift.ts';
import { preview } from '../support/install.ts';
import { chartWith, needsKubernetes, newScene } from '../support/lab.ts';
import { base64, configMap, customKind, deployment, secret, service } from '../support/objects.ts';

const APP = 'Deployment/web spec.template.spec.containers[name=app]';

async function driftedScene(helm) {
  const scene = await newScene({ helm });
  const { crd, make } = customKind();
  await scene.create(crd);
  await scene.resource(make());
  const chart = (data, widget) => [
    deployment({ spec: { replicas: 1 } }),
    service(),
    secret(),
    configMap('settings', data),
    make(widget),
  ];
  await scene.install(chart({ edited: 'a', adopted: 'a', dropped: 'a', deleted: 'a' }, { size: 1, shade: 1 }));
  await scene.edit(deployment(), ({ spec }) =>
    Object.assign(spec.template.spec.containers[0], { image: 'shop/web:hotfix', env: [{ name: 'DEBUG', value: '1' }] }),
  );
  await scene.edit(service(), ({ spec }) => Object.assign(spec.selector, { track: 'canary' }));
  await scene.edit(secret(), ({ data }) => Object.assign(data, { password: base64('by-hand-123') }));
  await scene.edit(configMap(), (live) =>
    Object.assign(live, { data: { edited: 'b', adopted: 'b', dropped: 'b', added: 'b' } }),
  );
  await scene.edit(make(), ({ spec }) => Object.assign(spec, { size: 5, shade: 5 }));
  return { scene, next: chart({ edited: 'a', adopted: 'b', deleted: 'a' }, { size: 1, shade: 2 }) };
}

// The drifted field, and its fate under a patch and under a server-side apply.
const FATES = [
  [`${APP}.image`, 'revert', 'conflict'],
  [`${APP}.env[name=DEBUG].value`, 'keep', 'keep'],
  ['Service/web spec.selector.track', 'keep', 'conflict'],
  ['Secret/login data.password', 'revert', 'revert'],
  ['ConfigMap/settings data.edited', 'revert', 'conflict'],
  ['ConfigMap/settings data.adopted', 'adopt', 'adopt'],
  ['ConfigMap/settings data.dropped', 'revert', 'keep'],
  ['ConfigMap/settings data.deleted', 'revert', 'revert'],
  ['ConfigMap/settings data.added', 'keep', 'keep'],
  ['Widget/one spec.size', 'keep', 'conflict'],
  ['Widget/one spec.shade', 'revert', 'conflict'],
];
const fates = (fateOf) => FATES.map((row) => `${row[0]} ${fateOf(row)}`).toSorted();

async function assertHelmAgrees(scene, next, predicted, args = []) {
  await scene.install(next, { args });
  const kept = predicted.filter((line) => line.endsWith(' keep')).map((line) => line.replace(/ keep$/, ''));
  assert.deepEqual(
    (await check(scene, ['--strict'])).release.objects
      .flatMap(({ kind, name, differences, expected }) =>
        [...differences, ...expected].map(({ path }) => `${kind}/${name} ${path}`),
      )
      .toSorted(),
    kept.toSorted(),
  );
}

describe('what an upgrade does to drift', { concurrency: 2 }, () => {
  test('Helm 3 reverts what the chart sets, and does not look at a custom resource', async () => {
    const { scene, next } = await driftedScene(3);
    const { drift } = await preview(scene, next);
    assert.deepEqual(
      drift.toSorted(),
      fates(([, patch]) => patch),
    );
    await assertHelmAgrees(scene, next, drift);
  });

  test(
    'R40: Helm 4 conflicts over fields that others own, and reverts them by force',
    needsKubernetes(27),
    async () => {
      const { scene, next } = await driftedScene(4);
      assert.deepEqual(
        (await preview(scene, next)).drift.toSorted(),
        fates(([, , apply]) => apply),
      );
      assert.match((await scene.exec(scene.helmProgram, ['upgrade', 'app', chartWith(next)])).stderr, /conflict/);
      await assertHelmAgrees(
        scene,
        next,
        fates(([, , apply]) => apply),
        ['--force-conflicts'],
      );
    },
  );

  test('with --force-conflicts nothing conflicts, and --force reverts everything', needsKubernetes(27), async () => {
    const { scene, next } = await driftedScene(4);
    assert.deepEqual(
      (await preview(scene, next, ['--force-conflicts'])).drift.toSorted(),
      fates(([, , apply]) => apply.replace('conflict', 'revert')),
    );
    assert.deepEqual(
      (await preview(scene, next, ['--force'])).drift.toSorted(),
      fates(([, patch]) => patch.replace('keep', 'revert')),
    );
  });

  test('Helm 3 never adds a second protocol to a port, and the preview says so', async () => {
    const scene = await newScene();
    const dns = (...protocols) =>
      service('dns', { ports: protocols.map((protocol) => ({ name: protocol.toLowerCase(), port: 53, protocol })) });
    await scene.install(dns('TCP'));
    await scene.install(dns('TCP', 'UDP'));
    const { drift } = await preview(scene, dns('TCP', 'UDP'));
    assert.match(drift.join(), /^Service\/dns spec\.ports\[port=53.*UDP\] keep$/);
    await assertHelmAgrees(scene, dns('TCP', 'UDP'), drift);
  });

  test('R6: it warns that the upgrade resets replicas under an autoscaler', async () => {
    const scene = await newScene();
    const chart = deployment({ spec: { replicas: 1 } });
    await scene.install(chart);
    const spec = { maxReplicas: 9, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' } };
    await scene.create({
      apiVersion: 'autoscaling/v1',
      kind: 'HorizontalPodAutoscaler',
      metadata: { name: 'web' },
      spec,
    });
    await scene.edit(chart, (live) => Object.assign(live.spec, { replicas: 5 }), 'kube-controller-manager');
    const found = await preview(scene, chart);
    assert.deepEqual(found.drift, ['Deployment/web spec.replicas autoscaled revert']);
    assert.match(
      found.release.notes.join(),
      /Deployment\/web has an autoscaler, and the upgrade resets its replicas from 5 to 1/,
    );
  });
});
