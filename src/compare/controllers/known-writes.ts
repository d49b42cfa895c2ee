// What controllers and platforms write into objects that a chart owns. Each entry was read in the source that it names;
// for a closed platform, in a public report. docs/controllers.md lists them, and those that need no entry.
import type { JsonObject } from '../../core/json.ts';
import { listAt, objectAt, own, stringAt } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { annotationOf } from '../../manifest/object.ts';
import type { Change } from '../changes.ts';
import { CA_BUNDLE_PATHS } from '../expected.ts';
import { parseQuantity } from '../quantity.ts';
import type { ControllerWrite, ValueShape, Witness } from './controller-write.ts';
import { ADMISSION, UNOWNED } from './controller-write.ts';

const github = (repository: string, path: string) => `https://github.com/${repository}/blob/HEAD/${path}`;
const annotations = (...keys: string[]) => keys.map((key) => `metadata.annotations["${key}"]`);
const labels = (...keys: string[]) => keys.map((key) => `metadata.labels["${key}"]`);
const dataKeys = (...keys: string[]) => keys.map((key) => `data["${key}"]`);

const DEPLOYMENT = 'Deployment.apps';
const ROLLOUT = 'Rollout.argoproj.io';
const DAEMON_SET = 'DaemonSet.apps';
const INGRESS = 'Ingress.networking.k8s.io';
const SCALED_OBJECT = 'ScaledObject.keda.sh';
const VIRTUAL_SERVICE = 'VirtualService.networking.istio.io';
const WORKLOADS = [DEPLOYMENT, 'StatefulSet.apps', DAEMON_SET, 'Job.batch', 'CronJob.batch', 'Pod', ROLLOUT];
const WEBHOOKS = ['Validating', 'Mutating'].map((type) => `${type}WebhookConfiguration.admissionregistration.k8s.io`);
const CRD = 'CustomResourceDefinition.apiextensions.k8s.io';
const CA_HOLDERS = [...WEBHOOKS, CRD, 'APIService.apiregistration.k8s.io'];

const SET: Change['change'][] = ['added', 'modified'];
const ANY_CHANGE: Change['change'][] = [...SET, 'removed'];
const COUNT = /^\d+$/;
const TIME = /^\d{4}-\d\d-\d\dT/;
const POD_TEMPLATE_HASH = /^[a-z\d]{1,10}$/;
const PEM: ValueShape = (value) => Buffer.from(String(value), 'base64').includes('-----BEGIN ');
const LOWER: ValueShape = (value, { from }) => typeof from !== 'number' || Number(value) < from;
const PAUSED_REPLICAS = 'autoscaling.keda.sh/paused-replicas';

const caBundles = (managers: string[], source: string, markers?: string[]): ControllerWrite => ({
  managers,
  kinds: CA_HOLDERS,
  paths: CA_BUNDLE_PATHS,
  changes: SET,
  value: PEM,
  markers,
  source,
});
const webhookCertificate = (managers: string[], source: string): ControllerWrite => ({
  managers,
  kinds: ['Secret'],
  paths: dataKeys('ca.crt', 'ca.key', 'tls.crt', 'tls.key'),
  value: PEM,
  source,
});
const failsClosed = (managers: string[], source: string): ControllerWrite => ({
  managers,
  kinds: WEBHOOKS,
  paths: ['webhooks[].failurePolicy'],
  changes: SET,
  value: 'Fail',
  source,
});
const exemption = (managers: string[], element: ValueShape, source: string): ControllerWrite => ({
  managers,
  kinds: WEBHOOKS,
  paths: ['webhooks[].namespaceSelector.matchExpressions[]'],
  element,
  isConsequential: true,
  source,
});
const CERTIFICATE_ROTATOR = github('open-policy-agent/cert-controller', 'pkg/rotator/rotator.go');

/** Where `reference` names no kind, a Deployment is meant. */
const names = (reference: JsonObject, live: KubeObject) =>
  reference.name === live.metadata.name && (reference.kind ?? 'Deployment') === live.kind;

const CANARY = { apiVersion: 'flagger.app/v1beta1', kind: 'Canary' };
const canaryOfWorkload: Witness = {
  ...CANARY,
  asksFor: ({ spec }, live) => ['targetRef', 'autoscalerRef'].some((field) => names(objectAt(spec, field), live)),
};
const canaryOfService: Witness = {
  ...CANARY,
  asksFor: ({ spec }, live) =>
    (stringAt(spec, 'service', 'name') ?? stringAt(spec, 'targetRef', 'name')) === live.metadata.name,
};
const scaledObject = (asks: (paused: string | undefined, change: Change) => boolean): Witness => ({
  apiVersion: 'keda.sh/v1alpha1',
  kind: 'ScaledObject',
  asksFor: (scaler, live, change) =>
    names(objectAt(scaler, 'spec', 'scaleTargetRef'), live) && asks(annotationOf(scaler, PAUSED_REPLICAS), change),
});

const reloader = {
  managers: ['Reloader', 'reloader'],
  source: github('stakater/Reloader', 'internal/pkg/handler/upgrade.go'),
};
const rollouts = (path: string) => ({
  managers: ['rollouts-controller', 'argo-rollouts'],
  source: github('argoproj/argo-rollouts', path),
});
const flagger = (path: string) => ({ managers: ['flagger'], source: github('fluxcd/flagger', path) });
const keda = (path: string) => ({ managers: ['keda', 'keda-operator'], source: github('kedacore/keda', path) });
const DOWNSCALED = 'downscaler/original-replicas';
const downscaler = {
  managers: ['pykube', 'pykube-ng', 'new-pykube', 'kube-downscaler', 'gokubedownscaler'],
  markers: [DOWNSCALED],
  changes: SET,
  isConsequential: true,
  source: github('caas-team/py-kube-downscaler', 'kube_downscaler/scaler.py'),
} satisfies Partial<ControllerWrite>;
const autopilot = {
  managers: [ADMISSION],
  kinds: WORKLOADS,
  markers: ['autopilot.gke.io/resource-adjustment', 'autopilot.gke.io/warden-version'],
  source: 'https://cloud.google.com/kubernetes-engine/docs/concepts/autopilot-resource-requests',
};
const aws = (path: string) => github('kubernetes-sigs/aws-load-balancer-controller', path);
const rancher = (path: string) => ({
  managers: ['rancher', 'rancher-*', 'agent'],
  source: github('rancher/rancher', `pkg/controllers/${path}`),
});
const INJECT_SERVICE_CA = ['service.beta.openshift.io/inject-cabundle', 'service.alpha.openshift.io/inject-cabundle'];
const SERVICE_CA_SOURCE = github('openshift/service-ca-operator', 'pkg/controller/cabundleinjector/configmap.go');

export const KNOWN_WRITES: Record<string, ControllerWrite[]> = {
  Reloader: [
    {
      ...reloader,
      kinds: WORKLOADS,
      paths: ['**.containers|initContainers[].env[]'],
      element: { name: /^STAKATER_\w+_(CONFIGMAP|SECRET|SECRETPROVIDERCLASS)$/, value: /^[\da-f]+$/ },
    },
    { ...reloader, kinds: WORKLOADS, paths: ['**.metadata.annotations["reloader.stakater.com/last-reloaded-from"]'] },
    { ...reloader, kinds: [ROLLOUT], paths: ['spec.restartAt'], value: TIME },
    {
      ...reloader,
      kinds: [DEPLOYMENT],
      paths: ['spec.paused'],
      value: true,
      markers: ['deployment.reloader.stakater.com/paused-at'],
      isConsequential: true,
      source: github('stakater/Reloader', 'internal/pkg/handler/pause_deployment.go'),
    },
  ],
  'Argo Rollouts': [
    {
      ...rollouts('rollout/service.go'),
      kinds: ['Service'],
      paths: ['spec.selector.rollouts-pod-template-hash'],
      value: POD_TEMPLATE_HASH,
    },
    {
      ...rollouts('rollout/trafficrouting/istio/istio.go'),
      kinds: [VIRTUAL_SERVICE],
      paths: ['spec.http|tls|tcp[].route[].weight'],
      changes: ANY_CHANGE,
      value: /^(\d\d?|100)$/,
    },
    {
      ...rollouts('rollout/trafficrouting/istio/istio.go'),
      kinds: ['DestinationRule.networking.istio.io'],
      paths: ['spec.subsets[].labels.rollouts-pod-template-hash'],
      value: POD_TEMPLATE_HASH,
    },
    {
      ...rollouts('rollout/trafficrouting/alb/alb.go'),
      kinds: [INGRESS],
      paths: annotations('alb.ingress.kubernetes.io/actions.*'),
      changes: SET,
      markers: ['rollouts.argoproj.io/managed-alb-annotations', 'rollouts.argoproj.io/managed-alb-actions'],
    },
    { ...rollouts('rollout/controller.go'), kinds: [ROLLOUT], paths: ['spec.replicas'], value: 1 },
    {
      ...rollouts('rollout/scale_utils.go'),
      kinds: [DEPLOYMENT],
      paths: ['spec.replicas'],
      changes: SET,
      value: COUNT,
      isConsequential: true,
      witness: {
        apiVersion: 'argoproj.io/v1alpha1',
        kind: 'Rollout',
        asksFor: ({ spec }, live) => names(objectAt(spec, 'workloadRef'), live),
      },
    },
  ],
  Flagger: [
    {
      ...flagger('pkg/canary/deployment_controller.go'),
      kinds: [DEPLOYMENT],
      paths: ['spec.replicas'],
      changes: SET,
      value: COUNT,
      witness: canaryOfWorkload,
      isConsequential: true,
    },
    {
      ...flagger('pkg/canary/daemonset_controller.go'),
      kinds: [DAEMON_SET],
      paths: ['spec.template.spec.nodeSelector["flagger.app/scale-to-zero"]'],
      value: 'true',
      witness: canaryOfWorkload,
      isConsequential: true,
    },
    {
      ...flagger('pkg/canary/scaled_object_reconciler.go'),
      kinds: [SCALED_OBJECT],
      paths: annotations(PAUSED_REPLICAS),
      value: '0',
      witness: canaryOfWorkload,
      isConsequential: true,
    },
    {
      ...flagger('pkg/router/kubernetes_default.go'),
      kinds: ['Service'],
      paths: ['spec.selector'],
      changes: SET,
      value: /-primary$/,
      witness: canaryOfService,
    },
    {
      ...flagger('pkg/router/kubernetes_default.go'),
      kinds: ['Service'],
      paths: ['spec.selector'],
      changes: ['removed'],
      witness: canaryOfService,
    },
    {
      ...flagger('pkg/router/kubernetes_default.go'),
      kinds: ['Service'],
      paths: ['spec.ports[]'],
      changes: ANY_CHANGE,
      witness: canaryOfService,
    },
    {
      ...flagger('pkg/router/istio.go'),
      kinds: [VIRTUAL_SERVICE],
      paths: ['spec'],
      changes: ANY_CHANGE,
      witness: canaryOfService,
    },
  ],
  'Argo CD': [
    {
      managers: ['argocd-server'],
      kinds: ['Secret'],
      paths: dataKeys('server.secretkey', 'admin.password', 'admin.passwordMtime', 'tls.crt', 'tls.key'),
      source: github('argoproj/argo-cd', 'util/settings/settings.go'),
    },
  ],
  'cert-manager': [
    caBundles(
      ['cert-manager-cainjector', 'cainjector'],
      github('cert-manager/cert-manager', 'pkg/controller/cainjector/reconciler.go'),
      [
        'cert-manager.io/inject-ca-from',
        'cert-manager.io/inject-ca-from-secret',
        'cert-manager.io/inject-apiserver-ca',
      ],
    ),
    {
      managers: ['cert-manager-challenges'],
      kinds: [INGRESS],
      paths: ['spec.rules[]'],
      element: (element) => {
        const paths = own(element, 'http') ? listAt(element, 'http', 'paths') : [element];
        return (
          paths.length > 0 && paths.every((path) => stringAt(path, 'path')?.startsWith('/.well-known/acme-challenge/'))
        );
      },
      source: github('cert-manager/cert-manager', 'pkg/issuer/acme/http/ingress.go'),
    },
    {
      managers: ['cert-manager-certificates-issuing'],
      kinds: ['Secret'],
      paths: dataKeys('tls.crt', 'tls.key', 'ca.crt'),
      changes: SET,
      value: PEM,
      markers: ['cert-manager.io/certificate-name'],
      source: github('cert-manager/cert-manager', 'pkg/controller/certificates/issuing/internal/secret.go'),
    },
  ],
  Istio: [
    caBundles(['pilot-discovery'], github('istio/istio', 'pkg/webhooks/webhookpatch.go'), ['istio.io/rev']),
    failsClosed(['pilot-discovery'], github('istio/istio', 'pkg/webhooks/validation/controller/controller.go')),
  ],
  Linkerd: [
    {
      managers: [ADMISSION],
      kinds: ['Service'],
      paths: annotations('config.linkerd.io/opaque-ports'),
      value: /^[\d,-]+$/,
      source: github('linkerd/linkerd2', 'pkg/inject/inject.go'),
    },
  ],
  Kyverno: [
    {
      managers: [ADMISSION],
      kinds: ['*'],
      paths: annotations('policies.kyverno.io/*patches', 'kyverno.io/verify-images*'),
      source: github('kyverno/kyverno', 'api/kyverno/constants.go'),
    },
    {
      managers: ['Kyverno', 'kyverno', 'background-controller'],
      kinds: ['*'],
      paths: labels('generate.kyverno.io/clone-source'),
      source: github('kyverno/kyverno', 'pkg/background/generate/source.go'),
    },
  ],
  Gatekeeper: [
    caBundles(['gatekeeper'], CERTIFICATE_ROTATOR, ['gatekeeper.sh/system']),
    webhookCertificate(['gatekeeper'], CERTIFICATE_ROTATOR),
  ],
  KEDA: [
    {
      ...keda('pkg/scaling/executor/scale_scaledobjects.go'),
      kinds: ['*'],
      paths: ['spec.replicas'],
      changes: SET,
      value: COUNT,
      witness: scaledObject(() => true),
      isConsequential: true,
    },
    {
      ...keda('controllers/keda/scaledobject_controller.go'),
      managers: [UNOWNED],
      kinds: ['*'],
      paths: ['spec.replicas'],
      changes: SET,
      value: 0,
      witness: scaledObject((paused) => paused === '0'),
      isConsequential: true,
    },
    {
      ...keda('controllers/keda/scaledobject_controller.go'),
      kinds: [SCALED_OBJECT],
      paths: labels('scaledobject.keda.sh/name'),
    },
    { ...caBundles(['keda'], CERTIFICATE_ROTATOR), changes: ['added'] },
  ],
  'the vertical autoscaler': [
    {
      managers: [ADMISSION],
      kinds: ['VerticalPodAutoscaler.autoscaling.k8s.io'],
      paths: ['spec.updatePolicy.updateMode'],
      value: /^(Auto|Recreate)$/,
      source: github(
        'kubernetes/autoscaler',
        'vertical-pod-autoscaler/pkg/admission-controller/resource/vpa/handler.go',
      ),
    },
    {
      managers: ['pod_nanny'],
      kinds: [DEPLOYMENT],
      paths: ['spec.template.spec.containers[].resources'],
      changes: SET,
      value: (value) => (parseQuantity(value) ?? 0n) > 0n,
      source: github('kubernetes/autoscaler', 'addon-resizer/nanny/kubernetes_client.go'),
    },
  ],
  'kube-downscaler': [
    { ...downscaler, kinds: ['*'], paths: annotations(DOWNSCALED, 'downscaler/original-pause-replicas') },
    { ...downscaler, kinds: ['*'], paths: ['spec.replicas|minReplicas|minRunners|numberOfInstances'], value: LOWER },
    { ...downscaler, kinds: ['PodDisruptionBudget.policy'], paths: ['spec.minAvailable|maxUnavailable'], value: COUNT },
    { ...downscaler, kinds: ['CronJob.batch', 'Job.batch'], paths: ['spec.suspend'], value: true },
    {
      ...downscaler,
      kinds: [DAEMON_SET],
      paths: ['spec.template.spec.nodeSelector["kube-downscaler-non-existent|downscaler/match-none"]'],
      value: 'true',
    },
    { ...downscaler, kinds: [SCALED_OBJECT], paths: annotations(PAUSED_REPLICAS), value: COUNT },
  ],
  'external-secrets': [
    {
      managers: ['externalsecrets.external-secrets.io/*'],
      kinds: ['Secret'],
      paths: ['data'],
      changes: SET,
      markers: ['reconcile.external-secrets.io/data-hash'],
      source: github(
        'external-secrets/external-secrets',
        'pkg/controllers/externalsecret/externalsecret_controller.go',
      ),
    },
    caBundles(
      ['external-secrets'],
      github('external-secrets/external-secrets', 'pkg/controllers/webhookconfig/webhookconfig.go'),
      ['external-secrets.io/component'],
    ),
    webhookCertificate(
      ['external-secrets'],
      github('external-secrets/external-secrets', 'pkg/controllers/crds/crds_controller.go'),
    ),
  ],
  MetalLB: [
    {
      managers: ['controller'],
      kinds: ['Service'],
      paths: annotations('metallb.*/ip-allocated-from-pool'),
      source: github('metallb/metallb', 'controller/service.go'),
    },
    // Its chart ships a certificate as the placeholder.
    { ...caBundles(['MetalLB'], github('metallb/metallb', 'internal/k8s/webhook.go')), kinds: [CRD] },
  ],
  'the AWS load balancer controller': [
    {
      managers: ['controller'],
      kinds: ['*'],
      paths: ['metadata.finalizers[=*.k8s.aws/*]'],
      source: aws('pkg/shared_constants/finalizers.go'),
    },
    {
      managers: [ADMISSION],
      kinds: ['Service'],
      paths: ['spec.loadBalancerClass'],
      value: 'service.k8s.aws/nlb',
      source: aws('webhooks/core/service_mutator.go'),
    },
    {
      managers: [ADMISSION],
      kinds: ['TargetGroupBinding.elbv2.k8s.aws'],
      paths: ['spec.targetType|ipAddressType|vpcID|targetGroupProtocol|targetGroupARN'],
      source: aws('webhooks/elbv2/targetgroupbinding_mutator.go'),
    },
  ],
  Rancher: [
    { ...rancher('managementagent/endpoints'), kinds: ['*'], paths: annotations('field.cattle.io/publicEndpoints') },
    {
      ...rancher('managementagent/nslabels/labels.go'),
      kinds: ['Namespace', 'Secret'],
      paths: ['metadata.labels|annotations["*cattle.io/*"]'],
    },
    {
      ...rancher('managementagent/targetworkloadservice'),
      kinds: ['Service'],
      paths: ['spec.selector.workloadID_*'],
      value: 'true',
      markers: ['field.cattle.io/targetWorkloadIds'],
    },
  ],
  AKS: [
    exemption(
      ['admissionsenforcer'],
      { key: 'control-plane', operator: 'DoesNotExist' },
      'https://github.com/Azure/AKS/issues/1771',
    ),
    ...Object.entries({ 'control-plane': 'true', 'kubernetes.azure.com/managedby': 'aks' }).map(([key, value]) =>
      exemption(
        ['admissionsenforcer'],
        { key, operator: 'NotIn', values: [value] },
        'https://github.com/Kong/kong-operator/issues/239',
      ),
    ),
  ],
  'GKE Autopilot': [
    { ...autopilot, paths: annotations('autopilot.gke.io/*') },
    {
      ...autopilot,
      paths: ['**.containers|initContainers[].resources.requests|limits'],
      changes: SET,
      value: (value) => parseQuantity(value) !== undefined,
    },
    {
      ...autopilot,
      paths: ['**.tolerations[]'],
      element: { key: 'kubernetes.io/arch', operator: 'Equal', value: /^a(md|rm)64$/, effect: 'NoSchedule' },
    },
    { ...autopilot, paths: ['**.securityContext.seccompProfile.type'], value: 'RuntimeDefault' },
    { ...autopilot, paths: ['**.securityContext.capabilities.drop'], value: ['NET_RAW'] },
  ],
  OpenShift: [
    {
      managers: ['openshift.io/image-registry-pull-secrets_service-account-controller', 'openshift-controller-manager'],
      kinds: ['ServiceAccount'],
      paths: ['secrets|imagePullSecrets[]'],
      element: { name: /-(dockercfg|token)-\w{5}$/ },
      source: github(
        'openshift/openshift-controller-manager',
        'pkg/internalregistry/controllers/service_account_controller.go',
      ),
    },
    {
      managers: ['service-ca-operator'],
      kinds: ['ConfigMap'],
      paths: dataKeys('service-ca.crt'),
      changes: SET,
      markers: INJECT_SERVICE_CA,
      source: SERVICE_CA_SOURCE,
    },
    caBundles(['service-ca-operator'], SERVICE_CA_SOURCE, INJECT_SERVICE_CA),
    {
      managers: ['cluster-network-operator*'],
      kinds: ['ConfigMap'],
      paths: dataKeys('ca-bundle.crt'),
      changes: SET,
      markers: ['config.openshift.io/inject-trusted-cabundle'],
      source: github('openshift/cluster-network-operator', 'pkg/controller/configmap_ca_injector/controller.go'),
    },
    {
      managers: [ADMISSION],
      kinds: ['Route.route.openshift.io'],
      paths: ['spec.host', ...annotations('openshift.io/host.generated')],
      markers: ['openshift.io/host.generated'],
      source: github('openshift/library-go', 'pkg/route/hostassignment'),
    },
    {
      managers: ['openshift-controller-manager'],
      kinds: WORKLOADS,
      paths: ['**.containers|initContainers[].image'],
      changes: SET,
      value: /@sha256:[\da-f]{64}$/,
      markers: ['image.openshift.io/triggers'],
      source: github('openshift/openshift-controller-manager', 'pkg/cmd/controller/image.go'),
    },
    {
      managers: ['pod-security-admission-label-synchronization-controller'],
      kinds: ['Namespace'],
      paths: labels('pod-security.kubernetes.io/*'),
      markers: ['security.openshift.io/MinimallySufficientPodSecurityStandard', 'openshift.io/sa.scc.uid-range'],
      isConsequential: true,
      source: github('openshift/cluster-policy-controller', 'pkg/psalabelsyncer/podsecurity_label_sync_controller.go'),
    },
  ],
  'kube-webhook-certgen': [
    failsClosed(
      ['kube-webhook-certgen'],
      github('kubernetes/ingress-nginx', 'images/kube-webhook-certgen/rootfs/pkg/k8s/k8s.go'),
    ),
  ],
  Knative: [
    {
      managers: ['webhook'],
      kinds: WEBHOOKS,
      paths: [
        'webhooks[name=*.knative.dev|name=*.tekton.dev].rules[]',
        'webhooks[name=*.knative.dev|name=*.tekton.dev].clientConfig.service.path',
      ],
      source: github('knative/pkg', 'webhook/resourcesemantics/defaulting/defaulting.go'),
    },
    exemption(
      ['webhook'],
      { key: 'webhooks.knative.dev/exclude', operator: 'DoesNotExist' },
      github('knative/pkg', 'webhook/helper.go'),
    ),
  ],
  Velero: [
    {
      managers: ['velero*', UNOWNED],
      kinds: ['*'],
      paths: labels('velero.io/backup-name', 'velero.io/restore-name'),
      source: github('vmware-tanzu/velero', 'pkg/restore/restore.go'),
    },
  ],
};
