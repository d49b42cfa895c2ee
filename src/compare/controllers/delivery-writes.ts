// What the controllers write that roll out releases and shift their traffic.
import { dig, objectAt, own, stringAt } from '../../core/json.ts';
import type { ControllerWrite, Witness } from './controller-write.ts';
import { ANYONE, UNOWNED } from './controller-write.ts';
import {
  rolloutInExperiment,
  rolloutLabellingSubset,
  rolloutManagingRoute,
  rolloutOfWorkload,
  rolloutSelectingPods,
  rolloutWeightingRoute,
  rolloutWithRouteStep,
} from './rollout-witnesses.ts';
import {
  ANY_CHANGE,
  annotationPaths,
  COUNT,
  DAEMON_SET,
  DEPLOYMENT,
  dataKeys,
  github,
  INGRESS,
  PAUSED_REPLICAS,
  ROLLOUT,
  refersTo,
  SCALED_OBJECT,
  SET,
  WORKLOADS,
} from './shorthands.ts';

const VIRTUAL_SERVICE = 'VirtualService.networking.istio.io';
const TRAEFIK_SERVICES = ['TraefikService.traefik.io', 'TraefikService.traefik.containo.us'];
const VIRTUAL_ROUTER = 'VirtualRouter.appmesh.k8s.aws';
const HTTP_PROXY = 'HTTPProxy.projectcontour.io';
const GATEWAY_ROUTES = ['HTTP', 'GRPC', 'TCP', 'TLS'].map((protocol) => `${protocol}Route.gateway.networking.k8s.io`);

const TIME = /^\d{4}-\d\d-\d\dT/;
const POD_TEMPLATE_HASH = /^[a-z\d]{1,10}$/;
const CANARY = { apiVersion: 'flagger.app/v1beta1', kind: 'Canary' };
const canaryOfWorkload: Witness = {
  ...CANARY,
  asksFor: ({ spec }, live) => ['targetRef', 'autoscalerRef'].some((field) => refersTo(objectAt(spec, field), live)),
};
const canaryOfService: Witness = {
  ...CANARY,
  asksFor: ({ spec }, live) =>
    (stringAt(spec, 'service', 'name') ?? stringAt(spec, 'targetRef', 'name')) === live.metadata.name,
};
const reloader = {
  managers: ['Reloader', 'reloader'],
  source: github('stakater/Reloader', 'internal/pkg/handler/upgrade.go'),
};
const rollouts = (path: string) => ({
  managers: ['rollouts-controller', 'argo-rollouts'],
  source: github('argoproj/argo-rollouts', path),
});
const istioAsStated = {
  ...rollouts('rollout/trafficrouting/istio/istio.go'),
  managers: [ANYONE],
  kinds: [VIRTUAL_SERVICE],
};
const flagger = (path: string) => ({ managers: ['flagger'], source: github('fluxcd/flagger', path) });
const argoAccounts = { managers: ['argocd-server'], source: github('argoproj/argo-cd', 'util/settings/accounts.go') };
// A plugin is a program of its own, named as its users' configuration names it.
const GATEWAY_PLUGIN = {
  managers: ['gatewayAPI'],
  source: github('argoproj-labs/rollouts-plugin-trafficrouter-gatewayapi', 'pkg/plugin'),
};
const CONTOUR_PLUGIN = {
  managers: ['contour'],
  source: github('argoproj-labs/rollouts-plugin-trafficrouter-contour', 'pkg/plugin'),
};

const weights = (
  router: Pick<ControllerWrite, 'managers' | 'source'>,
  kinds: string[],
  backends: string,
): ControllerWrite => ({
  ...router,
  kinds,
  paths: [`${backends}.weight`],
  changes: ANY_CHANGE,
  value: COUNT,
});

export const DELIVERY_WRITES: Record<string, ControllerWrite[]> = {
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
      value: COUNT,
    },
    {
      ...rollouts('rollout/trafficrouting/istio/istio.go'),
      kinds: [VIRTUAL_SERVICE],
      paths: ['spec.http[]'],
      witness: rolloutManagingRoute((route) => own(route, 'name')),
    },
    // An experiment's destination and subset.
    {
      ...rollouts('rollout/trafficrouting/istio/istio.go'),
      kinds: [VIRTUAL_SERVICE],
      paths: ['spec.http|tls|tcp[].route[]'],
      element: { weight: COUNT, destination: { host: /./ } },
      witness: rolloutInExperiment,
    },
    {
      ...rollouts('rollout/trafficrouting/istio/istio.go'),
      kinds: ['DestinationRule.networking.istio.io'],
      paths: ['spec.subsets[]'],
      element: { name: /./, labels: { 'rollouts-pod-template-hash': POD_TEMPLATE_HASH } },
    },
    weights(rollouts('rollout/trafficrouting/traefik/traefik.go'), TRAEFIK_SERVICES, 'spec.weighted.services[]'),
    weights(
      rollouts('rollout/trafficrouting/apisix/apisix.go'),
      ['ApisixRoute.apisix.apache.org'],
      'spec.http[].backends[]',
    ),
    weights(
      rollouts('rollout/trafficrouting/appmesh/appmesh.go'),
      [VIRTUAL_ROUTER],
      'spec.routes[].*Route.action.weightedTargets[]',
    ),
    {
      ...rollouts('rollout/trafficrouting/appmesh/appmesh.go'),
      kinds: ['VirtualNode.appmesh.k8s.aws'],
      paths: ['spec.podSelector.matchLabels.rollouts-pod-template-hash'],
      // A side that has no pods gets a placeholder.
      value: /^([a-z\d]{1,10}|(canary|stable)-hash)$/,
    },
    weights(GATEWAY_PLUGIN, GATEWAY_ROUTES, 'spec.rules[].backendRefs[]'),
    {
      ...GATEWAY_PLUGIN,
      kinds: GATEWAY_ROUTES,
      paths: ['spec.rules[]'],
      witness: rolloutManagingRoute((rule) => own(rule, 'name')),
    },
    weights(CONTOUR_PLUGIN, [HTTP_PROXY], 'spec.routes[].services[]'),
    {
      ...rollouts('rollout/trafficrouting/alb/alb.go'),
      kinds: [INGRESS],
      paths: ['spec.rules[].http.paths[]'],
      witness: rolloutManagingRoute(
        (path) =>
          dig(path, 'backend', 'service', 'port', 'name') === 'use-annotation' &&
          dig(path, 'backend', 'service', 'name'),
      ),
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
      paths: annotationPaths('alb.ingress.kubernetes.io/actions.*', 'alb.ingress.kubernetes.io/conditions.*'),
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
      witness: rolloutOfWorkload,
    },
    // A selector and Istio's lists are atomic, so these outlast another's edit beside them.
    {
      ...rollouts('rollout/service.go'),
      managers: [ANYONE],
      kinds: ['Service'],
      paths: ['spec.selector.rollouts-pod-template-hash'],
      witness: rolloutSelectingPods,
    },
    {
      ...istioAsStated,
      kinds: ['DestinationRule.networking.istio.io'],
      paths: ['spec.subsets[].labels.rollouts-pod-template-hash'],
      witness: rolloutLabellingSubset,
    },
    { ...istioAsStated, paths: ['spec.http[].route[].weight'], changes: SET, witness: rolloutWeightingRoute },
    {
      ...istioAsStated,
      paths: ['spec.http[].route[]'],
      element: { weight: COUNT, destination: { host: /^[^.]+$/ } },
      witness: rolloutWeightingRoute,
    },
    { ...istioAsStated, paths: ['spec.http[]'], witness: rolloutWithRouteStep },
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
      paths: annotationPaths(PAUSED_REPLICAS),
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
      // Each router takes over the object that has the Service's name, and writes its whole spec.
      ...flagger('pkg/router'),
      kinds: [
        VIRTUAL_SERVICE,
        HTTP_PROXY,
        ...TRAEFIK_SERVICES,
        VIRTUAL_ROUTER,
        'HTTPRoute.gateway.networking.k8s.io',
        'TrafficSplit.split.smi-spec.io',
        'RouteTable.gateway.solo.io',
      ],
      paths: ['spec'],
      changes: ANY_CHANGE,
      witness: canaryOfService,
    },
    {
      ...flagger('pkg/router/knative.go'),
      kinds: ['Service.serving.knative.dev'],
      paths: ['spec.traffic'],
      changes: ANY_CHANGE,
      witness: canaryOfWorkload,
    },
  ],
  Flux: [
    {
      managers: [
        'helm-controller',
        'kustomize-controller',
        'source-controller',
        'notification-controller',
        'image-*-controller',
      ],
      kinds: ['*'],
      paths: ['metadata.finalizers[=finalizers.fluxcd.io]'],
      source: github('fluxcd/helm-controller', 'api/v2/helmrelease_types.go'),
    },
  ],
  'Argo CD': [
    {
      managers: ['argocd-server'],
      kinds: ['Secret'],
      paths: dataKeys('server.secretkey', 'admin.password', 'admin.passwordMtime', 'tls.crt', 'tls.key'),
      source: github('argoproj/argo-cd', 'util/settings/settings.go'),
    },
    {
      ...argoAccounts,
      kinds: ['Secret'],
      paths: dataKeys('admin.tokens', 'accounts.*.password', 'accounts.*.passwordMtime', 'accounts.*.tokens'),
    },
    // Saving an account drops a setting that is the default, and respells its capabilities.
    {
      ...argoAccounts,
      managers: ['argocd-server', UNOWNED],
      kinds: ['ConfigMap'],
      name: 'argocd-cm',
      paths: dataKeys('admin.enabled', 'accounts.*.enabled'),
      changes: ['removed'],
      value: 'true',
    },
    {
      ...argoAccounts,
      kinds: ['ConfigMap'],
      paths: dataKeys('accounts.*'),
      changes: ['modified'],
      value: (value, { from }) => value === String(from).replace(/\s/g, ''),
    },
    {
      managers: ['argocd-server'],
      kinds: ['AppProject.argoproj.io'],
      paths: ['spec.roles[].jwtTokens'],
      source: github('argoproj/argo-cd', 'server/project/project.go'),
    },
  ],
};
