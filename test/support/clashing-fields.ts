// Pairs of objects: one that the API server takes, and one where two of its fields clash.
import { configMap, deployment, job, service } from './objects.ts';

const inContainer = (container) =>
  deployment({ container, pod: { volumes: [{ name: 'data', emptyDir: {} }] }, spec: { replicas: 0 } });
const secured = (securityContext) => inContainer({ securityContext });
const mounting = (more) => inContainer({ volumeMounts: [{ name: 'data', mountPath: '/data', ...more }] });
const rolling = (rollingUpdate) => deployment({ spec: { strategy: { rollingUpdate } } });
const of = (apiVersion, kind, rest) => ({ apiVersion, kind, metadata: { name: 'clash' }, ...rest });
const either = (make, sound, clashing) => [make(sound), make(clashing)];

/** By the name of the field that is blamed. */
export const CLASHES = {
  minReplicas: either(
    (minReplicas) =>
      of('autoscaling/v2', 'HorizontalPodAutoscaler', {
        spec: {
          scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' },
          minReplicas,
          maxReplicas: 3,
        },
      }),
    3,
    4,
  ),
  loadBalancerSourceRanges: either(
    (type) => service('web', { type, loadBalancerSourceRanges: ['10.0.0.0/8'] }),
    'LoadBalancer',
    'NodePort',
  ),
  allowPrivilegeEscalation: either(
    (privileged) => secured({ privileged, allowPrivilegeEscalation: false }),
    false,
    true,
  ),
  maxUnavailable: either((maxSurge) => rolling({ maxSurge, maxUnavailable: 0 }), undefined, '0%'),
  rollingUpdate: either(
    (maxUnavailable) =>
      deployment({ kind: 'DaemonSet', spec: { updateStrategy: { rollingUpdate: { maxSurge: 1, maxUnavailable } } } }),
    0,
    undefined,
  ),
  progressDeadlineSeconds: either((minReadySeconds) => deployment({ spec: { minReadySeconds } }), 599, 600),
  localhostProfile: either(
    (type) => secured({ seccompProfile: { type, localhostProfile: 'a.json' } }),
    'Localhost',
    'RuntimeDefault',
  ),
  colour: either((key) => ({ ...configMap(), binaryData: { [key]: 'AA==' } }), 'logo', 'colour'),
  preStop: either(
    (httpGet) => inContainer({ lifecycle: { preStop: { exec: { command: ['true'] }, httpGet } } }),
    null,
    { port: 80 },
  ),
  'example.com/gpu': either(
    (name) => inContainer({ resources: { requests: { [name]: 1 }, limits: { [name]: 2 } } }),
    'cpu',
    'example.com/gpu',
  ),
  subPathExpr: either((subPath) => mounting({ subPath, subPathExpr: 'b' }), '', 'a'),
  volumeMounts: either((mountPropagation) => mounting({ mountPropagation }), 'HostToContainer', 'Bidirectional'),
  shareProcessNamespace: either(
    (hostPID) => deployment({ pod: { hostPID, shareProcessNamespace: true } }),
    false,
    true,
  ),
  dnsPolicy: either(
    (nameservers) => deployment({ pod: { dnsPolicy: 'None', dnsConfig: { nameservers } } }),
    ['10.0.0.1'],
    [],
  ),
  initContainers: either((name) => deployment({ pod: { initContainers: [{ name, image: 'a' }] } }), 'init', 'app'),
  hostPort: either(
    (hostNetwork) => deployment({ pod: { hostNetwork }, container: { ports: [{ containerPort: 80, hostPort: 81 }] } }),
    false,
    true,
  ),
  podFailurePolicy: either(
    (restartPolicy) =>
      job({
        pod: { restartPolicy },
        spec: { podFailurePolicy: { rules: [{ action: 'FailJob', onExitCodes: { operator: 'In', values: [1] } }] } },
      }),
    'Never',
    'OnFailure',
  ),
  name: either(
    (name) =>
      of('networking.k8s.io/v1', 'Ingress', {
        spec: { defaultBackend: { service: { name: 'web', port: { name, number: 80 } } } },
      }),
    '',
    'http',
  ),
  insecureSkipTLSVerify: either(
    (caBundle) =>
      of('apiregistration.k8s.io/v1', 'APIService', {
        metadata: { name: 'v1.clash.example.com' },
        spec: {
          group: 'clash.example.com',
          version: 'v1',
          groupPriorityMinimum: 1,
          versionPriority: 1,
          service: { namespace: 'a', name: 'a' },
          insecureSkipTLSVerify: true,
          caBundle,
        },
      }),
    '',
    'AA==',
  ),
};
