// A first install that stopped before its install hooks had succeeded. Helm would go on with an upgrade, and never run
// them. So we install again over it, unless that would treat a release that is in service differently from an upgrade.
import { findChanges } from '../compare/changes.ts';
import { dig } from '../core/json.ts';
import { someOf } from '../core/text.ts';
import { hasValues, withValuesBelow } from '../helm/chart.ts';
import { dataHeldBy, isJobOrPod } from '../manifest/kinds.ts';
import { belongsTo, withMarks } from '../manifest/marks.ts';
import { byObject, identityOf, type KubeObject, nameOf } from '../manifest/object.ts';
import type { Upgrade } from '../preview/model.ts';
import { gatherUpgrade } from '../preview/upgrade.ts';
import type { StoredRevision } from '../release/history.ts';
import { runsOnUpgrade } from '../release/hooks.ts';
import { newestRecord, type Release } from '../release/model.ts';
import type { HookObject } from '../release/revision.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { InstallContext, InstallFacts, InstallRequest } from './model.ts';

const isOwed = ({ hook }: HookObject) =>
  hook.phase !== 'Succeeded' && hook.events.some((event) => event.endsWith('-install'));

/** Running such a hook again repeats a task, or deletes storage. */
const hasDoneItsWork = ({ hook, object }: HookObject) =>
  hook.phase === 'Succeeded' && !runsOnUpgrade({ hook }) && (isJobOrPod(object) || Boolean(dataHeldBy(object)));

const hasReadyPods = (live: KubeObject) =>
  ['readyReplicas', 'numberReady'].some((count) => Number(dig(live, 'status', count)) > 0);

/** The newest revision, if none has been deployed and an install hook is still owed. */
export async function unfinishedInstall(snapshot: Snapshot, release?: Release): Promise<StoredRevision | undefined> {
  const isUnfinished = ({ status }: { status: string }) => status === 'failed' || status === 'pending-install';
  if (release?.storage !== 'helm3' || !release.records.every(isUnfinished)) return undefined;
  const records = await snapshot.records(release);
  if (records[0]?.revision !== 1 || !records.every(isUnfinished)) return undefined;
  const newest = await snapshot.read(release, newestRecord(release));
  return newest.hooks.some(isOwed) ? newest : undefined;
}

/** The install that finishes the release's first one. `undefined` where an upgrade is due. */
export async function gatherSecondAttempt(
  context: InstallContext,
  request: InstallRequest,
  unfinished: StoredRevision,
): Promise<Upgrade | undefined> {
  const [install, observed] = await Promise.all([
    gatherUpgrade(context, withEarlierValues(request, unfinished), undefined),
    context.snapshot.observeWritten(unfinished.objects, request.namespace),
  ]);
  const isInService = observed.some(({ live }) => live && belongsTo(live, request) && hasReadyPods(live));
  const recorded = observed.map(({ object }) => withMarks(object, request));
  return isInService && differsFromUpgrade(install, recorded, unfinished.hooks) ? undefined : install;
}

/** An install removes nothing, generates passwords anew, and runs other hooks. */
export function differsFromUpgrade(
  { targets, hooks }: Pick<Upgrade, 'targets' | 'hooks'>,
  recorded: KubeObject[],
  recordedHooks: HookObject[],
): boolean {
  const rendered = byObject(targets);
  const changes = recorded.map((object) => {
    const next = rendered.get(identityOf(object))?.object;
    return { object, found: next && findChanges(object, next, 'neither') };
  });
  const needsUpgrade = changes.some(
    ({ object, found }) => found?.some(({ change }) => change === 'removed' || object.kind === 'Secret') ?? true,
  );
  const skipsTask = hooks.some(
    ({ hook, object }) =>
      isJobOrPod(object) && runsOnUpgrade({ hook }) && !hook.events.some((event) => event.endsWith('-install')),
  );
  return (
    needsUpgrade || recordedHooks.some(hasDoneItsWork) || (skipsTask && changes.some(({ found }) => found?.length))
  );
}

/** The earlier values are kept by an upgrade's rule: if no new ones are given, or a reuse flag asks. */
function withEarlierValues(request: InstallRequest, { revision }: StoredRevision): InstallRequest {
  const { earlierValues, ...chart } = request.chart;
  const keepsValues = earlierValues ? earlierValues !== 'reset' : !hasValues(chart);
  return { ...request, chart: keepsValues ? withValuesBelow(chart, revision.values) : chart };
}

/** Names the hooks that an install runs for a second time, or that an upgrade never will. */
export function firstInstallWarnings({ unfinished, upgrade: { operation, request } }: InstallFacts): string[] {
  if (!unfinished || request.chart.noHooks) return [];
  const isAffected =
    operation === 'install' ? hasDoneItsWork : (hook: HookObject) => isOwed(hook) && !runsOnUpgrade(hook);
  const names = someOf(unfinished.hooks.filter(isAffected).map(({ object }) => nameOf(object, request.namespace)));
  if (!names) return [];
  return operation === 'install'
    ? [`the first install never finished, so it is repeated, and runs the hook ${names} again`]
    : [
        `the first install never finished its hook ${names}, and an upgrade does not run it; run it by hand if it is needed`,
      ];
}
