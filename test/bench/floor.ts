import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { startProxy } from '../support/api-proxy.ts';
import { fileWith } from '../support/lab.ts';
import { exitingWith } from './measure.ts';

/** A contender that makes the requests which the executable makes for `args`, and does nothing else. */
export async function floorOf(scene, args, server = scene.plane.server) {
  const proxy = await startProxy(scene);
  await exitingWith([0], scene.run(args, { env: proxy.env }));
  await proxy.stop();
  const requests = proxy.calls.map(({ url, headers }) => ({ ...headers, ':path': url }));
  const recording = fileWith(JSON.stringify({ server, ca: readFileSync(scene.plane.caFile, 'utf8'), requests }));
  return () => exitingWith([0], scene.exec(process.execPath, [join(import.meta.dirname, 'floor.cjs'), recording]));
}
