// `plan` on a Flux checkout with one Kustomization for each release, beside the tools that compare two renders.
import assert from 'node:assert/strict';
import { cpSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { test } from 'node:test';
import { textTable } from '../../src/report/table.ts';
import { fluxLab, withKustomize } from '../support/flux/lab.ts';
import { chartFiles, fluxObject, helmRelease, kustomization } from '../support/flux/objects.ts';
import { playFlux } from '../support/flux/played.ts';
import { folderWith, manifestOf, newScene } from '../support/lab.ts';
import { configMap, deployment, secret, service } from '../support/objects.ts';
import { race } from './measure.ts';

const { FLUX_LOCAL, FLATE } = process.env;
const ROUNDS = Math.min(Number(process.env.BENCH_ROUNDS ?? 3), 3);
const NAME = '{{ .Release.Name }}';

const chartOf = (version) => {
  const metadata = { labels: { 'helm.sh/chart': 'app-{{ .Chart.Version }}', 'app.kubernetes.io/instance': NAME } };
  const objects = [
    deployment({ name: NAME, metadata, container: { image: 'shop/web:{{ .Values.colour }}' } }),
    service(NAME),
    secret(NAME, undefined, metadata),
    configMap(NAME, { colour: '{{ .Values.colour }}' }, metadata),
  ];
  return chartFiles(version, { files: { 'templates/objects.yaml': manifestOf(objects) } });
};

function filesWith(namespace, count, change = () => {}) {
  const entries = Array.from({ length: count }, (_, index) => {
    const [name, release] = [`web-${index}`, helmRelease(`web-${index}`, {}, { namespace })];
    release.spec.chart.spec.sourceRef.namespace = namespace;
    change(release.spec, index);
    return [
      [`cluster/${name}.yaml`, kustomization(name, `./apps/${name}`, { targetNamespace: namespace }, { namespace })],
      [`apps/${name}/release.yaml`, release],
      [`apps/${name}/kustomization.yaml`, { resources: ['release.yaml'] }],
    ];
  });
  return Object.fromEntries(entries.flat());
}

/** A run that found less than the change would look fast. */
async function finding(pattern, running) {
  const { stdout, stderr } = await running;
  assert.match(stdout, pattern, `${stderr}${stdout}`.slice(0, 2000));
}

for (const scale of [1, 10]) {
  test(`plan: ${65 * scale} releases`, async () => {
    const rows = [['PLAN', 'TILLERLESS', 'FLUX-LOCAL', 'FLATE']];
    const { plane, servers } = await fluxLab({ controllerManager: undefined });
    for (const version of ['1.0.0', '1.1.0']) servers.publish(chartOf(version));
    const scene = await newScene({ plane, helm: 4, namespace: 'flux-system' });
    const count = 65 * scale;
    const checkout = await playFlux(scene, servers, filesWith(scene.namespace, count), folderWith(chartOf('1.0.0')));
    // The peers have no cluster to find the root and the sources in.
    const withSources = (files) => {
      const inCheckout = (kind, name, spec) => fluxObject(kind, name, spec, { namespace: scene.namespace });
      const sources = [
        kustomization('root', './cluster', {}, { namespace: scene.namespace }),
        inCheckout('HelmRepository', 'charts', { url: `http://${servers.host}` }),
        inCheckout('GitRepository', 'checkout', {
          url: `http://${servers.host}/git/${scene.namespace}`,
          ref: { branch: 'main' },
        }),
      ];
      return { ...files, 'cluster/sources.yaml': sources };
    };
    const base = folderWith();
    checkout.write(withSources(filesWith(scene.namespace, count)));
    cpSync(checkout.root, base, { recursive: true });
    const changes = {
      1: (spec, index) => index === 0 && Object.assign(spec.values, { colour: 'red' }),
      [34 * scale]: (spec, index) => index < 34 * scale && Object.assign(spec.chart.spec, { version: '1.1.0' }),
    };
    for (const [changed, change] of Object.entries(changes)) {
      const files = filesWith(scene.namespace, count, change);
      const head = folderWith();
      checkout.write(withSources(files));
      cpSync(checkout.root, head, { recursive: true });
      checkout.write(files);
      const peer =
        (program, ...args) =>
        () => {
          const PATH = [dirname(program), dirname(scene.helmProgram), withKustomize().env.PATH].join(delimiter);
          const paths = ['--path', join(head, 'cluster'), '--path-orig', join(base, 'cluster')];
          return finding(/web:red|app-1\.1\.0/, scene.exec(program, [...args, ...paths], { cwd: head, env: { PATH } }));
        };
      const times = await race(
        {
          ours: () =>
            finding(
              new RegExp(`^${count} releases: ${changed} to upgrade, \\d+ unchanged$`, 'm'),
              scene.run(['plan', checkout.root], withKustomize()),
            ),
          ...(FLUX_LOCAL &&
            scale === 1 && { fluxLocal: peer(FLUX_LOCAL, 'diff', 'hr', '-A', '--sources', 'checkout') }),
          // By default flate hides the chart's label, which is all that a new version changes here.
          ...(FLATE && scale === 1 && { flate: peer(FLATE, 'diff', 'hr', '--strip-attr=none') }),
        },
        scale === 1 ? ROUNDS : 1,
      );
      const seconds = [times.ours, times.fluxLocal, times.flate].map((time) => (time ? `${time.toFixed(2)} s` : '-'));
      rows.push([`${changed} of ${count} releases changed`, ...seconds]);
    }
    await plane.stop();
    console.log(`\n${textTable(rows)}`);
  });
}
