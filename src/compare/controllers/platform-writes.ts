// What platforms, their load balancers and their backup tools write.
import { parseQuantity } from '../quantity.ts';
import type { ControllerWrite, ValueShape } from './controller-write.ts';
import { ADMISSION, UNOWNED } from './controller-write.ts';
import {
  annotationPaths,
  CRD,
  caBundles,
  dataKeys,
  github,
  labelPaths,
  SET,
  WEBHOOKS,
  WORKLOADS,
} from './shorthands.ts';

const exemption = (managers: string[], element: ValueShape, source: string): ControllerWrite => ({
  managers,
  kinds: WEBHOOKS,
  paths: ['webhooks[].namespaceSelector.matchExpressions[]'],
  element,
  isConsequential: true,
  source,
});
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

export const PLATFORM_WRITES: Record<string, ControllerWrite[]> = {
  MetalLB: [
    {
      managers: ['controller'],
      kinds: ['Service'],
      paths: annotationPaths('metallb.*/ip-allocated-from-pool'),
      source: github('metallb/metallb', 'controller/service.go'),
    },
    // The controller's chart ships a certificate as the placeholder.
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
    {
      ...rancher('managementagent/endpoints'),
      kinds: ['*'],
      paths: annotationPaths('field.cattle.io/publicEndpoints'),
    },
    {
      ...rancher('management'),
      kinds: ['*'],
      paths: [
        'metadata.labels|annotations["cattle.io/*|lifecycle.cattle.io/*|management.cattle.io/*|objectset.rio.cattle.io/*"]',
        'metadata.finalizers[=*cattle.io/*]',
      ],
    },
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
    { ...autopilot, paths: annotationPaths('autopilot.gke.io/*') },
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
      paths: ['spec.host', ...annotationPaths('openshift.io/host.generated')],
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
      managers: ['openshift-controller-manager'],
      kinds: ['DeploymentConfig.apps.openshift.io'],
      paths: ['**.containers|initContainers[].image', 'spec.triggers[].imageChangeParams.lastTriggeredImage'],
      changes: SET,
      value: /@sha256:[\da-f]{64}$/,
      source: github('openshift/openshift-controller-manager', 'pkg/image/trigger/deploymentconfigs'),
    },
    {
      managers: ['pod-security-admission-label-synchronization-controller'],
      kinds: ['Namespace'],
      paths: labelPaths('pod-security.kubernetes.io/*'),
      markers: ['security.openshift.io/MinimallySufficientPodSecurityStandard', 'openshift.io/sa.scc.uid-range'],
      isConsequential: true,
      source: github('openshift/cluster-policy-controller', 'pkg/psalabelsyncer/podsecurity_label_sync_controller.go'),
    },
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
    {
      managers: ['webhook'],
      kinds: WEBHOOKS,
      paths: ['webhooks[name=*.knative.dev|name=*.tekton.dev].reinvocationPolicy'],
      changes: SET,
      value: 'IfNeeded',
      source: github('knative/pkg', 'webhook/resourcesemantics/defaulting/defaulting.go'),
    },
    ...Object.entries({ exclude: 'NotIn', include: 'In' }).map(([label, operator]) => ({
      ...exemption(
        ['webhook'],
        { key: `bindings.knative.dev/${label}`, operator, values: ['true'] },
        github('knative/pkg', 'webhook/psbinding/psbinding.go'),
      ),
      paths: ['webhooks[].namespaceSelector|objectSelector.matchExpressions[]'],
    })),
    {
      managers: ['webhook'],
      kinds: [CRD],
      paths: ['spec.conversion.webhook.clientConfig.service.path'],
      value: '/resource-conversion',
      source: github('knative/pkg', 'webhook/resourcesemantics/conversion/reconciler.go'),
    },
  ],
  Velero: [
    {
      managers: ['velero*', UNOWNED],
      kinds: ['*'],
      paths: labelPaths('velero.io/backup-name', 'velero.io/restore-name'),
      source: github('vmware-tanzu/velero', 'pkg/restore/restore.go'),
    },
  ],
};
