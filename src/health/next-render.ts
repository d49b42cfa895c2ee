// The Secrets, ConfigMaps, claims and replicas of which a record cannot show what an upgrade renders.
import { once } from '../core/collections.ts';
import { dig, objectAt } from '../core/json.ts';
import { someOf } from '../core/text.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import type { KubeObject } from '../manifest/object.ts';
import { groupKind, nameOf } from '../manifest/object.ts';
import { survivesPruning } from '../manifest/resource-policy.ts';
import type { Method } from '../preview/model.ts';
import { conditionalFieldsOf, looksItselfUp, OF_THE_OPERATION } from '../release/conditional-fields.ts';
import { GENERATOR, keysNotGiven } from '../release/generated-secrets.ts';
import type { StoredRevision } from '../release/history.ts';
import { hasLookup } from '../release/lookups.ts';
import type { StoredTemplate } from '../release/templates.ts';
import { templateFilesOf, templateReader } from '../release/templates.ts';
import { upgradeOf } from './effects.ts';
import { looksUp } from './looked-up-keys.ts';
import type { HealthFinding, Inspected, ReleaseScope } from './model.ts';

const TO_REVIEW = { id: 'release-switch-change', severity: 'info' } as const;

/** The keys of a recorded Secret that its template makes anew in each render. */
export function randomKeysOf(current: StoredRevision, object: KubeObject): string[] {
  if (groupKind(object) !== 'Secret' || current.revision.storage !== 'helm3') return [];
  const template = templateReader(current)(object);
  if (!GENERATOR.test(template.text)) return [];
  return keysNotGiven(object, current).filter((key) => looksUp(template, [['data', key]]) === false);
}

/** Whether the template renders the live value at each of `paths`. A library's helper shows no lookup to judge. */
export function keepsLiveValues(template: StoredTemplate, object: KubeObject, paths: FieldPath[]): boolean {
  const readsAnother = hasLookup(template.text) && !looksItselfUp(template.text, object);
  return !readsAnother && looksUp(template, paths) === true;
}

function hasConditionalKeys(current: StoredRevision, object: KubeObject): boolean {
  const conditional = conditionalFieldsOf(current, object);
  const names = ['data', 'binaryData'].flatMap((map) =>
    Object.keys(objectAt(object, map)).flatMap((key) => [map, key]),
  );
  return names.some((name) => conditional?.keys.has(name));
}

export function findConditionalData(scope: ReleaseScope, inspected: Inspected, method: Method): HealthFinding[] {
  const { current, observed } = inspected;
  const preview = `Run diff ${upgradeOf(inspected, scope)} before you upgrade`;
  const remedy = `${preview}. If it removes a key or the object, make the chart render the live value on every upgrade`;
  const findings: HealthFinding[] = [];
  const unseen: string[] = [];
  // Finding an object's template reads the whole manifest, which most charts can be spared.
  const hasConditions = once(
    () =>
      current.revision.storage === 'helm3' &&
      [...templateFilesOf(current).values()].some((text) => OF_THE_OPERATION.test(text) || hasLookup(text)),
  );
  for (const { object, live } of observed) {
    const replicas = Number(dig(live, 'spec', 'replicas'));
    const scaling =
      replicas > 1 && dig(object, 'spec', 'replicas') != null && hasConditions()
        ? conditionalFieldsOf(current, object)
        : undefined;
    if (scaling?.keys.has('replicas') && !scaling.isWhole)
      findings.push({
        ...TO_REVIEW,
        object: nameOf(object),
        message: `its template ${scaling.cause}, so the record does not show the next render. An upgrade that leaves out spec.replicas may scale it from ${replicas} to 1`,
        remedy: `${preview}. If it scales down, make the chart render the live value on every upgrade`,
      });
    const hasKeys =
      groupKind(object) === 'Secret'
        ? Object.keys(objectAt(live, 'data')).length > 0
        : live && groupKind(object) === 'ConfigMap' && hasConditions() && hasConditionalKeys(current, object);
    const isClaim = live && groupKind(object) === 'PersistentVolumeClaim';
    const conditional = (hasKeys || isClaim) && conditionalFieldsOf(current, object);
    if (!conditional) continue;
    const { cause, isWhole, isStringData } = conditional;
    const isKept = live && survivesPruning(live);
    const losesKeys = hasKeys && (method.kind === 'apply' || !isStringData);
    if (!cause) unseen.push(nameOf(object));
    else if (isClaim && conditional.isSurelyDropped && !isKept && dig(live, 'status', 'phase') === 'Bound')
      findings.push({
        id: 'release-upgrade-loss',
        severity: 'warning',
        breaks: 'upgrade',
        object: nameOf(object),
        message: `its template ${cause}, so the next upgrade leaves out this bound claim and deletes it, even with the same chart`,
        remedy: `Make the chart render it on every upgrade, or annotate it with helm.sh/resource-policy=keep. ${preview}`,
      });
    else if (isWhole ? !isKept : losesKeys) {
      const loss = isWhole
        ? 'An upgrade that leaves it out deletes it, since no policy keeps it'
        : 'An upgrade removes each key that it leaves out, such as a generated one';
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
