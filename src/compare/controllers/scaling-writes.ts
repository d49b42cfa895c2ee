// What autoscalers and downscalers write.
import { listAt, objectAt, own, stringAt } from '../../core/json.ts';
import { annotationOf, type KubeObject } from '../../manifest/object.ts';
import { parseQuantity } from '../quantity.ts';
import type { ControllerWrite, ValueShape, Witness } from './controller-write.ts';
import { ADMISSION, UNOWNED } from './controller-write.ts';
import {
  ANY_CHANGE,
  annotationPaths,
  CERTIFICATE_ROTATOR,
  COUNT,
  caBundles,
  DAEMON_SET,
  DEPLOYMENT,
  github,
  INGRESS,
  labelPaths,
  PAUSED_REPLICAS,
  refersTo,
  SCALED_OBJECT,
  SET,
} from './shorthands.ts';

const LOWER: ValueShape = (value, { from }) => typeof from !== 'number' || Number(value) < from;
const scaledObject = (asks: (scaler: KubeObject, replicas: number) => boolean): Witness => ({
  apiVersion: 'keda.sh/v1alpha1',
  kind: 'ScaledObject',
  asksFor: (scaler, live, change) =>
    refersTo(objectAt(scaler, 'spec', 'scaleTargetRef'), live) && asks(scaler, Number(change.to)),
});
/** A pause deletes the autoscaler, and holds either the count that it names or the one that the triggers last led to. */
function isPausedAt(scaler: KubeObject, replicas: number): boolean {
  const named = annotationOf(scaler, PAUSED_REPLICAS);
  if (named !== undefined) return named === String(replicas);
  if (/^(false|f|0)$/i.test(annotationOf(scaler, 'autoscaling.keda.sh/paused') ?? 'false')) return false;
  const { minReplicaCount = 0, maxReplicaCount = 100, idleReplicaCount = minReplicaCount } = objectAt(scaler, 'spec');
  if (replicas > 0) return replicas >= Number(minReplicaCount) && replicas <= Number(maxReplicaCount);
  const active = listAt(scaler, 'status', 'conditions').find((condition) => own(condition, 'type') === 'Active');
  return idleReplicaCount === 0 && own(active, 'status') === 'False';
}
const scaledObjectTakingOver: Witness = {
  apiVersion: 'keda.sh/v1alpha1',
  kind: 'ScaledObject',
  asksFor: (scaler, live) =>
    annotationOf(scaler, 'scaledobject.keda.sh/transfer-hpa-ownership') === 'true' &&
    stringAt(scaler, 'spec', 'advanced', 'horizontalPodAutoscalerConfig', 'name') === live.metadata.name,
};
const keda = (path: string) => ({ managers: ['keda', 'keda-operator'], source: github('kedacore/keda', path) });
const DOWNSCALED = 'downscaler/original-replicas';
const downscaler = {
  managers: ['pykube', 'pykube-ng', 'new-pykube', 'kube-downscaler', 'gokubedownscaler'],
  markers: [DOWNSCALED],
  changes: SET,
  isConsequential: true,
  source: github('caas-team/py-kube-downscaler', 'kube_downscaler/scaler.py'),
} satisfies Partial<ControllerWrite>;
const goDownscaler = (file: string) => ({
  ...downscaler,
  source: github('caas-team/GoKubeDownscaler', `internal/pkg/scalable/${file}`),
});

export const SCALING_WRITES: Record<string, ControllerWrite[]> = {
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
      managers: [UNOWNED, 'kube-controller-manager'],
      kinds: ['*'],
      paths: ['spec.replicas'],
      changes: SET,
      value: COUNT,
      witness: scaledObject(isPausedAt),
      isConsequential: true,
    },
    {
      ...keda('controllers/keda/scaledobject_controller.go'),
      kinds: [SCALED_OBJECT],
      paths: labelPaths('scaledobject.keda.sh/name'),
    },
    {
      ...keda('controllers/keda/hpa.go'),
      kinds: ['HorizontalPodAutoscaler.autoscaling'],
      // The autoscaler gets the ScaledObject's labels and annotations in place of its own.
      paths: ['spec', 'metadata.labels|annotations'],
      changes: ANY_CHANGE,
      witness: scaledObjectTakingOver,
      isConsequential: true,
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
    { ...downscaler, kinds: ['*'], paths: annotationPaths(DOWNSCALED, 'downscaler/original-pause-replicas') },
    { ...downscaler, kinds: ['*'], paths: ['spec.replicas|minReplicas|minRunners|numberOfInstances'], value: LOWER },
    {
      ...downscaler,
      kinds: ['PodDisruptionBudget.policy'],
      paths: ['spec.minAvailable|maxUnavailable'],
      value: /^\d+%?$/,
    },
    { ...goDownscaler('services.go'), kinds: ['Service'], paths: ['spec.type'], value: 'ClusterIP' },
    // The server drops these with the load balancer.
    {
      ...goDownscaler('services.go'),
      kinds: ['Service'],
      paths: [
        'spec.externalTrafficPolicy|allocateLoadBalancerNodePorts|loadBalancerClass|healthCheckNodePort',
        'spec.ports[].nodePort',
      ],
      changes: ['removed'],
      managers: ['gokubedownscaler', UNOWNED],
    },
    {
      ...goDownscaler('ingresses.go'),
      kinds: [INGRESS],
      paths: ['spec.ingressClassName'],
      value: 'kube-downscaler-ingress-class',
    },
    {
      ...goDownscaler('gateways.go'),
      kinds: ['Gateway.gateway.networking.k8s.io'],
      paths: ['spec.gatewayClassName'],
      value: 'kube-downscaler-gateway-class',
    },
    { ...downscaler, kinds: ['CronJob.batch', 'Job.batch'], paths: ['spec.suspend'], value: true },
    {
      ...downscaler,
      kinds: [DAEMON_SET],
      paths: ['spec.template.spec.nodeSelector["kube-downscaler-non-existent|downscaler/match-none"]'],
      value: 'true',
    },
    { ...downscaler, kinds: [SCALED_OBJECT], paths: annotationPaths(PAUSED_REPLICAS), value: COUNT },
  ],
};
