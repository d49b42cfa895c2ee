import { isServed } from '../../cluster/live-objects.ts';
import { unique } from '../../core/collections.ts';
import { someOf } from '../../core/text.ts';
import { kindDefinedBy } from '../../manifest/kinds.ts';
import { displayName, groupKind } from '../../manifest/object.ts';
import type { Upgrade, UpgradeContext } from '../../preview/model.ts';
import { summarizeUpgrade } from '../../preview/risks.ts';
import type { Release } from '../../release/model.ts';
import { isPending, newestRecord } from '../../release/model.ts';
import { isGrave } from '../../report/attention.ts';
import type { Masker } from '../../secrets/masker.ts';

// What the upgrade will fail on, destroy, or leave as it is.

const MOST_PATHS_NAMED = 5;

export async function upgradeWarnings(context: UpgradeContext, upgrade: Upgrade): Promise<string[]> {
  const grave = (await summarizeUpgrade(context, upgrade)).filter(({ id }) => isGrave(id));
  return [
    ...(await unservedKinds(upgrade)),
    ...grave.map(({ id, object, message }) => {
      const subject = object ? `${displayName(object, upgrade.request.namespace)}: ` : '';
      return `${id === 'failure' ? 'the upgrade will fail' : 'data will be lost'}: ${subject}${message}`;
    }),
  ];
}

async function unservedKinds({ targets, allCrds, inspection }: Upgrade): Promise<string[]> {
  const unserved = targets.filter((target) => !target.error && !isServed(target)).map(({ object }) => object);
  // Only an install creates what is in crds/.
  const coming = new Set(unserved.length > 0 && !inspection ? (await allCrds()).map(kindDefinedBy) : []);
  return unique(
    unserved
      .filter((object) => !coming.has(groupKind(object)))
      .map(
        ({ kind, apiVersion }) => `the upgrade will fail unless the cluster serves ${kind} in ${apiVersion} by then`,
      ),
  );
}

/** It is no change, or every run would upgrade in vain. */
export function lastingDrift({ inspection, request }: Upgrade, masker: Masker): string[] {
  return (inspection?.objects ?? []).flatMap(({ ref, findings = [] }) => {
    const paths = findings
      .filter(({ reason, onUpgrade }) => !reason && onUpgrade === 'keep')
      .map(({ path }) => masker.path(path));
    const name = displayName(ref, request.namespace);
    return paths.length > 0
      ? `${name} has drifted, and Helm will leave that: ${someOf(paths, MOST_PATHS_NAMED)}; tillerless's "revert" undoes it`
      : [];
  });
}

export function statusWarnings(release: Release): string[] {
  const { status, revision } = newestRecord(release);
  if (isPending(status)) return [`the upgrade will fail: revision ${revision} is ${status}`];
  return status === 'deployed' ? [] : [`revision ${revision} is ${status}, so the cluster may not hold what it lists`];
}
