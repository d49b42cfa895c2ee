// A corpus is a folder of NAME.yaml, each what `helm get manifest` printed for release NAME in namespace NAME,
// with NAME.crds.yaml where the chart has a crds/ folder.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { literalChart, newScene, ownControlPlane } from './lab.ts';

export function corpusNames(folder) {
  return readdirSync(folder).flatMap((file) => /^([^.]+)\.yaml$/.exec(file)?.[1] ?? []);
}

/** The charts bring webhooks that nothing here answers. */
export function corpusControlPlane(options = {}) {
  const apiserverFlags = ['--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook'];
  return ownControlPlane({ apiserverFlags, ...options });
}

export async function installFromCorpus(plane, folder, name, helm) {
  const scene = await newScene({ plane, helm, namespace: name });
  const crds = join(folder, `${name}.crds.yaml`);
  if (existsSync(crds)) {
    await scene.kubectl('apply', '--server-side', '-f', crds);
    await scene.kubectl('wait', '--for=condition=Established', '-f', crds);
  }
  const chart = literalChart(readFileSync(join(folder, `${name}.yaml`), 'utf8'));
  await scene.helm('install', name, chart);
  return { scene, chart };
}

/** A folder of NAME/old and NAME/new, two versions of a chart, with NAME/values.yaml where it needs values. */
export function chartPairsIn(folder) {
  const wanted = process.env.TEST_CHARTS?.split(',');
  return readdirSync(folder)
    .filter((name) => existsSync(join(folder, name, 'new')) && wanted?.includes(name) !== false)
    .map((name) => {
      const [older, newer, values] = ['old', 'new', 'values.yaml'].map((part) => join(folder, name, part));
      return { name, older, newer, args: existsSync(values) ? [`--values=${values}`] : [] };
    });
}

/** Without hooks, since no pod runs here. */
export async function installOlder(plane, { name, older, args }, helm) {
  const scene = await newScene({ plane, helm, namespace: name });
  await scene.create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default' } });
  await scene.helm('install', name, older, '--no-hooks', '--disable-openapi-validation', ...args);
  // An API without a pod behind it would slow down every later discovery.
  await scene.kubectl('delete', 'apiservice', '-l', 'app.kubernetes.io/managed-by=Helm');
  return scene;
}
