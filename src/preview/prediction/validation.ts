// What the API server refuses in an object. Merging two valid objects can give an invalid one.
import { builtinShape } from '../../compare/builtin-shapes.ts';
import { comparablePart } from '../../compare/changes.ts';
import { parseQuantity } from '../../compare/quantity.ts';
import type { Shape } from '../../compare/shape.ts';
import { ANY, keysOfElement, memberShape } from '../../compare/shape.ts';
import { unique } from '../../core/collections.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { dig, listAt, objectAt, own, stringAt } from '../../core/json.ts';
import type { FieldPath, ListElement } from '../../manifest/field-path.ts';
import { elementLabel } from '../../manifest/field-path.ts';
import { isCrd } from '../../manifest/kinds.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind } from '../../manifest/object.ts';
import { podLabelsOf, podSpecOf, podSpecPathOf, selects } from '../../manifest/pod-spec.ts';
import type { FieldFault } from '../../risk/failures.ts';
import { findClashingFields, findClashingPodFields } from './cross-field-rules.ts';

const PROBES = ['livenessProbe', 'readinessProbe', 'startupProbe'];
const HANDLERS = ['exec', 'httpGet', 'tcpSocket', 'grpc'];

const setKeys = (value: Json | undefined) => Object.keys(objectAt(value)).filter((key) => own(value, key) != null);
const named = (item: Json): ListElement => ({ keys: { name: own(item, 'name') }, item });
const when = (isInvalid: unknown, path: FieldPath, message: string): FieldFault[] =>
  isInvalid ? [{ path, message }] : [];

export function findInvalid(object: KubeObject): FieldFault[] {
  return [...invalidByKind(object), ...findClashingFields(object)];
}

/** A CRD must keep each version in which resources have ever been stored. */
export function findDroppedVersions(stored: KubeObject, live: KubeObject): FieldFault[] {
  if (!isCrd(live)) return [];
  const kept = listAt(stored, 'spec', 'versions').map((version) => own(version, 'name'));
  const dropped = listAt(live, 'status', 'storedVersions').filter((version) => !kept.includes(version));
  return when(
    kept.length > 0 && dropped.length > 0,
    ['spec', 'versions'],
    `would lack ${dropped.join(' and ')}, which status.storedVersions lists`,
  );
}

function invalidByKind(object: KubeObject): FieldFault[] {
  const spec = objectAt(object, 'spec');
  const strategy = (field: string, type: string) =>
    when(
      dig(spec, field, 'type') === type && dig(spec, field, 'rollingUpdate'),
      ['spec', field, 'rollingUpdate'],
      `may not stay beside the type ${type}`,
    );
  switch (groupKind(object)) {
    case 'Deployment.apps':
      return [...strategy('strategy', 'Recreate'), ...invalidWorkload(object)];
    case 'StatefulSet.apps':
      return [...strategy('updateStrategy', 'OnDelete'), ...invalidWorkload(object)];
    case 'Service':
      return invalidPorts(spec);
    case 'CronJob.batch':
      return [...invalidSchedule(stringAt(spec, 'schedule')), ...invalidWorkload(object)];
    case 'Ingress.networking.k8s.io':
      return object.apiVersion.endsWith('/v1') ? untypedPaths(spec) : [];
    case 'PodDisruptionBudget.policy':
      return when(
        spec.minAvailable != null && spec.maxUnavailable != null,
        ['spec', 'minAvailable'],
        'may not stand beside maxUnavailable',
      );
    default:
      return builtinShape(object) ? invalidWorkload(object) : [];
  }
}

function invalidSchedule(schedule: string | undefined): FieldFault[] {
  const fields = schedule?.replace(/^(CRON_)?TZ=\S*/, '').match(/\S+/g);
  return when(
    fields && !fields[0].startsWith('@') && fields.length !== 5,
    ['spec', 'schedule'],
    `needs 5 fields, and has ${fields?.length}`,
  );
}

function untypedPaths(spec: JsonObject): FieldFault[] {
  return listAt(spec, 'rules').flatMap((rule, ruleIndex) =>
    listAt(rule, 'http', 'paths').flatMap((item, index) =>
      when(
        !own(item, 'pathType'),
        ['spec', 'rules', { index: ruleIndex, item: rule }, 'http', 'paths', { index, item }, 'pathType'],
        'is absent, and every path needs one',
      ),
    ),
  );
}

function invalidPorts(spec: JsonObject): FieldFault[] {
  const names = listAt(spec, 'ports').map((port) => stringAt(port, 'name') ?? '');
  const needsPorts = spec.type !== 'ExternalName' && spec.clusterIP !== 'None';
  return [
    ...when(needsPorts && names.length === 0, ['spec', 'ports'], 'would have no port left'),
    ...when(
      names.length > 1 && (names.includes('') || unique(names).length < names.length),
      ['spec', 'ports'],
      'need a name each, and no name twice',
    ),
  ];
}

function invalidWorkload(object: KubeObject): FieldFault[] {
  const [pod, path] = [podSpecOf(object), podSpecPathOf(object)];
  if (!pod) return [];
  const selector = objectAt(object, 'spec', 'selector', 'matchLabels');
  const volumes = [
    ...listAt(pod, 'volumes'),
    ...listAt(object, 'spec', 'volumeClaimTemplates').map((claim) => objectAt(claim, 'metadata')),
  ];
  const volumeNames = new Set(volumes.map((volume) => own(volume, 'name')));
  return [
    ...findClashingPodFields(pod, path),
    ...when(
      setKeys(selector).length > 0 && !selects(selector, podLabelsOf(object)),
      ['spec', 'template', 'metadata', 'labels'],
      'do not match the selector',
    ),
    ...listAt(pod, 'volumes').flatMap((volume) =>
      when(setKeys(volume).length > 2, [...path, 'volumes', named(volume)], 'would have more than one source'),
    ),
    ...['initContainers', 'containers'].flatMap((list) =>
      listAt(pod, list).flatMap((container) =>
        invalidContainer(container, [...path, list, named(container)], volumeNames),
      ),
    ),
  ];
}

function invalidContainer(container: Json, path: FieldPath, volumes: Set<Json | undefined>): FieldFault[] {
  const portNames = listAt(container, 'ports').flatMap((port) => stringAt(port, 'name') || []);
  const amount = (section: string, name: string) => parseQuantity(dig(container, 'resources', section, name));
  return [
    ...listAt(container, 'env').flatMap((entry) => {
      const sources = setKeys(own(entry, 'valueFrom')).length + (own(entry, 'value') ? 1 : 0);
      return when(sources > 1, [...path, 'env', named(entry)], 'would have more than one source of its value');
    }),
    ...PROBES.flatMap((probe) => {
      const handlers = HANDLERS.filter((handler) => dig(container, probe, handler));
      return when(
        own(container, probe) && handlers.length !== 1,
        [...path, probe],
        `would have ${handlers.join(' and ') || 'no handler'}, and needs exactly one`,
      );
    }),
    ...listAt(container, 'volumeMounts').flatMap((item) =>
      when(
        !volumes.has(own(item, 'name')),
        [...path, 'volumeMounts', { keys: { mountPath: own(item, 'mountPath') }, item }],
        'names a volume that the pod lacks',
      ),
    ),
    ...when(unique(portNames).length < portNames.length, [...path, 'ports'], 'would have one name twice'),
    ...setKeys(dig(container, 'resources', 'limits')).flatMap((name) =>
      when(
        (amount('requests', name) ?? 0n) > (amount('limits', name) ?? 0n),
        [...path, 'resources', 'requests', name],
        'would be above its limit',
      ),
    ),
  ];
}

/** What only a strict write refuses: fields that the schema lacks, and two elements with the same keys. */
export function findSchemaViolations(
  root: KubeObject,
  rootShape: Shape,
): { undeclared: FieldPath[]; repeated: FieldPath[] } {
  const found = { undeclared: [] as FieldPath[], repeated: [] as FieldPath[] };
  function visit(value: Json | undefined, shape: Shape, path: FieldPath): void {
    const { keys, element = ANY } = shape;
    if (shape === ANY || typeof value !== 'object' || value === null) return;
    if (!Array.isArray(value)) {
      for (const [key, member] of Object.entries(value)) {
        if (shape.closed && !shape.field?.(key)) found.undeclared.push([...path, key]);
        else visit(member, memberShape(shape, key), [...path, key]);
      }
      return;
    }
    const seen = new Set<string>();
    for (const [index, item] of value.entries()) {
      const step = keys ? { keys: keysOfElement(item, keys, element, root), item } : { index, item };
      if (seen.has(elementLabel(step))) found.repeated.push([...path, step]);
      seen.add(elementLabel(step));
      visit(item, element, [...path, step]);
    }
  }
  // Our tables have no status, so one counts as undeclared until the server's schema is asked.
  visit({ ...comparablePart(root), ...(root.status !== undefined && { status: root.status }) }, rootShape, []);
  return found;
}
