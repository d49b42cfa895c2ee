// A watch must hold no more after thousands of rounds than after a few.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { startProxy } from '../support/api-proxy.ts';
import { newScene, ownControlPlane } from '../support/lab.ts';
import { configMap, deployment, secret, service } from '../support/objects.ts';
import { startWatch } from '../support/watch.ts';

const ROUNDS = [200, 1000, 1500, 2000];

/** Prints the watch's open files and memory at each of `ROUNDS`, and holds the last against the earlier ones. */
async function watchThroughGateway(plane, http2) {
  const scene = await newScene({ plane });
  await scene.install([configMap(), secret(), service(), deployment()]);
  await scene.edit(configMap(), (live) => Object.assign(live.data, { colour: 'red' }));
  let rounds = 0;
  const counting = (call) => {
    if (call.url.endsWith('/deployments/web')) rounds++;
    return call.forward();
  };
  const watch = await startWatch(scene, ['--every', '1ms'], {
    env: (await startProxy(scene, counting, { http2 })).env,
  });
  const [files, memory] = [[], []];
  for (const wanted of ROUNDS) {
    while (rounds < wanted) await sleep(100);
    memory.push(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${watch.child.pid}/status`, 'utf8'))[1] / 1000);
    files.push(readdirSync(`/proc/${watch.child.pid}/fd`).length);
    console.log(
      `HTTP/${http2 ? 2 : 1.1}, ${wanted} rounds: ${files.at(-1)} open files, ${Math.round(memory.at(-1))} MB`,
    );
  }
  await watch.stop();
  // Over HTTP/1.1 a count may fall between two bursts of requests, so the first one alone is no measure.
  assert.ok(files.at(-1) < Math.max(files[0], files[1]) + 10);
  // The heap takes some hundred rounds to reach its working size.
  assert.ok(memory.at(-1) < memory[1] * 1.15);
}

test('2,000 rounds of a watch, over HTTP/2 and over HTTP/1.1', async () => {
  const plane = await ownControlPlane({ controllerManager: undefined });
  await Promise.all([true, false].map((http2) => watchThroughGateway(plane, http2)));
  await plane.stop();
});
