// Whether this cluster, or a coming Kubernetes, serves what a release is made of.
import type { Located } from '../cluster/live-objects.ts';
import { isServed, locate } from '../cluster/live-objects.ts';
import { unique } from '../core/collections.ts';
import { ifPossible } from '../core/errors.ts';
import { someOf } from '../core/text.ts';
import { highestFitting } from '../helm/version-range.ts';
import { isCrd, kindDefinedBy } from '../manifest/kinds.ts';
import { releaseLabel } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { groupKind, nameOf } from '../manifest/object.ts';
import { isRemovedBy, removalOf } from '../manifest/removed-apis.ts';
import { runsOnUpgrade } from '../release/hooks.ts';
import { mapRemovedApis } from '../release/map-apis.ts';
import { manifestName } from '../release/revision.ts';
import { withPatch } from './capabilities.ts';
import type { HealthFinding, Inspected, ReleaseScope, Repair } from './model.ts';
import type { NextRender } from './next-render.ts';
import { checkOutdatedChart, mappingComments } from './outdated-chart.ts';

function apisOf(objects: KubeObject[]): string {
  const described = objects.map((object) => {
    const removal = removalOf(object);
    return `${object.apiVersion} ${object.kind}${removal ? ` (removed in 1.${removal.minor})` : ''}`;
  });
  return unique(described).join(', ');
}

const isUnserved = (entry: Located) => !entry.error && !isServed(entry);

const apiOf = ({ apiVersion, kind }: KubeObject) => `${apiVersion} ${kind}`;

/** `next` is absent where the next upgrade is not judged. */
export async function checkApis(
  scope: ReleaseScope,
  inspected: Inspected,
  next?: NextRender,
): Promise<HealthFinding[]> {
  const { kubeVersion } = scope;
  const { current, deployed } = inspected;
  // What the deployed record holds fails every upgrade, and is reported there.
  const told = new Set(deployed?.observed.map(({ object }) => apiOf(object)));
  const observed = inspected.observed.filter(({ object }) => !told.has(apiOf(object)));
  const unserved = observed.filter(isUnserved);
  const lacksCrd = ({ object, resource }: Located) => !resource && !removalOf(object);
  const sent = new Set(next?.objects.map(({ object }) => apiOf(object)));
  const going = observed.flatMap((entry) => (isServed(entry) && removalOf(entry.object) ? entry.object : []));
  const isChosenAnew = (object: KubeObject) => next?.isMeant(object) && !sent.has(apiOf(object));
  const due = going.filter((object) => isRemovedBy(kubeVersion, object) && !(deployed && isChosenAnew(object)));
  const withoutCrd = unserved.filter(lacksCrd).map(({ object }) => object);
  const outdated = unserved.filter((entry) => !lacksCrd(entry)).map(({ object }) => object);
  const holds = `the record of ${releaseLabel(current.release)} holds`;
  const record = nameOf(current.record.object);
  const findings = [
    ...(await removedInHooksAndCrds(scope, inspected, next)),
    ...removedInRender(scope, inspected, next),
    ...(await checkOutdatedChart(scope, inspected)),
  ];
  if (outdated.length > 0 && deployed) {
    findings.push({
      id: 'release-removed-api',
      severity: 'error',
      breaks: 'upgrade',
      object: record,
      message: `the upgrade uses APIs that this cluster no longer serves: ${apisOf(outdated)}`,
      remedy: 'Upgrade to a chart that does not use them',
    });
  } else if (outdated.length > 0) {
    const { name, namespace } = current.release;
    const repair = current.record.storage === 'helm3' ? await mapping(scope, inspected, withoutCrd) : undefined;
    findings.push({
      id: 'release-removed-api',
      severity: 'error',
      breaks: 'upgrade',
      object: record,
      message: `${holds} APIs that this cluster no longer serves, so Helm cannot upgrade it whatever the chart says: ${apisOf(outdated)}`,
      remedy:
        current.record.storage === 'helm3'
          ? `Run health --fix -n ${namespace}, which maps them in the record; then upgrade to a chart that does not use them`
          : `Run migrate ${name} -n ${namespace}, which maps them`,
      repair,
    });
  }
  if (withoutCrd.length > 0) {
    findings.push({
      id: 'release-missing-crd',
      severity: 'error',
      breaks: 'upgrade',
      object: record,
      message: `${holds} kinds that this cluster does not serve, so Helm can neither upgrade nor uninstall it: ${apisOf(withoutCrd)}`,
      remedy: 'Install their CRDs again',
    });
  }
  if (going.length > 0) {
    findings.push({
      id: 'release-removed-api',
      severity: due.length > 0 ? 'error' : 'info',
      breaks: due.length > 0 ? 'next-kubernetes' : undefined,
      object: record,
      message: `${holds} APIs that this cluster still serves, but ${due.length > 0 ? `Kubernetes ${kubeVersion} does` : 'a later version will'} not: ${apisOf(due.length > 0 ? due : going)}`,
      remedy:
        due.length > 0 && due.every(isChosenAnew)
          ? `The chart does without them on ${kubeVersion}, but Helm also reads the record. After you upgrade the cluster, run health --fix -n ${current.release.namespace}, which maps them there`
          : 'Upgrade the release to a chart that does not use them, before you upgrade the cluster',
    });
  }
  return findings;
}

/** The removed APIs that the chart chooses only on the coming version. */
function removedInRender({ kubeVersion }: ReleaseScope, { current }: Inspected, next?: NextRender): HealthFinding[] {
  if (!next || !kubeVersion) return [];
  const recorded = new Set([...current.objects, ...current.hooks.map(({ object }) => object)].map(apiOf));
  const gone = [...next.objects, ...next.hooks.filter(runsOnUpgrade)]
    .map(({ object }) => object)
    .filter((object) => isRemovedBy(kubeVersion, object) && !recorded.has(apiOf(object)));
  if (gone.length === 0) return [];
  return [
    {
      id: 'release-removed-api',
      severity: 'error',
      breaks: 'next-kubernetes',
      object: nameOf(current.record.object),
      message: `on Kubernetes ${kubeVersion} the chart renders APIs that it does not serve: ${apisOf(gone)}`,
      remedy: 'Upgrade the release to a chart that does not use them',
    },
  ];
}

/** A kind whose CRD is gone stays in the record, which is the only copy of its resources. */
async function mapping(
  { snapshot }: ReleaseScope,
  { release: stored, current }: Inspected,
  withoutCrd: KubeObject[],
): Promise<Repair | undefined> {
  const { record, revision, release } = current;
  const { manifest, mappings } = await mapRemovedApis(
    snapshot.cluster,
    revision.manifest,
    release.namespace,
    manifestName(revision),
    { customKinds: true, comingKinds: withoutCrd.map(groupKind) },
  );
  if (mappings.length === 0) return undefined;
  const mapped = mappings.map(({ object, to }) => `${object.kind}/${object.name} ${to ? `to ${to}` : 'to a comment'}`);
  const description = `map the APIs in revision ${record.revision} of ${releaseLabel(release)}: ${someOf(mapped, 10)}`;
  const change = { manifest: manifest + mappingComments(mappings) };
  return { step: { action: 'change-record', record, change, description }, of: { stored, current } };
}

/** An upgrade reads neither from the record. They say what the same chart, a rollback or an uninstall would send. */
async function removedInHooksAndCrds(
  scope: ReleaseScope,
  { current }: Inspected,
  next?: NextRender,
): Promise<HealthFinding[]> {
  const { snapshot, kubeVersion } = scope;
  const { release, record, revision } = current;
  const sent = new Set(next?.hooks.map(({ object }) => apiOf(object)));
  // An install and an upgrade render their hooks anew. Every other operation runs the recorded ones.
  const hooks = current.hooks.filter(
    ({ hook, object }) =>
      !next?.isMeant(object) ||
      sent.has(apiOf(object)) ||
      hook.events.some((event) => !/-(install|upgrade)$/.test(event)),
  );
  const hooksDefine = new Set(hooks.flatMap(({ object }) => (isCrd(object) ? kindDefinedBy(object) : [])));
  const isGone = async (object: KubeObject) =>
    isRemovedBy(kubeVersion, object) ||
    (!hooksDefine.has(groupKind(object)) &&
      (await locate(snapshot.cluster, [object], release.namespace)).some(isUnserved));
  // crds/ can be megabytes, and is parsed only where it names a beta version.
  const hasBetaCrds = () => revision.crds().some((text) => /^[\s{]*"?apiVersion"?:\s*\S+v\d(alpha|beta)\d/m.test(text));
  const parts = [
    { place: 'hooks', objects: hooks.map(({ object }) => object), fails: 'the operations that run them fail' },
    {
      place: 'crds/',
      objects: (kubeVersion && hasBetaCrds() && current.crds()) || [],
      fails: 'the chart cannot be installed again',
    },
  ];
  const onUpgrade = hooks.filter(runsOnUpgrade);
  const findings: HealthFinding[] = [];
  for (const { place, objects, fails } of parts) {
    const areGone = await Promise.all(objects.map(isGone));
    const gone = objects.filter((_, index) => areGone[index]);
    if (gone.length === 0) continue;
    const failsUpgrade = onUpgrade.some(({ object }) => gone.includes(object));
    const isRemoved = gone.some(removalOf);
    findings.push({
      id: isRemoved ? 'release-removed-api' : 'release-missing-crd',
      severity: failsUpgrade || (kubeVersion && isRemoved) ? 'warning' : 'info',
      breaks: failsUpgrade ? 'upgrade' : 'next-kubernetes',
      object: nameOf(record.object),
      message: `the ${place} of ${releaseLabel(release)} use APIs that ${kubeVersion ? `Kubernetes ${kubeVersion}` : 'this cluster'} does not serve, so ${fails}: ${apisOf(gone)}`,
      remedy: `${isRemoved ? 'Upgrade' : 'Install their CRDs again, or upgrade'} the release to a chart that does not use them`,
    });
  }
  return findings;
}

/** `version` is the coming one, or else the cluster's. */
export function checkKubeVersion({ current }: Inspected, version: string | undefined): HealthFinding[] {
  const { kubeVersion: range, chart } = current.revision;
  if (!range || !version || ifPossible(() => highestFitting([withPatch(version)], range) === undefined) !== true)
    return [];
  return [
    {
      id: 'release-kube-version',
      severity: 'warning',
      breaks: 'upgrade',
      object: nameOf(current.record.object),
      message: `the chart ${chart} of ${releaseLabel(current.release)} requires kubeVersion ${range}, so Helm refuses it on Kubernetes ${version}`,
      remedy: 'Upgrade the release to a chart that allows that version',
    },
  ];
}
