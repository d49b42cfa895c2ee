// Turns a Helm 2 revision into the JSON that Helm 3 and 4 store.
import {
  canonicalJson,
  type Json,
  type JsonObject,
  jsonEqual,
  listAt,
  objectAt,
  setOwn,
  stringAt,
} from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { parseManifest } from '../../manifest/parse.ts';
import { removalOf } from '../../manifest/removed-apis.ts';
import {
  formatTimestamp,
  hookFromHelm2,
  parseHelm2Values,
  readHelm2Message,
  statusOfHelm2,
} from '../../release/helm2-codec.ts';
import type { Helm2Chart, Helm2Hook, Helm2TestRun } from '../../release/helm2-messages.ts';
import { mergedValues } from '../../values/assignments.ts';

const TEST_PHASES = ['Unknown', 'Succeeded', 'Failed', 'Running'];

/** Fails with a `CorruptRecordError` for a record that cannot be read. */
export function convertRecord(record: KubeObject): JsonObject {
  const {
    name,
    namespace,
    version,
    info = {},
    chart = {},
    config,
    manifest = '',
    hooks = [],
  } = readHelm2Message(record);
  const testRuns = info.status?.lastTestSuiteRun?.results ?? [];
  return {
    name,
    info: {
      first_deployed: formatTimestamp(info.firstDeployed),
      last_deployed: formatTimestamp(info.lastDeployed),
      deleted: formatTimestamp(info.deleted),
      description: info.description,
      status: statusOfHelm2(info.status?.code),
      notes: info.status?.notes,
    },
    chart: {
      metadata: convertMetadata(chart),
      templates: convertFiles(chart.templates),
      values: defaultsOf(chart, record),
      files: convertFiles(chart.files),
    },
    config: parseHelm2Values(config?.raw, record),
    manifest,
    hooks: hooks.map((hook) => convertHook(hook, testRuns)),
    version,
    namespace,
  };
}

function convertMetadata({ metadata = {} }: Helm2Chart): JsonObject {
  const { engine: _engine, tillerVersion: _tillerVersion, annotations, ...kept } = metadata as JsonObject;
  const entries = listAt(annotations).map((entry) => [stringAt(entry, 'key') ?? '', stringAt(entry, 'value') ?? '']);
  return { apiVersion: 'v1', ...kept, annotations: annotations && Object.fromEntries(entries), type: 'application' };
}

function convertFiles(files: Helm2Chart['files'] = []): Json[] {
  return files.map(({ name, data }) => ({ name, data: Buffer.from(data ?? []).toString('base64') }));
}

/** Helm 3 stores no subcharts, so their defaults go into the parent's, as it does with declared dependencies. */
function defaultsOf(chart: Helm2Chart, record: KubeObject): JsonObject {
  const values = parseHelm2Values(chart.values?.raw, record);
  for (const subchart of chart.dependencies ?? []) {
    const name = subchart.metadata?.name ?? '';
    setOwn(values, name, mergedValues(defaultsOf(subchart, record), objectAt(values, name)));
  }
  return values;
}

function convertHook(hook: Helm2Hook, testRuns: Helm2TestRun[]): JsonObject {
  const { events, deletePolicies, phase, ...kept } = hookFromHelm2(hook);
  const test = testRuns.find(({ name }) => name === hook.name);
  return {
    ...kept,
    events: events.map((event) => (event.startsWith('test-') ? 'test' : event)),
    delete_policies: deletePolicies,
    last_run: {
      started_at: formatTimestamp(test?.startedAt ?? hook.lastRun),
      completed_at: formatTimestamp(test?.completedAt ?? hook.lastRun),
      phase: test ? TEST_PHASES[test.status ?? 0] : (phase ?? ''),
    },
  };
}

/** Helm writes a time in the zone of whoever ran it last. */
export function timeOf(json: JsonObject, field: 'first_deployed' | 'last_deployed'): number {
  return Date.parse(stringAt(json, 'info', field) ?? '') || 0;
}

/** Whether `stored` came from `converted`, by us or by helm-2to3. Its status may have moved on since. */
export function isSameRevision(converted: JsonObject, stored: JsonObject): boolean {
  const essentials = (json: JsonObject) =>
    canonicalJson([
      timeOf(json, 'last_deployed'),
      stringAt(json, 'chart', 'metadata', 'name'),
      stringAt(json, 'chart', 'metadata', 'version'),
    ]);
  if (
    essentials(converted) !== essentials(stored) ||
    !jsonEqual(objectAt(converted, 'config'), objectAt(stored, 'config'))
  )
    return false;
  if (stringAt(converted, 'manifest') === stringAt(stored, 'manifest')) return true;
  const objectsOf = (json: JsonObject) =>
    parseManifest(stringAt(json, 'manifest') ?? '', `the manifest of ${json.name}`, { storedByHelm: true });
  // A migration rewrites removed APIs, as the cluster's version at the time demands, and leaves out others' objects.
  const original = objectsOf(converted);
  const texts = new Set(original.map((object) => canonicalJson(object)));
  return original.some(removalOf) || objectsOf(stored).every((object) => texts.has(canonicalJson(object)));
}
