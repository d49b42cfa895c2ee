// Merges whose outcome real Flux decides. Each starts from `usual`, and `before` and `after` change those files.
import { configMap, secret } from '../objects.ts';
import { seededRandom } from '../random.ts';
import { chartFiles, fluxObject, helmRelease, IN_GIT, inFolder, kustomization } from './objects.ts';
import { reconcile } from './real-flux.ts';

export const CHARTS = ['1.0.0', '1.1.0', '2.0.0'].map((version) => chartFiles(version));

/** The cluster has a root Kustomization for `cluster/`, a HelmRepository, and the ConfigMap `cluster`. */
export function usual(namespace) {
  const postBuild = { substitute: { SHADE: 'dark' }, substituteFrom: [{ kind: 'ConfigMap', name: 'cluster' }] };
  return {
    'cluster/apps.yaml': kustomization('apps', './apps', { targetNamespace: namespace, postBuild }, { namespace }),
    'apps/web.yaml': helmRelease(),
    'apps/other.yaml': helmRelease('other'),
  };
}

const variable = (text) => `$\{${text}}`;
const web = (change) => (files, namespace) => change(files['apps/web.yaml'].spec, namespace);
const apps = (change) => (files) => change(files['cluster/apps.yaml'].spec);
const set = (fields) => web((spec) => Object.assign(spec, fields));
const chart = (fields) => web((spec) => Object.assign(spec.chart.spec, fields));
const add = (more) => (files) => Object.assign(files, structuredClone(more));
const remove = (path) => (files) => delete files[path];
const all =
  (...changes) =>
  (files, namespace) => {
    for (const change of changes) change(files, namespace);
  };
const colour = (value) => web(({ values }) => Object.assign(values, { colour: value }));
const withClaim = web(({ values }) => Object.assign(values, { claim: true }));
const gitChart = (version, options) => add(inFolder('charts/app', chartFiles(version, options)));
const fromGit = (fields) =>
  all(gitChart('1.0.0'), set({ chart: { spec: { chart: './charts/app', sourceRef: IN_GIT, ...fields } } }));
const edited = { files: { 'templates/more.yaml': JSON.stringify(configMap('more')) } };
const patchOf = (path, value) => [
  { target: { kind: 'ConfigMap' }, patch: JSON.stringify([{ op: 'add', path, value }]) },
];
const postRenderer = (value) => set({ postRenderers: [{ kustomize: { patches: patchOf('/data/patched', value) } }] });
const registry = (ref) =>
  add({
    'apps/source.yaml': fluxObject('OCIRepository', 'app', {
      url: `oci://${variable('HOST')}/app`,
      insecure: true,
      ref,
    }),
  });
const fromRegistry = (ref) =>
  all(registry(ref), set({ chart: undefined, chartRef: { kind: 'OCIRepository', name: 'app' } }));
const valuesFrom = (text) => add({ 'apps/values.yaml': configMap('values', { 'values.yaml': text }) });
const generated = (text) =>
  add({
    'apps/kustomization.yaml': {
      resources: ['web.yaml', 'other.yaml'],
      configMapGenerator: [{ name: 'values', files: ['values.yaml=../shared/web.txt'] }],
      configurations: ['names.yaml'],
    },
    'apps/names.yaml': {
      nameReference: [{ kind: 'ConfigMap', fieldSpecs: [{ kind: 'HelmRelease', path: 'spec/valuesFrom/name' }] }],
    },
    'shared/web.txt': text,
  });
const takesValues = set({ valuesFrom: [{ kind: 'ConfigMap', name: 'values' }] });
const nothing = () => {};
const patch = (kind, name, body, manager) => (scene) =>
  scene.kubectl('patch', kind, name, '--type=merge', '-p', JSON.stringify(body), `--field-manager=${manager}`);
const deployedBy = (edit) => async (scene) => {
  await edit(scene);
  await reconcile(scene, helmRelease('web', {}, { namespace: scene.namespace }));
};
const crdChart = (version, group, properties) => {
  const schema = { openAPIV3Schema: { type: 'object', properties } };
  const spec = {
    group,
    scope: 'Namespaced',
    names: { kind: 'Permit', plural: 'permits' },
    versions: [{ name: 'v1', served: true, storage: true, schema }],
  };
  const crd = {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `permits.${group}` },
    spec,
  };
  return gitChart(version, { files: { 'crds/permits.yaml': JSON.stringify(crd) } });
};
const crdPolicy = (policy, serverSideApply) => ({
  before: (files, namespace) =>
    all(
      fromGit(),
      crdChart('1.0.0', `${namespace}.test`, { a: { type: 'string' } }),
      web(({ install, upgrade }) => {
        Object.assign(install, { serverSideApply });
        Object.assign(upgrade, { crds: policy });
      }),
    )(files),
  after: (files, namespace) =>
    crdChart('1.1.0', `${namespace}.test`, { a: { type: 'string' }, b: { type: 'string' } })(files),
});
const claim = (storageClassName) =>
  add({
    'apps/claim.yaml': {
      apiVersion: 'v1',
      kind: 'PersistentVolumeClaim',
      metadata: { name: 'files' },
      spec: { storageClassName, accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
    },
  });
const switched = (path, name, value) => (files) =>
  Object.assign(files[path].metadata, { annotations: { [`kustomize.toolkit.fluxcd.io/${name}`]: value } });
const failsOnce = set({ values: { also: configMap('Not A Name') } });

/** `second` is a commit in between, and `byHand` a change to the cluster. `says` is about the reason of the release web, or of its successor. */
export const MERGES = {
  nothing: { after: add({ 'README.md': 'Hello' }), says: /^nothing changes$/ },
  version: { after: chart({ version: '1.1.0' }), says: /from 1\.0\.0 to 1\.1\.0/ },
  range: { before: chart({ version: '~1.0' }), after: chart({ version: '>=1.0.0, <2' }), says: /to 1\.1\.0/ },
  'same-range': { before: chart({ version: '1.1.0' }), after: chart({ version: '1.x' }), says: /does not upgrade/ },
  values: { after: set({ values: { shape: 'round', size: null, big: 10_000_000 } }) },
  'no-cause': { after: web(({ upgrade }) => Object.assign(upgrade, { force: true })), says: /does not upgrade/ },
  'post-renderer': { before: postRenderer('one'), after: postRenderer('two'), says: /post-renderers change/ },
  'no-post-renderers': { after: set({ postRenderers: [] }) },
  'post-renderer-kept': { before: postRenderer('one'), after: colour('red') },
  'common-metadata': { after: set({ commonMetadata: { labels: { team: 'a' }, annotations: { note: 'b' } } }) },
  'values-from': { before: all(valuesFrom('size: large'), takesValues), after: valuesFrom('size: huge\ncolour: lost') },
  'generated-values': { before: all(generated('size: large'), takesValues), after: generated('size: huge') },
  'target-path': {
    after: all(
      add({
        'apps/parts.yaml': configMap('parts', {
          n: '10000000',
          list: '{a,b}',
          quoted: '"7"',
          map: 'second: {x: 1}',
          comma: 'a,b',
        }),
      }),
      set({
        values: { colour: 'blue', first: { a: 'inline' }, second: { a: 'inline' } },
        valuesFrom: [
          { valuesKey: 'map' },
          ...['colour', 'first.a', 'second.a', 'number'].map((targetPath) => ({ valuesKey: 'n', targetPath })),
          { valuesKey: 'list', targetPath: 'items' },
          { valuesKey: 'quoted', targetPath: 'texts[1]' },
          { valuesKey: 'comma', targetPath: 'whole', literal: true },
          { valuesKey: 'absent', optional: true },
        ].map((entry) => ({ kind: 'ConfigMap', name: 'parts', ...entry })),
      }),
    ),
  },
  variable: {
    before: set({ values: { colour: `${variable('SHADE')}-${variable('REGION')}` } }),
    after: all(
      apps(({ postBuild }) => Object.assign(postBuild.substitute, { SHADE: 'light.blue.sky', N: '3' })),
      web(({ values }) => {
        const forms = [
          'N',
          'UNSET:=a b',
          'SHADE^^',
          'SHADE:2:3',
          'SHADE#*.',
          'SHADE%%.*',
          'SHADE//./-',
          '#SHADE',
          'SHADE/#light/dim',
        ];
        for (const [index, form] of forms.entries()) values[`form${index}`] = variable(form);
        values.escaped = `$${variable('SHADE')} $SHADE`;
      }),
    ),
  },
  overlay: {
    after: all(
      add({
        'parts/tall/kustomization.yaml': {
          apiVersion: 'kustomize.config.k8s.io/v1alpha1',
          kind: 'Component',
          patches: [
            { target: { name: 'web' }, patch: '[{"op": "add", "path": "/spec/values/height", "value": "tall"}]' },
          ],
        },
      }),
      apps((spec) => {
        const patched = JSON.stringify(fluxObject('HelmRelease', 'any', { values: { colour: 'green' } }));
        Object.assign(spec, {
          components: ['../parts/tall'],
          patches: [{ target: { kind: 'HelmRelease' }, patch: patched }],
        });
      }),
    ),
  },
  ignored: { after: add({ '.sourceignore': 'web.yaml\n' }) },
  'no-longer-ignored': {
    before: add({ '.sourceignore': 'new.yaml\n', 'apps/new.yaml': helmRelease('new') }),
    after: remove('.sourceignore'),
  },
  'git-unbumped': { before: fromGit(), after: gitChart('1.0.0', edited), says: /edited.*will not take effect/ },
  'git-unbumped-values': { before: fromGit(), after: all(gitChart('1.0.0', edited), colour('red')) },
  'git-bumped': { before: fromGit(), after: gitChart('1.0.1', edited) },
  'git-dependency': {
    before: fromGit(),
    after: all(
      add(
        inFolder('charts/part', {
          ...chartFiles('0.1.0', { name: 'part' }),
          'templates/objects.yaml': JSON.stringify(configMap('part')),
        }),
      ),
      add({
        'charts/app/Chart.yaml': {
          apiVersion: 'v2',
          name: 'app',
          version: '1.0.1',
          dependencies: [{ name: 'part', version: '0.x', repository: 'file://../part' }],
        },
      }),
    ),
  },
  revision: {
    before: fromGit({ reconcileStrategy: 'Revision' }),
    after: add({ 'README.md': 'Hello' }),
    isCommitted: true,
  },
  'values-files': {
    before: all(fromGit({ valuesFiles: ['charts/app/values.yaml'] }), add({ 'large.yaml': 'weight: heavy' })),
    after: chart({ valuesFiles: ['./large.yaml'] }),
    says: /1\.0\.0\+1 to 1\.0\.0\+2/,
  },
  oci: {
    before: fromRegistry({ tag: '1.0.0' }),
    after: registry({ semver: '1.x' }),
    says: /1\.0\.0\+\w{12} to 1\.1\.0\+\w{12}/,
  },
  'oci-values': { before: fromRegistry({ tag: '1.0.0' }), after: colour('red'), says: /^the values change$/ },
  'oci-repository': {
    before: all(
      add({
        'apps/source.yaml': fluxObject('HelmRepository', 'registry', {
          type: 'oci',
          url: `oci://${variable('HOST')}`,
          insecure: true,
        }),
      }),
      chart({ sourceRef: { kind: 'HelmRepository', name: 'registry' } }),
    ),
    after: chart({ version: '2.x' }),
  },
  login: {
    before: all(
      add({
        'apps/source.yaml': [
          fluxObject('HelmRepository', 'private', {
            url: `http://${variable('HOST')}/private`,
            secretRef: { name: 'login' },
          }),
          secret('login', { username: 'reader', password: 'open-sesame-1' }),
        ],
      }),
      chart({ sourceRef: { kind: 'HelmRepository', name: 'private' } }),
    ),
    after: chart({ version: '2.0.0' }),
  },
  'release-name': {
    before: withClaim,
    after: set({ releaseName: 'site' }),
    says: /name changes from web to site/,
    loses: true,
  },
  'name-of-another': {
    byHand: (scene) => scene.install([configMap('site', { colour: 'old' }), configMap('theirs')], { name: 'site' }),
    after: set({ releaseName: 'site' }),
  },
  'target-namespace': {
    before: withClaim,
    after: web((spec, namespace) => Object.assign(spec, { targetNamespace: `${namespace}-b` })),
    loses: true,
  },
  'target-namespace-named': {
    before: web(({ values }, namespace) =>
      Object.assign(values, { also: configMap('placed', { a: 'b' }, { namespace }) }),
    ),
    after: web((spec, namespace) => Object.assign(spec, { targetNamespace: `${namespace}-b`, values: {} })),
  },
  'storage-namespace': {
    before: withClaim,
    after: web((spec, namespace) => Object.assign(spec, { storageNamespace: `${namespace}-b` })),
    loses: true,
  },
  'chart-name': { before: all(fromGit(), withClaim), after: gitChart('1.0.0', { name: 'site' }), loses: true },
  'chart-name-in-place': {
    before: all(
      fromGit(),
      withClaim,
      web(({ upgrade }) => Object.assign(upgrade, { chartNameChangeStrategy: 'InPlaceUpdate' })),
    ),
    after: gitChart('1.0.0', { name: 'site' }),
  },
  added: { after: add({ 'apps/deeper/new.yml': helmRelease('new') }) },
  removed: { before: withClaim, after: remove('apps/web.yaml'), loses: true },
  renamed: {
    before: withClaim,
    after: (files) => Object.assign(files['apps/web.yaml'].metadata, { name: 'site' }),
    loses: true,
  },
  'not-pruned': {
    before: apps((spec) => Object.assign(spec, { prune: false })),
    after: remove('apps/web.yaml'),
    says: /does not prune/,
  },
  'prune-disabled': { before: switched('apps/web.yaml', 'prune', 'disabled'), after: remove('apps/web.yaml') },
  'if-not-present': {
    before: switched('apps/web.yaml', 'ssa', 'IfNotPresent'),
    after: colour('red'),
    says: /leaves it alone/,
  },
  'claim-pruned': { before: claim('fast'), after: remove('apps/claim.yaml'), loses: true },
  'claim-spared': {
    before: all(claim('fast'), switched('apps/claim.yaml', 'prune', 'disabled')),
    after: remove('apps/claim.yaml'),
  },
  'claim-forced': {
    before: all(
      claim('fast'),
      apps((spec) => Object.assign(spec, { force: true })),
    ),
    after: claim('slow'),
    loses: true,
  },
  'kustomization-renamed': {
    before: apps((spec) => Object.assign(spec, { prune: false })),
    after: (files) => Object.assign(files['cluster/apps.yaml'].metadata, { name: 'site' }),
  },
  'kustomization-suspended-removed': {
    before: add({ 'cluster/keep.txt': '' }),
    second: apps((spec) => Object.assign(spec, { suspend: true })),
    after: remove('cluster/apps.yaml'),
    says: /leaves what it applied/,
  },
  'kustomization-removed': {
    before: all(withClaim, add({ 'cluster/keep.txt': '' })),
    after: remove('cluster/apps.yaml'),
    loses: true,
  },
  'kustomization-orphans': {
    before: all(
      add({ 'cluster/keep.txt': '' }),
      apps((spec) => Object.assign(spec, { deletionPolicy: 'Orphan' })),
    ),
    after: remove('cluster/apps.yaml'),
  },
  'kustomization-ignores': {
    before: apps((spec) => Object.assign(spec, { ignore: [{ paths: ['/spec/values/colour'] }] })),
    after: web(({ values }) => Object.assign(values, { colour: 'red', size: 'large' })),
  },
  'kustomization-suspended': {
    second: apps((spec) => Object.assign(spec, { suspend: true })),
    after: colour('red'),
    says: /suspended.*will not take effect/,
  },
  suspended: { after: all(set({ suspend: true }), colour('red')), says: /suspended.*will not take effect/ },
  'suspended-by-flux': {
    byHand: patch('helmrelease', 'web', { spec: { suspend: true } }, 'flux'),
    after: colour('red'),
  },
  'suspended-by-kubectl': {
    byHand: patch('helmrelease', 'web', { spec: { suspend: true } }, 'kubectl-patch'),
    after: colour('red'),
  },
  'suspended-removed': {
    byHand: patch('helmrelease', 'web', { spec: { suspend: true } }, 'flux'),
    after: remove('apps/web.yaml'),
    says: /no owner/,
  },
  resumed: {
    before: postRenderer('one'),
    second: all(set({ suspend: true }), postRenderer('<two>')),
    after: set({ suspend: false }),
    says: /resumes it; the post-renderers change \(already/,
  },
  'resumed-as-it-was': {
    before: all(postRenderer('<one>'), set({ commonMetadata: { labels: { b: '1', a: '2' } } })),
    second: set({ suspend: true }),
    after: set({ suspend: false }),
  },
  adopted: {
    byHand: (scene) => scene.install(configMap('new', { colour: 'old' }), { name: 'new' }),
    after: add({ 'apps/new.yaml': helmRelease('new') }),
  },
  'takes-over': {
    byHand: (scene) => scene.create(configMap('taken', { a: 'theirs' })),
    after: set({ values: { also: configMap('taken', { a: 'ours' }) } }),
  },
  'kept-by-kubectl': {
    before: withClaim,
    byHand: patch(
      'pvc',
      'web',
      { metadata: { annotations: { 'helm.sh/resource-policy': 'keep' } } },
      'kubectl-annotate',
    ),
    after: all(set({ values: {} }), claim(), (files) =>
      Object.assign(files['apps/claim.yaml'].metadata, { name: 'web' }),
    ),
    loses: true,
  },
  'hand-edit': {
    byHand: patch('configmap', 'web', { data: { size: 'edited' } }, 'kubectl-edit'),
    after: colour('red'),
  },
  pending: {
    before: set({ valuesFrom: [{ kind: 'ConfigMap', name: 'values', optional: true }] }),
    byHand: (scene) => scene.create(configMap('values', { 'values.yaml': 'size: large' })),
    after: nothing,
    isPending: true,
  },
  'partly-pending': {
    before: set({ valuesFrom: [{ kind: 'ConfigMap', name: 'values', optional: true }] }),
    byHand: (scene) => scene.create(configMap('values', { 'values.yaml': 'size: large' })),
    after: chart({ version: '1.1.0' }),
    says: /values change \(already pending\)/,
  },
  'values-seeded': {
    before: all(valuesFrom('claim: true'), takesValues, switched('apps/values.yaml', 'ssa', 'IfNotPresent')),
    after: all(valuesFrom('claim: false'), switched('apps/values.yaml', 'ssa', 'IfNotPresent'), colour('red')),
  },
  'values-disabled': {
    before: all(valuesFrom('size: large'), takesValues, withClaim),
    byHand: (scene) =>
      scene.kubectl('annotate', 'configmap', 'values', 'kustomize.toolkit.fluxcd.io/reconcile=disabled'),
    after: all(valuesFrom('claim: true'), set({ values: {} })),
    loses: true,
  },
  'values-of-another': {
    byHand: deployedBy(patch('helmrelease', 'web', { spec: { values: { claim: true } } }, 'node-fetch')),
    after: colour('red'),
  },
  'key-of-another': {
    before: all(
      add({ 'apps/values.yaml': configMap('values', { other: 'key' }) }),
      set({ valuesFrom: [{ kind: 'ConfigMap', name: 'values', optional: true }] }),
    ),
    byHand: deployedBy(patch('configmap', 'values', { data: { 'values.yaml': 'claim: true' } }, 'node-fetch')),
    after: colour('red'),
  },
  'failed-untouched': { second: failsOnce, after: nothing, says: /given up/ },
  'failed-changed': { second: failsOnce, after: set({ values: { colour: 'red' } }) },
  'crds-replaced': crdPolicy('CreateReplace', false),
  'crds-created': crdPolicy('Create', false),
  'crds-created-server-side': crdPolicy('Create', true),
  'crds-skipped': crdPolicy('Skip', true),
};

const RANDOM_CHANGES = [
  ({ pick }) => colour(pick(['red', 'blue', variable('SHADE')])),
  ({ pick }) => chart({ version: pick(['1.0.0', '1.x', '*', '^2']) }),
  ({ pick }) => postRenderer(pick(['one', 'two'])),
  ({ pick }) => set({ commonMetadata: { labels: { team: pick(['a', 'b']) } } }),
  ({ pick }) => set({ releaseName: pick(['web', 'web', 'site']) }),
  ({ pick }) => all(valuesFrom(pick(['size: large', 'size: null', '{}'])), takesValues),
  ({ pick }) => apps(({ postBuild }) => Object.assign(postBuild.substitute, { SHADE: pick(['dark', 'pale']) })),
  ({ pick }) => set({ timeout: pick(['1m', '2m']) }),
  ({ pick }) => pick([remove('apps/other.yaml'), add({ 'apps/new.yaml': helmRelease('new') })]),
];

export function randomMerges(count, seed) {
  const random = seededRandom(seed);
  const some = () => all(...Array.from({ length: 3 }, () => random.pick(RANDOM_CHANGES)(random)));
  return Object.fromEntries(
    Array.from({ length: count }, (_, index) => [`random-${index}`, { before: some(), after: some() }]),
  );
}
