// What client-go puts up with under its defaults. These wait side by side.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { kubeStatus, startProxy } from '../support/api-proxy.ts';
import { assertNoDrift } from '../support/drift.ts';
import { chartWith, newScene } from '../support/lab.ts';
import { configMap } from '../support/objects.ts';
import { startWebhook } from '../support/webhook.ts';

describe('under the default timeout', { concurrency: true }, () => {
  test('a webhook that takes 21 s passes', async () => {
    const scene = await newScene();
    await startWebhook(
      scene,
      async ({ metadata }, { dryRun }) => void (dryRun && metadata.name === 'settings' && (await sleep(21_000))),
    );
    const { code, output } = await scene.run(['install', 'app', chartWith(configMap())]);
    assert.equal(code, 0, output);
  });

  const SLOW = {
    'a read that takes 21 s passes': async (call) => sleep(21_000).then(call.forward),
    'Retry-After: 32 is waited for': (call, isFirst) =>
      isFirst ? kubeStatus(429, 'TooManyRequests', { 'retry-after': '32' }) : call.forward(),
  };
  for (const [title, answer] of Object.entries(SLOW)) {
    test(title, async () => {
      const scene = await newScene();
      await scene.install(configMap());
      let count = 0;
      const { env } = await startProxy(scene, (call) =>
        call.url.endsWith('/configmaps/settings') ? answer(call, count++ === 0) : call.forward(),
      );
      await assertNoDrift(scene, [], [], { env });
    });
  }
});

describe('redirects', { concurrency: true }, () => {
  const redirect = (location, status = 307) => ({ status, headers: { location }, body: '' });

  test('are followed on the same server, by reads and writes', async () => {
    const scene = await newScene();
    await scene.install(configMap());
    const { env } = await startProxy(scene, (call) => {
      if (!call.url.startsWith('/moved/')) return redirect(`/moved${call.url}`);
      call.url = call.url.slice('/moved'.length);
      return call.forward();
    });
    await assertNoDrift(scene, [], [], { env });
    assert.equal((await scene.run(['delete', 'app'], { env })).code, 0);
    assert.equal(await scene.get(configMap()), undefined);
  });

  test('take no credential to another server, and end where they go in a circle', async () => {
    const scene = await newScene();
    const other = await startProxy(scene);
    const gateway = await startProxy(scene, ({ url }) => redirect(other.url + url, 302));
    const { code, stderr } = await scene.run(['list', '--as', 'someone'], { env: gateway.env });
    assert.deepEqual([code, other.calls.length > 0], [2, true]);
    assert.match(stderr, /redirects GET .* which gets no credentials/);
    assert.doesNotMatch(JSON.stringify(other.calls.map(({ headers }) => headers)), /authorization|impersonate/);
    const circle = await startProxy(scene, ({ url }) => redirect(url));
    assert.match((await scene.run(['list'], { env: circle.env })).stderr, /again and again/);
  });
});
