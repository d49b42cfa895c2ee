import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { listen, startProxy } from '../support/api-proxy.ts';
import { assertInstalls, hookFor, install, statusesOf } from '../support/install.ts';
import {
  chartWith,
  eventually,
  executable,
  fileWith,
  folderWith,
  manifestOf,
  newScene,
  uniqueName,
} from '../support/lab.ts';
import { base64, configMap, customKind, deployment, job, secret, service } from '../support/objects.ts';

const coloured = configMap('settings', { colour: '{{ .Values.colour }}' });
const colourOf = async (scene) => (await scene.get(coloured)).data.colour;

for (const helm of [3, 4]) {
  describe(`install with Helm ${helm}`, { concurrency: 2 }, () => {
    test('makes the namespace and an ordinary release, which Helm lists, rolls back and uninstalls', async () => {
      const scene = await newScene({ helm, create: false });
      const chart = chartWith([coloured, service(), deployment({ spec: { replicas: 0 } })], {
        'templates/NOTES.txt': 'Visit {{ .Release.Name }}',
      });
      const first = await scene.run(['install', 'app', chart, '--set', 'colour=blue']);
      assert.equal(first.code, 0, first.output);
      assert.match(
        first.stdout,
        /Visit app\nInstalled app \(.*\): app-1\.0\.0, revision 1, ready\n.*\nNo drift in 3 objects/,
      );
      await assertInstalls(scene, { folder: chart }, ['--set', 'colour=red', '--install', '--create-namespace']);
      assert.deepEqual(
        JSON.parse(await scene.helm('list', '-o', 'json')).map(({ revision, status }) => [revision, status]),
        [['2', 'deployed']],
      );
      await scene.helm('rollback', 'app', '1');
      assert.equal(await colourOf(scene), 'blue');
      await scene.helm('uninstall', 'app');
      assert.deepEqual(
        [await statusesOf(scene), await scene.kubectl('get', 'leases,services', '-o', 'name')],
        [[], ''],
      );
    });

    test('--force replaces objects, under either name', async () => {
      const scene = await newScene({ helm });
      await scene.install(configMap());
      await scene.edit(configMap(), ({ data }) => Object.assign(data, { added: 'by hand' }));
      await assertInstalls(scene, configMap(), [helm === 3 ? '--force-replace' : '--force']);
      assert.deepEqual((await scene.get(configMap())).data, { colour: 'blue' });
    });

    test('a namespace or CRD that the release brings is no failure, wherever the chart keeps it', async () => {
      const scene = await newScene({ helm, create: false });
      const [shipped, templated, later] = [
        customKind(),
        customKind(undefined, 'Gadget'),
        customKind(undefined, 'Gizmo'),
      ];
      const other = uniqueName('t');
      const namespaces = [scene.namespace, other].map((name) => ({
        apiVersion: 'v1',
        kind: 'Namespace',
        metadata: { name },
      }));
      const objects = [
        ...namespaces,
        configMap('far', {}, { namespace: other }),
        shipped.make(),
        templated.crd,
        templated.make(),
      ];
      await assertInstalls(scene, objects, [], { files: { 'crds/a.yaml': manifestOf(shipped.crd) } });
      await assertInstalls(scene, [...objects, later.make()], [], {
        files: { 'crds/a.yaml': manifestOf([shipped.crd, later.crd]) },
      });
      assert.ok(await scene.get(later.make()));
    });

    test('--atomic rolls back an upgrade that is not ready in time, and uninstalls a first install', async () => {
      const scene = await newScene({ helm });
      const login = secret('login', { password: 'first-password' });
      const stuck = [coloured, login, deployment()];
      const first = await install(scene, stuck, ['--atomic', '--timeout', '2s']);
      assert.deepEqual([first.code, first.json.undo.done, await statusesOf(scene)], [1, true, []], first.output);
      await assertInstalls(scene, [coloured, login], ['--set', 'colour=blue']);
      const rotated = { password: base64('rotated-password') };
      await scene.edit(login, (live) => Object.assign(live, { data: rotated }));
      await scene.edit(coloured, ({ data }) => Object.assign(data, { colour: 'hotfix' }));
      const flags = ['--set', 'colour=red', '--rollback-on-failure', '--timeout', '3s', '--force-conflicts'];
      const second = await install(scene, stuck, flags);
      assert.equal(second.code, 1, second.output);
      assert.deepEqual((await scene.get(login)).data, rotated);
      assert.deepEqual([await colourOf(scene), await scene.get(deployment())], ['hotfix', undefined]);
      assert.deepEqual(
        [second.json.warnings.filter((warning) => /of --atomic would overwrite/.test(warning)).length],
        [2],
      );
      assert.deepEqual(await statusesOf(scene), ['superseded', 'failed', 'deployed']);
    });
  });
}

describe('install', { concurrency: 2 }, () => {
  test('waits for the first answer of the operator of a new resource', async () => {
    const scene = await newScene();
    const { crd, make } = customKind();
    const conditions = { type: 'array', items: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
    crd.spec.versions[0].schema.openAPIV3Schema.properties.status = { type: 'object', properties: { conditions } };
    await scene.create(crd);
    const installing = install(scene, make(), ['--timeout', '90s']);
    await eventually(async () => String(await statusesOf(scene)) === 'deployed', 'the install');
    await sleep(1500);
    const status = { conditions: [{ type: 'Stalled', status: 'True', message: 'no such issuer' }] };
    await scene.kubectl('patch', `${crd.metadata.name}/one`, '--type=merge', '-p', JSON.stringify({ status }));
    const { code, output } = await installing;
    assert.equal(code, 1, output);
    assert.match(output, /no such issuer/);
  });

  test('is not ready if what became ready is a rollback that someone made meanwhile', async () => {
    const scene = await newScene();
    await scene.install(deployment({ spec: { replicas: 0 } }));
    const installing = install(scene, deployment(), ['--timeout', '90s']);
    await eventually(async () => String(await statusesOf(scene)) === 'superseded,deployed', 'the upgrade');
    await scene.helm('rollback', 'app', '1');
    const { code, json, output } = await installing;
    assert.deepEqual([code, json.result], [1, 'not-ready'], output);
  });

  test('takes every kind of value, also from standard input and a pipe', async () => {
    const scene = await newScene();
    const chart = chartWith(
      'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {colour: {{ toJson .Values | quote }} }',
    );
    const flags = [
      '-f',
      '-',
      '--set',
      'c=3',
      '--set-string',
      'd=4',
      '--set-json',
      'e=[5]',
      '--set-literal',
      'f=6,7',
      '--set-file',
      `g=${fileWith('8')}`,
    ];
    const { code, stderr } = await scene.exec(
      'bash',
      ['-c', '"$@" -f <(echo b: 2) --set-file h=<(printf 9)', 'bash', executable, 'install', 'app', chart, ...flags],
      { input: 'a: 1' },
    );
    assert.equal(code, 0, stderr);
    assert.deepEqual(JSON.parse(await colourOf(scene)), { a: 1, b: 2, c: 3, d: '4', e: [5], f: '6,7', g: '8', h: '9' });
  });

  test('takes an archive, and a version from a repository', async () => {
    const scene = await newScene();
    const folder = folderWith();
    const chart = chartWith(configMap('settings', { colour: '{{ .Chart.Version }}' }));
    for (const version of ['1.0.0', '1.1.0', '2.0.0'])
      await scene.helm('package', chart, '--version', version, '-d', folder);
    await scene.helm('repo', 'index', folder);
    const { port } = await listen(
      createServer((request, response) => response.end(readFileSync(join(folder, request.url)))),
    );
    await assertInstalls(scene, { folder: join(folder, 'app-1.0.0.tgz') });
    await assertInstalls(scene, { folder: 'app' }, ['--repo', `http://127.0.0.1:${port}`, '--version', '^1']);
    assert.equal(await colourOf(scene), '1.1.0');
  });

  test('takes an OCI reference', async () => {
    const scene = await newScene({ helm: 4 });
    const registry = await startRegistry();
    const folder = folderWith();
    await scene.helm('package', chartWith(configMap()), '-d', folder);
    await scene.helm('push', join(folder, 'app-1.0.0.tgz'), registry, '--plain-http');
    await assertInstalls(scene, { folder: `${registry}/app` }, ['--plain-http']);
    assert.equal(await colourOf(scene), 'blue');
  });

  test('--dry-run shows the preview and the plan, and writes nothing', async () => {
    const scene = await newScene({ create: false });
    const proxy = await startProxy(scene);
    const { code, stdout } = await scene.run(['install', 'app', chartWith(configMap()), '--dry-run=server'], {
      env: proxy.env,
    });
    assert.match(
      stdout,
      /ConfigMap\/settings {2}new.*A real run would:\n {2}create the namespace .*\n {2}install app .*revision 1/s,
    );
    assert.deepEqual([code, proxy.calls.filter(({ isWrite }) => isWrite)], [0, []]);
  });

  test('Helm gets our cluster and identity, whatever it would have inherited', async () => {
    const scene = await newScene();
    const user = await scene.userWith([
      { apiGroups: ['', 'coordination.k8s.io'], resources: ['secrets', 'configmaps', 'leases'], verbs: ['*'] },
    ]);
    const proxy = await startProxy(scene);
    const env = {
      HELM_NAMESPACE: 'default',
      HELM_KUBECONTEXT: 'other',
      HELM_KUBETOKEN: 'wrong',
      HELM_KUBEAPISERVER: scene.plane.server,
    };
    await assertInstalls(scene, configMap(), [...user, '--server', proxy.url], { env });
    assert.ok(proxy.calls.some(({ method, url }) => method === 'POST' && url.includes(`${scene.namespace}/secrets`)));
    assert.deepEqual([...new Set(proxy.calls.map(({ headers }) => headers['impersonate-user']))], [user[1]]);
  });

  test('ends with the drift check: an edit that the upgrade keeps is exit 1', async () => {
    const scene = await newScene();
    await scene.install(configMap());
    await scene.edit(configMap(), ({ data }) => Object.assign(data, { colour: 'red', debug: 'on' }));
    const { code, json, stderr } = await install(scene, configMap());
    assert.match(stderr, /warning: ConfigMap\/settings: reverts changes made by hand: data\.colour/);
    assert.deepEqual(
      [code, json.result, json.drift.objects[0].differences.map(({ path }) => path)],
      [1, 'deployed', ['data.debug']],
    );
    const allowing = await install(scene, configMap(), ['--allow-drift']);
    assert.deepEqual([allowing.code, allowing.json.drift.result], [0, 'different']);
  });

  test('a workload or hook that is not ready in time is exit 1, and is named', async () => {
    const scene = await newScene();
    const workload = await scene.run(['install', 'app', chartWith(deployment()), '--timeout', '2s']);
    assert.match(workload.stdout, /^Deployment\/web: .*revision 1 is not ready: timed out after 2 s/s);
    const hook = await scene.run([
      'install',
      'app',
      chartWith(job({ metadata: hookFor('pre-upgrade') })),
      '--timeout',
      '2s',
    ]);
    assert.match(hook.stdout, /^hook Job\/task: not completed/);
    assert.deepEqual([workload.code, hook.code, await statusesOf(scene)], [1, 1, ['deployed', 'failed']]);
  });
});

/** The least of an OCI registry that Helm can push to and pull from. */
async function startRegistry() {
  const stored = new Map();
  const server = createServer(async (request, response) => {
    const body = await buffer(request);
    const { pathname, searchParams } = new URL(request.url, 'http://127.0.0.1');
    const digestOf = (content) => `sha256:${createHash('sha256').update(content).digest('hex')}`;
    const reference = searchParams.get('digest') ?? pathname.split('/').at(-1);
    if (pathname.endsWith('/tags/list')) return response.end('{"tags":["1.0.0"]}');
    if (request.method === 'POST') return response.writeHead(202, { location: '/upload' }).end();
    if (request.method === 'PUT') stored.set(reference, body).set(digestOf(body), body);
    const content = stored.get(reference);
    if (!content) return response.writeHead(404).end();
    const headers = {
      'docker-content-digest': digestOf(content),
      'content-type': 'application/vnd.oci.image.manifest.v1+json',
    };
    if (request.method === 'PUT') return response.writeHead(201, headers).end();
    response.writeHead(200, { ...headers, 'content-length': content.length }).end(content);
  });
  return `oci://127.0.0.1:${(await listen(server)).port}/charts`;
}
