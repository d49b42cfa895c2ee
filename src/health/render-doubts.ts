// What is said of a release whose next render is not known.
import { dig, objectAt } from '../core/json.ts';
import { capitalized, someOf } from '../core/text.ts';
import { GIVE_AS_TEXT, isRespelled, keysOfIntegers, REUSED_AS_FLOAT } from '../helm/reused-numbers.ts';
import { VALUES_SCHEMA } from '../helm/values-schema.ts';
import { dataHeldBy, isJobOrPod } from '../manifest/kinds.ts';
import type { KubeObject } from '../manifest/object.ts';
import { groupKind, nameOf } from '../manifest/object.ts';
import { survivesPruning } from '../manifest/resource-policy.ts';
import { volumesOf } from '../manifest/volumes.ts';
import { runsOnUpgrade } from '../release/hooks.ts';
import { credentialsAt } from '../secrets/credentials.ts';
import { holdsKeys, TO_REVIEW, UPGRADE_LOSS, upgradeOf } from './effects.ts';
import type { HealthFinding, Inspected, ReleaseScope } from './model.ts';
import type { NextRender } from './next-render.ts';

const MOST_NAMED = 10;

const hasKeys = (object: KubeObject) =>
  holdsKeys(object) &&
  ['data', 'stringData', 'binaryData'].some((map) => Object.keys(objectAt(object, map)).length > 0);

const holdsData = (object: KubeObject) =>
  groupKind(object) === 'Secret' ? hasKeys(object) : dataHeldBy(object) !== undefined && !survivesPruning(object);

const mountsClaims = (object: KubeObject) => volumesOf(object).some(({ claims }) => claims.length > 0);

const holdsCredential = ({ metadata, status, ...content }: KubeObject) =>
  credentialsAt(content.kind, [], content).length > 0;

export function findRenderDoubts(scope: ReleaseScope, inspected: Inspected, next: NextRender): HealthFinding[] {
  return [
    ...doubtsOnKubeVersion(scope, inspected, next),
    ...doubtsOnThisCluster(scope, inspected, next),
    ...reusedNumbers(scope, inspected, next),
    ...refusedValues(scope, inspected, next),
  ];
}

/** The record does not say whether the next upgrade skips the schema too. */
function refusedValues({ snapshot }: ReleaseScope, { current }: Inspected, next: NextRender): HealthFinding[] {
  const keys = (next.unfitValues ?? []).map((path) => snapshot.masker.path(path));
  if (keys.length === 0 || next.failsAt === VALUES_SCHEMA) return [];
  return [
    {
      ...TO_REVIEW,
      object: nameOf(current.record.object),
      message: `the chart's ${VALUES_SCHEMA} refuses the release's ${someOf(keys, MOST_NAMED)}, so an upgrade fails unless it skips the schema`,
      remedy: 'Correct those values, or upgrade with --skip-schema-validation',
    },
  ];
}

function reusedNumbers({ snapshot }: ReleaseScope, { current }: Inspected, next: NextRender): HealthFinding[] {
  const keys = keysOfIntegers(current.revision.values).map((path) => snapshot.masker.path(path));
  return (keys.length > 0 ? next.objects.filter(isRespelled) : []).map(({ object }) => ({
    ...UPGRADE_LOSS,
    object: nameOf(object),
    message: `an upgrade without values changes it: ${REUSED_AS_FLOAT}, such as ${someOf(keys, MOST_NAMED)}`,
    remedy: capitalized(GIVE_AS_TEXT),
  }));
}

const renderOn = (kubeVersion: string | undefined, { name }: Inspected['release']) =>
  `helm template ${name} CHART --kube-version ${kubeVersion} with the release's values`;

function doubtsOnKubeVersion(
  { kubeVersion }: ReleaseScope,
  { release, current }: Inspected,
  { onKubeVersion: outcome }: NextRender,
): HealthFinding[] {
  if (!outcome) return [];
  const object = nameOf(current.record.object);
  const command = renderOn(kubeVersion, release);
  if (!outcome.fails) {
    const message = `the chart asks for the version of Kubernetes and can call fail. Whether it does on ${kubeVersion} cannot be told: ${outcome.why}`;
    return [{ ...TO_REVIEW, object, message, remedy: `Run ${command}` }];
  }
  return [
    {
      id: 'release-kube-version',
      severity: 'warning',
      breaks: 'next-kubernetes',
      object,
      message: `the chart ${current.revision.chart} ${outcome.at ? `refuses Kubernetes ${kubeVersion}, at ${outcome.at}` : `does not render on Kubernetes ${kubeVersion}`}`,
      remedy: `Upgrade the release to a chart that allows that version. For the chart's message, run ${command}`,
    },
  ];
}

function doubtsOnThisCluster(scope: ReleaseScope, inspected: Inspected, next: NextRender): HealthFinding[] {
  const { release, current } = inspected;
  const remedy = `Run diff ${upgradeOf(inspected, scope)} before you upgrade`;
  if (next.failsAt)
    return [
      {
        id: 'release-rejected',
        severity: 'error',
        breaks: 'upgrade',
        object: nameOf(current.record.object),
        message: `the chart refuses an upgrade with the same values, at ${next.failsAt}`,
        remedy: `${remedy}, which shows the chart's message`,
      },
    ];
  if (!next.why) return [];
  const live = next.objects.flatMap((entry) => entry.live ?? []).filter(next.isInDoubt);
  const hooks = next.hooks
    .filter((entry) => runsOnUpgrade(entry) && !entry.hook.deletePolicies.includes('hook-succeeded'))
    .map(({ object }) => object)
    .filter(next.isInDoubt);
  const atStake = new Set([
    ...[...live, ...hooks].filter((object) => holdsData(object) || mountsClaims(object) || holdsCredential(object)),
    // A Job cannot be changed, and an upgrade that leaves out replicas scales to one.
    ...live.filter((object) => hasKeys(object) || isJobOrPod(object) || Number(dig(object, 'spec', 'replicas')) > 1),
  ]);
  const doubted = [...atStake];
  const names = doubted.map((object) => nameOf(object, release.namespace));
  const message = doubted[0]
    ? `the next upgrade may change or delete ${someOf(names, MOST_NAMED)}, which cannot be told: ${next.why}`
    : `what the next upgrade renders cannot be told: ${next.why}`;
  // A preview sees only this cluster's version.
  const onComing = scope.kubeVersion
    ? `; for ${scope.kubeVersion}, compare helm get manifest with ${renderOn(scope.kubeVersion, release)}`
    : '';
  return [{ ...TO_REVIEW, object: nameOf(doubted[0] ?? current.record.object), message, remedy: remedy + onComing }];
}
