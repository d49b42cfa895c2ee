import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { listen } from '../support/api-proxy.ts';

const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];

export async function secondsOf(run) {
  const started = performance.now();
  await run();
  return (performance.now() - started) / 1000;
}

/**
 * The median seconds of each contender, a function that runs a whole process. They take turns, so that a busy moment
 * hits all alike; the first round warms the peers' caches and does not count.
 */
export async function race(contenders, rounds) {
  const times = Object.fromEntries(Object.keys(contenders).map((name) => [name, []]));
  for (let round = 0; round <= rounds; round++) {
    for (const [name, run] of Object.entries(contenders)) {
      const seconds = await secondsOf(run);
      if (round > 0) times[name].push(seconds);
    }
  }
  return Object.fromEntries(Object.entries(times).map(([name, seconds]) => [name, median(seconds)]));
}

/** A run that failed early would look fast. */
export async function exitingWith(codes, running) {
  const { code, stdout, stderr } = await running;
  assert.ok(codes.includes(code), `exit ${code}: ${stderr}${stdout}`.slice(0, 2000));
}

/** The peak resident memory of a started process, in MB. Linux only. */
export async function peakMemory({ child, exited }) {
  let peak = 0;
  const timer = setInterval(() => {
    try {
      peak = Math.max(peak, Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))?.[1] ?? 0));
    } catch {}
  }, 5);
  assert.equal(await exited.finally(() => clearInterval(timer)), 0);
  return Math.round(peak / 1000);
}

/** A TCP relay on loopback that adds `roundTripMs` to every round trip. Gives its URL. */
export async function distantServer({ server }, roundTripMs) {
  const relay = (from, to) => {
    from.setNoDelay().on('error', () => to.destroy());
    from.on('data', (chunk) => setTimeout(() => to.write(chunk), roundTripMs / 2));
    from.on('end', () => setTimeout(() => to.end(), roundTripMs / 2));
  };
  const { port } = await listen(
    createServer((client) => {
      const upstream = connect(new URL(server).port, '127.0.0.1');
      relay(client, upstream);
      relay(upstream, client);
    }),
  );
  return `https://127.0.0.1:${port}`;
}
