import assert from 'node:assert/strict';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { UserError } from '../../src/core/errors.ts';
import { decodeText } from '../../src/core/text-file.ts';
import { parseDocuments } from '../../src/manifest/yaml/documents.ts';
import { encodeHelm2Message } from '../../src/release/helm2-messages.ts';
import { decodeRecord, objectsOf } from '../../src/release/revision.ts';
import { configMap } from '../support/objects.ts';
import { SEED } from '../support/random.ts';

const record = (storage, bytes) => ({
  storage,
  object: configMap('r', { release: bytes.toString('base64') }, { namespace: 'n' }),
});
const anchors = (count, body) =>
  Array.from({ length: count }, (_, n) => `a${n + 1}: &a${n + 1} ${body(`*a${n}`)}`).join('\n');
const bomb = gzipSync(Buffer.alloc(100_000_000));

const EXCESSES = {
  'flow nesting': [() => parseDocuments('['.repeat(1_000_000)), /nested deeper than the limit of 256/],
  'block nesting': [() => parseDocuments('- '.repeat(1_000_000)), /nested deeper/],
  'nesting through aliases': [
    () => parseDocuments(`a0: &a0 x\n${anchors(400, (alias) => `[${alias}]`)}`),
    /nested deeper/,
  ],
  'alias expansion': [
    () => parseDocuments(`a0: &a0 x\n${anchors(30, (alias) => `[${Array(9).fill(alias)}]`)}`),
    /aliases expand beyond/,
  ],
  decompression: [
    () => decodeRecord(record('helm3', Buffer.concat([bomb, bomb]))),
    /expands beyond the limit of 64 MiB/,
  ],
  'a file of empty lists': [() => parseDocuments('- []\n'.repeat(1_100_000)), /more keys and values than the limit/],
  'a record of empty maps': [
    () => decodeRecord(record('helm3', gzipSync(`[${'{},'.repeat(10_000_000)}{}]`, { level: 1 }))),
    /more keys and values than the limit/,
  ],
  'nesting in a record': [
    () =>
      decodeRecord(
        record(
          'helm3',
          Buffer.from(`{"name":"a","version":1,"config":{"a":${'['.repeat(50_000)}${']'.repeat(50_000)}}}`),
        ),
      ),
    /nested deeper/,
  ],
};
for (const [name, [read, message]] of Object.entries(EXCESSES)) {
  test(`${name} past the limit is refused within two seconds and 500 MB`, async () => {
    const before = process.cpuUsage();
    await assert.rejects(
      async () => read(),
      (error) => error instanceof UserError && message.test(error.message),
    );
    const { user, system } = process.cpuUsage(before);
    assert.ok(user + system < 2_000_000, `${user + system} microseconds`);
    assert.ok(process.resourceUsage().maxRSS < 500_000, `${process.resourceUsage().maxRSS} kB`);
  });
}

test('a mutated record is decoded, or refused with a clean error', async () => {
  const manifest = 'apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n';
  const hooks = [{ name: 'h', manifest, events: [1], weight: -1 }];
  const originals = {
    helm3: Buffer.from(
      JSON.stringify({
        name: 'a',
        version: 1,
        info: { status: 'deployed' },
        chart: { files: [{}] },
        config: {},
        hooks,
        manifest,
      }),
    ),
    helm2: encodeHelm2Message({
      name: 'a',
      version: 1,
      namespace: 'n',
      info: { lastDeployed: { seconds: 1 } },
      config: { raw: 'a: 1' },
      hooks,
      manifest,
    }),
  };
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { maxLength: 3 });
  const property = fc.asyncProperty(
    fc.constantFrom('helm2', 'helm3'),
    fc.boolean(),
    edits,
    fc.nat(20),
    async (storage, packed, changes, cut) => {
      const bytes = packed ? gzipSync(originals[storage]) : Buffer.from(originals[storage]);
      for (const [at, byte] of changes) bytes[at % bytes.length] = byte;
      await decodeRecord(record(storage, bytes.subarray(0, bytes.length - Math.max(0, cut - 15))))
        .then(objectsOf)
        .catch((error) => assert.ok(error instanceof UserError, error));
    },
  );
  await fc.assert(property, { seed: SEED, numRuns: 4000 });
});

test('text is read in the encodings that editors and shells save', () => {
  const text = 'name: café\n';
  const wide = (content) => Buffer.from(content, 'utf16le');
  for (const bytes of [
    Buffer.from(`\ufeff${text}`),
    wide(`\ufeff${text}`),
    wide(text),
    wide(`\ufeff${text}`).swap16(),
  ]) {
    assert.equal(decodeText(bytes), text);
  }
  assert.throws(() => decodeText(Buffer.from(`a: 1\n${text}`, 'latin1')), /line 2 is not valid UTF-8/);
});
