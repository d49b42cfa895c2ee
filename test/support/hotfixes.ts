// Hotfixes whose answer is known: one documented value is changed, and its render is applied by hand.
import { findChanges } from '../../src/compare/changes.ts';
import { undoChanges } from '../../src/compare/undo-changes.ts';
import { isObject } from '../../src/core/json.ts';
import { historyEnvironment } from '../../src/helm/memory-driver.ts';
import { RandomValues } from '../../src/helm/random-values.ts';
import { PathSet } from '../../src/manifest/field-path.ts';
import { isCrd } from '../../src/manifest/kinds.ts';
import { storedRelease } from '../../src/preview/upgrade.ts';
import { objectsOfRender, RenderReader } from '../../src/values/renders.ts';
import { fileWith } from './lab.ts';

const container = { name: 'helper', image: 'example.test/helper:1' };
const nodeTerm = { matchExpressions: [{ key: 'disk', operator: 'Exists' }] };
const spread = { maxSkew: 1, topologyKey: 'zone', whenUnsatisfiable: 'ScheduleAnyway' };

/** What people put into an empty value, by Kubernetes' own name for it. */
const SAMPLES = {
  map: [
    [/resources$/i, { limits: { memory: '1Gi' } }],
    [/securityContext$/i, { runAsUser: 1234 }],
    [
      /affinity$/i,
      { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [nodeTerm] } } },
    ],
    [/probe$/i, { tcpSocket: { port: 8080 } }],
    [/lifecycle(Hooks)?$/i, { preStop: { exec: { command: ['sleep', '5'] } } }],
    [/dnsConfig$/i, { searches: ['example.test'] }],
    [/strategy$/i, { type: 'RollingUpdate', rollingUpdate: { maxUnavailable: 2 } }],
    [/./, { team: 'blue' }],
  ],
  list: [
    [/envFrom$/i, { configMapRef: { name: 'more' } }],
    [/env(s|Vars)?$/i, { name: 'TEAM', value: 'blue' }],
    [/tolerations$/i, { key: 'spot', operator: 'Exists' }],
    [/volumes$/i, { name: 'more', emptyDir: {} }],
    [/(containers|sidecars)$/i, container],
    [/hostAliases$/i, { ip: '192.0.2.1', hostnames: ['example.test'] }],
    [/spreadConstraints$/i, spread],
    [/rules$/i, { apiGroups: [''], resources: ['limitranges'], verbs: ['get'] }],
    [/(args|flags|arguments)$/i, '--team=blue'],
    [/./, 'blue'],
  ],
};

export function anotherValue(key, value) {
  const sample = (kind) => SAMPLES[kind].find(([name]) => name.test(key))[1];
  if (typeof value === 'boolean') return !value;
  if (typeof value === 'number') return value + 1;
  if (Array.isArray(value)) return value.length > 0 ? value.slice(0, -1) : [sample('list')];
  if (isObject(value)) return sample('map');
  if (!value) return 'blue';
  if (/\d/.test(value)) return value.replace(/\d+(?=\D*$)/, (digits) => String(Number(digits) + 1));
  return value.includes('\n') ? `${value.trimEnd()}\n# blue\n` : `${value}x`;
}

/** Real Helm's renders of an installed release with other values. */
export async function rendersOf(scene, name, chart, valueArgs) {
  const reader = new RenderReader({ name, namespace: scene.namespace });
  // With the history in memory, Helm does not read every object of the release for each render.
  const env = await historyEnvironment(await storedRelease(scene.cluster, { name, namespace: scene.namespace }), {});
  async function render(values, ...flags) {
    const file = typeof values === 'string' ? values : fileWith(JSON.stringify(values));
    const args = ['upgrade', name, chart, '--reset-values', ...valueArgs, '-f', file, '--dry-run=server', '-o', 'json'];
    const { code, stdout } = await scene.exec(scene.helmProgram, [...args, ...flags], { env });
    return code === 0 ? reader.read({ manifest: JSON.parse(stdout).manifest, hooks: [] }) : undefined;
  }
  const baseline = await render({});
  const randomIn = (first, second) => new RandomValues(objectsOfRender(first), objectsOfRender(second));
  const usual = randomIn(baseline, await render({}));
  /** `twin` is `from` rendered again, where that may have more random fields than the baseline. */
  function differences(from, to, twin) {
    const random = twin ? randomIn(from, twin) : usual;
    return [...new Set([...from.keys(), ...to.keys()])].flatMap((identity) => {
      const [before, after] = [from.get(identity)?.object, to.get(identity)?.object];
      const changes = before && after ? random.changesBetween(before, after) : undefined;
      return changes?.length === 0 ? [] : [{ identity, before, after, changes }];
    });
  }
  return { render, baseline, differences };
}

/** Writes the differences as kubectl would. Gives a function that undoes them, or nothing if the server refuses one. */
export async function applyByHand(scene, differences) {
  const undoing = [];
  const undo = async () => {
    for (const step of undoing.reverse()) await step();
  };
  const withoutIdentity = ({ metadata: { uid, resourceVersion, ...metadata }, ...live }) => ({ ...live, metadata });
  const remove = async (object) => {
    await scene.edit(object, (live) => delete live.metadata.finalizers);
    await scene.delete(object);
  };
  try {
    for (const { before, after, changes } of differences) {
      const live = before && (await scene.get(before));
      if (!before) {
        await scene.create(after, 'kubectl-create');
        undoing.push(() => remove(after));
      } else if (!after) {
        if (isCrd(before)) throw new Error('nobody deletes a CRD as a hotfix');
        await remove(before);
        undoing.push(() => scene.create(withoutIdentity(live), 'helm'));
      } else {
        const replace = (object, manager) =>
          scene.edit(
            before,
            (now) => {
              const { resourceVersion, uid } = now.metadata;
              for (const key of Object.keys(now)) delete now[key];
              Object.assign(now, object, { metadata: { ...object.metadata, resourceVersion, uid } });
            },
            manager,
          );
        // A random password or certificate stays as it is.
        const meant = new PathSet(changes);
        const byChance = findChanges(live, after, 'neither').filter(
          ({ path, change }) => change === 'modified' && !meant.overlaps(path),
        );
        await scene.cluster
          .apply(await scene.resource(after), after, { dryRun: true, force: true, fieldManager: 'helm', strict: true })
          .catch((error) => {
            if (/unknown field|not declared/.test(error.message)) throw error;
          });
        await replace(undoChanges(after, byChance), 'kubectl-edit');
        // Some fields, such as a claim's class, can be set and never unset.
        const remake = () => remove(before).then(() => scene.create(withoutIdentity(live), 'helm'));
        undoing.push(() => replace(live, 'helm').catch(remake));
      }
    }
    return undo;
  } catch {
    await undo();
    return undefined;
  }
}
