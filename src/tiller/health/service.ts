// The Service through which clients inside the cluster reach Tiller.
import { ENDPOINTS, SERVICES } from '../../cluster/resource.ts';
import { type Json, listAt, objectAt, own, stringAt } from '../../core/json.ts';
import { displayName, type KubeObject, nameOf } from '../../manifest/object.ts';
import { selectorText, selects } from '../../manifest/pod-spec.ts';
import { NO_RELEASE } from '../../release/ownership.ts';
import { selectorOf } from '../../risk/needs/selected-pods.ts';
import { deletionOf } from '../../run/steps.ts';
import type { Tiller } from '../find.ts';
import { TILLER_LABELS, TILLER_SERVICE, tillerName } from '../find.ts';
import { TILLER_PORT } from '../settings.ts';
import { backendOf } from '../users.ts';
import type { TillerFinding, TillerRepair, TillerScope } from './finding.ts';

/** `tillers` share a namespace, and so one Service. */
export async function checkService(scope: TillerScope, tillers: Tiller[]): Promise<TillerFinding[]> {
  const reachable = tillers.filter(({ localhostOnly }) => !localhostOnly);
  const [first] = reachable;
  if (!first) return tillers.map(localhostOnly);
  const services = await scope.snapshot.cluster.list(SERVICES, first.namespace);
  const service = services.find(({ metadata }) => metadata.name === TILLER_SERVICE);
  const tiller = reachable.find(({ podLabels }) => service && selects(selectorOf(service), podLabels)) ?? first;
  const object = displayName({ ...SERVICES, namespace: tiller.namespace, name: TILLER_SERVICE });
  const faults = service ? faultsOf(service, tiller) : [absence(services, tiller)];
  if (faults.length > 0) {
    return [
      {
        id: 'tiller-service-missing',
        severity: 'warning',
        object,
        message: faults.join('; '),
        ...(await remedyFor(scope, tiller, service)),
      },
    ];
  }
  if (await hasEndpoints(scope, tiller.namespace)) return [];
  return [
    {
      id: 'tiller-service-no-endpoints',
      severity: 'warning',
      object,
      message: 'it has no ready endpoints, so clients inside the cluster cannot connect',
      remedy: `Get a pod of ${tillerName(tiller)} ready`,
    },
  ];
}

/** Checks a `tiller-deploy` Service in a namespace that has no Tiller. */
export async function checkOrphan(scope: TillerScope, service: KubeObject): Promise<TillerFinding[]> {
  const ownership = await scope.snapshot.ownership(service, NO_RELEASE);
  if (
    service.metadata.deletionTimestamp ||
    ownership.verdict === 'other-release' ||
    (await backendOf(scope.snapshot, service))
  )
    return [];
  const deletions = [deletionOf({ resource: SERVICES, live: service })];
  const object = nameOf(service);
  return [
    {
      id: 'tiller-service-orphaned',
      severity: 'warning',
      object,
      message:
        'it is left over from a Tiller that is gone. The next helm init --tiller-tls will stop at it before it creates tiller-secret, and the new pod will stay in ContainerCreating',
      remedy: 'Run health --fix, which removes it',
      repair: { action: 'delete', deletions, ifUnchanged: true, object: service, description: `remove ${object}` },
    },
  ];
}

function localhostOnly(tiller: Tiller): TillerFinding {
  return {
    id: 'tiller-localhost-only',
    severity: 'info',
    object: tillerName(tiller),
    message: 'it listens on localhost only, so it is reached by port-forward alone and gets no Service',
    remedy: 'Nothing, unless a client inside the cluster needs it',
  };
}

function absence(services: KubeObject[], tiller: Tiller): string {
  const other = services.find((service) => selects(selectorOf(service), tiller.podLabels));
  const instead = other ? ` (its Service is called ${other.metadata.name})` : '';
  return `${tillerName(tiller)} has no Service ${TILLER_SERVICE} on port ${TILLER_PORT}${instead}. The helm command does not need one, but clients inside the cluster, such as Monocular, fail with "no such host"`;
}

function faultsOf(service: KubeObject, tiller: Tiller): string[] {
  const faults: string[] = [];
  const selector = selectorOf(service);
  if (!selects(selector, tiller.podLabels))
    faults.push(`its selector (${selectorText(selector) || 'none'}) does not match the pods of ${tillerName(tiller)}`);
  const port = listAt(service, 'spec', 'ports').find(
    (entry) => own(entry, 'port') === TILLER_PORT && own(entry, 'protocol') === 'TCP',
  );
  const target = own(port, 'targetPort');
  const named = listAt(tiller.container, 'ports').find((entry) => own(entry, 'name') === target);
  if (!port) faults.push(`it has no TCP port ${TILLER_PORT}`);
  else if ((own(named, 'containerPort') ?? target) !== tiller.port)
    faults.push(`its port ${TILLER_PORT} leads to ${target}, but Tiller listens on ${tiller.port}`);
  return faults;
}

async function remedyFor(
  scope: TillerScope,
  tiller: Tiller,
  service: KubeObject | undefined,
): Promise<Pick<TillerFinding, 'remedy' | 'repair'>> {
  const type = stringAt(service, 'spec', 'type') ?? 'ClusterIP';
  if (type !== 'ClusterIP') return { remedy: `Correct it by hand: --fix does not lead a ${type} Service to Tiller` };
  const user = service && !selects(selectorOf(service), tiller.podLabels) && (await backendOf(scope.snapshot, service));
  if (user) return { remedy: `Correct it by hand: it now leads to ${user}` };
  if (!tiller.verifiesClients && !scope.allowUnauthenticated) {
    return {
      remedy:
        'This Tiller does not verify its clients, so a Service offers its permissions to every pod. Turn on TLS verification and run health --fix, or accept that with --fix --allow-unauthenticated',
    };
  }
  return {
    remedy: `Run health --fix, which ${service ? 'corrects' : 'creates'} it`,
    repair: repairOf(tiller, service),
  };
}

function repairOf(tiller: Tiller, existing: KubeObject | undefined): TillerRepair {
  const ports = listAt(existing, 'spec', 'ports');
  const isReplaced = (port: Json) => own(port, 'port') === TILLER_PORT || (own(port, 'name') ?? 'tiller') === 'tiller';
  const selector = existing && selects(selectorOf(existing), tiller.podLabels) ? selectorOf(existing) : tiller.selector;
  const spec = {
    ...objectAt(existing, 'spec'),
    selector,
    ports: [
      { name: 'tiller', port: TILLER_PORT, targetPort: tiller.port },
      ...ports.filter((port) => !isReplaced(port)),
    ],
  };
  const metadata = existing?.metadata ?? { name: TILLER_SERVICE, namespace: tiller.namespace, labels: TILLER_LABELS };
  const object = { apiVersion: 'v1', kind: 'Service', metadata, spec };
  return {
    ...(existing ? { action: 'replace', live: existing } : { action: 'create' }),
    resource: SERVICES,
    object,
    description: `${existing ? 'correct' : 'create'} ${nameOf(object)}: port ${TILLER_PORT} to the pods with ${selectorText(selector)}`,
  };
}

async function hasEndpoints({ snapshot: { cluster } }: TillerScope, namespace: string): Promise<boolean> {
  const endpoints = await cluster.get(ENDPOINTS, namespace, TILLER_SERVICE);
  return listAt(endpoints, 'subsets').some((subset) => listAt(subset, 'addresses').length > 0);
}
