// The drift check behind a proxy that misbehaves.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync } from 'node:fs';
import { constants } from 'node:http2';
import { join } from 'node:path';
import { before, describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { kubeStatus, startProxy } from '../support/api-proxy.ts';
import { assertDrift } from '../support/drift.ts';
import { chartWith, eventually, executable, fileWith, folderWith, manifestOf, newScene } from '../support/lab.ts';
import { configMap, deployment, service } from '../support/objects.ts';
import { seededRandom } from '../support/random.ts';

const DRIFT = ['Deployment/web spec.template.spec.containers[name=app].image'];
const maps = Array.from({ length: 5 }, (_, index) => configMap(`map-${index}`));
let scene;

async function halfOf(call) {
  const answer = await call.forward();
  return { ...answer, body: answer.body.subarray(0, answer.body.length / 2) };
}

const FAULTS = {
  '429 with Retry-After': () => kubeStatus(429, 'TooManyRequests', { 'retry-after': '1' }),
  500: () => kubeStatus(500, 'InternalError'),
  503: () => ({ status: 503, headers: {}, body: 'upstream unavailable' }),
  'a reset connection': ({ request }) => void (request.stream?.session ?? request.socket).destroy(),
  'HTTP/2 GOAWAY'({ request }) {
    request.stream?.session.goaway(constants.NGHTTP2_NO_ERROR, 1);
    request.stream?.close(constants.NGHTTP2_REFUSED_STREAM);
    if (!request.stream) request.socket.end();
  },
  'a stall': () => undefined,
  'a stall in mid-body': async (call) => void call.response.write((await halfOf(call)).body),
  'a body that ends early': halfOf,
  'a body cut by a reset': async (call) =>
    void call.response.write((await halfOf(call)).body, () => call.response.destroy()),
};
const LIES = {
  "a gateway's 404 page": () => ({ status: 404, headers: {}, body: '<h1>Not Found</h1>' }),
  'an empty object': () => ({ status: 200, headers: {}, body: '{}' }),
  'a login page': () => ({ status: 200, headers: {}, body: '<form>' }),
  401: () => kubeStatus(401, 'Unauthorized'),
};

/** Whatever happens, a drifted release never passes, nothing is falsely missing, and the run ends. */
async function assertHonest(env) {
  const { code, stdout, output } = await scene.run(['app', '-o', 'json', '--request-timeout', '2s'], {
    env,
    timeout: 60_000,
  });
  assert.ok(code === 1 || code === 2, `exit ${code}: ${output}`);
  assert.doesNotMatch(output, /"missing"|This is a bug/);
  if (code === 1) assert.match(stdout, /shop\/web:hotfix/);
  return code;
}

describe('faults', { concurrency: 8 }, () => {
  before(async () => {
    scene = await newScene();
    await scene.install([deployment(), service(), ...maps]);
    await scene.kubectl('set', 'image', 'deployment/web', 'app=shop/web:hotfix');
  });

  for (const [name, fault] of Object.entries(FAULTS)) {
    for (const http2 of [true, false]) {
      test(`after ${name}, a read is repeated (HTTP/${http2 ? 2 : 1})`, async () => {
        const struck = new Set();
        const strikeOnce = (call) => {
          const target = /owner%3Dhelm|deployments/.exec(call.url)?.[0];
          return target && !struck.has(target) && struck.add(target) ? fault(call) : call.forward();
        };
        await assertDrift(scene, DRIFT, ['--request-timeout', '12s'], await startProxy(scene, strikeOnce, { http2 }));
        assert.equal(struck.size, 2);
      });
    }
  }

  for (const [name, fault] of Object.entries({ ...FAULTS, ...LIES })) {
    test(`when every read of the drifted object, or of discovery, meets ${name}, the answer is exit 2`, async () => {
      for (const target of [/deployments/, /^\/apis$/]) {
        const { env, calls } = await startProxy(scene, (call) =>
          target.test(call.url) ? fault(call) : call.forward(),
        );
        assert.equal(await assertHonest(env), 2);
        const tries = Map.groupBy(
          calls.filter(({ url }) => target.test(url)),
          ({ url }) => url,
        );
        assert.ok(tries.size <= 2 && [...tries.values()].every(({ length }) => length <= 8), 'retries are bounded');
      }
    });
  }

  test('without aggregated discovery, a false answer about one group neither makes it missing nor lets a delete end', async () => {
    for (const lie of Object.values(LIES)) {
      const { env, calls } = await startProxy(scene, (call) => {
        if (/^\/apis?$/.test(call.url)) call.headers.accept = 'application/json';
        return call.url === '/apis/apps/v1' ? lie(call) : call.forward();
      });
      assert.equal(await assertHonest(env), 2);
      assert.equal((await scene.run(['delete', 'app', '--dry-run'], { env })).code, 2);
      assert.ok(calls.some(({ url }) => url === '/apis/apps/v1'));
    }
  });

  test('a seeded mix of faults never gives a wrong answer', async () => {
    const random = seededRandom();
    const faults = Object.values({ ...FAULTS, ...LIES });
    const { env } = await startProxy(scene, (call) =>
      random.below(6) === 0 ? random.pick(faults)(call) : call.forward(),
    );
    for (let run = 0; run < 10; run++) await assertHonest(env);
  });

  test('Retry-After is waited out', async () => {
    const times = [];
    const { env } = await startProxy(scene, (call) =>
      call.url.includes('deployments/') && times.push(Date.now()) === 1
        ? kubeStatus(429, 'TooManyRequests', { 'retry-after': '2' })
        : call.forward(),
    );
    await assertDrift(scene, DRIFT, [], { env });
    assert.ok(times[1] - times[0] >= 1990);
  });

  test('the requests in flight are bounded', async () => {
    const wide = await newScene();
    await wide.install(Array.from({ length: 120 }, (_, index) => configMap(`map-${index}`)));
    let [open, most] = [0, 0];
    const { env } = await startProxy(wide, async (call) => {
      if (call.url.includes('managed-by')) return kubeStatus(403, 'Forbidden');
      most = Math.max(most, ++open);
      await sleep(200);
      return call.forward().finally(() => open--);
    });
    assert.equal((await wide.run(['app'], { env })).code, 0);
    assert.ok(most > 8 && most <= 48, `${most} at once`);
  });

  test('an upgrade that runs during the check is reported as such, not as drift', async () => {
    const moving = await newScene();
    await moving.install(configMap());
    const { env } = await startProxy(moving, async (call) => {
      if (call.url.endsWith('/settings')) await moving.install(configMap('settings', { colour: 'red' }));
      return call.forward();
    });
    const { code, json } = await moving.runJson(['app'], { env });
    assert.deepEqual([code, json.releases[0].objects], [2, []]);
    assert.match(json.releases[0].error, /upgraded.* during the check/);
  });

  test('Ctrl-C ends the check at once, quietly, and leaves no file', async () => {
    const { env, calls } = await startProxy(scene, () => undefined);
    const TMPDIR = folderWith();
    const { child, exited } = await scene.start(['app'], { env: { ...env, TMPDIR } });
    const output = Promise.all([child.stdout.toArray(), child.stderr.toArray()]);
    await eventually(() => calls.length > 0);
    child.kill('SIGINT');
    assert.deepEqual([await exited, (await output).flat(), readdirSync(TMPDIR)], [130, [], []]);
  });

  test('Ctrl-C ends a command that waits for its input, or computes', async () => {
    const many = Array.from({ length: 20_000 }, (_, index) => deployment({ name: `w${index}` }));
    const large = fileWith(manifestOf(many));
    for (const args of [
      ['compare', '-', large],
      ['diff', 'app', chartWith(configMap()), '-f', '-'],
      ['compare', large, large],
    ]) {
      const child = spawn(executable, args, { env: scene.env });
      // More than a pipe holds, so the write ends only once the command is reading.
      if (args.includes('-')) await new Promise((resolve) => child.stdin.write('#'.repeat(1_000_000), resolve));
      else await sleep(700);
      child.kill('SIGINT');
      const [code, signal] = await once(child, 'exit', { signal: AbortSignal.timeout(3000) }).finally(() =>
        child.kill('SIGKILL'),
      );
      assert.ok(code === 130 || signal === 'SIGINT', `${args}: ${code}`);
    }
  });

  test('with a closed pipe the exit code still tells the result', async () => {
    const { child, exited } = await scene.start(['app', '-o', 'json']);
    await once(child.stdout.destroy(), 'close');
    const stderr = child.stderr.toArray();
    assert.deepEqual([await exited, await stderr], [1, []]);
  });
});

test('SIGTERM ends a command that only reads, also while it computes or its program will not stop', async () => {
  const scene = await newScene();
  const started = join(folderWith(), 'started');
  const stubborn = fileWith(`#!/bin/sh\ntrap '' TERM\n: >"$STARTED"\nexec sleep 60\n`, 'helm');
  const long = (word) =>
    fileWith(manifestOf(Array.from({ length: 30_000 }, (_, index) => configMap(`c${index}`, { word }))));
  const runs = [
    [['diff', 'app', chartWith(configMap())], () => eventually(() => existsSync(started), 'helm')],
    [['compare', long('old'), long('new'), '-o', 'yaml'], () => sleep(700)],
  ];
  for (const [args, busy] of runs) {
    const { child } = await scene.start(args, { env: { HELM_BIN: stubborn, STARTED: started }, stdio: 'ignore' });
    await busy();
    const sentAt = Date.now();
    child.kill('SIGTERM');
    const [code, signal] = await once(child, 'exit');
    assert.ok(code === 143 || signal === 'SIGTERM', `${args[0]}: ${code}`);
    // It takes well under a second on an idle machine; the rest is room for a busy one.
    assert.ok(Date.now() - sentAt < 3000, args[0]);
  }
});
