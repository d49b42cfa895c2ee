// Tiller's protobuf messages, as far as a stored record holds them.
import protobuf from 'protobufjs/light.js';
import { LIMITS } from '../core/limits.ts';

export interface Timestamp {
  seconds?: number;
  nanos?: number;
}

export interface Helm2Chart {
  metadata?: { name?: string; version?: string; appVersion?: string; [field: string]: unknown };
  templates?: { name?: string; data?: Uint8Array }[];
  dependencies?: Helm2Chart[];
  values?: { raw?: string };
  files?: { name?: string; data?: Uint8Array }[];
}

export interface Helm2Hook {
  name?: string;
  kind?: string;
  path?: string;
  manifest?: string;
  events?: number[];
  lastRun?: Timestamp;
  weight?: number;
  deletePolicies?: number[];
  deleteTimeout?: number;
}

export interface Helm2TestRun {
  name?: string;
  status?: number;
  info?: string;
  startedAt?: Timestamp;
  completedAt?: Timestamp;
}

/** Protobuf leaves zero values off the wire, so every field may be absent. */
export interface Helm2Release {
  name?: string;
  info?: {
    status?: { code?: number; notes?: string; lastTestSuiteRun?: { results?: Helm2TestRun[] } };
    firstDeployed?: Timestamp;
    lastDeployed?: Timestamp;
    deleted?: Timestamp;
    description?: string;
  };
  chart?: Helm2Chart;
  config?: { raw?: string };
  manifest?: string;
  hooks?: Helm2Hook[];
  version?: number;
  namespace?: string;
}

// Each field is `name type`, and fields are numbered from 1. `*` marks a repeated field; the default type is string.
const MESSAGES = {
  Release: 'name, info Info, chart Chart, config Config, manifest, hooks *Hook, version int32, namespace',
  Info: 'status Status, firstDeployed Timestamp, lastDeployed Timestamp, deleted Timestamp, description',
  Status: 'code int32, unused bytes, resources, notes, lastTestSuiteRun TestSuite',
  Chart: 'metadata Metadata, templates *File, dependencies *Chart, values Config, files *File',
  Metadata: `name, home, sources *string, version, description, keywords *string, maintainers *Maintainer, engine, icon,
    apiVersion, condition, tags, appVersion, deprecated bool, tillerVersion, annotations *Entry, kubeVersion`,
  Maintainer: 'name, email, url',
  Entry: 'key, value',
  Config: 'raw',
  File: 'name, data bytes',
  Hook: `name, kind, path, manifest, events *int32, lastRun Timestamp, weight int32, deletePolicies *int32,
    deleteTimeout int64`,
  TestSuite: 'startedAt Timestamp, completedAt Timestamp, results *TestRun',
  TestRun: 'name, status int32, info, startedAt Timestamp, completedAt Timestamp',
  Timestamp: 'seconds int64, nanos int32',
};

const root = new protobuf.Root();
for (const [message, fields] of Object.entries(MESSAGES)) {
  const type = new protobuf.Type(message);
  for (const [index, field] of fields.split(/,\s+/).entries()) {
    const [name = '', spelled = 'string'] = field.split(' ');
    type.add(
      new protobuf.Field(name, index + 1, spelled.replace('*', ''), spelled.startsWith('*') ? 'repeated' : undefined),
    );
  }
  root.add(type);
}
const release = root.lookupType('Release');

/**
 * Limits the number of fields. Two bytes of protobuf can become a whole object in memory, so a limit on bytes is not
 * enough.
 */
class BoundedReader extends protobuf.BufferReader {
  private fields = 0;

  override tag(): number {
    this.count(1);
    return super.tag();
  }

  override int32s(list?: number[]): number[] {
    const start = this.pos;
    this.count(this.uint32());
    this.pos = start;
    return super.int32s(list);
  }

  private count(fields: number): void {
    this.fields += fields;
    if (this.fields > LIMITS.helm2RecordFields) throw new RangeError('too many fields');
  }
}

export function decodeHelm2Message(bytes: Buffer): Helm2Release {
  return release.toObject(release.decode(new BoundedReader(bytes)), { longs: Number });
}

export function encodeHelm2Message(message: Helm2Release): Buffer {
  return Buffer.from(release.encode(release.fromObject(message)).finish());
}
