// The graph of needs: a plan's effects in their order, and what `assess` finds missing, taken, stranded or hurt.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { findChanges } from '../../src/compare/changes.ts';
import { isJobOrPod } from '../../src/manifest/kinds.ts';
import { identityOf } from '../../src/manifest/object.ts';
import { effectsOfHooks } from '../../src/preview/effects.ts';
import { assess } from '../../src/risk/assess.ts';
import { IMMUTABLE } from '../../src/risk/failures.ts';
import { backendsAmong } from '../../src/risk/needs/graph.ts';
import { findWebhookOutages } from '../../src/risk/needs/webhook-outages.ts';
import { riskLine, riskOf, toRiskResult } from '../../src/risk/risk.ts';
import { rulingOn } from '../../src/risk/rulings.ts';
import { Masker } from '../../src/secrets/masker.ts';
import { account, annotated, claim, map, named, ownerOf, statefulSet } from '../support/delete.ts';
import { configMap, customKind, deployment, job, podTemplate, secret, service } from '../support/objects.ts';
import { hookOf, liveOf, ownLive, placed, RELEASE, resourceOf, storedRevision } from '../support/snapshots.ts';
import { surroundingsOf } from '../support/surroundings.ts';

const written = (object) => ({ object: placed(object), resource: resourceOf(object), origin: 'manifest' });
const creates = (object, more) => ({
  ...written(object),
  action: 'create',
  after: placed(object),
  needsFreeName: true,
  ...more,
});
const updates = (from, to = from) => ({ ...written(to), action: 'update', before: ownLive(from), after: ownLive(to) });
const deletes = (object) => ({ ...written(object), action: 'delete', before: ownLive(object) });
/** As `revert` writes: it names the live object, and sends a patch. */
function patches(from, to) {
  const effect = updates(from, to);
  return { ...effect, object: effect.before, origin: undefined };
}
/** In the order given. */
function hooks(event, objects, policies = []) {
  const due = objects.map((object, weight) => {
    const entry = hookOf(object, event, policies);
    return { ...written(entry.object), hook: { ...entry.hook, weight } };
  });
  return effectsOfHooks(due, event, { kind: 'patch' });
}

const isRewritten = ({ action, hook, drift, before, after }) =>
  action === 'update' && !hook && !drift && ['Deployment', 'StatefulSet'].includes(before.kind) && after.spec.template;
const renamed = (object) => ({ ...object, metadata: { ...object.metadata, name: `${object.metadata.name}2` } });
const asStatefulSet = (object) => ({ ...object, kind: 'StatefulSet' });
const DISGUISES = { renamed, asStatefulSet, both: (object) => renamed(asStatefulSet(object)) };

/** Each update of a workload becomes the creation of another, and the deletion of the old one. */
function disguised(effects, disguise) {
  const isReplaced = (effect) =>
    isRewritten(effect) && identityOf(disguise(effect.after)) !== identityOf(effect.before);
  const successorOf = ({ after: { status, metadata, ...rest } }) =>
    disguise({ ...rest, metadata: { name: metadata.name, annotations: metadata.annotations } });
  return [
    ...effects.map((effect) => (isReplaced(effect) ? creates(successorOf(effect)) : effect)),
    ...effects.filter(isReplaced).map(({ before }) => ({ ...deletes(before), before })),
  ];
}

/** A Namespace that is made anew takes its pods with it, which is another risk. */
const mayBeHook = ({ action, hook, before, object }) =>
  action === 'update' && !hook && before && !isJobOrPod(object) && object.kind !== 'Namespace';

/** The update becomes the run of a hook, in its place. Helm deletes any hook first, but for a CRD. */
function asHook({ object, resource, before, after, drift }) {
  const { status, ...sent } = after;
  const due = { object: sent, resource, live: before, hook: hookOf(object, 'pre-upgrade').hook };
  return effectsOfHooks([due], 'pre-upgrade', { kind: 'patch' }).map((effect) =>
    effect.after ? { ...effect, drift } : effect,
  );
}

/**
 * A row is a title, the effects, the other live objects, and a pattern for each risk with one of these ids. Its risks
 * must also be found if its workloads get another name or kind, and if an object that it updates is a hook.
 */
function table(subject, ids, rows, revisions = []) {
  describe(subject, () => {
    for (const [title, planned, neighbours, ...expected] of rows) {
      test(title, () => {
        const effects = planned.flat();
        const others = neighbours.filter((entry) => typeof entry !== 'string');
        const objects = [
          ...effects.flatMap(({ before }) => before ?? []),
          ...others.map(({ created, ...one }) => liveOf(one, { created })),
        ];
        const forbidden = neighbours.filter((entry) => typeof entry === 'string');
        const audience = { command: 'install', namespace: RELEASE.namespace, masker: new Masker() };
        const risksOf = (plan) =>
          assess(plan, surroundingsOf({ objects, forbidden, revisions })).filter(({ id }) => ids.includes(id));
        const risks = risksOf(effects);
        const lines = risks.map((risk) => `${risk.id}: ${riskLine(toRiskResult(risk, audience), RELEASE.namespace)}`);
        assert.equal(lines.length, expected.length, lines.join('\n'));
        for (const [index, pattern] of expected.entries()) assert.match(lines[index], pattern);
        for (const [how, disguise] of Object.entries(effects.some(isRewritten) ? DISGUISES : {})) {
          const found = risksOf(disguised(effects, disguise)).map(({ id }) => id);
          // A successor's pods are all new, so none of them is stale.
          const hidden = risks.map(({ id }) => id).filter((id) => id !== 'stale-config' && !found.includes(id));
          assert.deepEqual(hidden, [], how);
        }
        for (const update of effects.filter(mayBeHook)) {
          const found = risksOf(effects.flatMap((effect) => (effect === update ? asHook(effect) : effect)));
          // A workload that is made anew keeps no old pods.
          const isMended = ({ id }) => id === 'stale-config' && update.after.spec?.template;
          const hidden = risks.filter((risk) => !isMended(risk) && !found.some(({ id }) => id === risk.id));
          assert.deepEqual(
            hidden.map(({ id }) => id),
            [],
            `${identityOf(update.object)} as a hook`,
          );
        }
      });
    }
  });
}

const AS_OPERATOR = { pod: { serviceAccountName: 'operator' } };
const ALL_SETTINGS = { container: { envFrom: [{ configMapRef: { name: 'settings' } }] } };
const LOGIN = { container: { envFrom: [{ secretRef: { name: 'login' } }] } };
const oneSetting = (key, more) => ({
  container: { env: [{ name: 'A', valueFrom: { configMapKeyRef: { name: 'settings', key, ...more } } }] },
});
const mounted = (source, mount = {}) => ({
  pod: { volumes: [{ name: 'data', ...source }] },
  container: { volumeMounts: [{ name: 'data', mountPath: '/data', ...mount }] },
});
const onClaim = (claimName) => mounted({ persistentVolumeClaim: { claimName } });
const theirs = (parts) => deployment({ name: 'reports', ...parts });
const pod = (name, parts, metadata) => {
  const template = podTemplate(name, parts);
  return named('v1', 'Pod', name, { ...template, metadata: { ...template.metadata, ...metadata } });
};
const cronJob = (name, parts) =>
  named('batch/v1', 'CronJob', name, { spec: { jobTemplate: { spec: { template: podTemplate(name, parts) } } } });
const { crd, make, group } = customKind();
const ownedByWidget = (object) => ({ ...object, metadata: { ...object.metadata, ...ownerOf(ownLive(make())) } });

/** The operator's account, with a role that has these rules for Secrets. */
function accountThatMay(...rules) {
  const rbac = (kind, fields) => named('rbac.authorization.k8s.io/v1', kind, 'certificates', fields);
  const role = rbac('Role', { rules: rules.map((rule) => ({ apiGroups: [''], resources: ['secrets'], ...rule })) });
  const binding = rbac('RoleBinding', {
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: 'certificates' },
    subjects: [{ kind: 'ServiceAccount', name: 'operator', namespace: RELEASE.namespace }],
  });
  return [account(), role, binding];
}
const CREATE = { verbs: ['create'] };
const given = (name, more) => ({ ...AS_OPERATOR, container: { args: [`--secret-name=${name}`], ...more } });
const certificateJob = (event, name, ...rules) =>
  hooks(event, [...accountThatMay(...rules), job(given(name))], ['hook-succeeded']);
const certificateOperator = (parts) => [theirs(parts), ...accountThatMay(CREATE)].map((object) => creates(object));

table(
  'what pods need when they start',
  ['rejected', 'missing-reference'],
  [
    ['the manifest may come in any order', [creates(deployment(AS_OPERATOR)), creates(account())], []],
    ['it is in the cluster', [creates(deployment(LOGIN))], [secret()]],
    ['nobody makes it', [creates(deployment(LOGIN))], [], /^missing-reference.*Secret\/login, which does not exist/],
    ['it may not be read', [creates(deployment(LOGIN))], ['Secret']],
    ['it is optional', [creates(deployment(oneSetting('colour', { optional: true })))], []],
    ['it lacks the key', [creates(configMap()), creates(deployment(oneSetting('size')))], [], /which lacks size/],
    ['the same run deletes it', [updates(deployment(LOGIN)), deletes(secret())], [], /which is deleted by this run/],
    ['an operator will make it', [creates(deployment(LOGIN)), creates(make({ secretName: 'login' }))], []],
    [
      "a hook's account comes with the manifest",
      [hooks('pre-install', [job(AS_OPERATOR)]), creates(account())],
      [],
      /^rejected.*only afterwards; make ServiceAccount\/operator a hook that runs earlier .*hook-weight/,
    ],
    [
      "a hook's account is an earlier hook",
      [hooks('pre-install', [account(), job(AS_OPERATOR)], ['hook-succeeded'])],
      [],
    ],
    ["a hook's account is a later hook", [hooks('pre-install', [job(AS_OPERATOR), account()])], [], /^rejected/],
    [
      "a hook's account is there from the last revision",
      [hooks('pre-upgrade', [job(AS_OPERATOR)]), updates(account())],
      [],
    ],
    [
      "an earlier hook's program may make it",
      [hooks('pre-install', [job({ name: 'first' }), job(LOGIN)])],
      [],
      /^missing-reference.*unless a hook makes it/,
    ],
    [
      'a hook is given its name and may create it',
      [certificateJob('pre-install', 'login', CREATE), creates(deployment(LOGIN))],
      [],
    ],
    [
      'that hook may only read it',
      [certificateJob('pre-install', 'login', { verbs: ['get'] }), creates(deployment(LOGIN))],
      [],
      /unless a hook makes it/,
    ],
    [
      'that hook is given another name',
      [certificateJob('pre-install', 'login-tls', CREATE), creates(deployment(LOGIN))],
      [],
      /unless a hook makes it/,
    ],
    [
      'that hook runs after Helm has waited for the pods',
      [creates(deployment(LOGIN), { isAwaited: true }), certificateJob('post-install', 'login', CREATE)],
      [],
      /^missing-reference/,
    ],
    [
      "only that hook's role names it",
      [
        certificateJob('pre-install', '', CREATE, { verbs: ['get'], resourceNames: ['login'] }),
        creates(deployment(LOGIN)),
      ],
      [],
    ],
    [
      "the chart's operator is given its name and may create it",
      [creates(deployment(LOGIN)), certificateOperator(given('login'))],
      [],
    ],
    [
      'that operator cannot start without it',
      [certificateOperator(given('login', LOGIN.container))],
      [],
      /^missing-reference/,
    ],
    [
      'a hook only pulls its image with it',
      [hooks('pre-install', [job({ pod: { imagePullSecrets: [{ name: 'login' }] } })]), creates(secret())],
      [],
      /^missing-reference/,
    ],
    [
      'a workload needs a hook that is cleared away',
      [hooks('pre-install', [secret()], ['hook-succeeded']), creates(deployment(LOGIN))],
      [],
      /^missing-reference.*which is deleted/,
    ],
    ['a workload waits for a later hook', [creates(deployment(LOGIN)), hooks('post-install', [secret()])], []],
    [
      'Helm waits for that workload first',
      [creates(deployment(LOGIN), { isAwaited: true }), hooks('post-install', [secret()])],
      [],
      /only afterwards/,
    ],
    [
      "a hook's key comes with the manifest",
      [hooks('pre-upgrade', [job(oneSetting('size'))]), updates(configMap(), configMap('settings', { size: '1' }))],
      [],
      /^rejected.*gives size only afterwards/,
    ],
    [
      "a hook's namespace comes with the manifest",
      [hooks('pre-upgrade', [map('a', { namespace: 'jobs' })]), creates(named('v1', 'Namespace', 'jobs'))],
      [],
      /^rejected.*lies in Namespace\/jobs/,
    ],
    ['a pre-delete hook still has its account', [hooks('pre-delete', [job(AS_OPERATOR)]), deletes(account())], []],
    [
      'a post-delete hook has lost it',
      [deletes(account()), hooks('post-delete', [job(AS_OPERATOR)])],
      [],
      /^rejected.*deleted before it runs/,
    ],
    [
      'a post-delete hook brings its own',
      [deletes(account()), hooks('post-delete', [account(), job(AS_OPERATOR)])],
      [],
    ],
  ],
);

function webhook(more = {}) {
  const rules = [{ operations: ['CREATE'], apiGroups: [group], resources: ['widgets'] }];
  const clientConfig = { service: { name: 'web', namespace: RELEASE.namespace } };
  return named('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', 'guard', {
    webhooks: [{ name: 'a.example.com', clientConfig, rules, ...more }],
  });
}
const ON_SECRETS = {
  rules: [{ operations: ['UPDATE'], apiGroups: [''], apiVersions: ['v1'], resources: ['secrets'] }],
};
const operator = (more, options) =>
  [crd, service(), deployment(), webhook(more)].map((object) => creates(object, options));

table(
  'a webhook that has no pod yet',
  ['rejected'],
  [
    ['a resource comes after it', [operator(), creates(make())], [], /Widget\/one.*Service\/web has no ready pod/],
    ['a resource comes before it', [creates(make()), operator()], []],
    ['it may fail', [operator({ failurePolicy: 'Ignore' }), creates(make())], []],
    [
      'it selects other objects',
      [operator({ objectSelector: { matchLabels: { guarded: 'yes' } } }), creates(make())],
      [],
    ],
    [
      'it selects other namespaces',
      [operator({ namespaceSelector: { matchLabels: { guarded: 'yes' } } }), creates(make())],
      [],
    ],
    ["it guards Helm's record", [operator(ON_SECRETS)], [], /guard: Helm would leave the release pending/],
    ['and Helm waits for its pods', [operator(ON_SECRETS, { isAwaited: true })], []],
    ['it guards another kind', [operator(), creates(configMap())], []],
    ['its pods run already', [updates(service()), updates(deployment()), creates(webhook()), creates(make())], []],
    ['a hook follows at once', [operator(), hooks('post-install', [make()])], [], /Widget\/one/],
    ['a hook follows once Helm has waited', [operator({}, { isAwaited: true }), hooks('post-install', [make()])], []],
  ],
);

const onPort = (name, nodePort, namespace) => ({
  ...service(name, { type: 'NodePort', ports: [{ port: 80, nodePort }] }),
  metadata: { name, namespace },
});

table(
  'what can be had once',
  ['rejected'],
  [
    [
      'a node port, within the chart',
      [creates(onPort('a', 30080)), creates(onPort('b', 30080))],
      [],
      /Service\/b: the node port 30080 is already taken by Service\/a/,
    ],
    [
      'a node port, by a neighbour in another namespace',
      [creates(onPort('a', 30080))],
      [onPort('b', 30080, 'other')],
      /taken by Service\/b \(other\)/,
    ],
    [
      'a node port, in a patch',
      [patches(onPort('a', 30081), onPort('a', 30080))],
      [onPort('b', 30080)],
      /taken by Service\/b/,
    ],
    ['a node port outside the usual range', [creates(onPort('a', 8080))], [], /8080 is outside 30000-32767/],
    ['in a cluster with a wider one', [creates(onPort('a', 8080))], [onPort('b', 443, 'other')]],
    ['a Service keeps its own port', [updates(onPort('a', 30080))], []],
    ['the port was freed earlier', [updates(onPort('a', 30080), onPort('a', 30081)), creates(onPort('b', 30080))], []],
    [
      'the port is freed too late',
      [creates(onPort('b', 30080)), deletes(onPort('a', 30080))],
      [],
      /frees it only afterwards/,
    ],
    [
      'the server picked the port in a dry run',
      [{ ...creates(onPort('a')), after: placed(onPort('a', 30080)) }],
      [onPort('b', 30080)],
    ],
    ['a name, within the chart', [creates(map('a')), creates(map('a'))], [], /the chart has it twice/],
    ['a name that is applied twice', [creates(map('a')), creates(map('a'), { needsFreeName: false })], []],
    [
      'a name that a hook leaves behind',
      [hooks('pre-install', [map('a')]), creates(map('a'))],
      [],
      /a hook of the same name/,
    ],
    ['a name that a hook gives up', [hooks('pre-install', [map('a')], ['hook-succeeded']), creates(map('a'))], []],
  ],
);

const bound = (name) => ({ ...claim(name), status: { phase: 'Bound' } });
function database(name, { template = 'data', spec = {}, image = 'shop/db:1' } = {}) {
  const container = { image, volumeMounts: [{ name: template, mountPath: `/${image.split(':')[0]}` }] };
  const volumeClaimTemplates = [{ metadata: { name: template }, spec }];
  const selector = { matchLabels: { app: name } };
  return {
    ...statefulSet({ selector, template: podTemplate(name, { container }), volumeClaimTemplates }),
    metadata: { name },
  };
}
const STRANDED = /new, empty claims \(data-new-0\), and their data stays behind in PersistentVolumeClaim\/data-old-0/;
const withMount = (mount) => mounted({ persistentVolumeClaim: { claimName: 'data' } }, mount);
function inFolder(value) {
  const { pod, container } = withMount({ subPathExpr: '$(FOLDER)' });
  return deployment({ pod, container: { ...container, env: [{ name: 'FOLDER', value }] } });
}
const CLAIMS_BY_AGE = ['first', 'second'].map((name, created) => ({ ...bound(name), created }));
const renaming = (options) => [creates(database('new', options)), deletes(database('old'))];

table(
  'data that stays behind',
  ['data-loss'],
  [
    ['a StatefulSet is renamed', renaming(), [bound('data-old-0')], STRANDED],
    ['and claims may not be listed', renaming(), ['PersistentVolumeClaim'], STRANDED],
    ['its claim was never bound', renaming(), [claim('data-old-0')]],
    ['the new claim was prepared', renaming(), [bound('data-old-0'), bound('data-new-0')]],
    [
      'the new claims are filled from a snapshot',
      renaming({ spec: { dataSource: { name: 'last' } } }),
      [bound('data-old-0')],
    ],
    ['its name, image and path all change', renaming({ image: 'shop/queue:1' }), [bound('data-old-0')], STRANDED],
    ['while claims may not be listed', renaming({ image: 'shop/queue:1' }), ['PersistentVolumeClaim'], STRANDED],
    [
      'while a neighbour goes on writing to the claim',
      renaming({ image: 'shop/queue:1' }),
      [bound('data-old-0'), theirs(onClaim('data-old-0'))],
    ],
    [
      'another program comes, and the old one stays',
      [updates(database('old')), creates(database('new'))],
      [bound('data-old-0')],
    ],
    [
      'it moves to a prepared claim, and another program comes',
      [renaming(), creates(database('queue', { image: 'shop/queue:1' }))],
      [bound('data-old-0'), bound('data-new-0')],
    ],
    [
      'the workload stays, with another container on another claim',
      [
        updates(
          deployment(onClaim('data')),
          deployment({ ...onClaim('store'), container: { ...onClaim('store').container, name: 'pg', image: 'pg:1' } }),
        ),
      ],
      [bound('data')],
      /new, empty claims \(store\)/,
    ],
    [
      'a claim template is renamed',
      [updates(database('db'), database('db', { template: 'store' }))],
      [bound('data-db-0')],
      /store-db-0/,
    ],
    [
      'a Deployment takes the claim over',
      [creates(deployment(onClaim('data-old-0'))), deletes(database('old'))],
      [bound('data-old-0')],
    ],
    [
      'a claim gives way to an emptyDir',
      [updates(deployment(onClaim('data')), deployment(mounted({ emptyDir: {} })))],
      [bound('data')],
      /an empty folder/,
    ],
    [
      'a sibling had an emptyDir all along',
      [updates(deployment(mounted({ emptyDir: {} }))), deletes(deployment({ name: 'replica', ...onClaim('data') }))],
      [bound('data')],
    ],
    ['persistence is switched off', [updates(deployment(onClaim('data')), deployment())], [bound('data')], /an empty/],
    [
      'and the workload changes its kind',
      [creates(deployment({ name: 'db' })), deletes(database('db'))],
      [bound('data-db-0')],
      /an empty/,
    ],
    [
      'a backup goes on mounting the claim',
      [updates(deployment(onClaim('data')), deployment(mounted({ emptyDir: {} }))), updates(theirs(onClaim('data')))],
      [bound('data')],
      /Deployment\/web.*an empty folder/,
    ],
    [
      'an init container goes on mounting it',
      [
        updates(
          deployment(onClaim('data')),
          deployment({
            pod: { ...onClaim('data').pod, initContainers: [{ name: 'chown', ...onClaim('data').container }] },
          }),
        ),
      ],
      [bound('data')],
      /an empty folder/,
    ],
    [
      'an emptyDir takes its path',
      [
        updates(
          deployment(onClaim('data')),
          deployment({
            pod: { volumes: [...onClaim('data').pod.volumes, { name: 'tmp', emptyDir: {} }] },
            container: {
              volumeMounts: [
                { name: 'data', mountPath: '/backup' },
                { name: 'tmp', mountPath: '/data' },
              ],
            },
          }),
        ),
      ],
      [bound('data')],
      /an empty folder/,
    ],
    [
      'the variable of its subPathExpr changes',
      [updates(inFolder('v1'), inFolder('v2'))],
      [bound('data')],
      /another folder of the volume \(\/v2\)/,
    ],
    ['it was only read', [updates(deployment(withMount({ readOnly: true })), deployment())], [bound('data')]],
    [
      'the volume stays, unmounted',
      [updates(deployment(onClaim('data')), deployment({ pod: onClaim('data').pod }))],
      [bound('data')],
      /an empty/,
    ],
    [
      'the mount moves',
      [updates(deployment(onClaim('data')), deployment(withMount({ mountPath: '/srv' })))],
      [bound('data')],
    ],
    [
      'the subPath changes',
      [updates(deployment(onClaim('data')), deployment(withMount({ subPath: 'pgdata' })))],
      [bound('data')],
      /another folder of the volume \(\/pgdata\)/,
    ],
    [
      'the pods move to a later claim',
      [updates(deployment(onClaim('first')), deployment(onClaim('second')))],
      CLAIMS_BY_AGE,
    ],
    [
      'the pods go back to an earlier claim',
      [updates(deployment(onClaim('second')), deployment(onClaim('first')))],
      CLAIMS_BY_AGE,
      /older data \(first\).*stays behind in PersistentVolumeClaim\/second/,
    ],
  ],
);

table(
  'a claim is mounted at another path',
  ['unexpected'],
  [
    [
      'which is a warning',
      [updates(deployment(onClaim('data')), deployment(withMount({ mountPath: '/srv' })))],
      [bound('data')],
      /moves from \/data to \/srv/,
    ],
    ['besides the old one', [updates(deployment(onClaim('data')))], [bound('data')]],
  ],
);

const withSpec = (object, spec) => ({ ...object, spec: { ...object.spec, ...spec } });
const inFolders = (mounts) =>
  deployment({
    pod: onClaim('data').pod,
    container: {
      volumeMounts: Object.entries(mounts).map(([mountPath, subPath]) => ({ name: 'data', mountPath, subPath })),
    },
  });
const TWO_FOLDERS = inFolders({ '/srv/conf': 'conf', '/srv/db': 'db' });
const withUploads = deployment({
  pod: { volumes: [...onClaim('data').pod.volumes, { name: 'uploads', emptyDir: {} }] },
  container: {
    volumeMounts: [...onClaim('data').container.volumeMounts, { name: 'uploads', mountPath: '/data/uploads' }],
  },
});
const onShare = (more) =>
  deployment(mounted({ csi: { driver: 'files', volumeAttributes: { shareName: 'a', ...more } } }));
const onHost = (path) => deployment(mounted({ hostPath: { path } }));
const operated = ownedByWidget(database('db'));
const renamedWidget = (spec) => [creates({ ...make(), metadata: { name: 'two' }, spec }), deletes(make())];

table(
  'a folder is no longer mounted',
  ['data-loss', 'unexpected'],
  [
    ['one of two', [updates(TWO_FOLDERS, inFolders({ '/srv/conf': 'conf' }))], [bound('data')], /^data-loss.*an empty/],
    ['but its parent is, in its place', [updates(TWO_FOLDERS, inFolders({ '/srv': '' }))], [bound('data')]],
    [
      'but its parent is, elsewhere',
      [updates(TWO_FOLDERS, inFolders({ '/x': '' }))],
      [bound('data')],
      /^unexpected.*to \/x\//,
    ],
    [
      'a hostPath gives way',
      [updates(onHost('/a'), deployment(mounted({ emptyDir: {} })))],
      [],
      /no longer on hostPath \/a/,
    ],
    ['a hostPath is no longer mounted', [updates(onHost('/a'), deployment())], [], /no longer on hostPath \/a/],
    ['nor is a socket', [updates(onHost('/run/a.sock'), deployment())], []],
    ['a hostPath changes', [updates(onHost('/a'), onHost('/b'))], [], /no longer on hostPath \/a/],
    [
      'a new volume lies inside it',
      [updates(deployment(onClaim('data')), withUploads)],
      [bound('data')],
      /^unexpected.*at \/data\/uploads hides whatever data holds/,
    ],
    ...[
      ['another of its own folders lies inside it', 'uploads', /at \/data\/uploads hides/],
      ['the same folder is mounted again', 'html/uploads'],
    ].map(([title, subPath, ...expected]) => {
      const { pod, container } = withMount({ subPath: 'html' });
      const volumeMounts = [...container.volumeMounts, { name: 'data', mountPath: '/data/uploads', subPath }];
      return [
        title,
        [updates(deployment({ pod, container }), deployment({ pod, container: { volumeMounts } }))],
        [bound('data')],
        ...expected,
      ];
    }),
    ['that volume was there before', [updates(withUploads)], [bound('data')]],
    [
      'an emptyDir replaces one that is only read',
      [updates(deployment(withMount({ readOnly: true })), deployment(mounted({ emptyDir: {} })))],
      [bound('data')],
      /^unexpected.*at \/data hides/,
    ],
    [
      'the first ordinal moves',
      [updates(database('db'), withSpec(database('db'), { ordinals: { start: 5 } }))],
      [bound('data-db-0')],
      /^data-loss.*data-db-5/,
    ],
    ['an inline share changes', [updates(onShare({}), onShare({ shareName: 'b' }))], [], /no longer on csi files a,/],
    ['its options change', [updates(onShare({}), onShare({ mountOptions: 'ro' }))], []],
    ['a hostPath stays', [updates(onHost('/a'))], []],
    ["an operator's resource is renamed", renamedWidget({}), [operated, bound('data-db-0')], /Widget\/two.*data-db-0/],
    ['and names the old claim', renamedWidget({ claim: 'data-db-0' }), [operated, bound('data-db-0')]],
  ],
);

/** Each container is given as its paths, with the volume at each. `tmp` is an emptyDir, and the others are claims. */
function podOf(containers, { claims = {}, annotations } = {}) {
  const volumes = Object.entries({ data: 'first', wal: 'second', ...claims }).map(([name, claimName]) => ({
    name,
    persistentVolumeClaim: { claimName },
  }));
  const spec = {
    volumes: [...volumes, { name: 'tmp', emptyDir: {} }],
    containers: Object.entries(containers).map(([name, mounts]) => ({
      name,
      image: name,
      volumeMounts: Object.entries(mounts).map(([mountPath, volume]) => ({ name: volume, mountPath })),
    })),
  };
  return withSpec(deployment(), { template: { metadata: { labels: { app: 'web' }, annotations }, spec } });
}
const ON_DATA = { '/data': 'data' };
const DB_IS_DEFAULT = { annotations: { 'kubectl.kubernetes.io/default-container': 'db' } };
const WITH_WAL = { db: { ...ON_DATA, '/wal': 'wal' } };
const EMPTY = /^data-loss.*an empty folder.*PersistentVolumeClaim\/first/;

for (const write of [updates, patches]) {
  /** Two containers mount the claim, in the order of `next`. */
  const sharing = (next, options) => [
    write(podOf(Object.fromEntries(Object.keys(next).map((name) => [name, ON_DATA])), options), podOf(next, options)),
  ];
  table(
    `each container and path is judged, where a run ${write.name}`,
    ['data-loss', 'unexpected'],
    [
      ['the second gets an emptyDir', sharing({ backup: ON_DATA, db: { '/data': 'tmp' } }), CLAIMS_BY_AGE, EMPTY],
      ['the first drops its mount', sharing({ db: {}, backup: ON_DATA }), CLAIMS_BY_AGE, EMPTY],
      ["the workload's namesake does", sharing({ backup: ON_DATA, web: {} }), CLAIMS_BY_AGE, EMPTY],
      ['the default container does', sharing({ backup: ON_DATA, db: {} }, DB_IS_DEFAULT), CLAIMS_BY_AGE, EMPTY],
      [
        'a helper does',
        sharing({ db: ON_DATA, backup: {} }),
        CLAIMS_BY_AGE,
        /^unexpected.*backup no longer mounts first at \/data/,
      ],
      ['a helper is removed', [write(podOf({ db: ON_DATA, backup: ON_DATA }), podOf({ db: ON_DATA }))], CLAIMS_BY_AGE],
      [
        'only a helper keeps the claim, under a new name',
        [write(podOf({ db: ON_DATA }), podOf({ db: {}, backup: { '/data': 'copy' } }, { claims: { copy: 'first' } }))],
        CLAIMS_BY_AGE,
        EMPTY,
      ],
      [
        'a path leads to a later claim that is in use',
        [write(podOf(WITH_WAL), podOf(WITH_WAL, { claims: { data: 'second' } }))],
        CLAIMS_BY_AGE,
        /^data-loss.*other data \(second\).*PersistentVolumeClaim\/first/,
      ],
      [
        'a scratch folder goes, and the whole claim stays',
        [write(inFolders({ '/data': '', '/tmp': 'tmp' }), inFolders({ '/data': '' }))],
        [bound('data')],
      ],
    ],
  );
}

const shifting = (...sides) => [
  updates(...sides.map(([start, replicas]) => withSpec(DB_OF_ORDINALS, { replicas, ordinals: { start } }))),
];
const DB_OF_ORDINALS = database('db');
const TWO_CLAIMS = [bound('data-db-0'), bound('data-db-1')];

table(
  'ordinals shift, and overlap',
  ['data-loss'],
  [
    [
      'up',
      shifting([0, 2], [1, 2]),
      TWO_CLAIMS,
      /empty claims \(data-db-2\).*behind in PersistentVolumeClaim\/data-db-0(?!,| and)/,
    ],
    ['down', shifting([1, 2], [0, 2]), [bound('data-db-1'), bound('data-db-2')], /\(data-db-0\).*Claim\/data-db-2/],
    ['to add a pod', shifting([1, 1], [0, 2]), [bound('data-db-1')]],
    ['to scale down', shifting([0, 2], [1, 1]), TWO_CLAIMS],
  ],
);

table(
  'shifted ordinals stop a pod',
  ['scale-down'],
  [
    ['at the same count', shifting([0, 2], [1, 2]), [], /leave out db-0, which/],
    ['unless the range only grows', shifting([1, 1], [0, 2]), []],
  ],
);

const terminating = (name) => ({ ...bound(name), metadata: { name, deletionTimestamp: '2026-01-01T00:00:00Z' } });
const [DB, NEWER_DB] = [database('db'), database('db', { image: 'shop/db:9' })];
const ON_DELETE = { updateStrategy: { type: 'OnDelete' } };
const LET_GO = /only they still hold the deleted PersistentVolumeClaim\/data-db-\d/;

table(
  'a deleted claim is held by a pod',
  ['data-loss'],
  [
    ['that restarts', [updates(DB, NEWER_DB)], [terminating('data-db-0')], LET_GO],
    ['that goes on', [updates(DB)], [terminating('data-db-0')]],
    ['that is not rolled', [updates(DB, withSpec(NEWER_DB, ON_DELETE))], [terminating('data-db-0')]],
    ['that is deleted', [deletes(DB)], [terminating('data-db-0')], LET_GO],
    [
      'that is scaled away',
      [updates(withSpec(DB, { replicas: 2 }), withSpec(DB, { replicas: 1 }))],
      [terminating('data-db-1')],
      LET_GO,
    ],
    [
      'that survives a scale-down',
      [updates(withSpec(DB, { replicas: 2 }), withSpec(DB, { replicas: 1 }))],
      [terminating('data-db-0')],
    ],
    ["that goes with an operator's resource", [deletes(make())], [operated, terminating('data-db-0')], LET_GO],
  ],
);

table(
  'a new template is not rolled out',
  ['stale-config', 'restart'],
  [
    ['under OnDelete', [updates(DB, withSpec(NEWER_DB, ON_DELETE))], [], /^stale-config.*OnDelete/],
    [
      'behind a partition',
      [updates(DB, withSpec(NEWER_DB, { updateStrategy: { rollingUpdate: { partition: 9 } } }))],
      [],
      /^stale-config.*partition/,
    ],
    [
      'while paused',
      [updates(deployment(), withSpec(onHost('/a'), { paused: true }))],
      [],
      /^stale-config.*it is paused/,
    ],
  ],
);

const sized = (workload, memory, spec = {}) => {
  const copy = structuredClone(withSpec(workload, spec));
  copy.spec.template.spec.containers[0].resources = { limits: { memory } };
  return copy;
};
const memoryQuota = named('v1', 'ResourceQuota', 'team', {
  spec: { hard: { 'requests.memory': '4Gi' } },
  status: { used: { 'requests.memory': '2Gi' } },
});
const range = (rule) => named('v1', 'LimitRange', 'sizes', { spec: { limits: [{ type: 'Container', ...rule }] } });
const grows = (workload, from, to) =>
  updates(sized(workload, from, { replicas: 1 }), sized(workload, to, { replicas: 1 }));

table(
  'new pods meet the rules of their namespace',
  ['unexpected'],
  [
    ['beyond a quota', [grows(DB, '1Gi', '8Gi')], [memoryQuota], /old pods would stop.*requests.memory to 4Gi/],
    ...[
      ['a hook no longer fits after the rollout', 'post-upgrade', /Job\/task: ResourceQuota\/team would refuse/],
      ['it runs before', 'pre-upgrade'],
    ].map(([title, event, ...expected]) => {
      const hook = hooks(event, [
        sized(named('batch/v1', 'Job', 'task', { spec: { template: podTemplate('task') } }), '2Gi'),
      ]);
      const effects = [grows(deployment(), '1Gi', '2Gi'), hook];
      return [title, event === 'pre-upgrade' ? effects.reverse() : effects, [memoryQuota], ...expected];
    }),
    ['within it, once the old pods are gone', [grows(DB, '1Gi', '3Gi')], [memoryQuota]],
    [
      'within it, since another shrinks',
      [grows(DB, '512Mi', '3Gi'), grows(deployment(), '1Gi', '256Mi')],
      [memoryQuota],
    ],
    [
      'beside the old pods',
      [grows(deployment(), '1Gi', '8Gi')],
      [memoryQuota],
      /web: ResourceQuota\/team would refuse/,
    ],
    ['above a maximum', [grows(DB, '1Gi', '3Gi')], [range({ max: { memory: '2Gi' } })], /at most 2Gi of memory/],
    ['at a maximum', [grows(DB, '1Gi', '2Gi')], [range({ max: { memory: '2Gi' } })]],
    [
      "below the chart's own minimum",
      [creates(range({ min: { memory: '3Gi' } })), grows(DB, '1Gi', '2Gi')],
      [],
      /at least 3Gi/,
    ],
    ['and none is started', [grows(DB, '3Gi', '3Gi')], [range({ max: { memory: '2Gi' } })]],
  ],
);

const balanced = {
  ...service('web', { type: 'LoadBalancer' }),
  status: { loadBalancer: { ingress: [{ ip: '192.0.2.7' }] } },
};
const routing = (host) => named('networking.k8s.io/v1', 'Ingress', 'door', { spec: { rules: [{ host }] } });
const inZone = (zone) => {
  const copy = structuredClone(deployment());
  copy.spec.template.metadata.labels.zone = zone;
  return copy;
};
const allowing = (matchLabels) =>
  named('networking.k8s.io/v1', 'NetworkPolicy', 'allow', { spec: { podSelector: { matchLabels } } });

const OPEN = withSpec(allowing({}), { policyTypes: ['Ingress'], ingress: [{}] });
const DENY = { ...withSpec(allowing({}), { policyTypes: ['Ingress'] }), metadata: { name: 'deny' } };

const BY_SUBPATH = mounted({ configMap: { name: 'settings' } }, { subPath: 'colour' });
const BY_ITEM = mounted({ configMap: { name: 'settings', items: [{ key: 'colour', path: 'c' }] } });
const refiles = (name, subPath) =>
  updates(deployment(BY_SUBPATH), deployment(mounted({ configMap: { name } }, { subPath })));
const losesColour = (rest = { size: '1' }) => updates(map('settings'), configMap('settings', rest));
const probed = (port, ...ports) => deployment({ container: { ports, readinessProbe: { httpGet: { port } } } });
const [HTTP, MOVED] = [
  { name: 'http', containerPort: 80 },
  { name: 'web', containerPort: 8080 },
];

table(
  'a pod names a key or a port that goes',
  ['missing-reference', 'in-use'],
  [
    ['by subPath', [losesColour(), updates(deployment(BY_SUBPATH))], [], /settings, which lacks colour/],
    ['by an item, the last key', [losesColour({}), updates(deployment(BY_ITEM))], [], /which lacks colour/],
    ["by a neighbour's subPath", [losesColour()], [theirs(BY_SUBPATH)], /^in-use.*it loses colour/],
    [
      'a subPath that never had its key',
      [updates(configMap('settings', { a: '1' })), updates(deployment(BY_SUBPATH))],
      [],
    ],
    ['a new subPath', [refiles('settings', 'color')], [map('settings')], /\/data would be an empty folder.*color/],
    ['in another ConfigMap', [refiles('other', 'colour')], [map('settings'), configMap('other', { a: '1' })], /other/],
    ['a new subPath with its key', [losesColour(), refiles('settings', 'size')], []],
    ['a new subPath for one that had no key', [refiles('settings', 'color')], [configMap('settings', { a: '1' })]],
    ['a probe, by name', [updates(probed('http', HTTP), probed('http', MOVED))], [], /would ask port http/],
    ['a probe, by number', [updates(probed(80, HTTP), probed(80, MOVED))], [], /would ask port 80/],
    ['a probe that moves along', [updates(probed('http', HTTP), probed('web', MOVED))], []],
    ['a number that was never declared', [updates(probed(9000, HTTP), probed(9000, MOVED))], []],
    ['a number that is only no longer declared', [updates(probed(80, HTTP, MOVED), probed(80, MOVED))], []],
  ],
);

test('a run that stops all pods of a workload warns of it', () => {
  const live = ownLive({ ...deployment(), status: { replicas: 2 } });
  const runs = (policies) => {
    const { hook, object } = hookOf(deployment(), 'pre-upgrade', policies);
    return effectsOfHooks([{ ...written(object), hook, live }], 'pre-upgrade', { kind: 'patch' });
  };
  const rollsOut = (type) =>
    updates(...['a', 'b'].map((image) => deployment({ spec: { strategy: { type } }, container: { image } })));
  const warned = (effects, command = 'install') =>
    assess(effects, surroundingsOf({ objects: [live] }))
      .filter((risk) => rulingOn(risk, { command, flags: [] }) === 'warning')
      .map(({ id }) => id);
  assert.deepEqual(warned(runs([])), ['recreated']);
  assert.deepEqual(warned(runs(['before-hook-creation', 'hook-succeeded'])), ['deleted']);
  assert.deepEqual(warned([rollsOut('Recreate')]), ['restart']);
  assert.deepEqual(warned([rollsOut('RollingUpdate')]), []);
  assert.deepEqual(warned([{ ...deletes(deployment()), before: live }], 'revert'), ['deleted']);
});

table(
  'a workload is deleted',
  ['deleted'],
  [
    ['with ready pods', [deletes({ ...deployment(), status: { readyReplicas: 6 } })], [], /all its pods stop at once/],
    ['with unready ones', [deletes({ ...deployment(), status: { replicas: 2 } })], [], /all its pods stop at once/],
    [
      'with a successor',
      [creates(deployment({ name: 'new' })), deletes({ ...deployment(), status: { readyReplicas: 6 } })],
      [],
      /all its pods stop at once/,
    ],
    ['with none', [deletes(deployment())], [], /is deleted$/],
    [
      'with a claim',
      [deletes(database('db'))],
      [bound('data-db-0')],
      /stays behind in PersistentVolumeClaim\/data-db-0$/,
    ],
    [
      'with one that is handed on',
      [deletes(database('db')), creates(deployment(onClaim('data-db-0')))],
      [bound('data-db-0')],
      /is deleted$/,
    ],
  ],
);

const running = (name, replicas, image = 'shop/web:1', parts = {}) =>
  deployment({ name, spec: { replicas }, ...parts, container: { name, image, ...parts.container } });
const replaces = (olds, news) => [...news.map((next) => creates(next)), ...olds.map(deletes)];
const selecting = (app) => service('door', { selector: { app } });
const SHRINKS = /new: scales down from 6 to 1 replica, in place of Deployment\/old/;

table(
  'a new workload succeeds a deleted one',
  ['scale-down', 'data-loss', 'unexpected'],
  [
    ['by its image', replaces([running('old', 6)], [running('new')]), [], SHRINKS],
    ['not as another program', replaces([running('old', 6)], [running('new', 1, 'queue')]), []],
    [
      'by its claim, before an image',
      replaces(
        [running('old', 6, 'db', onClaim('data'))],
        [running('other', 2, 'db'), running('new', 1, 'pg', onClaim('data'))],
      ),
      [bound('data')],
      /image changes from db to pg/,
      SHRINKS,
    ],
    [
      'by its labels',
      replaces([running('old', 6)], [{ ...running('old', 1, 'queue'), metadata: { name: 'new' } }]),
      [],
      SHRINKS,
    ],
    [
      'by its Service',
      [updates(selecting('old'), selecting('new')), replaces([running('old', 6)], [running('new', 1, 'queue')])],
      [],
      SHRINKS,
    ],
    [
      'each its own, where all have one image and one claim',
      replaces(
        [running('a-web', 6, 'app', onClaim('data')), running('a-worker', 1, 'app', withMount({ subPath: 'jobs' }))],
        [running('b-worker', 1, 'app', withMount({ subPath: 'jobs' })), running('b-web', 6, 'app', onClaim('data'))],
      ),
      [bound('data')],
    ],
    ['a DaemonSet has no count', replaces([running('old', 6)], [{ ...running('new'), kind: 'DaemonSet' }]), []],
    [
      'with an older program',
      replaces([running('old', 1, 'pg:16', onClaim('data'))], [running('new', 1, 'pg:15', onClaim('data'))]),
      [bound('data')],
      /new: its image goes back/,
    ],
    [
      'in another namespace, where a claim of that name is another claim',
      replaces([deployment(onClaim('data'))], [deployment({ ...onClaim('data'), metadata: { namespace: 'other' } })]),
      [bound('data')],
      /^data-loss.*only its own namespace/,
    ],
  ],
);

table(
  'a successor lacks a pull secret',
  ['in-use'],
  [
    [
      'that was added by hand',
      replaces([deployment({ pod: { imagePullSecrets: [{ name: 'login' }] } })], [renamed(deployment())]),
      [],
      /lose the pull secret login/,
    ],
  ],
  [storedRevision([deployment()])],
);

table(
  'a volume is pruned',
  ['data-loss'],
  [
    [
      'while its claim stays',
      [deletes(named('v1', 'PersistentVolume', 'disk', { spec: { claimRef: { ...RELEASE, name: 'data' } } }))],
      [{ ...bound('data'), spec: { volumeName: 'disk' } }],
      /PersistentVolumeClaim\/data \(the volume stays Terminating/,
    ],
  ],
);

const leading = (services) => {
  const paths = Object.entries(services).map(([path, name]) => ({ path, backend: { service: { name } } }));
  return withSpec(routing('a'), { rules: [{ host: 'a', http: { paths } }] });
};
const rerouted = (before, after) => [[updates(leading(before), leading(after))], [service('web'), service('api')]];

table(
  'clients lose their way in',
  ['in-use'],
  [
    ['a load balancer goes', [updates(balanced, service())], [], /no longer be reached at 192.0.2.7/],
    ['it had no address yet', [updates(service('web', { type: 'LoadBalancer' }), service())], []],
    ['it is pinned to its address', [updates(balanced, withSpec(balanced, { loadBalancerIP: '192.0.2.7' }))], []],
    [
      'it is pinned to another',
      [updates(balanced, withSpec(balanced, { loadBalancerIP: '192.0.2.8' }))],
      [],
      /192.0.2.7/,
    ],
    ['a host changes', [updates(routing('a.example.com'), routing('b.example.com'))], [], /at a.example.com/],
    ['a path falls to another Service', ...rerouted({ '/': 'web', '/api': 'api' }, { '/': 'web' }), /at a\/api/],
    ['it falls to the same', ...rerouted({ '/': 'web', '/api': 'web' }, { '/': 'web' })],
    ['both get a new Service', ...rerouted({ '/': 'web', '/api': 'web' }, { '/': 'api' })],
    ['pods leave a policy', [updates(inZone('a'), inZone('b'))], [allowing({ zone: 'a' })], /NetworkPolicy\/allow/],
    [
      'a Service and its pods get a new label',
      [updates(service(), service('web', { selector: { zone: 'b' } })), updates(inZone('a'), inZone('b'))],
      [],
      /new selector fits none of the running pods of Deployment\/web/,
    ],
    [
      'a Service gets a label that they have',
      [updates(service(), service('web', { selector: { zone: 'a' } })), updates(inZone('a'))],
      [],
    ],
    [
      'a new policy selects a neighbour',
      [creates(allowing({}))],
      [deployment({ name: 'reports' })],
      /of Deployment\/reports/,
    ],
    [
      'an allowing policy goes under a deny',
      [deletes(OPEN)],
      [deployment(), DENY],
      /lose traffic.*NetworkPolicy\/deny/,
    ],
    ['and no other isolates the pods', [deletes(OPEN)], [deployment()]],
    ['it is renamed', [creates({ ...OPEN, metadata: { name: 'open' } }), deletes(OPEN), updates(deployment())], [DENY]],
    [
      'a class goes',
      [deletes(named('networking.k8s.io/v1', 'IngressClass', 'edge'))],
      [withSpec(routing('a'), { ingressClassName: 'edge' })],
      /Ingress\/door would still refer/,
    ],
    [
      "pods leave a policy's peers",
      [updates(inZone('a'), inZone('b'))],
      [withSpec(allowing({ app: 'db' }), { ingress: [{ from: [{ podSelector: { matchLabels: { zone: 'a' } } }] }] })],
      /no longer selected by NetworkPolicy\/allow/,
    ],
    [
      'an account goes that a binding names',
      [deletes(account('worker'))],
      [
        named('rbac.authorization.k8s.io/v1', 'RoleBinding', 'grant', {
          subjects: [{ kind: 'ServiceAccount', name: 'worker' }],
        }),
      ],
      /RoleBinding\/grant would still refer/,
    ],
    [
      'a pull secret goes that an account names',
      [deletes(secret())],
      [{ ...account('default'), imagePullSecrets: [{ name: 'login' }] }],
      /ServiceAccount\/default would still refer/,
    ],
    [
      "an operator's Secret goes that the release's own pods need",
      [updates(deployment(LOGIN)), deletes(make())],
      [ownedByWidget(secret())],
      /Secret\/login.*Deployment\/web still need/,
    ],
    [
      "a Namespace leaves a policy's peers",
      [
        updates(
          ...['a', 'b'].map((team) => ({
            ...named('v1', 'Namespace', 'shop'),
            metadata: { name: 'shop', labels: { team } },
          })),
        ),
      ],
      [withSpec(allowing({}), { ingress: [{ from: [{ namespaceSelector: { matchLabels: { team: 'a' } } }] }] })],
      /no longer selected by NetworkPolicy\/allow/,
    ],
    ['a class goes that none names', [deletes(named('networking.k8s.io/v1', 'IngressClass', 'edge'))], [routing('a')]],
    ['a new policy selects only its own', [creates(allowing({})), updates(deployment())], []],
    ['a policy selects all pods', [updates(inZone('a'), inZone('b'))], [allowing({})]],
  ],
);

/** As `revert` takes back a hand edit. */
const reverts = (edited, recorded) => ({
  ...patches(edited, recorded),
  drift: findChanges(ownLive(recorded), ownLive(edited), 'second'),
});
const enforcing = (level) => ({
  ...named('v1', 'Namespace', 'shop'),
  metadata: { name: 'shop', labels: { 'pod-security.kubernetes.io/enforce': level } },
});
const HARDENED = {
  pod: { securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } } },
  container: { securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } } },
};
const TIGHTENED = updates(enforcing('baseline'), enforcing('restricted'));
const node = (labels, taints) => ({
  ...named('v1', 'Node', 'one', { spec: { taints } }),
  metadata: { name: 'one', labels },
});
const TOLERANT = deployment({ pod: { tolerations: [{ key: 'pool', operator: 'Exists' }] } });
const onPool = (pool) => deployment({ pod: { nodeSelector: { pool } } });
const withMemory = (hard) => ({ ...memoryQuota, spec: { hard: { 'requests.memory': hard } } });

table(
  'new pods cannot start',
  ['unexpected'],
  [
    [
      'Pod Security is tightened',
      [TIGHTENED],
      [theirs()],
      /Namespace\/shop: it would refuse new pods of Deployment\/reports: .*restricted/,
    ],
    ['as they restart', [TIGHTENED, updates(DB, NEWER_DB)], [], /Namespace\/shop: .*while old ones stop/],
    ['over pods that meet it', [TIGHTENED], [theirs(HARDENED)]],
    ['over pods that a webhook hardens', [TIGHTENED], [theirs(), pod('reports', HARDENED)]],
    ['it is relaxed', [updates(enforcing('restricted'), enforcing('baseline')), updates(DB, NEWER_DB)], []],
    [
      'they lose their hardening',
      [reverts(deployment(HARDENED), deployment())],
      [enforcing('restricted')],
      /web: Namespace\/shop would refuse/,
    ],
    ['they mount the host', [updates(deployment(), onHost('/a'))], [enforcing('baseline')], /forbids hostPath/],
    [
      'all old pods may be unavailable',
      [updates(deployment(), withSpec(onHost('/a'), { strategy: { rollingUpdate: { maxUnavailable: 1 } } }))],
      [enforcing('baseline')],
      /old pods would stop/,
    ],
    [
      'they lose the amounts that a quota asks for',
      [reverts(sized(DB, '1Gi'), DB)],
      [memoryQuota],
      /sets requests.memory/,
    ],
    [
      'a quota is lowered below its use',
      [reverts(memoryQuota, withMemory('1Gi'))],
      [sized(DB, '2Gi')],
      /team: .*StatefulSet\/db/,
    ],
    ['or to its use', [reverts(memoryQuota, withMemory('2Gi'))], [sized(DB, '2Gi')]],
    [
      'a LimitRange comes back',
      [creates(range({ max: { memory: '1Gi' } }))],
      [sized(DB, '2Gi')],
      /sizes: .*StatefulSet\/db/,
    ],
    ['no node has their label', [reverts(onPool('new'), onPool('old'))], [node({ pool: 'new' })], /fit none/],
    ['a node has it', [reverts(deployment(), onPool('old'))], [node({ pool: 'old' })]],
    [
      'they lose a toleration',
      [reverts(TOLERANT, deployment())],
      [node({}, [{ key: 'pool', effect: 'NoSchedule' }])],
      /fit none/,
    ],
    ['an older version gets their data', [reverts(NEWER_DB, DB)], [], /from major version 9 to 1.*data-db-0/],
    [
      'a dead webhook is enforced again',
      [reverts(webhook({ failurePolicy: 'Ignore' }), webhook())],
      [service(), deployment()],
      /would fail/,
    ],
    [
      'a live one is',
      [reverts(webhook({ failurePolicy: 'Ignore' }), webhook())],
      [service(), { ...deployment(), status: { readyReplicas: 1 } }],
    ],
  ],
);

test('revert leaves a label that would keep stopped pods from coming back, unless it is named', () => {
  const effects = [reverts(enforcing('baseline'), enforcing('restricted')), reverts(DB, NEWER_DB)];
  const risk = assess(effects, surroundingsOf({ objects: effects.map(({ before }) => before) })).find(
    ({ id }) => id === 'unexpected',
  );
  assert.equal(risk.object.kind, 'Namespace');
  const rulings = [false, true].map((isNamed) =>
    rulingOn(risk, { command: 'revert', flags: [], picks: () => isNamed }),
  );
  assert.deepEqual(rulings, ['refused', 'warning']);
});

const disk = (claimRef) =>
  named('v1', 'PersistentVolume', 'disk', {
    spec: {
      persistentVolumeReclaimPolicy: 'Retain',
      claimRef: { name: 'data', namespace: RELEASE.namespace, ...claimRef },
    },
  });
const onVolume = (name) => withSpec(claim(name), { volumeName: 'disk' });
const rollout = (name, claimName) => make({ template: podTemplate(name, onClaim(claimName)) }, { name });

table(
  'a claim is made anew, or left to others',
  ['data-loss', 'unexpected'],
  [
    ['it was deleted', [creates(claim('data'))], [], /^unexpected.*without its data/],
    ['its volume is retained', [creates(claim('data'))], [disk({ uid: 'old' })], /^data-loss.*PersistentVolume\/disk/],
    ['its volume waits for it', [creates(claim('data'))], [disk()]],
    ['it is new to the chart', [creates(claim('cache'))], []],
    [
      'a custom workload moves',
      [creates(claim('new')), updates(rollout('a', 'old'), rollout('a', 'new'))],
      [bound('old')],
      /^data-loss/,
    ],
    [
      'all is renamed, onto a volume that does not exist',
      [creates(onVolume('new')), creates(rollout('b', 'new')), deletes(rollout('a', 'old'))],
      [bound('old')],
      /^data-loss/,
    ],
    [
      'onto one that does',
      [creates(onVolume('new')), creates(rollout('b', 'new')), deletes(rollout('a', 'old'))],
      [bound('old'), disk({ name: 'new' })],
    ],
    [
      'a worker drops a shared claim',
      [updates(deployment(onClaim('data')), deployment())],
      [bound('data'), theirs(onClaim('data'))],
      /^unexpected.*Deployment\/reports goes on using/,
    ],
    [
      'only a nightly backup shares it',
      [updates(deployment(onClaim('data')), deployment())],
      [bound('data'), cronJob('backup', onClaim('data'))],
      /^data-loss/,
    ],
  ],
  [storedRevision([claim('data')])],
);

const rbac = (kind, name, fields) => named('rbac.authorization.k8s.io/v1', kind, name, fields);
const reader = (...verbs) => rbac('Role', 'reader', { rules: [{ apiGroups: [''], resources: ['pods'], verbs }] });
const grant = (name, subjects = [{ kind: 'ServiceAccount', name: 'operator' }]) =>
  rbac('RoleBinding', name, { roleRef: { kind: 'Role', name: 'reader' }, subjects });
const openTo = (...ports) => withSpec(OPEN, { ingress: [{ ports: ports.map((port) => ({ port })) }] });
const withPaths = (...paths) =>
  withSpec(routing('a'), { rules: [{ host: 'a.example.com', http: { paths: paths.map((path) => ({ path })) } }] });
const leadingTo = (name) => withSpec(routing('a'), { defaultBackend: { service: { name } } });

table(
  'running pods lose access, or their clients',
  ['in-use', 'missing-reference'],
  [
    [
      'a binding goes',
      [deletes(grant('a'))],
      [reader('get'), theirs(AS_OPERATOR)],
      /Deployment\/reports lose Role\/reader/,
    ],
    ['it is renamed', [creates(grant('b')), deletes(grant('a'))], [reader('get'), theirs(AS_OPERATOR)]],
    [
      "only the chart's pods had it",
      [updates(deployment(AS_OPERATOR)), deletes(grant('a'))],
      [reader('get'), account()],
    ],
    [
      'a subject that was added by hand goes',
      [reverts(grant('a'), grant('a', []))],
      [theirs(AS_OPERATOR)],
      /lose Role/,
    ],
    [
      'a verb goes',
      [reverts(reader('get', 'list'), reader('get'))],
      [grant('a'), theirs(AS_OPERATOR)],
      /right to list pods/,
    ],
    ['a wildcard takes its place', [reverts(reader('get'), reader('*'))], [grant('a'), theirs(AS_OPERATOR)]],
    [
      'a cloud identity goes',
      [reverts(annotated(account(), { 'eks.amazonaws.com/role-arn': 'arn' }), account())],
      [theirs(AS_OPERATOR)],
      /lose the identity/,
    ],
    [
      'a pull secret goes',
      [reverts(deployment({ pod: { imagePullSecrets: [{ name: 'login' }] } }), deployment())],
      [],
      /lose the pull secret login/,
    ],
    [
      'pods leave an account that was set by hand',
      [reverts(deployment(AS_OPERATOR), deployment())],
      [account(), grant('a'), reader('get')],
      /lose Role\/reader/,
    ],
    [
      'the chart moves them to another',
      [updates(deployment(AS_OPERATOR), deployment())],
      [account(), grant('a'), reader('get')],
    ],
    ['a port that was allowed by hand closes', [reverts(openTo(80, 81), openTo(80))], [deployment()], /lose traffic/],
    ['the chart moves its own port', [updates(openTo(81), openTo(80))], [deployment()]],
    ['a load balancer is renamed', [creates(service('site')), deletes(balanced)], [], /reached at 192.0.2.7/],
    ['it loses a port', [updates(balanced, withSpec(balanced, { ports: [{ port: 443 }] }))], [], /192.0.2.7:80/],
    ['a node port changes', [updates(onPort('a', 30080), onPort('a', 30081))], [], /node port 30080/],
    ['a path goes', [updates(withPaths('/a', '/b'), withPaths('/a'))], [], /at a.example.com\/b;/],
    ['a shorter path covers it', [updates(withPaths('/a', '/b'), withPaths('/'))], []],
    ['an Ingress is renamed', [creates({ ...routing('a'), metadata: { name: 'new' } }), deletes(routing('a'))], []],
    [
      'it is turned to no Service',
      [reverts(leadingTo('web'), leadingTo('old'))],
      [service()],
      /Service\/old, which does not/,
    ],
  ],
);

const autoscaler = (minReplicas) =>
  named('autoscaling/v2', 'HorizontalPodAutoscaler', 'web', {
    spec: { minReplicas, maxReplicas: 9, scaleTargetRef: { kind: 'Deployment', name: 'web' } },
  });

table(
  "an autoscaler's minimum is lowered",
  ['scale-down'],
  [
    [
      'that holds the replicas up',
      [reverts(autoscaler(5), autoscaler(2))],
      [deployment({ spec: { replicas: 5 } })],
      /from 5 to 2/,
    ],
    ['while the load does', [reverts(autoscaler(5), autoscaler(2))], [deployment({ spec: { replicas: 7 } })]],
  ],
);

const quota = (hard, used) => named('v1', 'ResourceQuota', 'team', { spec: { hard }, status: { used } });
const TWO_SERVICES = quota({ 'count/services': '2' }, { 'count/services': '1' });
const newServices = ['a', 'b'].map((name) => creates(service(name)));

table(
  'a quota',
  ['rejected'],
  [
    ['holds one more', newServices.slice(1), [TWO_SERVICES]],
    [
      'does not hold two more',
      newServices,
      [TWO_SERVICES],
      /Service\/b: with what is written before it, it exceeds ResourceQuota\/team/,
    ],
    ['is raised first', [updates(TWO_SERVICES, quota({ 'count/services': '3' })), newServices], []],
    ['gets room first', [deletes(service()), newServices], [TWO_SERVICES]],
    ['gets room too late', [newServices, deletes(service())], [TWO_SERVICES], /exceeds/],
    [
      'limits storage',
      [creates(claim('a')), creates(claim('b'))],
      [quota({ 'requests.storage': '1500Mi' }, { 'requests.storage': '0' })],
      /PersistentVolumeClaim\/b.*requests\.storage to 1500Mi/,
    ],
  ],
);

const FINISHED = { status: { conditions: [{ type: 'Complete', status: 'True' }] } };
const ingress = named('networking.k8s.io/v1', 'Ingress', 'door', {
  spec: { defaultBackend: { service: { name: 'web', port: { number: 80 } } } },
});
const listening = (port, targetPort) => service('web', { ports: [{ port, targetPort }] });
const serving = (name) => deployment({ container: { ports: [{ name, containerPort: 80 }] } });
const servingV1 = (served) => ({
  ...crd,
  spec: { ...crd.spec, versions: [{ ...crd.spec.versions[0], served }] },
  status: { conditions: [{ type: 'Established', status: 'True' }] },
});
const OWNER = map('owner');
const elsewhere = service('web', { selector: { app: 'site' } });

table(
  'who else is hurt',
  ['in-use'],
  [
    [
      'a Deployment reads what goes',
      [deletes(configMap())],
      [theirs(ALL_SETTINGS)],
      /Deployment\/reports still need that/,
    ],
    ['a CronJob runs under it', [deletes(account())], [cronJob('nightly', AS_OPERATOR)], /CronJob\/nightly/],
    [
      'a new object names it',
      [creates({ ...account(), imagePullSecrets: [{ name: 'login' }] }), deletes(secret())],
      [],
      /Secret\/login: it is deleted, and ServiceAccount\/.* would still refer to it/,
    ],
    ['a bare pod reads it', [deletes(secret())], [pod('debug', LOGIN)], /Pod\/debug/],
    ['a Job that read it has ended', [deletes(secret())], [{ ...job(LOGIN), ...FINISHED }]],
    ['it is optional to them', [deletes(configMap())], [theirs(oneSetting('colour', { optional: true }))]],
    [
      'its user goes too',
      [deletes(deployment(LOGIN)), deletes(secret())],
      [pod('web-1', LOGIN, ownerOf(ownLive(deployment())))],
    ],
    [
      'it goes with its owner',
      [deletes(make())],
      [ownedByWidget(secret()), theirs(LOGIN)],
      /Secret\/login.*Deployment\/reports/,
    ],
    [
      'it goes with an owner of a built-in kind',
      [deletes(OWNER)],
      [{ ...secret(), metadata: { name: 'login', ...ownerOf(ownLive(OWNER)) } }, theirs(LOGIN)],
      /Secret\/login.*Deployment\/reports/,
    ],
    [
      'it loses a key that they read',
      [updates(configMap(), configMap('settings', { size: '1' }))],
      [theirs(oneSetting('colour'))],
      /it loses colour/,
    ],
    [
      'it loses its last key',
      [updates(configMap(), configMap('settings', {}))],
      [theirs(oneSetting('colour'))],
      /it loses colour/,
    ],
    [
      'it loses another key',
      [updates(configMap('settings', { colour: 'red', size: '1' }), configMap())],
      [theirs(oneSetting('colour'))],
    ],
    ['an Ingress leads to a Service that goes', [deletes(service())], [ingress], /Ingress\/door then leads nowhere/],
    [
      'an Ingress serves a certificate that goes',
      [deletes(secret())],
      [{ ...ingress, spec: { tls: [{ secretName: 'login' }] } }],
      /Secret\/login.*Ingress\/door would still/,
    ],
    [
      'pods are of a class that goes',
      [deletes(named('scheduling.k8s.io/v1', 'PriorityClass', 'high'))],
      [theirs({ pod: { priorityClassName: 'high' } })],
      /Deployment\/reports/,
    ],
    [
      'a Service loses the port of an Ingress',
      [updates(listening(80), listening(8080))],
      [ingress],
      /loses the port 80, still used by Ingress\/door/,
    ],
    ['a Service loses another port', [updates(listening(81), listening(80))], [ingress]],
    [
      'pods lose the port of their Service',
      [updates(serving('http'), serving('web'))],
      [listening(80, 'http')],
      /loses the port http, still used by Service\/web/,
    ],
    [
      'the Service follows them',
      [updates(listening(80, 'http'), listening(80, 'web')), updates(serving('http'), serving('web'))],
      [],
      /new targetPort fits none of the running pods/,
    ],
    [
      "a CRD stops serving the version of another's resource",
      [updates(servingV1(true), servingV1(false))],
      [make()],
      /loses the version .*\/v1, still used by Widget\/one/,
    ],
    ['a webhook calls a Service that goes', [deletes(service())], [webhook()], /guard then leads nowhere/],
    ["another's Service loses its only workload", [deletes(deployment())], [service()], /afterwards selects none/],
    [
      'a Service loses its selector',
      [updates(service(), service('web', { selector: {} }))],
      [deployment()],
      /selects none/,
    ],
    [
      'and gets endpoints',
      [updates(service(), service('web', { selector: {} })), creates(named('v1', 'Endpoints', 'web'))],
      [deployment()],
    ],
    ['another workload stands behind it too', [deletes(deployment())], [service(), cronJob('web')]],
    [
      'a Service is turned away from a workload that is not written',
      [patches(service(), elsewhere)],
      [deployment()],
      /Deployment\/web, and afterwards selects none/,
    ],
    [
      'a Service is turned to a workload without replicas',
      [patches(service(), elsewhere)],
      [deployment(), deployment({ name: 'site', spec: { replicas: 0 } })],
      /afterwards selects none/,
    ],
    [
      'a Service is turned to another workload',
      [patches(service(), elsewhere)],
      [deployment(), deployment({ name: 'site' })],
    ],
  ],
);

table(
  'Secrets that cannot be listed',
  ['credential'],
  [
    ['may go with a custom resource', [deletes(make())], ['Secret'], /Secrets that no record holds may go with it/],
    ['are not suspected of going with a Service', [deletes(service())], ['Secret']],
  ],
);

const IN_USE =
  /the pods of Deployment\/reports mount PersistentVolumeClaim\/data(-db-1)?, and would lose its data; move those/;
const shrinking = (replicas) =>
  statefulSet({ replicas, persistentVolumeClaimRetentionPolicy: { whenScaled: 'Delete' } });

table(
  "a claim that another's workload mounts",
  ['data-loss'],
  [
    ['is deleted', [deletes(claim('data'))], [theirs(onClaim('data'))], IN_USE],
    ['cannot be ruled out', [deletes(claim('data'))], ['CronJob'], /other workloads may mount that too/],
    [
      'loses its volume',
      [
        deletes(
          named('v1', 'PersistentVolume', 'disk', {
            spec: { claimRef: { name: 'data', namespace: RELEASE.namespace } },
          }),
        ),
      ],
      [{ ...claim('data'), spec: { volumeName: 'disk' } }, theirs(onClaim('data'))],
      IN_USE,
    ],
    ['goes with its owner', [deletes(make())], [ownedByWidget(claim('data')), theirs(onClaim('data'))], IN_USE],
    [
      'is scaled away',
      [updates(shrinking(2), shrinking(1))],
      [bound('data-db-0'), claim('data-db-1'), theirs(onClaim('data-db-1'))],
      IN_USE,
    ],
  ],
);

const orphans = [0, 1, 2].map((ordinal) => pod(`db-${ordinal}`, {}, { labels: { app: 'db' } }));
const theirClaims = [0, 1, 2].map((ordinal) => claim(`data-db-${ordinal}`));
const SCALED_AWAY = [/from 3 to 1 replica/, /deletes the claims.*data-db-1.*data-db-2/];

table(
  'a new workload adopts what an earlier one left running',
  ['scale-down', 'data-loss'],
  [
    ['pods', [creates(shrinking(1))], [...orphans, ...theirClaims], ...SCALED_AWAY],
    ['pods that may not be listed', [creates(shrinking(1))], ['Pod', ...theirClaims], ...SCALED_AWAY],
    ['as many pods as it wants', [creates(shrinking(3))], [...orphans, ...theirClaims]],
    ['claims without pods', [creates(shrinking(1))], theirClaims],
    [
      'a ReplicaSet',
      [creates(deployment())],
      [
        {
          ...deployment({ kind: 'ReplicaSet', spec: { replicas: 5 } }),
          metadata: { name: 'web-1', labels: { app: 'web' } },
        },
      ],
      /from 5 to 1/,
    ],
  ],
);

const rotating = (more) => [
  { ...hooks('pre-upgrade', [secret('login', { password: 'another-one-2' })], more)[0], before: ownLive(secret()) },
  hooks('pre-upgrade', [secret('login', { password: 'another-one-2' })], more).slice(1),
];

table(
  'a hook is a Secret',
  ['rotated-secret'],
  [
    ['that stays', rotating([]), [], /changes or drops data\.password/],
    ['that is cleared away', rotating(['before-hook-creation', 'hook-succeeded']), []],
  ],
);

const CHANGED = updates(configMap(), configMap('settings', { colour: 'red' }));
const STALE = /keep the old content of ConfigMap\/settings.*kubectl rollout restart deployment\/reports -n shop/;
const asKind = (apiVersion, kind, workload = theirs(ALL_SETTINGS)) => ({ ...workload, apiVersion, kind });
const asRollout = (workload) => asKind('argoproj.io/v1alpha1', 'Rollout', workload);
const borrowing = asRollout({ ...theirs(), spec: { workloadRef: { kind: 'Deployment', name: 'reports' } } });
const ARGO_RESTART = /run: kubectl argo rollouts restart reports -n shop/;
const restarted = theirs({ container: { ...ALL_SETTINGS.container, image: 'shop/web:2' } });

table(
  'what must restart to see a change',
  ['stale-config'],
  [
    ['it reads all keys into its environment', [CHANGED], [theirs(ALL_SETTINGS)], STALE],
    ['it reads the changed key', [CHANGED], [theirs(oneSetting('colour'))], STALE],
    ['it reads another key', [CHANGED], [theirs(oneSetting('size'))]],
    [
      'it could not start again',
      [updates(configMap(), configMap('settings', { size: '1' }))],
      [theirs(oneSetting('colour'))],
    ],
    ...[
      ['an init container reads it once', undefined, STALE],
      ['a native sidecar keeps running', 'Always'],
    ].map(([title, restartPolicy, ...expected]) => {
      const { pod, container } = mounted({ configMap: { name: 'settings' } });
      const initContainers = [{ name: 'render', restartPolicy, ...container }];
      return [title, [CHANGED], [theirs({ pod: { ...pod, initContainers } })], ...expected];
    }),
    ['the kubelet renews a volume', [CHANGED], [theirs(mounted({ configMap: { name: 'settings' } }))]],
    [
      'but not a subPath',
      [CHANGED],
      [theirs(mounted({ configMap: { name: 'settings' } }, { subPath: 'colour' }))],
      STALE,
    ],
    ['it is a Rollout', [CHANGED], [asRollout()], ARGO_RESTART],
    ['it is a Rollout that the run restarts', [CHANGED, updates(asRollout(), asRollout(restarted))], []],
    [
      "it borrows a Deployment's template",
      [CHANGED],
      [borrowing, theirs({ ...ALL_SETTINGS, spec: { replicas: 0 } })],
      ARGO_RESTART,
    ],
    [
      'no command restarts it',
      [CHANGED],
      [asKind('apps/v1', 'ReplicaSet')],
      /one at a time.*kubectl get pods -l \S+=\S+ -n shop/,
    ],
    ['the same run restarts it', [CHANGED, updates(theirs(ALL_SETTINGS), restarted)], []],
    ['Reloader restarts it', [CHANGED], [annotated(theirs(ALL_SETTINGS), { 'reloader.stakater.com/auto': 'true' })]],
    ['it has no pods', [CHANGED], [theirs({ ...ALL_SETTINGS, spec: { replicas: 0 } })]],
    ['only a label changes', [updates(configMap(), map('settings', { labels: { a: 'b' } }))], [theirs(ALL_SETTINGS)]],
  ],
);

const custom = (apiVersion, kind, specOf) => [
  updates(...['1', '2'].map((tag) => named(apiVersion, kind, 'one', { spec: specOf(tag) }))),
];

table(
  'the images that an operator runs',
  ['image'],
  [
    [
      'Prometheus',
      custom('monitoring.coreos.com/v1', 'Prometheus', (tag) => ({ image: `prom:${tag}`, version: tag })),
      [],
      /prom:1 -> prom:2/,
    ],
    [
      'CloudNativePG',
      custom('postgresql.cnpg.io/v1', 'Cluster', (tag) => ({ imageName: `pg:${tag}` })),
      [],
      /pg:1 -> pg:2/,
    ],
    [
      'Elasticsearch',
      custom('elasticsearch.k8s.elastic.co/v1', 'Elasticsearch', (version) => ({ version })),
      [],
      /version 1 -> version 2/,
    ],
    [
      'Strimzi',
      custom('kafka.strimzi.io/v1beta2', 'Kafka', (version) => ({ kafka: { version } })),
      [],
      /version 1 -> version 2/,
    ],
    [
      'Argo Rollouts',
      custom('argoproj.io/v1alpha1', 'Rollout', (tag) => ({
        template: podTemplate('web', { container: { image: `web:${tag}` } }),
      })),
      [],
      /web:1 -> web:2/,
    ],
    [
      'a repository and a tag',
      custom('example.com/v1', 'Cache', (tag) => ({ image: { repository: 'cache', tag } })),
      [],
      /cache:1 -> cache:2/,
    ],
    ['a version that picks no image', custom('example.com/v1', 'Schema', (version) => ({ version })), []],
  ],
);

describe('a Service is in use while it selects', () => {
  const backends = (object) =>
    backendsAmong(surroundingsOf({ objects: [liveOf(object)] }))(liveOf(service())).found.map(({ kind }) => kind);
  for (const object of [
    ...['Deployment', 'StatefulSet', 'DaemonSet', 'ReplicaSet'].map((kind) =>
      deployment({ kind, spec: { replicas: 0 } }),
    ),
    { ...deployment({ kind: 'ReplicationController' }), apiVersion: 'v1' },
    job({ name: 'web' }),
    cronJob('web'),
    pod('web'),
    make({ workers: [{ podLabels: { app: 'web' } }] }),
  ])
    test(`a ${object.kind}`, () => assert.deepEqual(backends(object), [object.kind]));
  test("and not for a monitor's selector, or another's pods", () => {
    assert.deepEqual([make({ selector: { matchLabels: { app: 'web' } } }), theirs()].flatMap(backends), []);
  });
});

const ofFields = (properties) => ({ type: 'object', properties });
const [TEXT, BUCKET] = [{ type: 'string' }, ofFields({ bucket: { type: 'string' } })];
const listOf = (items, more) => ({ type: 'array', items, ...more });
const FREE = { 'x-kubernetes-preserve-unknown-fields': true };
function withField(schema) {
  const openAPIV3Schema = ofFields({ spec: ofFields({ backup: schema }) });
  return withSpec(servingV1(true), { versions: [{ ...crd.spec.versions[0], schema: { openAPIV3Schema } }] });
}
const [EU, ERASED, INVALID] = [
  { bucket: 'eu' },
  /^data-loss.*spec\.backup/,
  /^unexpected.*does not allow.*spec\.backup/,
];

table(
  'a stored field under a new schema',
  ['data-loss', 'unexpected'],
  [
    ['a list becomes an object', listOf(BUCKET), BUCKET, [EU], ERASED],
    ['an object becomes a list', BUCKET, listOf(BUCKET), EU, ERASED],
    ['a list of objects becomes a text', listOf(BUCKET), TEXT, [EU], ERASED],
    ['a list of texts becomes a text', listOf(TEXT), TEXT, ['eu'], INVALID],
    ['a list becomes a free object', listOf(BUCKET), { type: 'object', ...FREE }, [EU], INVALID],
    ['a free list keeps what its items do not name', listOf(BUCKET), listOf(ofFields({}), FREE), [EU]],
    [
      'additionalProperties: true empties maps',
      FREE,
      { type: 'object', additionalProperties: true },
      { a: EU },
      ERASED,
    ],
    ['and keeps scalars', FREE, { type: 'object', additionalProperties: true }, EU],
    ['a null is no longer allowed', { ...TEXT, nullable: true }, TEXT, null, ERASED],
    ['a text becomes an integer', TEXT, { type: 'integer' }, 'eu', INVALID],
    ['an integer becomes a number', { type: 'integer' }, { type: 'number' }, 1],
    ['a choice goes', TEXT, { ...TEXT, enum: ['us'] }, 'eu', INVALID],
    ['a field becomes required', BUCKET, { ...BUCKET, required: ['bucket'] }, {}, INVALID],
    ['a field is added', BUCKET, ofFields({ bucket: TEXT, zone: TEXT }), EU],
  ].map(([title, from, to, backup, ...expected]) => [
    title,
    [updates(withField(from), withField(to))],
    [make({ backup })],
    ...expected,
  ]),
);

const GRANT = named('rbac.authorization.k8s.io/v1', 'RoleBinding', 'grant', {
  subjects: [{ kind: 'ServiceAccount', name: 'operator' }],
  roleRef: { kind: 'Role', name: 'reader' },
});
const task = (parts) => named('batch/v1', 'Job', 'task', { spec: { template: podTemplate('task', parts) } });
const CALLS_DB = { container: { env: [{ name: 'PGHOST', value: 'db' }] } };
const beforeInstall = (...objects) => hooks('pre-install', [account('operator'), ...objects]);

table(
  'a hook that runs too early',
  ['missing-reference'],
  [
    [
      'its binding comes later',
      [beforeInstall(task(AS_OPERATOR)), creates(GRANT)],
      [],
      /Job\/task.*RoleBinding\/grant/,
    ],
    ['its binding is an earlier hook', [beforeInstall(GRANT, task(AS_OPERATOR))], []],
    ['its binding exists', [beforeInstall(task(AS_OPERATOR)), updates(GRANT)], []],
    [
      'later pods share its account',
      [beforeInstall(task(AS_OPERATOR)), creates(GRANT), creates(deployment(AS_OPERATOR))],
      [],
    ],
    [
      'its database comes later',
      [beforeInstall(task(CALLS_DB)), creates(service('db'))],
      [],
      /Service\/db, which it calls/,
    ],
    ['its database comes first', [creates(service('db')), hooks('post-install', [task(CALLS_DB)])], []],
    [
      'it makes a certificate for a Service',
      [beforeInstall(task({ container: { args: ['--host=db'] } })), creates(service('db'))],
      [],
    ],
  ],
);

const REMADE = asHook(updates(account('operator')));
const OPERATOR = deployment(AS_OPERATOR);

table(
  'pods whose account is made anew',
  ['stale-config'],
  [
    ['they keep running', [REMADE], [OPERATOR, GRANT], /Deployment\/web: ServiceAccount\/operator is made anew/],
    [
      'they restart afterwards',
      [REMADE, updates(OPERATOR, deployment({ ...AS_OPERATOR, container: { image: 'b' } }))],
      [GRANT],
    ],
    ['the account has no role', [REMADE], [OPERATOR]],
    [
      'they mount no token',
      [REMADE],
      [deployment({ pod: { ...AS_OPERATOR.pod, automountServiceAccountToken: false } }), GRANT],
    ],
  ],
);

table(
  'a new webhook',
  ['missing-reference'],
  [
    ['has no Service', [creates(webhook())], [], /guard: every write .* Service\/web does not exist/],
    ['comes with its Service', [operator()], []],
    ['has no Service, and fails open', [creates(webhook({ failurePolicy: 'Ignore' }))], []],
  ],
);

table(
  'a port that a URL leaves out',
  ['in-use'],
  [['http://web/api', /loses the port 80/], ['https://web/api']].map(([value, ...expected]) => [
    value,
    [updates(service('web', { ports: [{ port: 80 }] }), service('web', { ports: [{ port: 8080 }] }))],
    [theirs({ container: { env: [{ name: 'A', value }] } })],
    ...expected,
  ]),
);

const external = (name) => named('v1', 'Service', 'db', { spec: { ports: [{ name, port: 5432 }] } });
const addressed = (name) => named('v1', 'Endpoints', 'db', { subsets: [{ ports: [{ name, port: 5432 }] }] });

table(
  'the port of a Service without a selector',
  ['in-use'],
  [
    [
      'is renamed',
      [updates(external('pg'), external('tcp'))],
      [addressed('pg')],
      /port pg, still used by Endpoints\/db/,
    ],
    ['gets a name', [updates(external(), external('tcp'))], [addressed()], /port without a name/],
    [
      'its endpoints follow',
      [updates(external('pg'), external('tcp')), updates(addressed('pg'), addressed('tcp'))],
      [],
    ],
  ],
);

function onSettings(name, partition) {
  const parts = { container: { envFrom: [{ configMapRef: { name } }] } };
  return deployment({
    ...parts,
    kind: 'StatefulSet',
    spec: { replicas: 3, updateStrategy: { rollingUpdate: { partition } } },
  });
}

for (const [partition, expected] of [
  [2, ['in-use']],
  [0, []],
])
  test(`a ConfigMap is replaced behind the partition ${partition}`, () => {
    const effects = [
      creates(map('b')),
      updates(onSettings('a', partition), onSettings('b', partition)),
      deletes(map('a')),
    ];
    const risks = assess(effects, surroundingsOf({ objects: effects.flatMap(({ before }) => before ?? []) }));
    assert.deepEqual(
      risks.map(({ id }) => id).filter((id) => id === 'in-use'),
      expected,
    );
  });

table(
  "a volume's Secret",
  ['in-use'],
  [
    [
      'is deleted',
      [deletes(secret('login'))],
      [
        named('v1', 'PersistentVolume', 'share', {
          spec: { csi: { nodeStageSecretRef: { name: 'login', namespace: RELEASE.namespace } } },
        }),
      ],
      /PersistentVolume\/share would still refer/,
    ],
  ],
);

table(
  "a hook's last Job",
  ['unexpected'],
  [
    ['is still at work', { active: 1 }, /Job\/task: its last run is still active/],
    ['has ended', { succeeded: 1 }],
  ].map(([title, status, ...expected]) => [title, asHook(updates({ ...task(), status }, task())), [], ...expected]),
);

function instance(name, labels) {
  const workload = deployment({ name });
  workload.spec.template.metadata.labels = labels;
  return workload;
}
const [BLUE, GREEN] = ['blue', 'green'].map((name) => instance(name, { app: 'shop', instance: name }));
const front = (selector) => service('front', { selector });
const ONLY_BLUE = front({ app: 'shop', instance: 'blue' });

table(
  "a Service that comes to select a neighbour's pods",
  ['unexpected'],
  [
    [
      'its selector widens',
      [updates(ONLY_BLUE, front({ app: 'shop' })), updates(BLUE)],
      [GREEN],
      /Deployment\/green, and split/,
    ],
    ['it switches over', [updates(ONLY_BLUE, front({ instance: 'green' })), updates(BLUE)], [GREEN]],
    ['both workloads are its own', [updates(ONLY_BLUE, front({ app: 'shop' })), updates(BLUE), updates(GREEN)], []],
    [
      'pods take its labels',
      [updates(instance('green', { app: 'other' }), GREEN)],
      [BLUE, front({ app: 'shop' })],
      /split/,
    ],
  ],
);

const inNamespace = (object, namespace) => ({ ...object, metadata: { ...object.metadata, namespace } });
const MOVING = [creates(inNamespace(DB, 'other')), deletes(DB)];
function told(variables, more) {
  const { pod, container } = onClaim('data');
  const env = Object.entries(variables).map(([name, value]) => ({ name, value }));
  return deployment({ pod, container: { ...container, env, ...more } });
}
const rerun = (from, to, variables = {}) => [
  [updates(told(variables, { args: [from].flat() }), told(variables, { args: [to].flat() }))],
  [bound('data')],
];
const retold = (from, to) => [[updates(told(from), told(to))], [bound('data')]];

table(
  'data that is looked for elsewhere',
  ['data-loss', 'unexpected'],
  [
    ['a StatefulSet moves to another namespace', MOVING, [bound('data-db-0')], /^data-loss.*only its own namespace/],
    ['its claim was prepared there', MOVING, [bound('data-db-0'), inNamespace(bound('data-db-0'), 'other')]],
    ['a variable names another folder', ...retold({ A: '/data/a' }, { A: '/data/b' }), /^unexpected.*A changes/],
    ['it leaves the claim', ...retold({ A: '/data' }, { A: '/database' }), /from \/data to \/database/],
    ['it is spelled differently', ...retold({ A: '/data/a' }, { A: '/data/a/' })],
    ['it never was on the claim', ...retold({ A: '/tmp/a' }, { A: '/tmp/b' })],
    ['PGDATA is added', ...retold({}, { PGDATA: '/data/pg' }), /from its default/],
    ['PGDATA is dropped', ...retold({ PGDATA: '/data/pg' }, {}), /to its default/],
    ['a flag that names the mount is dropped', ...rerun('db --storage.tsdb.path=/data', 'db'), /\/data to its default/],
    ['a variable that names it is dropped', ...retold({ GF_PATHS_DATA: '/data' }, {}), /\/data to its default/],
    ['a new flag leads off the claim', ...rerun('db', 'db --dir /var/lib/db'), /--dir changes from its default/],
    ['it leads to the claim', ...rerun('db', 'db --dir /data')],
    ['a script no longer prepares it', ...rerun('chown db /data; db', 'db')],
    ['PGDATA is added, and names the mount', ...retold({}, { PGDATA: '/data' })],
    ['it is renamed', ...retold({ PGDATA: '/data/pg' }, { DATA_DIR: '/data/pg' })],
    ['it is misspelt', ...retold({ PGDATA: '/data/pg' }, { PG_DATA: '/data/pg' }), /PGDATA changes .* its default/],
    [
      'it goes, while another variable has its path',
      ...retold({ PGDATA: '/data/pg', BACKUP_SOURCE: '/data/pg' }, { BACKUP_SOURCE: '/data/pg' }),
      /PGDATA changes .* its default/,
    ],
    [
      'an argument',
      ...rerun(['server', '/data'], ['server', '/x']),
      /a path in its command changes from \/data to \/x/,
    ],
    ['it moves behind a flag', ...rerun('server /data', 'server --port 1 /x'), /from \/data to another/],
    ['a script', ...rerun('mkdir /data; db --dir=/data', 'mkdir /data; db --dir=/data/db'), /--dir changes/],
    ['a script drops it', ...rerun('db --dir /data/db', 'db'), /from \/data\/db to its default/],
    ['it becomes relative', ...rerun('db --dir /data', 'db --dir data'), /from \/data to data/],
    ['a script takes it from a variable', ...rerun('db /data/db', 'db "$BASE/db"', { BASE: '/data' })],
    ['or from one that cannot be told', ...rerun('db /data/db', 'db "$BASE/db"')],
    ['the program moves', ...rerun('/bin/db /data', '/usr/bin/db --quiet /data')],
    ['a URL', ...rerun('db http://a/data/a', 'db http://a/b')],
    ['inside a variable', ...retold({ OPTS: '-Xmx1g -Dhome=/data' }, { OPTS: '-Dhome=/x' }), /OPTS changes/],
    ...Object.entries({
      envFrom: LOGIN.container,
      secretKeyRef: { env: [{ name: 'A', valueFrom: { secretKeyRef: { name: 'login', key: 'A' } } }] },
    }).map(([how, container]) => [
      `a Secret, by ${how}`,
      [updates(secret('login', { A: '/data/a' }), secret('login', { A: '/b' })), updates(told({}, container))],
      [],
      /: A of Secret\/login changes from one folder to another,/,
    ]),
    ['another path is added', ...retold({}, { LOG_DIR: '/data/log' })],
    [
      'a flag changes',
      [updates(told({}, { args: ['--dir=/data/a'] }), told({}, { args: ['--dir', '/data/b'] }))],
      [],
      /--dir/,
    ],
    [
      'the variable is in a ConfigMap',
      [
        updates(configMap('settings', { A: '/data/a' }), configMap('settings', { A: '/b' })),
        updates(told({}, ALL_SETTINGS.container)),
      ],
      [],
      /A changes/,
    ],
  ],
);

function configured(args = [], mount = {}, name = 'web', source = { configMap: { name: 'settings' } }) {
  const volumes = [
    { name: 'data', persistentVolumeClaim: { claimName: 'data' } },
    { name: 'conf', ...source },
  ];
  const volumeMounts = [
    { name: 'data', mountPath: '/data', ...mount },
    { name: 'conf', mountPath: '/etc/app' },
  ];
  return deployment({ name, pod: { volumes }, container: { args, volumeMounts } });
}
const confFile = (text) => configMap('settings', { 'app.conf': text });
const refiled = (from, to, args) => [
  [updates(confFile(from), confFile(to)), updates(configured(), configured(args))],
  [bound('data')],
];
const moved = (text) => refiled(text, text.replace('/data', '/tmp'));
const LOCKED = [updates(configured(), configured([], { readOnly: true }))];

table(
  'data that a configuration file or a mount puts out of reach',
  ['data-loss', 'unexpected'],
  [
    ['a directive', ...moved('appendonly yes\ndir /data'), /dir in app.conf changes from \/data to \/tmp/],
    ['YAML', ...moved('storage:\n  path: "/data/db"\nlog:\n  path: /tmp/db'), /storage.path in app.conf/],
    ['INI', ...moved('[mysqld]\ndatadir = /data'), /mysqld.datadir in/],
    ['JSON', ...moved('{"storage":{"path":"/data"}}'), /storage.path in/],
    ['XML', ...moved('<db>\n  <path>/data/</path>\n</db>'), /db.path in/],
    ['a script', ...moved('exec db -v serve /data'), /a path in app.conf changes/],
    [
      'a Secret',
      [
        updates(secret('login', { conf: 'dir /data' }), secret('login', { conf: 'dir /x' })),
        updates(configured([], {}, 'web', { secret: { secretName: 'login' } })),
      ],
      [],
      /: a path in conf of Secret\/login changes from one folder to another,/,
    ],
    [
      "the file becomes another's",
      [
        deletes(confFile('dir /data/db')),
        updates(configured(), configured([], {}, 'web', { secret: { secretName: 'x' } })),
      ],
      [],
    ],
    ['a comment', ...moved('# dir /data')],
    ['a pid file', ...moved('pidfile /data/pid')],
    ['a log goes to the output', ...refiled('log /data/log', 'log /dev/stdout')],
    ['the path stays on the claim', ...refiled('dir /data', 'dir /data/')],
    ['it never was on the claim', ...refiled('dir /database', 'dir /tmp')],
    [
      'a new flag overrides it',
      ...refiled('dir /data', 'dir /data', ['--dir', '/tmp']),
      /--dir changes from \/data to \/tmp/,
    ],
    ['a new flag repeats it', ...refiled('dir /data', 'dir /data', ['--dir', '/data'])],
    ['a new flag sets something else', ...refiled('dir /data', 'dir /data', ['--cache', '/tmp'])],
    ['the only mount becomes read-only', LOCKED, [bound('data')], /\/data becomes read-only/],
    ['another workload still writes', LOCKED, [bound('data'), configured([], {}, 'writer')]],
    ['it was read-only before', [updates(configured([], { readOnly: true }))], [bound('data')]],
  ],
);

{
  const ns = RELEASE.namespace;
  const db = (port = 5432, more = {}) => service('db', { ports: [{ port }], ...more });
  const headless = (port) => db(port, { clusterIP: 'None' });
  const envOf = (variables) => Object.entries(variables).map(([name, value]) => ({ name, value }));
  const client = (variables, more) => theirs({ container: { env: envOf(variables), ...more } });
  const [GONE, RENUMBERED] = [[deletes(db())], [updates(db(), db(5433))]];
  const CALLED =
    /^in-use: Service\/db: it is deleted, and the pods of Deployment\/reports still call it by name; change those first$/;
  const url = { A: `postgres://app:hunter2@db.${ns}.svc.cluster.local:5432/app` };
  const calling = [
    url,
    { A: `db.${ns}` },
    { A: 'http://db/x' },
    { A: 'u:p@db' },
    { A: 'a:80,db:5432' },
    { PGHOST: 'db' },
  ];
  const notCalling = [
    { DB_NAME: 'db' },
    { GHOST_USER: 'db' },
    { A: 'postgres://db:5432@elsewhere/db' },
    { A: 'db.other.svc:5432' },
    { A: `https://db.${ns}.example.com` },
    { A: `db.${ns}=1` },
    { A: 'http://db-0.db' },
    { IMAGE: 'db:16' },
    { NO_PROXY: `db.${ns}.svc` },
  ];
  const LOGIN = { name: 'login' };
  const fromLogin = { name: 'DATABASE_URL', valueFrom: { secretKeyRef: { ...LOGIN, key: 'A' } } };
  const namespaceVariable = { name: 'NS', valueFrom: { fieldRef: { fieldPath: 'metadata.namespace' } } };
  const reader = (mount) => theirs(mounted({ configMap: { name: 'settings' } }, mount));
  const settings = (host) => configMap('settings', { DB_HOST: host });
  table(
    'a Service that is called by name',
    ['in-use'],
    [
      ...calling.map((env) => [`by ${JSON.stringify(env)}`, GONE, [client(env)], CALLED]),
      ...notCalling.map((env) => [`not by ${JSON.stringify(env)}`, GONE, [client(env)]]),
      ['by a flag', GONE, [client({}, { args: ['--host', 'db'] })], CALLED],
      ['through a variable', GONE, [client({}, { env: [namespaceVariable], args: ['db.$(NS).svc'] })], CALLED],
      ['by envFrom', GONE, [settings('db'), client({}, ALL_SETTINGS.container)], CALLED],
      ['env overrides envFrom', GONE, [settings('db'), client({ DB_HOST: 'other' }, ALL_SETTINGS.container)]],
      ['by a file', GONE, [confFile('database:\n  host: db'), reader()], CALLED],
      ['by a key of a Secret', GONE, [secret('login', url), client({}, { env: [fromLogin] })], CALLED],
      ['by a whole Secret', GONE, [secret('login', url), client({}, { envFrom: [{ secretRef: LOGIN }] })], CALLED],
      [
        'by a mounted Secret',
        GONE,
        [secret('login', url), theirs(mounted({ secret: { secretName: 'login' } }))],
        CALLED,
      ],
      ['by a key that it does not read', GONE, [secret('login', { B: url.A }), client({}, { env: [fromLogin] })]],
      [
        'its Secret follows',
        [updates(secret('login', url), secret('login', { A: 'db2:5432' })), ...GONE],
        [secret('login', url), client({}, { env: [fromLogin] })],
      ],
      ['by a comment', GONE, [confFile('# db:5432'), reader()]],
      ['by a key that is not mounted', GONE, [confFile('db:5432'), reader({ subPath: 'other' })]],
      ["by a pod's name", [deletes(headless())], [client({ A: `db-0.db.${ns}.svc:7000` })], CALLED],
      ['by a client in the release', [updates(client(url)), creates(renamed(db())), ...GONE], [], CALLED],
      [
        'both sides are renamed',
        [updates(client(url), client({ A: 'db2:5432' })), creates(renamed(db())), ...GONE],
        [],
      ],
      [
        'its ConfigMap follows',
        [updates(settings('db'), settings('db2')), ...GONE],
        [client({}, ALL_SETTINGS.container)],
      ],
      ['the client goes too', [deletes(client(url)), ...GONE], []],
      ['by an earlier hook', [hooks('pre-delete', [job({ container: { env: envOf(url) } })]), ...GONE], []],
      ['it is made anew', [...GONE, creates(db())], [client(url)]],
      [
        'a bare name in another namespace',
        [{ ...GONE[0], object: inNamespace(db(), 'other'), before: inNamespace(ownLive(db()), 'other') }],
        [client({ PGHOST: 'db' })],
      ],
      ['its port goes', RENUMBERED, [client(url)], /loses the port 5432, which the pods of Deployment\/reports/],
      ['the port has its own variable', RENUMBERED, [client({ PGHOST: 'db', PGPORT: '5432' })], /loses the port 5432/],
      ['no port is named', RENUMBERED, [client({ PGHOST: 'db' })]],
      ['a headless Service needs no port', [updates(headless(), headless(5433))], [client(url)]],
    ],
  );
}

const toPort = (port) => withSpec(routing('a'), { defaultBackend: { service: { name: 'web', port } } });
const WEB = service('web', { ports: [{ name: 'http', port: 80, targetPort: 8080 }] });

table(
  "a route's port",
  ['missing-reference'],
  [
    [
      'is the targetPort',
      [updates(toPort({ number: 80 }), toPort({ number: 8080 }))],
      [WEB],
      /port 8080, which Service\/web lacks/,
    ],
    ['has a wrong name from the start', [creates(WEB), creates(toPort({ name: 'web' }))], [], /port web/],
    ['is named', [updates(toPort({ number: 80 }), toPort({ name: 'http' }))], [WEB]],
    [
      'comes with the same run',
      [updates(listening(1, 1), WEB), updates(toPort({ number: 1 }), toPort({ number: 80 }))],
      [],
    ],
    ['leads to an ExternalName', [creates(toPort({ number: 443 }))], [service('web', { type: 'ExternalName' })]],
  ],
);

table(
  'the way to keep a claim',
  ['data-loss'],
  [
    [
      'that its StatefulSet deletes',
      [deletes(withSpec(DB, { persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' } }))],
      [bound('data-db-0')],
      /whenDeleted of StatefulSet\/db to Retain$/,
    ],
    [
      'that has another owner',
      [deletes(make())],
      [ownedByWidget(bound('data'))],
      /remove the ownerReferences of PersistentVolumeClaim\/data$/,
    ],
  ],
);

const declaring = (...ports) => deployment({ container: { ports: ports.map((containerPort) => ({ containerPort })) } });
const retargeted = (from, to, declared, declaredNext) => [
  [updates(listening(80, from), listening(80, to)), updates(declaring(...declared), declaring(...declaredNext))],
  [],
];

table(
  "a Service's targetPort",
  ['missing-reference'],
  [
    ['changes alone', ...retargeted(8080, 9090, [8080], [8080]), /port 9090, which the pods of Deployment\/web do not/],
    ['stays while the pods change theirs', ...retargeted(8080, 8080, [8080], [9090]), /port 8080/],
    ['changes with the pods', ...retargeted(8080, 9090, [8080], [9090])],
    ['falls back to the port', ...retargeted(8080, undefined, [8080], [8080]), /port 80,/],
    ['leaves the probed port', [updates(listening(80, 8080), listening(80, 80))], [probed(8080)], /port 80,/],
    ['stays while the probe moves', [updates(probed(8080), probed(8081))], [listening(80, 8080)]],
    ['was never declared', ...retargeted(8080, 9090, [1], [1])],
    ['leads to pods that stop declaring any', ...retargeted(8080, 8080, [8080], [])],
  ],
);

const claimSpec = (storage, more) => ({
  accessModes: ['ReadWriteOnce'],
  resources: { requests: { storage } },
  ...more,
});
const withTemplates = (spec, ...more) => ({ volumeClaimTemplates: [{ metadata: { name: 'data' }, spec }, ...more] });
const claimingSet = (spec) => statefulSet({ ...withTemplates(claimSpec('1Gi')), ...spec });
const orphansPods = (spec) => [{ ...deletes(claimingSet()), orphans: true }, creates(claimingSet(spec))];
const firstClaim = (storage) => ({ ...claim('data-db-0'), spec: claimSpec(storage) });
const selectingBy = (operator, values) => ({ selector: { matchExpressions: [{ key: 'tier', operator, values }] } });

table(
  'a StatefulSet is made anew over its pods and claims',
  ['unexpected'],
  [
    [
      'serviceName',
      orphansPods({ serviceName: 'peers' }),
      [],
      /no DNS name under Service\/peers.*rollout restart statefulset\/db/,
    ],
    [
      'serviceName, under OnDelete',
      orphansPods({ serviceName: 'peers', updateStrategy: { type: 'OnDelete' } }),
      [],
      /one by one/,
    ],
    ['serviceName, with new pods', orphansPods({ serviceName: 'peers', template: podTemplate('db', LOGIN) }), []],
    ['podManagementPolicy', orphansPods({ podManagementPolicy: 'Parallel' }), [firstClaim('1Gi')]],
    [
      'a selector that leaves the pods out',
      orphansPods(selectingBy('In', ['a'])),
      [],
      /does not match.*kubectl label pod db-0/,
    ],
    ['a selector that keeps them', orphansPods(selectingBy('NotIn', ['a'])), []],
    [
      'a larger size',
      orphansPods(withTemplates(claimSpec('5Gi'))),
      [firstClaim('1Gi')],
      /old size.*patch pvc data-db-0 .*"5Gi"/,
    ],
    ['claims that cannot be read', orphansPods(withTemplates(claimSpec('5Gi'))), ['PersistentVolumeClaim'], /old size/],
    ['claims that were expanded first', orphansPods(withTemplates(claimSpec('5Gi'))), [firstClaim('5120Mi')]],
    ['a smaller size', orphansPods(withTemplates(claimSpec('1Mi'))), [firstClaim('1Gi')], /cannot shrink/],
    [
      'class and access modes',
      orphansPods(withTemplates(claimSpec('1Gi', { storageClassName: 'fast', accessModes: ['ReadWriteMany'] }))),
      [firstClaim('1Gi')],
      /old storageClassName, accessModes, which only a new claim/,
    ],
    [
      'another claim',
      orphansPods(withTemplates(claimSpec('1Gi'), { metadata: { name: 'logs' }, spec: claimSpec('1Gi') })),
      [],
      /lack the new claim logs/,
    ],
  ],
);

test('the refusal of an immutable field says what --recreate leaves as it was', () => {
  const facts = { answer: '', live: ownLive(claimingSet()), next: placed(claimingSet({ serviceName: 'peers' })) };
  const audience = { command: 'install', namespace: RELEASE.namespace, masker: new Masker() };
  assert.match(
    toRiskResult(riskOf(IMMUTABLE, facts.live, facts), audience).remedy,
    /--recreate.*DNS name.*rollout restart/,
  );
});

const entrance = (spec, name = 'door') =>
  named('networking.k8s.io/v1', 'Ingress', name, { spec: { rules: [{ host: 'a.example' }], ...spec } });
const tlsFor = (...hosts) => ({ tls: [{ hosts }] });
const ingressClass = (name) => named('networking.k8s.io/v1', 'IngressClass', name);
const toClass = [entrance({ ingressClassName: 'edge' }), entrance({ ingressClassName: 'other' })];

table(
  'an Ingress changes its class or its TLS',
  ['missing-reference', 'in-use'],
  [
    [
      'the new class is absent',
      [updates(...toClass)],
      [ingressClass('edge')],
      /^missing-reference.*IngressClass\/other/,
    ],
    ['a revert names an absent class', [patches(...toClass)], [ingressClass('edge')], /IngressClass\/other/],
    ['both exist', [updates(...toClass)], [ingressClass('edge'), ingressClass('other')]],
    ['neither exists', [updates(...toClass)], []],
    ['classes cannot be read', [updates(...toClass)], [ingressClass('edge'), 'IngressClass']],
    ['TLS goes', [updates(entrance(tlsFor('a.example')), entrance())], [], /loses TLS for a.example/],
    ['a revert takes TLS', [patches(entrance(tlsFor()), entrance())], [], /loses TLS for a.example/],
    ['a wildcard takes over', [updates(entrance(tlsFor('a.example')), entrance(tlsFor('*.example')))], []],
    [
      'a neighbour has it',
      [updates(entrance(tlsFor('a.example')), entrance())],
      [entrance(tlsFor('a.example'), 'side')],
    ],
    ['the host goes too', [updates(entrance(tlsFor('a.example')), routing('b'))], [], /no longer be reached/],
  ],
);

{
  const db = (spec) => ({ apiVersion: 'v1', kind: 'Service', metadata: { name: 'db' }, spec });
  const empty = { apiVersion: 'v1', kind: 'Endpoints', metadata: { name: 'db' } };
  const endpoints = { ...empty, subsets: [{ addresses: [{ ip: '10.1.1.1' }] }] };
  table(
    'Endpoints that go with their Service',
    ['data-loss'],
    [
      ['a deletion', [deletes(db({}))], [endpoints], /also deletes Endpoints\/db/],
      ['a recreation', [deletes(db({})), creates(db({}))], [endpoints], /Endpoints\/db.*leave out --recreate/],
      ['a selector brings them back', [deletes(db({ selector: { app: 'db' } }))], [endpoints]],
      ['they have no address', [deletes(db({}))], [empty]],
      ['the Service stays', [updates(db({}))], [endpoints]],
    ],
  );
  table(
    'Endpoints that are emptied',
    ['in-use'],
    [
      ['of a Service without a selector', [patches(endpoints, empty)], [db({})], /Service\/db has no selector/],
      ['a selector fills them again', [patches(endpoints, empty)], [db({ selector: { app: 'db' } })]],
    ],
  );
}

{
  const listening = (...ports) =>
    deployment({ container: { ports: ports.map((containerPort) => ({ containerPort })) } });
  const leading = (targetPort) => service('web', { ports: [{ port: 80, targetPort }] });
  const undeclared = /Service\/web: it would lead to port 6432, which the pods of Deployment\/web do not declare/;
  table(
    'a Service and the ports of its pods',
    ['missing-reference'],
    [
      [
        'a number that was never declared becomes a name',
        [updates(leading(8080), leading('http')), updates(listening())],
        [],
        /port http/,
      ],
      ['it becomes another number', [updates(leading(8080), leading(9090)), updates(listening())], []],
      [
        'the pods alone give up the port',
        [patches(listening(5432, 6432), listening(5432))],
        [leading(6432)],
        undeclared,
      ],
      ['the Service alone moves', [patches(leading(5432), leading(6432))], [listening(5432)], undeclared],
      ['both move', [updates(leading(5432), leading(6432)), updates(listening(5432), listening(6432))], []],
      ['the pods give up another port', [updates(listening(5432, 6432), listening(5432))], [leading(5432)]],
      ['the port was never declared', [updates(listening(5432, 9000), listening(5432))], [leading(6432)]],
    ],
  );
  const overUdp = withSpec(balanced, { ports: [{ port: 53, protocol: 'UDP' }] });
  table(
    "a load balancer's protocol",
    ['in-use'],
    [['it changes', [updates(overUdp, withSpec(balanced, { ports: [{ port: 53 }] }))], [], /192\.0\.2\.7:53\/UDP/]],
  );
}

{
  const scaling = (scaleTargetRef) =>
    named('autoscaling/v1', 'HorizontalPodAutoscaler', 'web', { spec: { scaleTargetRef } });
  const WEB = scaling({ kind: 'Deployment', name: 'web' });
  const retargets = (more) => [updates(WEB, scaling({ kind: 'Deployment', name: 'reports', ...more }))];
  table(
    "an autoscaler's target",
    ['missing-reference', 'in-use'],
    [
      ['does not exist', retargets(), [], /refer to Deployment\/reports, which does not exist/],
      ['exists', retargets(), [theirs()]],
      ['is of another group', retargets({ apiVersion: 'example.com/v1' }), []],
      ['is deleted', [deletes(deployment())], [WEB], /HorizontalPodAutoscaler\/web would still refer to it/],
    ],
  );
  const runningAs = (runAsUser, runAsNonRoot) =>
    deployment({ pod: { securityContext: { runAsNonRoot } }, container: { securityContext: { runAsUser } } });
  table(
    'runAsNonRoot',
    ['rejected'],
    [
      ['beside the user 0', [updates(runningAs(0, false), runningAs(0, true))], [], /runAsNonRoot and runAsUser: 0/],
      ['beside another user', [updates(runningAs(0, false), runningAs(1, true))], []],
    ],
  );
}

{
  const inFolder = (valueFrom, version = 'a') => {
    const volumeMounts = [{ name: 'data', mountPath: '/data', subPathExpr: '$(FOLDER)' }];
    const workload = deployment({
      container: { env: [{ name: 'FOLDER', valueFrom }], volumeMounts },
      pod: { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'disk' } }] },
    });
    workload.spec.template.metadata.labels.version = version;
    return workload;
  };
  const ofLabel = { fieldRef: { fieldPath: "metadata.labels['version']" } };
  const ofMap = inFolder({ configMapKeyRef: { name: 'settings', key: 'folder' } });
  const naming = (folder, more) => configMap('settings', { folder, ...more });
  const disk = [{ ...claim('disk'), status: { phase: 'Bound' } }];
  table(
    'a variable in subPathExpr',
    ['data-loss'],
    [
      ["a pod's label", [updates(inFolder(ofLabel), inFolder(ofLabel, 'b'))], disk, /another folder/],
      ['a ConfigMap', [updates(naming('a'), naming('b')), updates(ofMap)], disk, /FOLDER changes in its subPathExpr/],
      ['another key of it', [updates(naming('a'), naming('a', { level: 'debug' })), updates(ofMap)], disk],
    ],
  );
}

{
  const serving = (containerPort) => deployment({ container: { ports: [{ name: 'http', containerPort }] } });
  const entry = service('web', { ports: [{ port: 80, targetPort: 'http' }] });
  const admitting = (port, endPort) => ({
    ...named('networking.k8s.io/v1', 'NetworkPolicy', 'entry'),
    spec: {
      podSelector: { matchLabels: { app: 'web' } },
      policyTypes: ['Ingress'],
      ingress: [{ ports: [{ port, endPort }] }],
    },
  });
  const moved = updates(serving(8080), serving(9090));
  table(
    "a Service's ports under a NetworkPolicy",
    ['in-use'],
    [
      [
        'the pods move to a closed port',
        [moved],
        [entry, admitting(8080)],
        /port 9090 of Deployment\/web, where NetworkPolicy\/entry/,
      ],
      ['the policy names the port', [moved], [entry, admitting('http')]],
      ['the policy has a range', [moved], [entry, admitting(8000, 9999)]],
      ['it was closed before', [moved], [entry, admitting(1)]],
      [
        "a new policy has the Service's own port",
        [creates(admitting(80)), updates(serving(8080))],
        [entry],
        /port 8080/,
      ],
    ],
  );
  const withPorts = (ports) =>
    deployment({
      container: { ports: Object.entries(ports).map(([name, containerPort]) => ({ name, containerPort })) },
    });
  const leadingTo = (...targets) =>
    service('web', { ports: targets.map((targetPort, at) => ({ name: `p${at}`, port: 80 + at, targetPort })) });
  const only = (...ports) => ports.map((port) => ({ port }));
  const letsIn = (...ports) => withSpec(admitting(), { ingress: [{ ports: only(...ports) }] });
  const letsOut = (...ports) =>
    withSpec(admitting(), {
      podSelector: { matchLabels: { app: 'client' } },
      policyTypes: ['Egress'],
      ingress: [],
      egress: [{ ports: only(53, ...ports) }],
    });
  const client = (port) =>
    deployment({ name: 'client', container: { env: [{ name: 'API_HOST', value: `web:${port}` }] } });
  const [stays, renames] = [updates(serving(8080)), updates(serving(8080), withPorts({ web: 8080 }))];
  const [retargets, adds] = [leadingTo(9090), leadingTo(8080, 9090)].map((next) => updates(leadingTo(8080), next));
  const [two, NOT_OUT] = [leadingTo('http', 7000), /client call it.*out of theirs/];
  table(
    'each port of a Service, before and afterwards',
    ['in-use'],
    [
      ['the name that is let in goes', [renames], [leadingTo(8080), letsIn('http')], /port 8080 of/],
      ['its number is let in', [renames], [leadingTo(8080), letsIn(8080)]],
      ['one of two moves', [moved], [two, letsIn(8080, 7000)], /port 9090 of/],
      ['the other was closed before', [moved], [two, letsIn('http')]],
      ['the policy drops one', [stays, updates(letsIn(8080, 7000), letsIn(8080))], [two], /port 7000 of/],
      ['the Service leads elsewhere', [stays, retargets], [letsIn(8080)], /port 9090 of/],
      ['a closed port is new', [stays, adds], [letsIn(8080)]],
      ['the old number is let out', [moved], [entry, client(80), letsOut(8080)], NOT_OUT],
      ['the old name is let out', [renames], [leadingTo(8080), client(80), letsOut('http')], NOT_OUT],
      ['the old target is let out', [stays, retargets], [client(80), letsOut(8080)], NOT_OUT],
      ['the name is let out', [moved], [entry, client(80), letsOut('http')]],
      ['it was not let out before', [moved], [entry, client(80), letsOut(1)]],
      ['a new port is not let out', [stays, adds], [client(81), letsOut(8080)]],
    ],
  );
  const peers = service('peers', { clusterIP: 'None', selector: { app: 'db' } });
  const set = deployment({ kind: 'StatefulSet', name: 'db', spec: { serviceName: 'peers' } });
  table(
    'a governing Service',
    ['in-use'],
    [
      ['it goes', [deletes(peers)], [set], /StatefulSet\/db have their DNS names only through it/],
      ['with its StatefulSet', [deletes(peers), deletes(set)], []],
    ],
  );
}

{
  const alias = (externalName) => service('db', { type: 'ExternalName', externalName, selector: undefined });
  const moved = (to) => [updates(alias('db.example.com'), alias(to))];
  table(
    'an ExternalName',
    ['missing-reference'],
    [
      ['stands for an absent Service', moved('old.shop.svc.cluster.local'), [], /Service\/old, which does not exist/],
      ['stands for one that exists', moved('old.shop.svc.cluster.local'), [service('old')]],
      ['leads out of the cluster', moved('old.example.com'), []],
    ],
  );
}

{
  const onDisk = ({ image = 'db:16', ...options } = {}, mount = {}) => {
    const { pod, container } = withMount(mount);
    return deployment({ ...options, pod, container: { ...container, image } });
  };
  const unmounted = updates(onDisk(), deployment({ container: { image: 'db:16' } }));
  table(
    'a claim that another workload comes to mount',
    ['data-loss', 'unexpected'],
    [
      [
        'a backup reads it',
        [unmounted, creates(onDisk({ name: 'copy' }, { readOnly: true }))],
        [bound('data')],
        /data-loss.*stays behind/,
      ],
      [
        'it is written',
        [{ ...unmounted, drift: [] }, creates(onDisk({ name: 'copy' }))],
        [bound('data')],
        /unexpected.*no longer mount data/,
      ],
      [
        'another image gets it',
        [updates(onDisk(), onDisk({ image: 'other/sql:16' }))],
        [bound('data')],
        /from db to sql/,
      ],
      ['the image only moves', [updates(onDisk(), onDisk({ image: 'mirror/db:16' }))], [bound('data')]],
    ],
  );
  const pulling = (image) => deployment({ container: { image } });
  table(
    "an image's name",
    ['rejected'],
    [
      ...['app:%!s(<nil>)', 'app:', '/app:1'].map((image) => [
        image,
        [updates(pulling('app:1'), pulling(image))],
        [],
        /is not valid/,
      ]),
      ...['auto', 'host:5000/app:1@sha256:ab'].map((image) => [image, [updates(pulling('app:1'), pulling(image))], []]),
    ],
  );
  const source = (data) => ({ ...named('example.com/v1', 'ExternalSecret', 'login'), spec: { data } });
  const asking = (key) =>
    deployment({ container: { env: [{ name: 'A', valueFrom: { secretKeyRef: { name: 'login', key } } }] } });
  const [renamedKey, made] = [updates(asking('old'), asking('new')), [secret('login', { old: 'a' })]];
  table(
    "a key of an operator's Secret",
    ['missing-reference'],
    [
      ['its resource stays as it is', [renamedKey, updates(source(['old']))], made, /lacks new/],
      ['its resource changes too', [renamedKey, updates(source(['old']), source(['new']))], made],
      ['it is not made yet', [renamedKey, updates(source(['old']))], []],
    ],
  );
  const [classed, plain] = [withSpec(routing('a'), { ingressClassName: 'nginx' }), routing('a')];
  const usual = annotated(named('networking.k8s.io/v1', 'IngressClass', 'nginx'), {
    'ingressclass.kubernetes.io/is-default-class': 'true',
  });
  table(
    "an Ingress's class",
    ['in-use'],
    [
      ['it goes', [updates(classed, plain)], [], /loses its class/],
      ['there is a default', [updates(classed, plain)], [usual]],
    ],
  );
}

{
  const leading = (name) => withSpec(routing('a'), { defaultBackend: { service: { name, port: { number: 80 } } } });
  const side = (name, replicas) => [service(name), deployment({ name, spec: { replicas } })];
  const from = (...loadBalancerSourceRanges) => withSpec(balanced, { loadBalancerSourceRanges });
  const dns = (nodePort) =>
    service('dns', {
      type: 'NodePort',
      ports: [
        { port: 53, name: 'tcp', nodePort },
        { port: 53, name: 'udp', protocol: 'UDP', nodePort: 30053 },
      ],
    });
  const back = [patches(leading('green'), leading('blue'))];
  table(
    'clients that are cut off',
    ['in-use'],
    [
      [
        "a load balancer's port gets another node port",
        [updates(...[30053, null].map((port) => withSpec(dns(port), { type: 'LoadBalancer' })))],
        [],
        /node port 30053/,
      ],
      [
        'a route goes back to idle pods',
        back,
        [...side('blue', 0), ...side('green', 2)],
        /Service\/blue, which selects no pods/,
      ],
      ['it goes back to running ones', back, [...side('blue', 1), ...side('green', 2)]],
      [
        'a source range goes',
        [updates(from('10.0.0.0/8', '192.0.2.0/24'), from('10.0.0.0/8'))],
        [],
        /192\.0\.2\.0\/24/,
      ],
      ['all of them go', [updates(from('10.0.0.0/8'), from())], []],
      ["a node port stays with the other protocol's", [updates(dns(30053), dns())], [], /node port 30053/],
    ],
  );
}

{
  const proxy = ownedByWidget({ ...deployment({ name: 'proxy' }), status: { readyReplicas: 1 } });
  const internal = annotated(balanced, { 'service.beta.kubernetes.io/azure-load-balancer-internal': 'true' });
  const startingIn = (workingDir) => {
    const { pod, container } = withMount({});
    return deployment({ pod, container: { ...container, workingDir } });
  };
  table(
    'what stops serving',
    ['deleted', 'in-use', 'unexpected'],
    [
      [
        "an operator's workload and load balancer go with their resource",
        [deletes(make())],
        [proxy, ownedByWidget(balanced)],
        /Widget\/one: is deleted/,
        /Deployment\/proxy: .*stop/,
        /Service\/.*is deleted/,
        /reached at 192\.0\.2\.7/,
      ],
      ['a private load balancer becomes public', [updates(internal, balanced)], [], /reached at 192\.0\.2\.7/],
      [
        'the working folder leaves the claim',
        [patches(startingIn('/data'), startingIn('/tmp'))].map((effect) => ({ ...effect, drift: [] })),
        [bound('data')],
        /workingDir changes/,
      ],
    ],
  );
}

{
  const policy = (spec) => ({ ...named('networking.k8s.io/v1', 'NetworkPolicy', 'p'), spec });
  const pods = (app) => ({ matchLabels: { app } });
  const into = (...ingress) => policy({ podSelector: pods('db'), ingress });
  const outOf = (...egress) => policy({ podSelector: pods('web'), policyTypes: ['Egress'], egress });
  const [from, toDb] = [(app) => [{ podSelector: pods(app) }], { to: [{ podSelector: pods('db') }] }];
  const running = [
    updates(deployment({ container: { env: [{ name: 'DB_HOST', value: 'db:80' }] } })),
    updates(deployment({ name: 'db', container: { ports: [{ name: 'sql', containerPort: 5432 }] } })),
    updates(service('db', { ports: [{ port: 80, targetPort: 'sql' }] })),
  ];
  table(
    'a call that a NetworkPolicy blocks',
    ['in-use'],
    [
      [
        'others are let in',
        creates(into({ from: from('other') })),
        /Service\/db: .*Deployment\/web call it.*into its pods/,
      ],
      ['the client is let in', creates(into({ from: from('web'), ports: [{ port: 5432 }] }))],
      [
        'it is let in on another port',
        creates(into({ from: from('web'), ports: [{ port: 80 }] }, { from: from('a') })),
        /into/,
      ],
      ['addresses are let in', creates(into({ from: [{ ipBlock: { cidr: '10.0.0.0/8' } }] }))],
      ['the rule changes', updates(into({ from: from('web') }), into({ from: from('a') })), /into/],
      ['it was blocked before', updates(into({ from: from('a') }), into({ from: from('b') }))],
      ['nothing is let out', creates(outOf()), /out of theirs/],
      ['DNS is forgotten', creates(outOf(toDb)), /out to DNS/],
      ['both are let out', creates(outOf(toDb, { ports: [{ port: 53, protocol: 'UDP' }] }))],
    ].map(([title, effect, ...expected]) => [title, [effect, running], [], ...expected]),
  );

  function member(name, container) {
    const made = deployment({ name, container });
    made.spec.template.metadata.labels.release = 'a';
    return made;
  }
  const http = { ports: [{ name: 'http', containerPort: 8080 }] };
  const joining = (targetPort, container) => [
    updates(service('web', { selector: { release: 'a' }, ports: [{ port: 80, targetPort }] })),
    updates(member('web', http)),
    creates(member('worker', container)),
  ];
  table(
    'a new workload behind a Service',
    ['missing-reference'],
    [
      ['it lacks the port', joining(8080), [], /also select the pods of Deployment\/worker/],
      ['it has the port', joining(8080, http), []],
      ['the port has a name', joining('http'), []],
    ],
  );

  const reading = (container) =>
    deployment({ container: { envFrom: [{ configMapRef: { name: 'c' } }], args: ['--db=$(A)'], ...container } });
  const [a, b] = [configMap('c', { A: 'x' }), configMap('c', { B: 'x' })];
  const [defining, using] = [
    { name: 'C', value: 'x' },
    { name: 'D', value: '$(C)' },
  ];
  table(
    'a $(NAME)',
    ['missing-reference'],
    [
      ['its key goes', [updates(a, b), updates(reading())], [], /would get \$\(A\) as plain text/],
      ['it moves to env', [updates(a, b), updates(reading(), reading({ env: [{ name: 'A', value: 'x' }] }))], []],
      ['it is escaped', [updates(a, b), updates(reading({ args: ['$$(A)'] }))], []],
      ['it never was a variable', [updates(b), updates(reading())], []],
      [
        'it comes too early',
        [updates(reading({ env: [defining, using] }), reading({ env: [using, defining] }))],
        [a],
        /\$\(C\)/,
      ],
    ],
  );

  const keeping = (source) =>
    deployment({
      container: { volumeMounts: [{ name: 'd', mountPath: '/data' }] },
      pod: { volumes: [{ name: 'd', ...source }] },
    });
  const persisted = updates(keeping({ emptyDir: {} }), keeping({ persistentVolumeClaim: { claimName: 'data' } }));
  const ready = { ...persisted, before: { ...persisted.before, status: { readyReplicas: 1 } } };
  table(
    'an emptyDir that becomes a claim',
    ['unexpected'],
    [
      ['the claim is new', [creates(claim('data')), ready], [], /\/data starts empty on data/],
      ['the claim exists', [ready], [claim('data')]],
      ['no pod runs', [creates(claim('data')), persisted], []],
    ],
  );
}

{
  const pinned = (name) => service(name, { clusterIP: '10.0.0.10' });
  table(
    'a cluster IP',
    ['rejected'],
    [
      [
        'its Service is renamed',
        [creates(pinned('new')), deletes(pinned('old'))],
        [],
        /cluster IP 10\.0\.0\.10 is already taken/,
      ],
      ['it is free', [creates(pinned('new'))], [service('old', { clusterIP: '10.0.0.11' })]],
      ['both are headless', [creates(service('new', { clusterIP: 'None' }))], [service('old', { clusterIP: 'None' })]],
    ],
  );
  const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'gone', uid: 'stale' }];
  const orphaned = (object) => patches(object, { ...object, metadata: { ...object.metadata, ownerReferences } });
  table(
    'an owner that does not exist',
    ['data-loss', 'unexpected'],
    [
      ['of a claim', [orphaned(bound('data'))], [], /^data-loss.*garbage collector/],
      ['of a ConfigMap', [orphaned(configMap())], [], /^unexpected.*garbage collector/],
    ],
  );
}

{
  const volume = (claimRef) => named('v1', 'PersistentVolume', 'disk', { spec: { claimRef } });
  const naming = { ...claim('new'), spec: { volumeName: 'disk' } };
  const mounting = (claimName) => deployment(mounted({ persistentVolumeClaim: { claimName } }));
  const moving = [creates(naming), updates(mounting('old'), mounting('new'))];
  const ofOld = { name: 'old', namespace: RELEASE.namespace, uid: '1' };
  table(
    'a new claim that names a volume',
    ['data-loss', 'unexpected'],
    [
      ['it is free', moving, [bound('old'), volume()]],
      ['it is bound to the old claim', moving, [bound('old'), volume(ofOld)], /^data-loss/, /would stay Pending/],
      [
        'it was released by a claim of that name',
        [creates(naming)],
        [volume({ ...ofOld, name: 'new' })],
        /would stay Pending/,
      ],
    ],
  );
}

{
  const onTemplate = (name) => withSpec(database('db'), { volumeClaimTemplates: [{ metadata: { name } }] });
  const goneAlready = { ...deletes(database('db')), before: undefined };
  table(
    'a workload that someone has deleted',
    ['data-loss'],
    [
      ['it comes back as it was', [creates(database('db'))], [bound('data-db-0')]],
      [
        'with another claim template',
        [creates(onTemplate('store'))],
        [bound('data-db-0')],
        /stays behind in .*data-db-0/,
      ],
      [
        'under another name',
        [creates(database('new')), goneAlready],
        [bound('data-db-0')],
        /stays behind in .*data-db-0/,
      ],
      ['and its claim too', [creates(onTemplate('store'))], []],
    ],
    [storedRevision([database('db')])],
  );
}

const claimFor = (mode, name = 'disk') =>
  named('v1', 'PersistentVolumeClaim', name, { spec: { accessModes: [mode], volumeName: 'pv' } });
const [EXCLUSIVE, ON_DISK] = [claimFor('ReadWriteOncePod'), onClaim('disk')];
const diskUser = (image, spec = {}, more = {}) =>
  deployment({ ...ON_DISK, container: { ...ON_DISK.container, image }, spec, ...more });
const withReadyPod = (workload) => ({ ...workload, status: { replicas: 1, readyReplicas: 1 } });
const rolls = (spec, more) => updates(withReadyPod(diskUser('a:1', spec, more)), diskUser('a:2', spec, more));
const rolling = (rollingUpdate, replicas) => ({ replicas, strategy: { rollingUpdate } });
const diskPod = (spec) => pod('web', { pod: { ...ON_DISK.pod, ...spec } });
const HOLDER = withReadyPod(diskUser('a:1'));
const DEADLOCK = /^rejected: Deployment\/web: its rollout cannot finish: PersistentVolumeClaim\/disk/;

describe('a claim for one pod', () => {
  const unready = updates(diskUser('a:1'), diskUser('a:2'));
  const migration = hooks('pre-upgrade', [job(ON_DISK)]);
  const other = diskUser('b:1', {}, { name: 'other' });
  for (const [title, planned, neighbours, expected] of [
    ['a rolling update', [rolls()], [EXCLUSIVE], DEADLOCK],
    ['the claim is in the chart', [updates(EXCLUSIVE), rolls()], [], DEADLOCK],
    ['a share that rounds down', [rolls(rolling({ maxUnavailable: '99%' }))], [EXCLUSIVE], DEADLOCK],
    ['one of two may go', [rolls(rolling({ maxUnavailable: 1 }, 2))], [EXCLUSIVE], DEADLOCK],
    ['the old pod is not ready', [unready], [EXCLUSIVE, diskPod({ nodeName: 'a' })], DEADLOCK],
    ['the old pod has no node', [unready], [EXCLUSIVE, diskPod({})]],
    ['the remedy', [rolls(rolling({ maxUnavailable: '100%' }))], [EXCLUSIVE]],
    ['no surge', [rolls(rolling({ maxSurge: 0 }))], [EXCLUSIVE]],
    ['Recreate', [rolls({ strategy: { type: 'Recreate' } })], [EXCLUSIVE]],
    ['paused', [rolls({ paused: true })], [EXCLUSIVE]],
    ['a StatefulSet', [rolls({}, { kind: 'StatefulSet' })], [EXCLUSIVE]],
    ['a claim for one node', [rolls()], [claimFor('ReadWriteOnce')]],
    ['claims cannot be read', [rolls()], [EXCLUSIVE, 'PersistentVolumeClaim']],
    ['no restart', [updates(HOLDER)], [EXCLUSIVE]],
    [
      'a hook may scale it down',
      [hooks('pre-upgrade', [job()]), rolls()],
      [EXCLUSIVE],
      /^unexpected.*unless an earlier/,
    ],
    ['a hook mounts it', [migration, updates(HOLDER)], [EXCLUSIVE], /^rejected: Job\/task.*Deployment\/web holds it/],
    ['a hook, with no pod on it', [migration], [EXCLUSIVE, diskUser('a:1', { replicas: 0 })]],
    ['a hook, once its user has gone', [deletes(HOLDER), hooks('post-upgrade', [job(ON_DISK)])], [EXCLUSIVE]],
    ['a second workload', [creates(other)], [EXCLUSIVE, HOLDER], /^rejected: Deployment\/other.*holds it/],
    ['a successor', [creates(other), deletes(HOLDER)], [EXCLUSIVE]],
    ['a second replica', [updates(HOLDER, diskUser('a:1', { replicas: 2 }))], [EXCLUSIVE], /only one of its replicas/],
    ['a first install', [creates(EXCLUSIVE), creates(other)], []],
    ['two users at once', [creates(other)], [EXCLUSIVE, diskUser('a:1')], /only one pod of this and Deployment\/web/],
  ])
    test(title, () => assertSaid(planned, neighbours, /ReadWriteOncePod/, expected));
});

/** Of the risks that `topic` matches, there must be the one `expected`, or none. */
function assertSaid(planned, neighbours, topic, expected, rules = undefined) {
  const effects = planned.flat();
  const forbidden = neighbours.filter((entry) => typeof entry === 'string');
  const others = neighbours.filter((entry) => !forbidden.includes(entry)).map((one) => liveOf(one));
  const objects = [...effects.flatMap(({ before }) => before ?? []), ...others];
  const audience = { command: 'install', namespace: RELEASE.namespace, masker: new Masker() };
  const lines = assess(effects, surroundingsOf({ objects, forbidden }), rules)
    .map((risk) => `${risk.id}: ${riskLine(toRiskResult(risk, audience), RELEASE.namespace)}`)
    .filter((line) => topic.test(line));
  assert.equal(lines.length, expected ? 1 : 0, lines.join('\n'));
  if (expected) assert.match(lines[0], expected);
}

const zones = (operator, ...values) => ({ matchExpressions: [{ key: 'zone', operator, values }] });
const volumeIn = (...nodeSelectorTerms) =>
  named('v1', 'PersistentVolume', 'pv', { spec: { nodeAffinity: { required: { nodeSelectorTerms } } } });
const requiring = (...nodeSelectorTerms) => ({
  affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
});
const nodeNamed = (operator, name) => ({ matchFields: [{ key: 'metadata.name', operator, values: [name] }] });
const moves = (placement) => updates(diskUser('a:1'), diskUser('a:1', {}, { pod: { ...ON_DISK.pod, ...placement } }));
const IN_A = [claimFor('ReadWriteOnce'), volumeIn(zones('In', 'a'))];
const [TO_B, TO_POOL] = [{ nodeSelector: { zone: 'b' } }, { nodeSelector: { pool: 'new' } }];
const nodesWith = (...all) => all.map((labels, index) => named('v1', 'Node', `n${index}`, { metadata: { labels } }));
const BARRED = /^rejected: .*fit no node: PersistentVolumeClaim\/disk is bound to PersistentVolume\/pv/;

table(
  'pods move away from their volume',
  ['rejected', 'unexpected'],
  [
    ['by a nodeSelector', [moves(TO_B)], IN_A, BARRED],
    ['nodes cannot be read', [moves(TO_B)], [...IN_A, 'Node'], BARRED],
    ['volumes cannot be read', [moves(TO_B)], [...IN_A, 'PersistentVolume']],
    ['by an affinity', [moves(requiring(zones('In', 'b', 'c')))], IN_A, BARRED],
    ['by an exclusion', [moves(requiring(zones('NotIn', 'a')))], IN_A, BARRED],
    ['by an absent label', [moves(requiring(zones('DoesNotExist')))], IN_A, BARRED],
    ["by a node's name", [moves({ nodeName: 'n1' })], [IN_A[0], volumeIn(nodeNamed('In', 'n0'))], BARRED],
    ['by a number', [moves(requiring(zones('Gt', '3')))], [IN_A[0], volumeIn(zones('Lt', '4'))], BARRED],
    ['a number fits both', [moves(requiring(zones('Gt', '3')))], [IN_A[0], volumeIn(zones('Lt', '5'))]],
    ['one of their terms fits', [moves(requiring(zones('In', 'b'), zones('In', 'a')))], IN_A],
    ['one of its terms fits', [moves(TO_B)], [IN_A[0], volumeIn(zones('In', 'a'), zones('In', 'b'))]],
    ['it is reached from anywhere', [moves(TO_B)], [IN_A[0], volumeIn()]],
    ['the claim is not bound', [moves(TO_B)], [claim('disk'), IN_A[1]]],
    [
      'to a pool in another zone',
      [moves(TO_POOL)],
      [...IN_A, ...nodesWith({ zone: 'a' }, { zone: 'b', pool: 'new' })],
      /^unexpected: .*none of the present nodes that reach PersistentVolume\/pv/,
    ],
    ['to a pool in its zone', [moves(TO_POOL)], [...IN_A, ...nodesWith({ zone: 'a', pool: 'new' })]],
  ],
);

test('a StatefulSet that moves away from one of its volumes is refused', () => {
  const [from, to] = [{}, TO_B].map((placement) =>
    statefulSet({ replicas: 2, template: podTemplate('db', { pod: placement }) }),
  );
  const objects = [claimFor('ReadWriteOnce', 'data-db-1'), IN_A[1]].map((one) => liveOf(one));
  const risks = assess([updates(from, to)], surroundingsOf({ objects })).filter(({ id }) => id === 'rejected');
  assert.deepEqual(
    risks.map((risk) => rulingOn(risk, { command: 'install', flags: [] })),
    ['refused'],
  );
});

describe("a webhook of the cluster's is down", () => {
  const guard = (rule = {}, more = {}) =>
    webhook({
      rules: [
        { operations: ['CREATE', 'UPDATE'], apiGroups: [''], apiVersions: ['v1'], resources: ['configmaps'], ...rule },
      ],
      ...more,
    });
  const slice = (conditions) => named('discovery.k8s.io/v1', 'EndpointSlice', 'web', { endpoints: [{ conditions }] });
  const down = (rule, more) => [guard(rule, more), service(), slice({ ready: false })];
  const unlabelled = { namespaceSelector: { matchExpressions: [{ key: 'skip', operator: 'DoesNotExist' }] } };
  const home = (labels) => named('v1', 'Namespace', RELEASE.namespace, { metadata: { labels } });
  const [adds, same] = [creates(configMap()), updates(configMap())];
  const FAILS = /guard: Helm cannot write ConfigMap\/settings, since .* Service\/web has no ready pod/;
  const DELETE = { operations: ['DELETE'] };
  for (const [title, planned, neighbours, expected] of [
    ['a creation', [adds], down(), FAILS],
    ['a change', [updates(configMap(), configMap('settings', { a: 'b' }))], down(), FAILS],
    ['an empty patch', [same], down()],
    ['an apply that changes nothing', [{ ...same, isSent: () => true }], down(), FAILS],
    ['no endpoint at all', [adds], [guard(), service()], FAILS],
    ['no Service', [adds], [guard()], /Service\/web does not exist/],
    ['a ready endpoint', [adds], [guard(), service(), slice({ ready: true })]],
    ['a terminating one that serves', [adds], [guard(), service(), slice({ ready: false, serving: true })]],
    ['it fails open', [adds], down({}, { failurePolicy: 'Ignore' })],
    ['it has conditions', [adds], down({}, { matchConditions: [{ name: 'a', expression: 'false' }] })],
    ['it has a URL', [adds], down({}, { clientConfig: { url: 'https://guard.example.com' } })],
    ['another kind', [creates(secret())], down()],
    ['a version that is gone', [adds], down({ apiVersions: ['v1beta1'] })],
    ['it selects the namespace', [adds], [...down({}, unlabelled), home({})], FAILS],
    ['it skips the namespace', [adds], [...down({}, unlabelled), home({ skip: 'yes' })]],
    ...['Namespace', 'ValidatingWebhookConfiguration', 'Service', 'EndpointSlice'].map((kind) => [
      `no ${kind} can be read`,
      [adds],
      [...down({}, unlabelled), kind],
    ]),
    ['it is deleted first', [deletes(guard()), adds], [service()]],
    ['it is deleted too late', [adds, deletes(guard())], [service()], FAILS],
    ['its pods come first', [creates(deployment()), adds], down()],
    ['its pods come too late', [adds, creates(deployment())], down(), FAILS],
    ['pruning', [deletes(configMap())], down(DELETE), FAILS],
    ['a hook is cleared up', [hooks('pre-upgrade', [configMap()], ['hook-succeeded'])], down(DELETE), FAILS],
    ['a hook has no predecessor', [hooks('pre-upgrade', [configMap()])], down(DELETE)],
    ["a hook's pod", [hooks('pre-upgrade', [job()])], down({ resources: ['pods'] }), /cannot write Pod\/task-/],
  ])
    test(title, () => assertSaid(planned, neighbours, /./, expected, [findWebhookOutages]));
});

{
  const alias = service('db', { type: 'ExternalName', externalName: 'web.shop.svc.cluster.local', selector: {} });
  table(
    'a Service with an alias',
    ['in-use'],
    [
      ['goes', [deletes(service())], [alias], /Service\/db then leads nowhere/],
      ['goes, and the alias is in another namespace', [deletes(service())], [inNamespace(alias, 'other')], /db/],
      ['goes with it', [deletes(service()), deletes(alias)], []],
    ],
  );
}

{
  const rules = [{ operations: ['CREATE'], apiGroups: [''], apiVersions: ['v1'], resources: ['pods'] }];
  const guard = webhook({ rules });
  const sparing = webhook({
    rules,
    objectSelector: { matchExpressions: [{ key: 'app', operator: 'NotIn', values: ['web'] }] },
  });
  const backend = (more) => [creates(service(), more), creates(deployment(), more)];
  const later = hooks('post-install', [job()]);
  table(
    'a new webhook for pods',
    ['rejected', 'unexpected'],
    [
      ['comes before its own', [hooks('pre-install', [guard]), backend()], [], /^rejected.*Deployment\/web can never/],
      ['is gone again by then', [hooks('pre-install', [guard], ['hook-succeeded']), backend()], []],
      ['spares its own', [hooks('pre-install', [sparing]), backend(), creates(theirs()), later], []],
      [
        'stops an earlier hook',
        [hooks('pre-install', [sparing, job()]), backend()],
        [],
        /^rejected.*Job\/task can never/,
      ],
      ['races with its own', [backend(), creates(guard), later], [], /^unexpected.*Deployment\/web, Job\/task never/],
      ['comes once Helm has waited', [backend({ isAwaited: true }), hooks('post-install', [guard])], []],
      ['has pods already', [creates(guard), creates(theirs())], [service(), deployment()]],
    ],
  );
}

{
  const reading = (container, source = { configMap: { name: 'settings' } }) => {
    const parts = mounted(source);
    return { ...parts, container: { ...parts.container, ...container } };
  };
  const [FLAG, SCRIPT] = [{ args: ['--config=/data/a.yaml'] }, { command: ['sh', '-c', 'run /data/a.yaml'] }];
  const [old, next] = ['a.yaml', 'a.yml'].map((key) => configMap('settings', { [key]: 'x' }));
  const stays = (container) => updates(deployment(reading(container)));
  const ABSENT = /given \/data\/a.yaml, but the volume of \w+\/settings would have no such file/;
  const isNew = (container, source) => [creates(deployment(reading(container, source)))];
  const asItem = (path) => ({ configMap: { name: 'settings', items: [{ key: 'a.yml', path }] } });
  const withToken = { projected: { sources: [asItem('b'), { serviceAccountToken: { path: 'a.yaml' } }] } };
  table(
    'a file that a container is given',
    ['missing-reference'],
    [
      ['goes', [updates(old, next), stays(FLAG)], [], ABSENT],
      ['goes from under a script', [updates(old, next), stays(SCRIPT)], [], ABSENT],
      ['goes from under a neighbour', [updates(old, next)], [theirs(reading(FLAG))], ABSENT],
      ['goes, and is tested for', [updates(old, next), stays({ args: ['[ -f /data/a.yaml ] && . /data/a.yaml'] })], []],
      ['was never there', [stays(FLAG)], [next]],
      ['is absent for a new workload', isNew({ env: [{ name: 'A', value: '/data/a.yaml' }] }), [next], ABSENT],
      ['is absent from a Secret', isNew(FLAG, { secret: { secretName: 'settings' } }), [secret('settings')], ABSENT],
      ['is absent for a new script', isNew(SCRIPT), [next]],
      ['may be filled in', isNew(FLAG), [configMap('settings', {})]],
      ['is an item', isNew(FLAG, asItem('a.yaml')), [next]],
      ['is no item', isNew(FLAG, asItem('b')), [next], ABSENT],
      ['is a token', isNew(FLAG, withToken), [next]],
      [
        'comes after a hook',
        [hooks('pre-upgrade', [job(reading(SCRIPT))]), updates(next, old)],
        [],
        /only after this hook/,
      ],
      ['comes before a hook', [updates(next, old), hooks('post-upgrade', [job(reading(FLAG))])], []],
    ],
  );
}

{
  const changes = (from, to) => updates(configMap('settings', from), configMap('settings', to));
  const early = (parts) => hooks('pre-upgrade', [job(parts)]);
  const withAll = (more) => ({ container: { ...ALL_SETTINGS.container, ...more } });
  const [ADDED, MOVED] = [changes({ a: '1' }, { a: '1', URL: 'x' }), changes({ DB_HOST: 'a' }, { DB_HOST: 'b' })];
  const binary = updates(configMap(), { ...configMap('settings', {}), binaryData: { colour: 'aGk=' } });
  const rotated = updates(secret(), secret('login', { password: 'another-horse-2' }));
  table(
    'a variable from a key',
    ['missing-reference', 'stale-config'],
    [
      [
        'comes after a hook',
        [early(withAll({ args: ['$(URL)'] })), ADDED],
        [],
        /get \$\(URL\) as plain text.*afterwards/,
      ],
      ['comes after a hook that does not name it', [early(ALL_SETTINGS), ADDED], []],
      ['changes after a hook', [early(ALL_SETTINGS), MOVED], [], /old value of DB_HOST, since ConfigMap\/settings/],
      ['changes in a Secret', [early(LOGIN), rotated], [], /old value of password, since Secret\/login/],
      ['changes before a hook', [MOVED, hooks('post-upgrade', [job(ALL_SETTINGS)])], []],
      ['is overridden', [early(withAll({ env: [{ name: 'DB_HOST', value: 'b' }] })), MOVED], []],
      ['is one setting of many', [early(ALL_SETTINGS), CHANGED], []],
      ['is read by name', [early(oneSetting('colour')), CHANGED], [], /old value of A/],
      [
        'moves to binaryData',
        [binary, updates(deployment(oneSetting('colour')))],
        [],
        /cannot get A from the binaryData/,
      ],
      [
        'moves there under envFrom',
        [binary],
        [cronJob('nightly', ALL_SETTINGS)],
        /cannot get colour from the binaryData/,
      ],
      ['moves there, and is only mounted', [binary], [theirs(mounted({ configMap: { name: 'settings' } }))]],
    ],
  );
}

{
  const as = (role, key = 'eks.amazonaws.com/role-arn') => annotated(account(), { [key]: role });
  const onGke = (role) => as(role, 'iam.gke.io/gcp-service-account');
  const restarts = updates(OPERATOR, deployment({ ...AS_OPERATOR, container: { image: 'b' } }));
  table(
    "the cloud identity of the chart's account",
    ['in-use', 'stale-config'],
    [
      ['changes', [updates(as('a'), as('b')), updates(OPERATOR)], [], /new cloud identity.*restart deployment\/web/],
      ['changes, and the pods restart', [updates(as('a'), as('b')), restarts], []],
      ['changes where no restart is needed', [updates(onGke('a'), onGke('b')), updates(OPERATOR)], []],
      [
        'goes',
        [updates(as('a'), account()), updates(OPERATOR)],
        [theirs(AS_OPERATOR)],
        /of Deployment\/reports lose the/,
      ],
    ],
  );
}

{
  const door = (name, path, more) =>
    entrance({ rules: [{ host: 'shop.example.com', http: { paths: [{ path }] } }], ...more }, name);
  const agent = (name, port, pod) =>
    deployment({ kind: 'DaemonSet', name, pod, container: { ports: [{ containerPort: 9100, ...port }] } });
  const [OURS, PORT] = [door('ours', '/'), { hostPort: 9100 }];
  const on = (pool) => ({ nodeSelector: { pool } });
  test('a new host port is listed as a gain', () =>
    assertSaid([updates(agent('a'), agent('a', PORT))], [], /on its node/, /opens port 9100/));
  table(
    'what a neighbour has already',
    ['in-use'],
    [
      ['a route', [creates(OURS)], [door('old', '/')], /takes shop.example.com\/, which Ingress\/old has/],
      ['a route that was shared before', [updates(OURS)], [door('old', '/')]],
      ['another path', [creates(OURS)], [door('old', '/api')]],
      ['another class', [creates(OURS)], [door('old', '/', { ingressClassName: 'inner' })]],
      ['a canary', [creates(annotated(OURS, { 'nginx.ingress.kubernetes.io/canary': 'true' }))], [door('old', '/')]],
      ['a host port', [creates(agent('a', PORT))], [agent('b', PORT)], /host port 9100\/TCP, which DaemonSet\/b has/],
      ["one on the host's network", [creates(agent('a', PORT))], [agent('b', {}, { hostNetwork: true })], /9100/],
      ['another protocol', [creates(agent('a', PORT))], [agent('b', { ...PORT, protocol: 'UDP' })]],
      ['on other nodes', [creates(agent('a', PORT, on('a')))], [agent('b', PORT, on('b'))]],
    ],
  );
}

{
  const on = (node) => ({ nodeSelector: { 'kubernetes.io/hostname': node } });
  const node = (name, disk) => ({
    apiVersion: 'v1',
    kind: 'Node',
    metadata: { name, labels: { disk, 'kubernetes.io/hostname': name } },
  });
  const nodes = [node('a', 'big'), node('b', 'small')];
  const moves = (from, to, { path = '/srv/db', readOnly = false, kind = 'Deployment' } = {}) => [
    updates(
      ...[from, to].map((pin) =>
        deployment({
          kind,
          container: { volumeMounts: [{ name: 'd', mountPath: '/data', readOnly }] },
          pod: { volumes: [{ name: 'd', hostPath: { path } }], ...pin },
        }),
      ),
    ),
  ];
  const LEFT = /no longer pinned to the node a, .* hostPath \/srv\/db/;
  table(
    'the node of a hostPath',
    ['unexpected'],
    [
      ['the pin goes', moves(on('a'), {}), [], LEFT],
      ['it moves', moves(on('a'), on('b')), nodes, LEFT],
      ['it was a label', moves({ nodeSelector: { disk: 'big' } }, {}), nodes, LEFT],
      ['it is written another way', moves({ nodeName: 'a' }, { nodeSelector: { disk: 'big' } }), nodes],
      ['there was none', moves({}, on('a')), nodes],
      ['the pods only read', moves(on('a'), {}, { readOnly: true }), []],
      ['it is a socket', moves(on('a'), {}, { path: '/var/run/docker.sock' }), []],
      ['a DaemonSet', moves(on('a'), {}, { kind: 'DaemonSet' }), []],
    ],
  );

  const ingress = named('networking.k8s.io/v1', 'Ingress', 'web', { spec: {} });
  const changes = (object, from, to = {}) => [updates(annotated(object, from), annotated(object, to))];
  const nginx = (key, value = '10.0.0.0/8') => ({ [`nginx.ingress.kubernetes.io/${key}`]: value });
  const internal = { 'networking.gke.io/load-balancer-type': 'Internal' };
  const ranges = { 'service.beta.kubernetes.io/load-balancer-source-ranges': '10.0.0.0/8' };
  const allowed = nginx('whitelist-source-range');
  table(
    'a guard',
    ['exposure'],
    [
      ['a load balancer turns public', changes(balanced, internal), [], /loses its internal load balancer/],
      ['it turns internal', changes(balanced, {}, internal), []],
      ['there is no load balancer', changes(service('web'), internal), []],
      ['its source ranges go', changes(balanced, ranges), [], /to anywhere/],
      ['an allow-list goes', changes(ingress, allowed), [], /loses its allow-list/],
      ['it admits all', changes(ingress, allowed, nginx('whitelist-source-range', '0.0.0.0/0')), [], /allow-list/],
      ['it gets its new name', changes(ingress, allowed, nginx('allowlist-source-range')), []],
      ['a login goes', changes(ingress, nginx('auth-type', 'basic')), [], /loses its authentication/],
      ['another takes its place', changes(ingress, nginx('auth-type', 'basic'), nginx('auth-url', 'http://sso')), []],
    ],
  );

  const rekeyed = updates(configMap('settings', { DB_HOST: 'x' }), configMap('settings', { HOST: 'x' }));
  const overriding = deployment({ container: { ...ALL_SETTINGS.container, env: [{ name: 'DB_HOST', value: 'y' }] } });
  table(
    'a key that envFrom reads goes',
    ['in-use', 'stale-config'],
    [
      ["a neighbour's", [rekeyed], [deployment(ALL_SETTINGS)], /^in-use.*Deployment\/web.* without DB_HOST; keep/],
      ['it sets the variable itself', [rekeyed], [overriding], /^stale-config/],
      ["the release's own", [rekeyed, updates(deployment(ALL_SETTINGS))], [], /^stale-config/],
    ],
  );

  const serving = (targetPort) => [
    deployment({ container: { ports: [{ name: 'http', containerPort: 8080 }] } }),
    service('web', { ports: [{ port: 80, targetPort }] }),
  ];
  table(
    'a Job behind a Service',
    ['missing-reference'],
    [
      ['a hook', [hooks('pre-upgrade', [job({ name: 'web' })])], serving(8080), /also select the pods of Job\/web/],
      ['a plain one', [creates(job({ name: 'web' }))], serving(8080), /also select the pods of Job\/web/],
      ['the port has a name', [creates(job({ name: 'web' }))], serving('http')],
      ['it has other labels', [creates(job())], serving(8080)],
    ],
  );

  const admitting = (app) =>
    named('networking.k8s.io/v1', 'NetworkPolicy', 'p', {
      spec: {
        podSelector: { matchLabels: { app: 'web' } },
        ingress: [{ from: [{ podSelector: { matchLabels: { app } } }] }],
      },
    });
  const caller = { name: 'task', container: { env: [{ name: 'API_HOST', value: 'web:80' }] } };
  const [opens, CUT_OFF] = [updates(admitting('a'), admitting('task')), /task call it.*into its pods/];
  table(
    'a new client under a NetworkPolicy',
    ['in-use'],
    [
      ['a workload', [creates(deployment(caller))], [...serving(8080), admitting('a')], CUT_OFF],
      ['a hook', [hooks('pre-upgrade', [job(caller)])], [...serving(8080), admitting('a')], CUT_OFF],
      ['it is let in', [hooks('pre-upgrade', [job(caller)])], [...serving(8080), admitting('task')]],
      ['it is let in too late', [hooks('pre-upgrade', [job(caller)]), opens], serving(8080), CUT_OFF],
      ['it is let in in time', [opens, hooks('post-upgrade', [job(caller)])], serving(8080)],
    ],
  );

  const upgrades = (...images) => [
    updates(
      ...images.map((image) =>
        deployment({
          container: { image, volumeMounts: [{ name: 'd', mountPath: '/data' }] },
          pod: { volumes: [{ name: 'd', persistentVolumeClaim: { claimName: 'data' } }] },
        }),
      ),
    ),
  ];
  table(
    'a newer version gets the data',
    ['unexpected'],
    [
      ['postgres:16', 'postgres:17-alpine', /from major version 16 to 17/],
      ['postgres:16.1', 'postgres:16.4'],
      ['mongo:6.0', 'mongo:7.0'],
      ['mongo:6.0', 'mongo:8.0', /from major version 6 to 8/],
      ['redis:6', 'redis:8'],
    ].map(([from, to, ...expected]) => [`${from} to ${to}`, upgrades(from, to), [bound('data')], ...expected]),
  );

  const guard = (more) =>
    named('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', 'guard', {
      webhooks: [
        {
          name: 'pods.example.com',
          clientConfig: { service: { name: 'web', namespace: RELEASE.namespace } },
          rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods'] }],
          ...more,
        },
      ],
    });
  const restarts = (type) => [
    updates(...['a:1', 'a:2'].map((image) => deployment({ spec: { strategy: { type } }, container: { image } }))),
  ];
  table(
    "a webhook's own pods are replaced",
    ['rejected'],
    [
      // `drift` keeps the row from being renamed: a successor's pod is made while the old one still answers.
      ['all at once', [{ ...restarts('Recreate')[0], drift: [] }], [service('web'), guard()], /can never start.*guard/],
      ['one by one', restarts('RollingUpdate'), [service('web'), guard()]],
      ['it fails open', restarts('Recreate'), [service('web'), guard({ failurePolicy: 'Ignore' })]],
      [
        'it leaves them out',
        restarts('Recreate'),
        [service('web'), guard({ objectSelector: { matchLabels: { a: 'b' } } })],
      ],
    ],
  );
}
