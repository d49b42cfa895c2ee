// `accept --into-values` after `kubectl set image`, on the chart in HOTFIX_CHART.
import { join, resolve } from 'node:path';
import { fileWith, newScene } from '../support/lab.ts';
import { exitingWith, race } from './measure.ts';

/** The name of a row, and its times. */
export async function raceHotfix(plane, rounds) {
  const chart = resolve(process.env.HOTFIX_CHART ?? join(import.meta.dirname, '../fixtures/charts/shop'));
  const scene = await newScene({ plane, helm: 4 });
  await scene.helm('install', 'app', chart, '--no-hooks');
  const { metadata, spec } = JSON.parse(await scene.kubectl('get', 'deployments', '-o', 'json')).items.at(-1);
  const [{ name, image }] = spec.template.spec.containers;
  await scene.kubectl('set', 'image', `deployment/${metadata.name}`, `${name}=${image.replace(/[^:]*$/, 'hotfix')}`);
  const ours = () => exitingWith([0], scene.run(['accept', 'app', '--into-values', fileWith('')]));
  return [`accept --into-values: ${metadata.name}`, await race({ ours }, rounds)];
}
