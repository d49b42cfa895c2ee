// The credentials that the next upgrade erases, though it succeeds and the chart is the same.
import { objectAt } from '../core/json.ts';
import { someOf } from '../core/text.ts';
import { groupKind, nameOf } from '../manifest/object.ts';
import type { Revision } from '../release/model.ts';
import { templatesOf } from '../release/templates.ts';
import type { Effect } from '../risk/effect.ts';
import { changesIn } from '../risk/effect.ts';
import { unrecordedCredentials } from '../risk/rules/credentials.ts';
import { survey } from '../survey/survey.ts';
import type { HealthFinding, Inspected, ReleaseScope } from './model.ts';

const OF_THE_OPERATION = /\bRelease\.(IsInstall|IsUpgrade|Revision)\b/;
/** A library chart's helper is not in the record, so only its name tells, as in `common.secrets.passwords.manage`. */
const READS_LIVE_VALUE = /\blookup\s+["$.(]|\binclude\s+"[^"]*(passwords?\.manage|lookup)/i;

/** `overwrites` undo edits. The history is read only where one of them takes a credential away. */
export async function findOverwrittenCredentials(
  { snapshot, serverSide }: ReleaseScope,
  { current }: Inspected,
  overwrites: Effect[],
): Promise<HealthFinding[]> {
  const { release } = current;
  const erased = await survey(snapshot, { release, revisions: [current], ownsAll: true }, (surroundings) =>
    overwrites.map((effect) => ({ ...effect, paths: unrecordedCredentials(changesIn(effect), effect, surroundings) })),
  );
  const templateOf = templatesOf(current);
  const upgrade = `${release.name} CHART -n ${release.namespace}${serverSide ? ' --server-side=true' : ''}`;
  return erased
    .filter(({ paths }) => paths.length > 0)
    .map(({ object, paths }) => {
      const template = templateOf(object);
      const mayKeepIt = READS_LIVE_VALUE.test(template);
      const fields = someOf(paths.map((path) => snapshot.masker.path(path)));
      return {
        id: 'release-credential-loss',
        severity: mayKeepIt ? 'info' : 'warning',
        breaks: 'upgrade',
        object: nameOf(object),
        message: `${mayKeepIt || !template ? 'unless a lookup in its template keeps it, ' : ''}the next upgrade overwrites a credential that no record holds: ${fields}`,
        remedy: `To keep it, put the live value into the release's values, until diff ${upgrade} no longer shows the change. To give it up, upgrade with install ${upgrade}, which saves it first`,
      };
    });
}

const isRenderedByInstall = ({ revision, description }: Revision) =>
  revision === 1 || /^(Install complete|Rollback to 1)$/.test(description);

/** The manifest of an install does not say what an upgrade renders, and an apply removes the keys that are left out. */
export function findInstallOnlySecrets({ current, observed }: Inspected): HealthFinding[] {
  if (!isRenderedByInstall(current.revision)) return [];
  const { name, namespace } = current.release;
  const templateOf = templatesOf(current);
  return observed.flatMap(({ object, live }) => {
    const hasKeys = groupKind(object) === 'Secret' && Object.keys(objectAt(live, 'data')).length > 0;
    const used = hasKeys && OF_THE_OPERATION.exec(templateOf(object))?.[0];
    if (!used) return [];
    return {
      id: 'release-switch-change',
      severity: 'info',
      object: nameOf(object),
      message: `its template uses .${used}, and the record shows only what an install renders. Server-side apply removes each key that an upgrade leaves out, such as a generated password`,
      remedy: `Run diff ${name} CHART -n ${namespace} --server-side=true before you upgrade. If it removes a key, make the chart render the live value on every upgrade`,
    };
  });
}
