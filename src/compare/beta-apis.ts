// Where a beta API that Kubernetes 1.21 still serves differs from the stable one whose tables it borrows.
import { BETA_WEBHOOK_DEFAULTS } from '../manifest/removed-apis.ts';
import type { DefaultRule } from './defaults.ts';

const ingress = { HTTPIngressPath: { pathType: 'ImplementationSpecific' } };

/** By apiVersion, Go type and field. These come before `DEFAULTS`. */
export const BETA_DEFAULTS: Record<string, Record<string, Record<string, DefaultRule>>> = {
  'extensions/v1beta1': ingress,
  'networking.k8s.io/v1beta1': ingress,
  'admissionregistration.k8s.io/v1beta1': {
    MutatingWebhook: BETA_WEBHOOK_DEFAULTS,
    ValidatingWebhook: BETA_WEBHOOK_DEFAULTS,
  },
  'apiextensions.k8s.io/v1beta1': {
    CustomResourceDefinitionSpec: {
      scope: 'Namespaced',
      // The stable type drops a `false`, which the beta one keeps.
      preserveUnknownFields: ({ parent }) => parent.preserveUnknownFields ?? true,
      versions: ({ parent }) => (parent.version ? [{ name: parent.version, served: true, storage: true }] : undefined),
    },
  },
  'autoscaling/v2beta1': {
    HorizontalPodAutoscalerSpec: {
      metrics: [{ type: 'Resource', resource: { name: 'cpu', targetAverageUtilization: 80 } }],
    },
  },
  'policy/v1beta1': { PodSecurityPolicySpec: { allowPrivilegeEscalation: true } },
};

/** PodSecurityPolicy never became stable, so the generated table lacks it. These entries are in that table's notation. */
export const BETA_KINDS = { 'policy/v1beta1 PodSecurityPolicy': 'policy/v1beta1.PodSecurityPolicy Cluster' };

export const BETA_TYPES = {
  'policy/v1beta1.PodSecurityPolicy':
    'kind:string apiVersion:string metadata:meta/v1.ObjectMeta spec:policy/v1beta1.PodSecurityPolicySpec',
  'policy/v1beta1.PodSecurityPolicySpec': [
    'privileged:bool hostNetwork:bool hostPID:bool hostIPC:bool readOnlyRootFilesystem:bool',
    'allowPrivilegeEscalation:*bool defaultAllowPrivilegeEscalation:*bool',
    'defaultAddCapabilities:[]string requiredDropCapabilities:[]string allowedCapabilities:[]string',
    'volumes:[]string allowedUnsafeSysctls:[]string forbiddenSysctls:[]string allowedProcMountTypes:[]string',
    'hostPorts:[]policy/v1beta1.IDRange allowedHostPaths:[]policy/v1beta1.AllowedHostPath',
    'allowedFlexVolumes:[]policy/v1beta1.AllowedFlexVolume allowedCSIDrivers:[]policy/v1beta1.AllowedCSIDriver',
    'runAsUser:policy/v1beta1.IDStrategyOptions runAsGroup:*policy/v1beta1.IDStrategyOptions',
    'supplementalGroups:policy/v1beta1.IDStrategyOptions fsGroup:policy/v1beta1.IDStrategyOptions',
    'seLinux:policy/v1beta1.SELinuxStrategyOptions runtimeClass:*policy/v1beta1.RuntimeClassStrategyOptions',
  ].join(' '),
  'policy/v1beta1.IDRange': 'min:int max:int',
  'policy/v1beta1.IDStrategyOptions': 'rule:string ranges:[]policy/v1beta1.IDRange',
  'policy/v1beta1.AllowedHostPath': 'pathPrefix:string readOnly:bool',
  'policy/v1beta1.AllowedFlexVolume': 'driver:string',
  'policy/v1beta1.AllowedCSIDriver': 'name:string',
  'policy/v1beta1.SELinuxStrategyOptions': 'rule:string seLinuxOptions:*core/v1.SELinuxOptions',
  'policy/v1beta1.RuntimeClassStrategyOptions': 'allowedRuntimeClassNames:[]string defaultRuntimeClassName:*string',
};
