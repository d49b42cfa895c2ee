import { helmfile, ourPlugins, theirPlugins } from '../support/helm-diff.ts';
import { chartWith, newScene } from '../support/lab.ts';
import { configMap, deployment, secret, service } from '../support/objects.ts';
import { exitingWith, race } from './measure.ts';

const RELEASES = 20;

/** `helmfile diff` through each plugin, with none, a tenth and all of the releases changed. Gives rows of seconds. */
export async function raceHelmfile(plane, rounds) {
  const scene = await newScene({ plane, helm: 4 });
  const name = '{{ .Release.Name }}';
  const chart = chartWith([
    deployment({ name }),
    service(name),
    secret(name),
    configMap(name, { colour: '{{ .Values.colour }}' }),
  ]);
  const stateWith = (changed) => ({
    releases: Array.from({ length: RELEASES }, (_, index) => ({
      name: `web-${index}`,
      namespace: scene.namespace,
      chart,
      values: [{ colour: index < changed ? 'red' : 'blue' }],
    })),
  });
  await exitingWith([0], helmfile(scene, stateWith(0), ['sync', '--skip-deps']));
  const rows = [];
  for (const changed of [0, RELEASES / 10, RELEASES]) {
    const through = (plugins) => () =>
      exitingWith(
        [changed ? 2 : 0],
        helmfile(scene, stateWith(changed), ['diff', '--skip-deps', '--detailed-exitcode'], { plugins }),
      );
    const contenders = {
      ours: through(ourPlugins()),
      ...(process.env.HELM_DIFF && { helmDiff: through(theirPlugins()) }),
    };
    rows.push([`helmfile diff: ${RELEASES} releases, ${changed} changed`, await race(contenders, rounds)]);
  }
  return rows;
}
