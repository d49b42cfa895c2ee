import { createInterface } from 'node:readline';
import { eventually } from './lab.ts';
import { assertFits } from './schemas.ts';

/** Starts `diff --watch`, and collects what it says. */
export async function startWatch(scene, args, options) {
  const started = await scene.start(['diff', '--watch', '--listen', '0', '-o', 'json', ...args], options);
  const [events, notices] = [[], []];
  createInterface(started.child.stdout).on('line', (line) => events.push(assertFits('diff-watch', JSON.parse(line))));
  createInterface(started.child.stderr).on('line', (line) => notices.push(line));
  const [url] = await eventually(() => notices.join('\n').match(/http:\S+(?=\/metrics)/), 'the address');
  // A connection that is kept could be reused just as the server closes it.
  const metrics = async () => (await fetch(`${url}/metrics`, { headers: { connection: 'close' } })).text();
  const metric = async (name) => {
    const [value] = (await metrics()).match(new RegExp(`(?<=^tillerless_${name}{.*} ).*`, 'm')) ?? [];
    return value && Number(value);
  };
  /** Waits until a check that began after now has ended. */
  async function nextCheck() {
    for (let seen = 0; seen < 2; seen++) {
      const last = await metric('last_check_timestamp_seconds');
      await eventually(async () => (await metric('last_check_timestamp_seconds')) !== last, 'the next check');
    }
  }
  return { ...started, url, events, notices, metrics, metric, nextCheck };
}
