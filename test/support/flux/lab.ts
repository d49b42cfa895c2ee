// A cluster of its own for the tests of `plan`, which looks at every namespace.
import { delimiter, dirname } from 'node:path';
import { ensureKustomize } from '../../../build/tools.ts';
import { once } from '../../../src/core/collections.ts';
import { newScene, ownControlPlane } from '../lab.ts';
import { standInCrds } from './objects.ts';
import { startFlux } from './real-flux.ts';
import { startServers } from './servers.ts';

const kindOf = ({ spec }) => ({ apiVersion: `${spec.group}/${spec.versions[0].name}`, kind: spec.names.kind });

export async function fluxLab({ isReal = false, ...options } = {}) {
  const [plane, servers] = await Promise.all([ownControlPlane(options), startServers()]);
  const scene = await newScene({ plane });
  if (isReal) await startFlux(scene);
  // One by one: kube-apiserver 1.34 can crash while it merges the OpenAPI of many new CRDs.
  else for (const crd of standInCrds()) await scene.resource(kindOf(await scene.create(crd)));
  return { plane, servers };
}

/** Options for running the executable. */
export const withKustomize = once(() => ({ env: { PATH: dirname(ensureKustomize()) + delimiter + process.env.PATH } }));
