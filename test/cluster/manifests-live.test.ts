import assert from 'node:assert/strict';
import { test } from 'node:test';
import { fileWith, manifestOf, newScene } from '../support/lab.ts';
import { configMap, deployment, secret, service } from '../support/objects.ts';
import { exitsWith } from '../support/plugins.ts';

const APPLIERS = { kubectl: [], 'Argo CD': ['--server-side', '--field-manager=argocd-controller'] };

for (const [applier, flags] of Object.entries(APPLIERS)) {
  test(`--live holds manifests against what ${applier} applied, with authors`, async () => {
    const scene = await newScene();
    const objects = [deployment(), service(), configMap(), secret()];
    const metadata =
      flags.length > 0 ? { annotations: { 'argocd.argoproj.io/tracking-id': 'shop:/ConfigMap:a/b' } } : {};
    // An older kubectl takes a file that starts with a brace for JSON throughout.
    const applied = `---\n${manifestOf(objects.with(2, configMap(undefined, undefined, metadata)))}`;
    await scene.kubectl('apply', ...flags, '-f', fileWith(applied));
    const compare = (written) => scene.runJson(['diff', '--manifests', fileWith(manifestOf(written)), '--live']);
    await exitsWith(0, compare(objects));
    const sealed = 'ENC[AES256_GCM,data:a,type:str]';
    const encrypted = await compare([{ ...configMap('settings', { colour: sealed }), sops: { mac: sealed } }]);
    assert.deepEqual([encrypted.code, encrypted.json.releases[0].objects[0].status], [2, 'unchecked']);
    assert.doesNotMatch(encrypted.output, /blue|ENC|sops/);

    await scene.kubectl('set', 'image', 'deployment/web', 'app=shop/web:hotfix');
    await scene.edit(secret(), (live) => Object.assign(live, { stringData: { password: 'battery-staple-2' } }));
    await scene.delete(service());
    const { code, json, output } = await compare(objects.with(2, configMap('settings', { colour: 'red' })));
    const found = json.releases[0].objects.map(({ kind, status, differences }) => [
      kind,
      status,
      differences[0]?.by.manager,
    ]);
    assert.deepEqual(
      [code, ...found],
      [
        1,
        ['Deployment', 'changed', 'kubectl-set'],
        ['Service', 'missing', undefined],
        ['ConfigMap', 'changed', flags.length > 0 ? 'argocd-controller' : 'kubectl-client-side-apply'],
        ['Secret', 'changed', 'kubectl-edit'],
      ],
    );
    assert.doesNotMatch(output, /horse|staple|Y29ycmVjd|YmF0dGVy/);
  });
}

test('--live excuses what an applier keeps track with, and not a label that the manifest has lost', async () => {
  const scene = await newScene();
  const tracking = {
    'kustomize-controller': { 'kustomize.toolkit.fluxcd.io/name': 'a', 'kustomize.toolkit.fluxcd.io/namespace': 'b' },
    'argocd-controller': { 'app.kubernetes.io/instance': 'a' },
    kubectl: {},
  };
  for (const [manager, labels] of Object.entries(tracking))
    await scene.create(configMap(manager, undefined, { labels: { ...labels, team: 'a' } }), manager);
  const file = fileWith(manifestOf(Object.keys(tracking).map((name) => configMap(name))));
  const { json } = await scene.runJson(['diff', '--manifests', file, '--live']);
  const paths = json.releases[0].objects.map(({ differences }) => differences.map(({ path }) => path));
  assert.deepEqual(paths, Array(3).fill(['metadata.labels.team']));
});

test('--live takes manifests and no release, and excuses an absent Job only if it completed', async () => {
  const scene = await newScene();
  const job = { apiVersion: 'batch/v1', kind: 'Job', metadata: { name: 'once' }, spec: { ttlSecondsAfterFinished: 1 } };
  const compare = () => scene.run(['diff', '--live', '--manifests', fileWith(manifestOf([job]))]);
  assert.match(await exitsWith(1, compare()), /Job\/once.*no event shows that it ran/s);
  const involvedObject = { kind: 'Job', name: 'once', namespace: scene.namespace, uid: 'a' };
  await scene.create({
    apiVersion: 'v1',
    kind: 'Event',
    metadata: { name: 'once' },
    involvedObject,
    reason: 'Completed',
  });
  await exitsWith(0, compare());
  assert.match(await exitsWith(2, scene.run(['diff', '--live'])), /--live needs --manifests/);
  assert.match(await exitsWith(2, scene.run(['diff', 'web', '--live', '--manifests', '.'])), /leave out "web"/);
});
