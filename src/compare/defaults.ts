// What the API server fills in, by Go type and field. Kubernetes keeps these in code, not in its schemas, so they are
// listed here; test/cluster/defaults.test.ts checks every entry against a real server.
import { type Json, listAt, objectAt, stringAt } from '../core/json.ts';
import { podSpecOf } from '../manifest/pod-spec.ts';
import type { DefaultContext } from './shape.ts';

export type DefaultRule = Json | ((context: DefaultContext) => Json | undefined);

const onlyIn =
  (kind: string, rule: DefaultRule): DefaultRule =>
  (context) => {
    if (context.root.kind !== kind) return undefined;
    return typeof rule === 'function' ? rule(context) : rule;
  };

function pullPolicy(image: string | undefined): string {
  const [name = '', digest] = (image ?? '').split('@');
  const tag = /:([^:/]+)$/.exec(name)?.[1];
  return tag === 'latest' || (name && !tag && !digest) ? 'Always' : 'IfNotPresent';
}

const isExposed = ({ type, externalIPs }: DefaultContext['counterpart']) =>
  type === 'NodePort' || type === 'LoadBalancer' || (type === 'ClusterIP' && externalIPs !== undefined);

const rollingUpdate: DefaultRule = ({ counterpart }) =>
  (counterpart.type ?? 'RollingUpdate') === 'RollingUpdate' ? {} : undefined;
const strategy = { type: 'RollingUpdate', rollingUpdate };
const tcp = { protocol: 'TCP' };
const fileMode = { defaultMode: 0o644 };
const matchEverything = { matchPolicy: 'Equivalent', namespaceSelector: {}, objectSelector: {} };
const webhook = { ...matchEverything, failurePolicy: 'Fail', timeoutSeconds: 10 };
const rbd = { pool: 'rbd', user: 'admin', keyring: '/etc/ceph/keyring' };
const scaleIO = { storageMode: 'ThinProvisioned', fsType: 'xfs' };
const deviceRequest: Record<string, DefaultRule> = {
  allocationMode: 'ExactCount',
  count: ({ counterpart }) => (counterpart.allocationMode === 'All' ? undefined : 1),
};
const scalingPolicy = (type: string, value: number) => ({ type, value, periodSeconds: 15 });

export const DEFAULTS: Record<string, Record<string, DefaultRule>> = {
  PodSpec: {
    dnsPolicy: 'ClusterFirst',
    restartPolicy: 'Always',
    schedulerName: 'default-scheduler',
    securityContext: {},
    terminationGracePeriodSeconds: 30,
    enableServiceLinks: onlyIn('Pod', true),
    serviceAccountName: onlyIn('Pod', 'default'),
    priority: onlyIn('Pod', 0),
    preemptionPolicy: onlyIn('Pod', 'PreemptLowerPriority'),
  },
  Container: {
    imagePullPolicy: ({ parent, counterpart }) =>
      pullPolicy(stringAt(parent, 'image') ?? stringAt(counterpart, 'image')),
    terminationMessagePath: '/dev/termination-log',
    terminationMessagePolicy: 'File',
  },
  ContainerPort: {
    ...tcp,
    hostPort: ({ counterpart, root }) => (podSpecOf(root)?.hostNetwork ? counterpart.containerPort : undefined),
  },
  Probe: { timeoutSeconds: 1, periodSeconds: 10, successThreshold: 1, failureThreshold: 3 },
  HTTPGetAction: { path: '/', scheme: 'HTTP' },
  GRPCAction: { service: '' },
  ObjectFieldSelector: { apiVersion: 'v1' },
  Volume: {
    emptyDir: ({ parent }) =>
      Object.keys(parent)
        .filter((key) => parent[key] !== null)
        .join() === 'name'
        ? {}
        : undefined,
  },
  SecretVolumeSource: fileMode,
  ConfigMapVolumeSource: fileMode,
  DownwardAPIVolumeSource: fileMode,
  ProjectedVolumeSource: fileMode,
  ServiceAccountTokenProjection: { expirationSeconds: 3600 },
  ImageVolumeSource: { pullPolicy: ({ counterpart }) => pullPolicy(stringAt(counterpart, 'reference')) },
  FileKeySelector: { optional: false },
  HostPathVolumeSource: { type: '' },
  ISCSIVolumeSource: { iscsiInterface: 'default' },
  ISCSIPersistentVolumeSource: { iscsiInterface: 'default' },
  RBDVolumeSource: rbd,
  RBDPersistentVolumeSource: rbd,
  ScaleIOVolumeSource: scaleIO,
  ScaleIOPersistentVolumeSource: scaleIO,
  AzureDiskVolumeSource: { cachingMode: 'ReadWrite', fsType: 'ext4', readOnly: false, kind: 'Shared' },

  DeploymentSpec: { replicas: 1, revisionHistoryLimit: 10, progressDeadlineSeconds: 600 },
  DeploymentStrategy: strategy,
  RollingUpdateDeployment: { maxSurge: '25%', maxUnavailable: '25%' },
  StatefulSetSpec: {
    replicas: 1,
    revisionHistoryLimit: 10,
    podManagementPolicy: 'OrderedReady',
    persistentVolumeClaimRetentionPolicy: {},
  },
  StatefulSetUpdateStrategy: strategy,
  RollingUpdateStatefulSetStrategy: { partition: 0, maxUnavailable: 1 },
  StatefulSetPersistentVolumeClaimRetentionPolicy: { whenDeleted: 'Retain', whenScaled: 'Retain' },
  DaemonSetSpec: { revisionHistoryLimit: 10 },
  DaemonSetUpdateStrategy: strategy,
  RollingUpdateDaemonSet: { maxSurge: 0, maxUnavailable: 1 },
  ReplicaSetSpec: { replicas: 1 },
  ReplicationControllerSpec: {
    replicas: 1,
    selector: ({ parent }) => objectAt(parent, 'template', 'metadata', 'labels'),
  },
  JobSpec: {
    parallelism: onlyIn('Job', 1),
    completions: onlyIn('Job', ({ parent }) => (parent.parallelism == null ? 1 : undefined)),
    backoffLimit: onlyIn('Job', ({ parent }) => (parent.backoffLimitPerIndex == null ? 6 : 2 ** 31 - 1)),
    completionMode: onlyIn('Job', 'NonIndexed'),
    suspend: onlyIn('Job', false),
    manualSelector: onlyIn('Job', false),
    podReplacementPolicy: onlyIn('Job', ({ parent }) => (parent.podFailurePolicy ? 'Failed' : 'TerminatingOrFailed')),
  },
  PodFailurePolicyOnPodConditionsPattern: { status: 'True' },
  CronJobSpec: { concurrencyPolicy: 'Allow', suspend: false, successfulJobsHistoryLimit: 3, failedJobsHistoryLimit: 1 },

  HorizontalPodAutoscalerSpec: {
    minReplicas: 1,
    targetCPUUtilizationPercentage: 80,
    metrics: [{ type: 'Resource', resource: { name: 'cpu', target: { type: 'Utilization', averageUtilization: 80 } } }],
  },
  HPAScalingRules: { selectPolicy: 'Max' },

  ServiceSpec: {
    type: 'ClusterIP',
    sessionAffinity: 'None',
    sessionAffinityConfig: ({ counterpart }) => (counterpart.sessionAffinity === 'ClientIP' ? {} : undefined),
    internalTrafficPolicy: 'Cluster',
    externalTrafficPolicy: ({ counterpart }) => (isExposed(counterpart) ? 'Cluster' : undefined),
    allocateLoadBalancerNodePorts: ({ counterpart }) => (counterpart.type === 'LoadBalancer' ? true : undefined),
    ipFamilyPolicy: ({ parent }) =>
      parent.clusterIP === 'None' && Object.keys(objectAt(parent, 'selector')).length === 0
        ? 'RequireDualStack'
        : 'SingleStack',
  },
  ServicePort: { ...tcp, targetPort: ({ counterpart }) => counterpart.port },
  SessionAffinityConfig: { clientIP: {} },
  ClientIPConfig: { timeoutSeconds: 10_800 },
  EndpointPort: { ...tcp, name: '' },
  NetworkPolicyPort: tcp,
  NetworkPolicySpec: {
    policyTypes: ({ parent }) => ['Ingress', ...(listAt(parent, 'egress').length ? ['Egress'] : [])],
  },
  IngressClassParametersReference: { scope: 'Cluster' },

  Secret: { type: 'Opaque' },
  PersistentVolumeClaimSpec: { volumeMode: 'Filesystem' },
  PersistentVolumeSpec: { volumeMode: 'Filesystem', persistentVolumeReclaimPolicy: 'Retain' },
  StorageClass: { reclaimPolicy: 'Delete', volumeBindingMode: 'Immediate' },
  CSIDriverSpec: {
    attachRequired: true,
    podInfoOnMount: false,
    storageCapacity: false,
    requiresRepublish: false,
    seLinuxMount: false,
    fsGroupPolicy: 'ReadWriteOnceWithFSType',
    volumeLifecycleModes: ['Persistent'],
  },
  PriorityClass: { preemptionPolicy: 'PreemptLowerPriority' },
  ExactDeviceRequest: deviceRequest,
  DeviceSubRequest: deviceRequest,
  DeviceToleration: { operator: 'Equal' },

  RoleRef: { apiGroup: 'rbac.authorization.k8s.io' },
  Subject: {
    apiGroup: ({ counterpart }) => (counterpart.kind === 'ServiceAccount' ? undefined : 'rbac.authorization.k8s.io'),
  },
  ValidatingWebhook: webhook,
  MutatingWebhook: { ...webhook, reinvocationPolicy: 'Never' },
  RuleWithOperations: { scope: '*' },
  NamedRuleWithOperations: { scope: '*' },
  ServiceReference: { port: 443 },
  ValidatingAdmissionPolicySpec: { failurePolicy: 'Fail' },

  MatchResources: matchEverything,
  CustomResourceDefinitionSpec: { conversion: { strategy: 'None' } },
  CustomResourceDefinitionNames: {
    singular: ({ counterpart }) => stringAt(counterpart, 'kind')?.toLowerCase(),
    listKind: ({ counterpart }) => `${counterpart.kind}List`,
  },
  FlowSchemaSpec: { matchingPrecedence: 1000 },
  LimitedPriorityLevelConfiguration: { nominalConcurrencyShares: 30, lendablePercent: 0 },
  QueuingConfiguration: { queues: 64, handSize: 8, queueLengthLimit: 50 },
};

/** An autoscaler's defaults differ for scaling up and down, which share one Go type, so `DEFAULTS` cannot hold them. */
export const SCALING_DEFAULTS = {
  scaleUp: { stabilizationWindowSeconds: 0, policies: [scalingPolicy('Pods', 4), scalingPolicy('Percent', 100)] },
  scaleDown: { policies: [scalingPolicy('Percent', 100)] },
};
