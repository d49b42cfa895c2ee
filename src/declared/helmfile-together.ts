// What the releases of one helmfile do to each other, which no single call of the plugin sees.
import { isServed } from '../cluster/live-objects.ts';
import type { UpgradeResult } from '../compare/result.ts';
import { groupBy, groupByEach } from '../core/collections.ts';
import { someOf } from '../core/text.ts';
import { releaseLabel } from '../manifest/marks.ts';
import { refOf } from '../manifest/object.ts';
import type { UpgradeContext } from '../preview/model.ts';
import type { DeclaredRelease } from './helmfile-releases.ts';
import { allChanges, apisChangedBy, type ClusterChanges, changesRead, objectsChangedBy } from './later-render.ts';
import type { PlannedRelease } from './model.ts';
import { inOrder, needsAmong, predecessors } from './needs.ts';
import type { PluginAnswer } from './plugin-calls.ts';
import { risksTogether, type Writes, withRisks } from './together.ts';

export interface Foreseen extends Writes, Pick<PluginAnswer, 'planned' | 'reads'> {}

type Plan = Map<DeclaredRelease, Foreseen>;

/** For each release whose chart may ask about them: the changes of those that helmfile may apply before it. */
export function changesBefore(plan: Plan): Map<DeclaredRelease, ClusterChanges> {
  const changers = [...plan].map(([release, { planned, uninstall, deploy }]) => ({
    release,
    objects: objectsChangedBy(planned),
    apis: apisChangedBy([...uninstall, ...deploy]),
  }));
  const readersBefore = predecessors(needsAmong([...plan.keys()]), (release) => plan.get(release)?.reads !== undefined);
  const found = new Map<DeclaredRelease, ClusterChanges>();
  for (const [release, { reads }] of plan) {
    if (!reads) continue;
    const earlier = changers.filter(
      ({ release: other }) =>
        other !== release &&
        other.kubeContext === release.kubeContext &&
        !(other.isWanted && readersBefore(other).includes(release)),
    );
    const looksUp = (kind?: string) => reads.kinds.some((each) => !kind || !each || each === kind);
    const changes = changesRead({ looksUp, asksFor: () => reads.listsApis }, allChanges(earlier));
    if (changes) found.set(release, changes);
  }
  return found;
}

/** Keeps the order of `plan`. */
export async function judgedTogether(
  plan: Plan,
  contextFor: (kubeContext: string) => Promise<UpgradeContext>,
): Promise<PlannedRelease[]> {
  const added = new Map<DeclaredRelease, UpgradeResult['attention']>();
  const all = [...plan.keys()];
  const writing = inOrder(all, needsAmong(all)).flatMap((release) => {
    const { planned, uninstall, deploy } = plan.get(release) as Foreseen;
    const [told, { namespace }] = [planned.upgrade?.attention ?? [], release];
    return uninstall.length + deploy.length > 0
      ? { release, uninstall, deploy, told, namespace, deployer: 'helmfile' as const }
      : [];
  });
  for (const [kubeContext, parts] of groupBy(writing, ({ release }) => release.kubeContext)) {
    const risks = await risksTogether((await contextFor(kubeContext)).snapshot, parts);
    const lateCrds = lateCrdsAmong(parts, all);
    for (const part of parts) added.set(part.release, [...lateCrds(part), ...(risks.get(part) ?? [])]);
  }
  return [...plan].map(([release, { planned }]) => withRisks(planned, added.get(release)));
}

type Writing = Writes & { release: DeclaredRelease };

/** helmfile applies a file's releases side by side, unless `needs` orders them, and does not try again. */
function lateCrdsAmong(parts: Writing[], all: DeclaredRelease[]) {
  const keyOf = ({ apiVersion, kind }: { apiVersion: string; kind: string }) => `${apiVersion}/${kind}`;
  const bringers = groupByEach(parts, ({ deploy }) =>
    apisChangedBy(deploy).flatMap((api) => (api.isServed ? keyOf(api) : [])),
  );
  const bringing = new Set([...bringers.values()].flat().map(({ release }) => release));
  const bringersBefore = predecessors(needsAmong(all), (release) => bringing.has(release));
  return ({ release, deploy }: Writing): UpgradeResult['attention'] =>
    deploy.flatMap((effect) => {
      const { object, action, origin } = effect;
      if (action !== 'create' || origin !== 'manifest' || isServed(effect)) return [];
      const others = (bringers.get(keyOf(object)) ?? []).map((part) => part.release);
      const mayBeInTime = (other: DeclaredRelease) =>
        other === release || other.file !== release.file || bringersBefore(release).includes(other);
      if (others.length === 0 || others.some(mayBeInTime)) return [];
      return {
        id: 'failure',
        object: refOf(object),
        message: `its CRD comes with ${someOf(others.map(releaseLabel))}, which helmfile does not apply first`,
        remedy: 'have this release name that one in its needs',
      };
    });
}
