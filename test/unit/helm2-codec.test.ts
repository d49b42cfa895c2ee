import assert from 'node:assert/strict';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { stringifyJson } from '../../src/core/json.ts';
import { readHelm2Message, readHelm2Revision, withHelm2Status } from '../../src/release/helm2-codec.ts';
import { HELM2_STATUSES } from '../../src/release/helm2-status.ts';
import { CorruptRecordError, unpackPayload } from '../../src/release/payload.ts';
import { convertRecord } from '../../src/tiller/migration/convert.ts';
import { answersOfCase, caseNames, recordsOfCase } from '../support/helm2.ts';

for (const caseName of caseNames()) {
  test(`${caseName} decodes to Helm 2's own answers`, () => {
    const records = recordsOfCase(caseName);
    const decoded = records.map((record) => {
      const {
        revision,
        updated,
        status,
        chart,
        appVersion = '',
        description,
        manifest,
        hooks,
        values,
      } = readHelm2Revision(record);
      const notes = readHelm2Message(record).info.status.notes;
      return {
        revision,
        updated: Math.floor(Date.parse(updated) / 1000),
        status: HELM2_STATUSES.find(([, word]) => word === status)[0],
        chart,
        appVersion,
        description,
        manifest: `${manifest}\n`,
        hooks: hooks.map((hook) => `---\n# ${hook.name}\n${hook.manifest}\n`).join(''),
        ...(notes && { notes: `NOTES:\n${notes}\n` }),
        values: JSON.parse(stringifyJson(values)),
      };
    });
    const answers = answersOfCase(caseName).map(({ allValues: _all, updated, ...answer }) => ({
      ...answer,
      updated: Date.parse(`${updated} UTC`) / 1000,
    }));
    assert.deepEqual(decoded, answers);
  });
}

test('hooks keep their packed events, their policy 0 and their negative weights', () => {
  const hooks = new Map(readHelm2Revision(recordsOfCase('hooks')[0]).hooks.map((hook) => [hook.name, hook]));
  assert.partialDeepStrictEqual(hooks.get('hooked-pre-delete-z'), {
    events: ['pre-delete'],
    weight: -1,
    deletePolicies: ['hook-succeeded'],
  });
  assert.deepEqual(hooks.get('hooked-upgrade-rollback').events, ['pre-upgrade', 'pre-rollback', 'post-rollback']);
  assert.deepEqual(hooks.get('widgets.hooked.example.com').events, ['crd-install']);
});

test("a converted record has Helm 3's shape: files, annotations, test results", () => {
  const { chart } = convertRecord(recordsOfCase('subchart-unicode')[0]);
  assert.equal(chart.files.find(({ name }) => name === 'files/empty.txt').data, '');
  assert.ok(Object.values(chart.metadata.annotations).every((value) => typeof value === 'string' && value));
  assert.equal(chart.metadata.engine, undefined);
  assert.partialDeepStrictEqual(convertRecord(recordsOfCase('test-run')[0]).hooks, [
    { events: ['test'], last_run: { phase: 'Succeeded' } },
  ]);
});

test('a change of status keeps all else', () => {
  for (const [record] of caseNames().map(recordsOfCase)) {
    const [before, after] = [record, withHelm2Status(record, 'failed', 'stopped')].map(readHelm2Message);
    assert.deepEqual(after, {
      ...before,
      info: { ...before.info, description: 'stopped', status: { ...before.info.status, code: 4 } },
    });
  }
});

test('an old record without gzip is read, and every cut of one is a clean error', () => {
  const [record] = recordsOfCase('same-namespace');
  const bytes = unpackPayload(record);
  const holding = (payload) => ({ ...record, data: { release: payload.toString('base64') } });
  assert.equal(readHelm2Revision(holding(bytes)).name, 'local');
  for (const whole of [bytes, gzipSync(bytes)]) {
    for (let length = 0; length < whole.length; length++)
      assert.throws(() => convertRecord(holding(whole.subarray(0, length))), CorruptRecordError, `cut at ${length}`);
  }
});

test('a record with any one byte changed converts, or is a clean error', () => {
  const [record] = recordsOfCase('test-run');
  const bytes = unpackPayload(record);
  let refused = 0;
  for (const [index, byte] of bytes.entries()) {
    try {
      convertRecord({ ...record, data: { release: Buffer.from(bytes.with(index, byte ^ 0x9b)).toString('base64') } });
    } catch (error) {
      assert.ok(error instanceof CorruptRecordError, error.stack);
      refused++;
    }
  }
  assert.ok(refused > 0);
});

test('a record within the limit on bytes cannot fill the memory with empty hooks or events', () => {
  const [record] = recordsOfCase('test-run');
  const lengthOf = (size) => [0, 7, 14, 21].map((shift) => ((size >> shift) & 0x7f) | (shift < 21 ? 0x80 : 0));
  const events = [Buffer.of(0x32, ...lengthOf(20_000_005), 0x2a, ...lengthOf(20_000_000)), Buffer.alloc(20_000_000, 1)];
  for (const extra of [[Buffer.alloc(20_000_000, '3200', 'hex')], events]) {
    const release = gzipSync(Buffer.concat([unpackPayload(record), ...extra])).toString('base64');
    assert.throws(() => readHelm2Revision({ ...record, data: { release } }), /too many fields/);
  }
});
