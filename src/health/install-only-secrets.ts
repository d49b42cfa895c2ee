// The Secrets whose record cannot show what an upgrade renders.
import { objectAt } from '../core/json.ts';
import { groupKind, nameOf } from '../manifest/object.ts';
import type { Revision } from '../release/model.ts';
import { templatesOf } from '../release/templates.ts';
import type { HealthFinding, Inspected } from './model.ts';

const OF_THE_OPERATION = /\bRelease\.(IsInstall|IsUpgrade|Revision)\b/;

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
