// The table of known writes, on a real API server. No controller runs here: a test writes under their names.
import assert from 'node:assert/strict';
import { before, test } from 'node:test';
import { ANYONE } from '../../src/compare/controllers/controller-write.ts';
import { KNOWN_WRITES } from '../../src/compare/controllers/known-writes.ts';
import { unique } from '../../src/core/collections.ts';
import { check } from '../support/drift.ts';
import { kubernetesIsBefore, newScene, ownControlPlane } from '../support/lab.ts';
import { base64, configMap, customKind, deployment, secret, service } from '../support/objects.ts';
import { startWebhook } from '../support/webhook.ts';

const PEM_BUNDLE = base64('-----BEGIN CERTIFICATE-----\nnew\n-----END CERTIFICATE-----\n');
const PINNED_BUNDLE = base64('-----BEGIN CERTIFICATE-----\nold\n-----END CERTIFICATE-----\n');
const custom = (apiVersion, kind, spec) => (name) => ({ apiVersion, kind, metadata: { name }, spec });
const web = (name) => deployment({ name, spec: { replicas: 3 } });
const login = (name) => secret(name, { given: 'a' });
const webhooks =
  (metadata = {}, webhook = {}) =>
  (name) => ({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingWebhookConfiguration',
    metadata: { name, ...metadata },
    webhooks: [
      {
        name: 'check.knative.dev',
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        failurePolicy: 'Ignore',
        clientConfig: { service: { name, namespace: 'nowhere' }, caBundle: PINNED_BUNDLE },
        ...webhook,
      },
    ],
  });
const ingress = (name) => {
  const paths = [{ path: '/', pathType: 'Prefix', backend: { service: { name, port: { number: 80 } } } }];
  return custom('networking.k8s.io/v1', 'Ingress', { rules: [{ host: 'example.com', http: { paths } }] })(name);
};
const annotated = (make, annotations) => (name) => ({ ...make(name), metadata: { name, annotations } });

const annotate = (key, value) => (live) => Object.assign(live.metadata.annotations, { [key]: value });
const inSpec = (fields) => (live) => Object.assign(live.spec, fields);
const inData =
  (key, value = PEM_BUNDLE) =>
  (live) =>
    Object.assign(live.data, { [key]: value });
const inContainer = (fields) => (live) => Object.assign(live.spec.template.spec.containers[0], fields);
const inWebhook = (fields) => (live) => Object.assign(live.webhooks[0], fields);
const newBundle = (live) => Object.assign(live.webhooks[0].clientConfig, { caBundle: PEM_BUNDLE });
const exempt = (...matchExpressions) => inWebhook({ namespaceSelector: { matchExpressions } });
const both =
  (...edits) =>
  (live) =>
    edits.map((edit) => edit(live));
const toZero = inSpec({ replicas: 0 });
const canary = (name) => custom('flagger.app/v1beta1', 'Canary', { targetRef: { kind: 'Deployment', name } })(name);
const rollout = (name) =>
  custom('argoproj.io/v1alpha1', 'Rollout', { workloadRef: { kind: 'Deployment', name } })(name);
const scaler = (name) => custom('keda.sh/v1alpha1', 'ScaledObject', { scaleTargetRef: { name } })(name);
const horizontal = (name) => ({
  apiVersion: 'autoscaling/v1',
  kind: 'HorizontalPodAutoscaler',
  metadata: { name, labels: { 'app.kubernetes.io/name': 'web' } },
  spec: { scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name }, maxReplicas: 3 },
});
const takingOver = (name) => ({
  ...scaler(name),
  metadata: { name, annotations: { 'scaledobject.keda.sh/transfer-hpa-ownership': 'true' } },
  spec: { advanced: { horizontalPodAutoscalerConfig: { name } } },
});
const relabel = ({ metadata }) => Object.assign(metadata.labels, { 'app.kubernetes.io/name': metadata.name });
const virtualService = custom('networking.istio.io/v1', 'VirtualService', {
  http: [{ route: [{ weight: 100 }, { weight: 0 }] }],
});
const traefik = custom('traefik.io/v1alpha1', 'TraefikService', {
  weighted: { services: [{ name: 'stable' }, { name: 'canary' }] },
});
const namedRoutes = custom('networking.istio.io/v1', 'VirtualService', { http: [{ name: 'main' }] });
const managingRoutes = custom('argoproj.io/v1alpha1', 'Rollout', {
  strategy: { canary: { trafficRouting: { managedRoutes: [{ name: 'header' }] } } },
});
const newRoute = (name) => (live) => live.spec.http.unshift({ name, route: [{ weight: 100 }] });
const mutating = (name) => ({ ...webhooks()(name), kind: 'MutatingWebhookConfiguration' });
const budget = custom('policy/v1', 'PodDisruptionBudget', { minAvailable: '50%' });
const balanced = (name) => service(name, { type: 'LoadBalancer', externalTrafficPolicy: 'Local' });
const downscaled = (fields) => both(inSpec(fields), annotate('downscaler/original-replicas', 'before'));
const challenge = {
  path: '/.well-known/acme-challenge/x',
  pathType: 'Exact',
  backend: { service: { name: 'solver', port: { number: 8089 } } },
};

/** The controller, its manager, the object, its write, and the object that asks for it. */
const JOBS = [
  ['Reloader', 'Reloader', web, inContainer({ env: [{ name: 'STAKATER_WEB_CONFIGMAP', value: '0a1b' }] })],
  [
    'Reloader',
    'Reloader',
    web,
    both(inSpec({ paused: true }), annotate('deployment.reloader.stakater.com/paused-at', 'now')),
  ],
  [
    'Argo Rollouts',
    'rollouts-controller',
    service,
    (live) => Object.assign(live.spec.selector, { 'rollouts-pod-template-hash': '5d8f7c' }),
  ],
  [
    'Argo Rollouts',
    'rollouts-controller',
    virtualService,
    inSpec({ http: [{ route: [{ weight: 80 }, { weight: 20 }] }] }),
  ],
  ['Argo Rollouts', 'rollouts-controller', web, toZero, rollout],
  [
    'Argo Rollouts',
    'rollouts-controller',
    traefik,
    (live) => Object.assign(live.spec.weighted.services[0], { weight: 100 }),
  ],
  ['Argo Rollouts', 'rollouts-controller', namedRoutes, newRoute('header'), managingRoutes],
  ['Flagger', 'flagger', traefik, inSpec({ weighted: { services: [{ name: 'primary', weight: 100 }] } }), canary],
  [
    'Argo CD',
    'argocd-server',
    login,
    both(inData('accounts.ci.tokens'), inData('accounts.alice.password'), inData('admin.tokens')),
  ],
  ['Knative', 'webhook', mutating, inWebhook({ reinvocationPolicy: 'IfNeeded' })],
  ['kube-downscaler', 'pykube-ng', budget, downscaled({ minAvailable: '0%' })],
  ['kube-downscaler', 'gokubedownscaler', ingress, downscaled({ ingressClassName: 'kube-downscaler-ingress-class' })],
  ['kube-downscaler', 'gokubedownscaler', balanced, downscaled({ type: 'ClusterIP' })],
  ['Flagger', 'flagger', web, toZero, canary],
  [
    'Flagger',
    'flagger',
    (name) => service(name, { selector: { app: name, tier: 'web' } }),
    (live) =>
      inSpec({ selector: { app: `${live.metadata.name}-primary` }, ports: [{ name: 'http', port: 9898 }] })(live),
    canary,
  ],
  ['Argo CD', 'argocd-server', login, inData('server.secretkey')],
  [
    'Flux',
    'helm-controller',
    scaler,
    ({ metadata }) => Object.assign(metadata, { finalizers: ['finalizers.fluxcd.io'] }),
  ],
  [
    'cert-manager',
    'cert-manager-cainjector',
    webhooks({ annotations: { 'cert-manager.io/inject-ca-from': 'a/b' } }),
    newBundle,
  ],
  ['cert-manager', 'cert-manager-challenges', ingress, (live) => live.spec.rules[0].http.paths.unshift(challenge)],
  [
    'Istio',
    'pilot-discovery',
    webhooks({ labels: { 'istio.io/rev': 'default' } }),
    both(newBundle, inWebhook({ failurePolicy: 'Fail' })),
  ],
  [
    'Kyverno',
    'Kyverno',
    login,
    (live) => Object.assign(live.metadata.labels, { 'generate.kyverno.io/clone-source': '' }),
  ],
  ['Gatekeeper', 'gatekeeper', login, inData('tls.crt')],
  ['KEDA', 'keda', web, toZero, scaler],
  ['KEDA', 'keda', horizontal, both(inSpec({ maxReplicas: 100 }), relabel), takingOver],
  ['the vertical autoscaler', 'pod_nanny', web, inContainer({ resources: { limits: { memory: '200Mi' } } })],
  ['kube-downscaler', 'pykube-ng', web, both(toZero, annotate('downscaler/original-replicas', '3'))],
  [
    'external-secrets',
    'externalsecrets.external-secrets.io/db',
    login,
    both(inData('password'), annotate('reconcile.external-secrets.io/data-hash', 'x')),
  ],
  ['MetalLB', 'controller', service, annotate('metallb.io/ip-allocated-from-pool', 'main')],
  [
    'the AWS load balancer controller',
    'controller',
    service,
    (live) => Object.assign(live.metadata, { finalizers: ['service.k8s.aws/resources'] }),
  ],
  ['Rancher', 'agent', service, annotate('field.cattle.io/publicEndpoints', '[]')],
  [
    'AKS',
    'admissionsenforcer',
    webhooks(),
    exempt(
      { key: 'control-plane', operator: 'NotIn', values: ['true'] },
      { key: 'kubernetes.azure.com/managedby', operator: 'NotIn', values: ['aks'] },
    ),
  ],
  [
    'OpenShift',
    'openshift-controller-manager',
    annotated(web, { 'image.openshift.io/triggers': '[]' }),
    inContainer({ image: `web@sha256:${'a'.repeat(64)}` }),
  ],
  [
    'OpenShift',
    'service-ca-operator',
    annotated(configMap, { 'service.beta.openshift.io/inject-cabundle': 'true' }),
    inData('service-ca.crt'),
  ],
  ['kube-webhook-certgen', 'kube-webhook-certgen', webhooks(), inWebhook({ failurePolicy: 'Fail' })],
  ['Knative', 'webhook', webhooks(), exempt({ key: 'webhooks.knative.dev/exclude', operator: 'DoesNotExist' })],
  [
    'Velero',
    'velero-server',
    service,
    (live) => Object.assign(live.metadata.labels, { 'velero.io/restore-name': 'night' }),
  ],
];

/** The same managers, going beyond their job. */
const NOT_THEIR_JOB = [
  ['Reloader', web, inContainer({ env: [{ name: 'DEBUG', value: '1' }] })],
  ['Reloader', web, inContainer({ env: [{ name: 'STAKATER_WEB_CONFIGMAP', value: '$(PASSWORD)' }] })],
  ['Reloader', web, inSpec({ paused: true })],
  ...['flagger', 'rollouts-controller', 'keda', 'pykube-ng'].map((manager) => [manager, web, toZero]),
  ['rollouts-controller', service, inSpec({ selector: { app: 'other' } })],
  ['rollouts-controller', namedRoutes, newRoute('other'), managingRoutes],
  ['gokubedownscaler', ingress, downscaled({ ingressClassName: 'public' })],
  ['argocd-server', login, inData('given')],
  ['cert-manager-cainjector', webhooks(), newBundle],
  ['pilot-discovery', webhooks({}, { failurePolicy: 'Fail' }), inWebhook({ failurePolicy: 'Ignore' })],
  ['admissionsenforcer', webhooks(), exempt({ key: 'team', operator: 'NotIn', values: ['true'] })],
  ['Kyverno', web, inContainer({ securityContext: { privileged: true } })],
  ['an-operator', scaler, annotate('autoscaling.keda.sh/paused-replicas', '0')],
];

const autoscaler = custom('autoscaling.k8s.io/v1', 'VerticalPodAutoscaler', { targetRef: {} });
const add = (path, value) => ({ op: 'add', path, value });
/** The controller, the object, and its webhook's patch. */
const ADMISSIONS = [
  ['Linkerd', service, [add('/metadata/annotations/config.linkerd.io~1opaque-ports', '3306')]],
  ['Kyverno', configMap, [add('/metadata/annotations/policies.kyverno.io~1last-applied-patches', 'x')]],
  ['the vertical autoscaler', autoscaler, [add('/spec/updatePolicy', { updateMode: 'Recreate' })]],
  [
    'the AWS load balancer controller',
    (name) => service(name, { type: 'LoadBalancer' }),
    [add('/spec/loadBalancerClass', 'service.k8s.aws/nlb')],
  ],
  [
    'GKE Autopilot',
    web,
    [
      add('/metadata/annotations/autopilot.gke.io~1warden-version', '1'),
      add('/spec/template/spec/containers/0/resources', { requests: { cpu: '500m' } }),
    ],
  ],
];

let plane;
before(async () => {
  plane = await ownControlPlane({ controllerManager: undefined });
  const scene = await newScene({ plane });
  for (const { apiVersion, kind } of [canary, rollout, scaler, virtualService, autoscaler, traefik].map((make) =>
    make('x'),
  )) {
    const [group, name] = apiVersion.split('/');
    const { crd } = customKind(undefined, kind);
    crd.metadata = {
      name: `${crd.spec.names.plural}.${group}`,
      annotations: { 'api-approved.kubernetes.io': 'unapproved' },
    };
    await scene.create({ ...crd, spec: { ...crd.spec, group, versions: [{ ...crd.spec.versions[0], name }] } });
    await scene.resource({ apiVersion, kind });
  }
});

async function resultsAfter(scene, edits) {
  const objects = edits.map(([, make], index) => make(`${scene.namespace}-${index}`));
  await scene.install(objects);
  for (const [index, [manager, , edit, witness]] of edits.entries()) {
    if (witness) await scene.create(witness(objects[index].metadata.name));
    if (edit) await scene.edit(objects[index], edit, manager);
  }
  const { release } = await check(scene);
  return objects.map(({ metadata }) => release.objects.find(({ name }) => name === metadata.name));
}

const verdictOn = ({ status, expected }) =>
  `${status} ${unique(expected.flatMap(({ controller }) => controller ?? []))}`;

for (const helm of [3, 4]) {
  test(`Helm ${helm}: a controller's own job is expected, and names it`, async () => {
    const results = await resultsAfter(
      await newScene({ plane, helm }),
      JOBS.map(([, ...edit]) => edit),
    );
    assert.deepEqual(
      results.map(verdictOn),
      JOBS.map(([controller]) => `same ${controller}`),
    );
  });

  test(`Helm ${helm}: the same edit by a person, and another by that controller, stay drift`, async () => {
    const edits = [...JOBS.map(([, , ...edit]) => ['kubectl-edit', ...edit]), ...NOT_THEIR_JOB];
    const results = await resultsAfter(await newScene({ plane, helm }), edits);
    assert.deepEqual(
      results.filter(({ status }) => status !== 'changed'),
      [],
    );
  });

  test(`Helm ${helm}: what a known webhook adds names it`, async () => {
    // An older Service has no loadBalancerClass.
    const samples = ADMISSIONS.filter(([controller]) => !(kubernetesIsBefore(22) && controller.includes('AWS')));
    const scene = await newScene({ plane, helm });
    await startWebhook(scene, ({ metadata }) => samples[metadata.name.replace(`${scene.namespace}-`, '')]?.[2]);
    const results = await resultsAfter(
      scene,
      samples.map(([, make]) => ['', make]),
    );
    assert.deepEqual(
      results.map(verdictOn),
      samples.map(([controller]) => `same ${controller}`),
    );
  });
}

test('every controller has a sample here, every entry a source, and none that is consequential rests on a name', () => {
  assert.deepEqual(
    unique([...JOBS, ...ADMISSIONS].map(([controller]) => controller)).sort(),
    Object.keys(KNOWN_WRITES).sort(),
  );
  for (const write of Object.values(KNOWN_WRITES).flat()) {
    assert.match(write.source, /^https:/);
    assert.ok(!write.isConsequential || write.markers || write.witness || write.element, write.source);
    assert.ok(!write.managers.includes(ANYONE) || write.witness, write.source);
  }
});
