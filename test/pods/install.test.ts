import assert from 'node:assert/strict';
import { createServer } from 'node:http';
import { describe, test } from 'node:test';
import { listen } from '../support/api-proxy.ts';
import { assertInstalls, hookFor, install, statusesOf } from '../support/install.ts';
import { chartWith, newScene, POD_IMAGE } from '../support/lab.ts';
import { configMap, deployment, job, secret } from '../support/objects.ts';

const LONG = ['--timeout', '5m'];
const running = (script, more = {}) => ({ image: POD_IMAGE, command: ['sh', '-c', script], ...more });
const workload = (container, { pod, ...parts } = {}) =>
  deployment({ container, pod: { terminationGracePeriodSeconds: 0, ...pod }, ...parts });
const healthy = (parts) => workload({ image: POD_IMAGE }, parts);

async function diagnosisOf(objects, args = []) {
  const { code, json, output } = await install(await newScene(), objects, [...LONG, ...args]);
  assert.deepEqual([code, json.error], [1, 'stopped early, since waiting longer would not help'], output);
  return json.readiness.find(({ state }) => state === 'failed').diagnosis;
}

describe('install with real pods', { concurrency: true }, () => {
  test('waits for workloads of every kind, after a Job hook has run', async () => {
    const scene = await newScene({ helm: 4 });
    const slow = running('sleep 2; touch /tmp/up; sleep 9999', {
      readinessProbe: { exec: { command: ['ls', '/tmp/up'] }, periodSeconds: 1 },
    });
    const objects = [
      workload(slow),
      healthy({ name: 'db', kind: 'StatefulSet' }),
      healthy({ name: 'agent', kind: 'DaemonSet' }),
      job({ container: running('true') }),
      job({ name: 'setup', container: running('true'), metadata: hookFor('pre-install') }),
    ];
    const { json, stderr } = await assertInstalls(scene, objects, [...LONG, '--stable-for', '2s']);
    assert.deepEqual(
      json.readiness.map(({ state }) => state),
      ['ready', 'ready', 'ready', 'ready'],
    );
    assert.match(stderr, /waiting for Deployment\/web: 0 of 1 pods ready/);
    assert.equal((await scene.get(deployment())).status.readyReplicas, 1);
  });

  test('a crash loop is told with its events and clean, masked logs; the upgrade that mends it passes', async () => {
    const scene = await newScene();
    await scene.create(secret('outside', { KEY: 'not-the-releases-7' }));
    const script = 'printf "\\033[31mcannot log in with %s\\033[0m\\n" "$KEY"; exit 3';
    const crashing = workload(running(script, { envFrom: [{ secretRef: { name: 'outside' } }] }));
    const { code, stdout } = await scene.run(['install', 'app', chartWith(crashing), ...LONG]);
    assert.equal(code, 1);
    assert.match(
      stdout,
      /^Deployment\/web: crash loop: container app exited with code 3 \(\d restarts\)\n {2}Events of Pod\/web-/,
    );
    assert.match(stdout, /Log of (the previous )?container app:\n {4}cannot log in with \(masked\)\n/);
    await assertInstalls(scene, healthy(), [...LONG, '--wait']);
  });

  test("--stable-for catches a restart after readiness, and shows the previous container's log", async () => {
    const script = 'test -e /state/ran && exec sleep 9999; touch /state/ran; sleep 20; echo giving up; exit 1';
    const container = running(script, { volumeMounts: [{ name: 'state', mountPath: '/state' }] });
    const chart = workload(container, { pod: { volumes: [{ name: 'state', emptyDir: {} }] } });
    const { code, json, output } = await install(await newScene(), chart, [...LONG, '--stable-for', '2m']);
    assert.deepEqual([code, json.result], [1, 'not-ready'], output);
    assert.match(json.error, /did not stay ready/);
    assert.deepEqual(json.readiness[0].diagnosis.logs[0].lines, ['giving up']);
  });

  test('an image that cannot be pulled', async () => {
    const { port } = await listen(createServer((_, response) => response.writeHead(404).end()));
    const { kind, cause } = await diagnosisOf(workload({ image: `127.0.0.1:${port}/absent:1` }));
    assert.equal(kind, 'image-pull');
    assert.match(cause, /cannot pull the image 127\.0\.0\.1:\d+\/absent:1/);
  });

  test('a missing Secret, in the environment or as a volume', async () => {
    const found = await Promise.all([
      diagnosisOf(workload({ image: POD_IMAGE, envFrom: [{ secretRef: { name: 'absent' } }] })),
      diagnosisOf(
        workload(
          { image: POD_IMAGE, volumeMounts: [{ name: 'v', mountPath: '/v' }] },
          { pod: { volumes: [{ name: 'v', secret: { secretName: 'absent' } }] } },
        ),
      ),
    ]);
    for (const { cause } of found) assert.match(cause, /^missing Secret \(.*"absent" not found/);
  });

  test('a pod that fits no node, and one that cannot be created', async () => {
    const [large, orphan] = await Promise.all([
      diagnosisOf(workload({ image: POD_IMAGE, resources: { requests: { cpu: '900' } } })),
      diagnosisOf(healthy({ pod: { serviceAccountName: 'nobody' } })),
    ]);
    assert.match(large.cause, /^unschedulable: .*Insufficient cpu/);
    assert.match(orphan.cause, /^its pods cannot be created: .*"nobody" not found/);
  });

  test('out of memory', async () => {
    const { cause } = await diagnosisOf(
      workload(
        running('sleep 1; exec dd if=/dev/zero of=/dev/null bs=100M count=1', {
          resources: { limits: { memory: '24Mi' } },
          // A busy machine can be slow to kill it, and it must not count as ready meanwhile.
          readinessProbe: { tcpSocket: { port: 1 }, initialDelaySeconds: 600 },
        }),
      ),
    );
    assert.equal(cause, 'out of memory: container app was OOMKilled at its limit of 24Mi');
  });

  for (const helm of [3, 4]) {
    test(`a failed hook is told with its log, though Helm ${helm} deletes it`, async () => {
      const hook = job({
        container: running('echo no such table; exit 7'),
        spec: { backoffLimit: 0 },
        metadata: hookFor('pre-install', 'hook-failed'),
      });
      const { code, stdout } = await (await newScene({ helm })).run([
        'install',
        'app',
        chartWith([configMap(), hook]),
        ...LONG,
      ]);
      assert.match(stdout, /^failed hook Job\/task: container app exited with code 7\n.*no such table/s);
      assert.equal(code, 1);
    });

    test(`--atomic stops Helm ${helm} early, diagnoses, and rolls back`, async () => {
      const scene = await newScene({ helm });
      await assertInstalls(scene, healthy(), LONG);
      const probe = { readinessProbe: { exec: { command: ['false'] } } };
      const { code, json, output } = await install(scene, workload(running('echo bad build; exit 1', probe)), [
        ...LONG,
        '--atomic',
      ]);
      assert.deepEqual(
        [code, json.readiness[0].diagnosis.logs[0].lines, json.undo.done],
        [1, ['bad build'], true],
        output,
      );
      assert.deepEqual(await statusesOf(scene), ['superseded', 'failed', 'deployed']);
    });
  }

  test('a hook that can never start ends the wait for it', async () => {
    const hook = job({
      container: { image: 'lab.test/absent:1', imagePullPolicy: 'Never' },
      metadata: hookFor('pre-install'),
    });
    assert.equal((await diagnosisOf(hook)).kind, 'image-pull');
  });
});
