// Flux's own controllers, as plain processes on loopback. FLUX names the folder with the three programs and `crds/`.
import { openSync } from 'node:fs';
import { join } from 'node:path';
import { freePorts } from '../../../src/core/ports.ts';
import { startProgram } from '../../../src/core/program.ts';
import { conditionOf } from '../../../src/manifest/conditions.ts';
import { eventually, folderWith } from '../lab.ts';
import { APIS, fluxObject } from './objects.ts';

export const FLUX = process.env.FLUX;

export async function startFlux(scene) {
  await scene.kubectl('apply', '--server-side', '-f', join(FLUX, 'crds'));
  await scene.kubectl('wait', '--for=condition=Established', 'crd', '--all');
  const [storage] = await freePorts(1);
  const address = `127.0.0.1:${storage}`;
  const own = {
    source: [`--storage-path=${folderWith()}`, `--storage-addr=${address}`, `--storage-adv-addr=${address}`],
    kustomize: ['--requeue-dependency=1s'],
    helm: ['--requeue-dependency=1s'],
  };
  for (const [name, flags] of Object.entries(own)) {
    const home = folderWith();
    const log = openSync(join(process.env.FLUX_LOGS ?? home, `${name}.log`), 'w');
    await startProgram(
      join(FLUX, `${name}-controller`),
      ['--metrics-addr=0', '--health-addr=0', '--max-retry-delay=3s', '--concurrent=8', ...flags],
      {
        env: { KUBECONFIG: scene.plane.kubeconfig, HOME: home, TMPDIR: home },
        stdio: ['ignore', log, log],
        killSignal: 'SIGKILL',
      },
    );
  }
}

const IN_TURN = ['GitRepository', 'Kustomization', 'HelmRepository', 'OCIRepository', 'HelmChart', 'HelmRelease'];
let requests = 0;

/** Has every object in the scene's namespace reconciled, again and again until a round changes no spec. */
export async function reconcileAll(scene) {
  const list = async (kind) =>
    scene.cluster.list(await scene.resource({ apiVersion: APIS[kind], kind }), scene.namespace);
  for (let earlier, round = 0; round < 8; round++) {
    for (const kind of IN_TURN) {
      await eventually(
        async () => (await list(kind)).every(({ metadata }) => !metadata.deletionTimestamp),
        'deletions',
      );
      const acting = (await list(kind)).filter(({ spec }) => !spec.suspend && spec.type !== 'oci');
      await Promise.all(acting.map((object) => (kind === 'Kustomization' ? applied : reconcile)(scene, object)));
    }
    const all = (await Promise.all(IN_TURN.map(list))).flat();
    const state = JSON.stringify(
      all.map(({ metadata, status }) => [metadata.uid, metadata.generation, status?.history?.[0]?.version]),
    );
    if (state === earlier) return;
    earlier = state;
  }
}

export async function reconcile(scene, object) {
  const request = String(++requests);
  const metadata = { annotations: { 'reconcile.fluxcd.io/requestedAt': request } };
  await scene.cluster
    .patch(await scene.resource(object), object, { metadata }, { fieldManager: 'flux' })
    .catch(() => {});
  await eventually(
    async () => {
      const live = await scene.get(object);
      if (!live || live.spec.suspend) return true;
      const isBusy = conditionOf(live, 'Reconciling')?.reason === 'Progressing';
      return live.status?.lastHandledReconcileAt === request && !isBusy;
    },
    `${object.kind}/${object.metadata.name} to be reconciled`,
    240_000,
  );
}

/** A Kustomization follows its source by itself, and each further build costs seconds. */
function applied(scene, object) {
  return eventually(
    async () => {
      const [live, source] = await Promise.all(
        [object, fluxObject('GitRepository', 'checkout')].map((each) => scene.get(each)),
      );
      if (!live || live.spec.suspend) return true;
      const { lastAppliedRevision, observedGeneration } = live.status;
      return lastAppliedRevision === source.status.artifact.revision && observedGeneration === live.metadata.generation;
    },
    `Kustomization/${object.metadata.name} to be applied`,
    240_000,
  );
}
