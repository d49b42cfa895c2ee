// The Secrets and claims of which a record cannot show what an upgrade renders.
import { objectAt } from '../core/json.ts';
import { someOf } from '../core/text.ts';
import { groupKind, nameOf } from '../manifest/object.ts';
import { survivesPruning } from '../manifest/resource-policy.ts';
import type { Method } from '../preview/model.ts';
import { conditionalFieldsOf } from '../release/conditional-fields.ts';
import { upgradeOf } from './effects.ts';
import type { HealthFinding, Inspected, ReleaseScope } from './model.ts';

const TO_REVIEW = { id: 'release-switch-change', severity: 'info' } as const;

export function findConditionalData(scope: ReleaseScope, inspected: Inspected, method: Method): HealthFinding[] {
  const { current, observed } = inspected;
  const preview = `Run diff ${upgradeOf(inspected, scope)} before you upgrade`;
  const remedy = `${preview}. If it removes a key or the object, make the chart render the live value on every upgrade`;
  const findings: HealthFinding[] = [];
  const unseen: string[] = [];
  for (const { object, live } of observed) {
    const hasKeys = groupKind(object) === 'Secret' && Object.keys(objectAt(live, 'data')).length > 0;
    const isClaim = live && groupKind(object) === 'PersistentVolumeClaim';
    const conditional = (hasKeys || isClaim) && conditionalFieldsOf(current, object);
    if (!conditional) continue;
    const { cause, isWhole, isStringData } = conditional;
    const isKept = live && survivesPruning(live);
    const losesKeys = hasKeys && (method.kind === 'apply' || !isStringData);
    if (!cause) unseen.push(nameOf(object));
    else if (isWhole ? !isKept : losesKeys) {
      const loss = isWhole
        ? 'An upgrade that leaves it out deletes it, since no policy keeps it'
        : 'An upgrade removes each key that it leaves out, such as a generated password';
      const message = `its template ${cause}, so the record does not show the next render. ${loss}`;
      findings.push({ ...TO_REVIEW, object: nameOf(object), message, remedy });
    }
  }
  if (unseen[0]) {
    const message = `${someOf(unseen)} could not be judged: a record holds no subchart's templates, and an upgrade may leave out a key that the install rendered`;
    findings.push({ ...TO_REVIEW, object: unseen[0], message, remedy });
  }
  return findings;
}
