// What planners are given, made without a cluster.
import { builtinScope } from '../../src/compare/builtin-shapes.ts';
import { isCrd } from '../../src/manifest/kinds.ts';
import { withMarks } from '../../src/manifest/marks.ts';
import { placeObject } from '../../src/manifest/object.ts';

export const RELEASE = { name: 'app', namespace: 'shop' };
const START = Date.parse('2025-01-01T00:00:00Z');
export const at = (seconds) => new Date(START + seconds * 1000).toISOString();

export const resourceOf = ({ apiVersion, kind }) => ({
  apiVersion,
  kind,
  plural: `${kind.toLowerCase()}s`,
  namespaced: true,
  verbs: ['list', 'create', 'delete'],
});

export const placed = (object) =>
  placeObject(object, builtinScope(object) !== 'Cluster' && !isCrd(object), RELEASE.namespace);

/** The object as a cluster holds it: made by `manager`, and marked for the release `markedBy`. */
export function liveOf(object, { markedBy = undefined, manager = 'kubectl-create', created = 100, ...metadata } = {}) {
  const marked = placed(markedBy ? withMarks(object, markedBy) : object);
  const managedFields = [
    { manager, operation: 'Update', apiVersion: object.apiVersion, fieldsV1: { 'f:metadata': {} } },
  ];
  return {
    ...marked,
    metadata: {
      ...marked.metadata,
      uid: `uid-${object.metadata.name}`,
      creationTimestamp: at(created),
      managedFields,
      ...metadata,
    },
  };
}

export const ownLive = (object, metadata = {}) => liveOf(object, { markedBy: RELEASE, manager: 'helm', ...metadata });

export function hookOf(object, events, deletePolicies = []) {
  const { kind, metadata } = object;
  const hook = {
    name: metadata.name,
    kind,
    path: 'hook.yaml',
    manifest: '',
    events: events.split(','),
    weight: 0,
    deletePolicies,
  };
  return {
    hook,
    object: { ...object, metadata: { ...metadata, annotations: { ...metadata.annotations, 'helm.sh/hook': events } } },
  };
}

/** A revision that was written at `created` seconds. */
export function storedRevision(
  objects,
  {
    number = 1,
    status = 'deployed',
    storage = 'helm3',
    created = 100,
    description = '',
    hooks = [],
    release = RELEASE,
    ...rest
  } = {},
) {
  const metadata = {
    name: `${release.name}.v${number}`,
    namespace: release.namespace,
    uid: `record-${number}`,
    creationTimestamp: at(created),
  };
  const record = {
    storage,
    name: release.name,
    revision: number,
    status,
    object: { apiVersion: 'v1', kind: 'Secret', metadata },
  };
  const manifest = objects.map((object) => JSON.stringify(object)).join('\n---\n');
  const revision = {
    ...release,
    storage,
    revision: number,
    status,
    updated: at(created),
    manifest,
    hooks: hooks.map(({ hook }) => hook),
    values: {},
  };
  return {
    record,
    revision,
    release,
    progress: { status, description },
    objects,
    hooks,
    crds: () => [],
    warnings: [],
    ...rest,
  };
}
