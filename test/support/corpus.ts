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
