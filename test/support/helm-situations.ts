// What a cluster and a chart can hold besides plain objects. Each situation picks one of its variants, and gives:
//   earlier, next: the objects of the installed chart and of the new one; files: further files of the new one;
//   arrange: what others do in between; rules: the role of the user; mayAdopt: --take-ownership may be passed;
//   guard: the one reason for which `install` may refuse what Helm would do. Without `earlier`, it is often a first install.
import { hookFor } from './install.ts';
import { configMap, customKind, podTemplate } from './objects.ts';

const SIZE = { size: { type: 'integer' } };
export const schemaWith = (properties) => ({ type: 'object', properties });

/** A kind that is served in two versions, and its namesake in another group. */
export function sharedKinds() {
  const [widgets, namesakes] = [customKind(schemaWith(SIZE)), customKind(schemaWith(SIZE))];
  const { versions } = widgets.crd.spec;
  versions.push({ ...versions[0], name: 'v1beta1', storage: false });
  return { widgets, namesakes };
}

export const inBeta = (object) => ({ ...object, apiVersion: `${object.apiVersion}beta1` });

/** A pod template that Helm does not wait for. */
export const cronJob = (name, { container, pod } = {}) => ({
  apiVersion: 'batch/v1',
  kind: 'CronJob',
  metadata: { name },
  spec: {
    schedule: '0 0 1 1 *',
    jobTemplate: { spec: { template: podTemplate(name, { container, pod: { restartPolicy: 'Never', ...pod } }) } },
  },
});

export function autoscaler(version, cpu, maxReplicas = 3) {
  const target = { type: 'Utilization', averageUtilization: cpu };
  return {
    apiVersion: `autoscaling/${version}`,
    kind: 'HorizontalPodAutoscaler',
    metadata: { name: 'web' },
    spec: {
      maxReplicas,
      scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' },
      ...(version === 'v1'
        ? { targetCPUUtilizationPercentage: cpu }
        : { metrics: [{ type: 'Resource', resource: { name: 'cpu', target } }] }),
    },
  };
}

export function withField(crd, name) {
  const changed = structuredClone(crd);
  changed.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties[name] = { type: 'string' };
  return changed;
}

/** The files of a chart that has the CRD in its crds/, or in a subchart's. */
export function shipping(crd, isInSubchart = false) {
  const file = { [`${isInSubchart ? 'charts/sub/' : ''}crds/widget.yaml`]: JSON.stringify(crd) };
  return isInSubchart ? { ...file, 'charts/sub/Chart.yaml': 'apiVersion: v2\nname: sub\nversion: 1.0.0' } : file;
}

const MAYBE = [true, false];
const ONLY_STRICTLY_WRONG = [{ colour: 'red' }, { env: [{ name: 'A' }, { name: 'A' }] }];
const PULL_SECRETS = [undefined, [{}], [{ name: '' }], [{ name: 'a' }], []];

export const SITUATIONS = {
  'a hook and its leftover'({ pick }) {
    const [policy, immutable] = [pick([undefined, 'hook-failed', 'hook-failed', 'hook-succeeded']), pick(MAYBE)];
    const hook = (colour) => ({
      ...configMap('hook', { colour }, hookFor('pre-install,pre-upgrade', policy)),
      immutable,
    });
    const isEdited = !immutable && policy !== 'hook-succeeded' && pick(MAYBE);
    return {
      earlier: [hook('blue')],
      next: [hook(pick(['blue', 'red', 'red']))],
      arrange: (scene) => isEdited && scene.edit(hook(), ({ data }) => Object.assign(data, { colour: 'green' })),
    };
  },

  'a hook that is not sound'({ pick }) {
    const container = pick([...ONLY_STRICTLY_WRONG, { volumeMounts: [{ name: 'absent', mountPath: '/data' }] }]);
    const hook = cronJob('hook', { container });
    return { next: [{ ...hook, metadata: { name: 'hook', ...hookFor('post-install,post-upgrade') } }] };
  },

  'crds/'({ pick }) {
    const { crd } = customKind(schemaWith(SIZE));
    const live = pick([undefined, crd, withField(crd, 'other'), withField(crd, 'other')]);
    return {
      earlier: pick([undefined, undefined, undefined, []]),
      files: shipping(crd, pick(MAYBE)),
      mayAdopt: true,
      guard: 'not-owned',
      arrange: (scene) => live && scene.create(live, 'kubectl-create'),
    };
  },

  'a resource and its new CRD'({ pick }) {
    const { crd, make } = customKind(schemaWith(SIZE));
    const resource = make(
      { size: 1 },
      pick([{}, {}, hookFor('pre-install,pre-upgrade'), hookFor('post-install,post-upgrade')]),
    );
    return pick([
      { next: [resource] },
      { next: [crd, resource] },
      { next: [resource], files: shipping(crd, false) },
      { next: [resource], files: shipping(crd, true) },
    ]);
  },

  'a templated CRD'({ pick }) {
    const { crd } = customKind(schemaWith(SIZE));
    const isEdited = pick([true, true, false]);
    return {
      earlier: [crd],
      next: [pick([crd, withField(crd, 'colour')])],
      arrange: (scene) => isEdited && scene.edit(crd, (live) => Object.assign(live, withField(live, 'byHand'))),
    };
  },

  adoption({ pick }, { widgets }) {
    const make = pick([
      (size) => widgets.make({ size }, { name: 'found' }),
      (size) => configMap('found', { size: `${size}` }),
    ]);
    const size = pick([1, 2, 2]);
    return {
      next: [make(size)],
      mayAdopt: true,
      guard: 'not-owned',
      arrange: (scene) => scene.create(make(1), 'kubectl-create'),
    };
  },

  'another API version'({ pick }, { widgets }) {
    const widget = (size) => widgets.make({ size }, { name: 'versioned' });
    const [earlier, next] = pick([
      [inBeta(widget(1)), widget(pick([1, 2]))],
      [autoscaler('v1', 50), autoscaler('v2', pick([50, 60]))],
    ]);
    return { earlier: [earlier], next: [next], guard: 'helm-version' };
  },

  'another API group': (_, { widgets, namesakes }) => ({
    earlier: [widgets.make({ size: 1 }, { name: 'moved' })],
    next: [namesakes.make({ size: 1 }, { name: 'moved' })],
  }),

  'an entry without its key'({ pick }) {
    const make = () => cronJob('pulling', { pod: { imagePullSecrets: pick(PULL_SECRETS) } });
    return { earlier: [make()], next: [make()] };
  },

  'what only a strict write refuses'({ pick }) {
    const container = pick(ONLY_STRICTLY_WRONG);
    return { earlier: pick([undefined, [cronJob('odd')], [cronJob('odd')]]), next: [cronJob('odd', { container })] };
  },

  'an edit through another API version'({ pick }) {
    const [charts, editors] = pick([
      ['v2', 'v1'],
      ['v1', 'v2'],
    ]);
    const { spec } = pick([autoscaler(editors, 80), autoscaler(editors, 70), autoscaler(editors, 50, 9)]);
    return {
      earlier: [autoscaler(charts, 50)],
      next: [autoscaler(charts, 50)],
      arrange: (scene) => scene.edit(autoscaler(editors), (live) => Object.assign(live.spec, spec)),
    };
  },

  'a dropped object': ({ pick }) => ({
    earlier: [configMap('dropped', {}, pick([{}, { annotations: { 'helm.sh/resource-policy': 'keep' } }]))],
  }),

  'a narrow role'({ pick }, { widgets }) {
    const hook = configMap('hook', {}, hookFor('pre-install,pre-upgrade'));
    const objects = [cronJob('narrow'), widgets.make({ size: 1 }, { name: 'narrow' }), ...pick([[], [hook]])];
    const withheld = pick([['list', 'watch'], ['list', 'watch'], ['patch'], ['update'], ['create'], ['delete']]);
    const short = pick(['configmaps', 'cronjobs', 'widgets']);
    const verbs = ['get', 'list', 'watch', 'create', 'update', 'patch', 'delete'];
    return {
      earlier: pick([undefined, objects]),
      next: objects,
      rules: ['secrets', 'leases', 'configmaps', 'cronjobs', 'widgets'].map((resource) => ({
        apiGroups: ['*'],
        resources: [resource],
        verbs: resource === short ? verbs.filter((verb) => !withheld.includes(verb)) : verbs,
      })),
    };
  },
};
