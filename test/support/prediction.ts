// Holds the prediction of an upgrade against what real Helm and a real API server then store.
import { readLive } from '../../src/cluster/absence.ts';
import { locate } from '../../src/cluster/live-objects.ts';
import { SECRETS } from '../../src/cluster/resource.ts';
import { isAssigned } from '../../src/compare/assigned.ts';
import { shapeOf } from '../../src/compare/builtin-shapes.ts';
import { findChanges } from '../../src/compare/changes.ts';
import { stringifyJson } from '../../src/core/json.ts';
import { Helm } from '../../src/helm/helm.ts';
import { formatPath, PathSet } from '../../src/manifest/field-path.ts';
import { withMarks } from '../../src/manifest/marks.ts';
import { byObject, identityOf, nameOf } from '../../src/manifest/object.ts';
import { outlivesPruning } from '../../src/preview/effects.ts';
import { findUpgraded, gatherUpgrade } from '../../src/preview/upgrade.ts';
import { listRecords } from '../../src/release/records.ts';
import { decodeRecord, objectsOf } from '../../src/release/revision.ts';
import { Snapshot } from '../../src/release/snapshot.ts';
import { Masker } from '../../src/secrets/masker.ts';

const FLAGS = {
  serverSide: (value) => `--server-side=${value}`,
  forceConflicts: () => '--force-conflicts',
  forceReplace: () => '--force',
  takeOwnership: () => '--take-ownership',
};

/** As both Helm and `install` spell them. */
export const flagsOf = (apply) => Object.entries(apply).map(([key, value]) => FLAGS[key](value));

/** The preview's own workings, in this process. */
export async function foretell(scene, name, chart, apply) {
  Object.assign(process.env, Object.fromEntries(Object.entries(scene.env).filter(([key]) => key.startsWith('HELM_'))));
  const [cluster, masker] = [scene.cluster.fork(), new Masker()];
  const context = {
    snapshot: new Snapshot(cluster, masker),
    helm: new Helm(scene.helmProgram, cluster, masker),
    policy: { masker, ignore: [], trustedManagers: [] },
  };
  const request = { name, namespace: scene.namespace, chart, apply };
  return { context, upgrade: await gatherUpgrade(context, request, await findUpgraded(cluster, request)) };
}

/** Runs `helm upgrade`, and gives a line for each object that is not as foretold, with counts of the outcomes. */
export async function upgradeAsForetold(scene, name, reference, { apply = {}, args = [] } = {}) {
  const { upgrade } = await foretell(scene, name, { reference, args, noHooks: true }, apply);
  const flags = ['--no-hooks', '--disable-openapi-validation', ...args, ...flagsOf(apply)];
  return heldAgainstCluster(
    scene,
    upgrade,
    await scene.exec(scene.helmProgram, ['upgrade', name, reference, ...flags]),
  );
}

/** `code` and `stderr` are those of the run that has just ended. */
export async function heldAgainstCluster(scene, upgrade, { code, stderr }) {
  const { targets, dropped, request } = upgrade;
  const [cluster, { name }] = [scene.cluster.fork(), request];
  const newest = (
    await listRecords(cluster, { storage: 'helm3', resource: SECRETS, namespace: scene.namespace, name })
  ).at(-1);
  const written = byObject(await locate(cluster, objectsOf(await decodeRecord(newest)), scene.namespace));
  const counts = { stored: 0, failed: 0 };
  const wrong = [];
  for (const { object, live, prediction } of targets) {
    const { resource } = written.get(identityOf(object)) ?? {};
    const { stored = live, failures = [], shape = shapeOf(object) } = prediction ?? {};
    const now = resource && (await readLive(cluster, { resource, object }));
    const isNamed =
      new RegExp(`"${object.metadata.name}"|/${object.metadata.name} `).test(stderr) && stderr.includes(object.kind);
    if (failures.length > 0) {
      counts.failed++;
      if (code === 0 || !isNamed)
        wrong.push(`${nameOf(object)} did not fail (${failures[0].id}) on ${failures[0].facts.paths?.map(formatPath)}`);
    } else if (now || code === 0) {
      counts.stored++;
      // What is random came out otherwise in Helm's own render.
      const random = new PathSet(
        findChanges(object, withMarks(written.get(identityOf(object))?.object ?? object, request), 'neither', shape),
      );
      const unmet = now
        ? findChanges(stored, now, 'second', shape).filter(
            ({ path, to, undeclared }) => !undeclared && !random.overlaps(path) && !isAssigned(path, to, now),
          )
        : [];
      if (!now) wrong.push(`${nameOf(object)} is absent`);
      wrong.push(
        ...unmet.map(
          ({ path, from, to }) =>
            `${nameOf(object)} ${formatPath(path)}: foretold ${stringifyJson(from ?? null)}, stored ${stringifyJson(to ?? null)}`,
        ),
      );
    }
  }
  for (const { object, resource, live } of code === 0 ? dropped : []) {
    const now = live && (await readLive(cluster, { resource, object }));
    const stays = Boolean(now && !now.metadata.deletionTimestamp);
    if (live && stays !== outlivesPruning(upgrade, live))
      wrong.push(`${nameOf(object)} ${stays ? 'stays' : 'is gone'}`);
  }
  if (code !== 0 && counts.failed === 0) wrong.push('a failure was not foretold');
  return { ...counts, wrong, stderr };
}
