// `accept --into-values` after `kubectl set image`, on the chart in HOTFIX_CHART, and what values cost its preview.
import { join, resolve } from 'node:path';
import { fileWith, newScene } from '../support/lab.ts';
import { exitingWith, race } from './measure.ts';

/** Each row's name, and its times. */
export async function raceHotfix(plane, rounds) {
  const chart = resolve(process.env.HOTFIX_CHART ?? join(import.meta.dirname, '../fixtures/charts/shop'));
  const scene = await newScene({ plane, helm: 4 });
  await scene.helm('install', 'app', chart, '--no-hooks');
  const preview = (...args) =>
    race({ ours: () => exitingWith([0], scene.run(['diff', 'app', chart, '--no-hooks', ...args])) }, rounds);
  const withoutValues = await preview();
  const { metadata, spec } = JSON.parse(await scene.kubectl('get', 'deployments', '-o', 'json')).items.at(-1);
  const [{ name, image }] = spec.template.spec.containers;
  await scene.kubectl('set', 'image', `deployment/${metadata.name}`, `${name}=${image.replace(/[^:]*$/, 'hotfix')}`);
  let file;
  function ours() {
    file = fileWith('');
    return exitingWith([0], scene.run(['accept', 'app', '--into-values', file]));
  }
  const accepting = await race({ ours }, rounds);
  await scene.helm('upgrade', 'app', chart, '--no-hooks', '-f', file);
  return [
    [`accept --into-values: ${metadata.name}`, accepting],
    ['its preview with no values', withoutValues],
    ['its preview with those values', await preview('-f', file)],
  ];
}
