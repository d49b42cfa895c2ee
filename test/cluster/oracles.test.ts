// Holds the YAML reader to real Helm, and the equality rules to the API server's own dry-run answers.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { stringify } from 'yaml';
import { findChanges } from '../../src/compare/changes.ts';
import { jsonEqual, parseJson, stringifyJson } from '../../src/core/json.ts';
import { parseYaml } from '../../src/manifest/yaml/documents.ts';
import { chartWith, newScene } from '../support/lab.ts';
import { deployment } from '../support/objects.ts';
import { SEED } from '../support/random.ts';
import { DIALECT, documents, styles } from '../support/yaml-samples.ts';

/** Helm's `fromYaml` is the conversion that it applies to a manifest, except that it holds numbers as floats. */
async function readWithHelm(scene, texts) {
  const files = Object.fromEntries(texts.map((text, index) => [`samples/${index}`, text]));
  const template = `samples:\n{{- range until ${texts.length} }}\n- {{ $.Files.Get (print "samples/" .) | fromYaml | toJson | b64enc }}\n{{- end }}`;
  const rendered = await scene.helm('template', chartWith(template, files));
  return [...rendered.matchAll(/^- (.*)$/gm)].map(([, encoded]) => JSON.parse(Buffer.from(encoded, 'base64')));
}

const asFloats = (value) => JSON.parse(stringifyJson(value));

for (const helm of [3, 4]) {
  test(`Helm ${helm} reads generated documents as we do`, async () => {
    const scene = await newScene({ helm, create: false });
    const numberLike = fc.string({ unit: fc.constantFrom(...'0011789_.+-eExob:'), minLength: 1, maxLength: 6 });
    const written = fc.tuple(documents, styles).map(([value, style]) => stringify(value, style));
    const damaged = fc
      .tuple(
        fc.oneof(written, fc.constantFrom(...DIALECT.map(([text]) => text))),
        fc.nat(80),
        fc.nat(2),
        fc.constantFrom(...'\n :-"\'#,', '', '  '),
      )
      .map(([text, at, cut, insert]) => `first: 1\n${text.slice(0, at)}${insert}${text.slice(at + cut)}`);
    const texts = [
      ...DIALECT.map(([text]) => text),
      ...fc.sample(written, { seed: SEED, numRuns: 500 }),
      ...fc.sample(damaged, { seed: SEED, numRuns: 1500 }),
      ...fc.sample(numberLike, { seed: SEED, numRuns: 1000 }).map((text) => `v: ${text}\n`),
    ].map((text) => text.toWellFormed());
    const answers = await readWithHelm(scene, texts);
    // What Helm refuses is in no record, so reading more than it does is harmless.
    const accepted = texts.map((text, index) => ({ text, helm: answers[index] })).filter(({ helm }) => !helm.Error);
    assert.ok(accepted.length > 2000, `Helm accepted only ${accepted.length}`);
    const read = (text) => {
      try {
        return asFloats(parseYaml(text, 'sample'));
      } catch (error) {
        return error.message;
      }
    };
    const disagreements = accepted
      .map((sample) => ({ ...sample, ours: read(sample.text) }))
      .filter(({ helm, ours }) => !jsonEqual(helm, ours));
    assert.deepEqual(
      disagreements.map((sample) => JSON.stringify(sample)),
      [],
    );
  });
}

test('two spellings of a workload are equal to us exactly when the server stores the same', async () => {
  const scene = await newScene();
  const maybe = (...values) => fc.constantFrom(undefined, null, ...values);
  const choices = {
    'spec.replicas': maybe(0, 1, 2),
    'spec.paused': maybe(false, true),
    'spec.strategy': maybe(
      {},
      { type: 'RollingUpdate' },
      { type: 'Recreate' },
      { rollingUpdate: { maxSurge: '25%' } },
      { rollingUpdate: { maxSurge: 25 } },
    ),
    'pod.hostNetwork': maybe(false, true),
    'pod.automountServiceAccountToken': maybe(false, true),
    'pod.securityContext': maybe({}, { runAsUser: 0 }, { runAsUser: null }, { sysctls: [] }),
    'pod.nodeSelector': maybe({}, { a: '' }, { a: 'b' }),
    'pod.dnsPolicy': maybe('', 'ClusterFirst', 'Default'),
    'pod.affinity': maybe({}, { podAffinity: {} }, { podAffinity: null }),
    'pod.volumes': maybe(
      [],
      [{ name: 'v' }],
      [{ name: 'v', emptyDir: {} }],
      [{ name: 'v', emptyDir: { sizeLimit: 0 } }],
      [{ name: 'v', emptyDir: { medium: '' } }],
    ),
    'container.imagePullPolicy': maybe('', 'IfNotPresent', 'Always'),
    'container.securityContext': maybe({}, { privileged: false }, { capabilities: {} }, { capabilities: { add: [] } }),
    'container.env': maybe([], [{ name: 'A' }], [{ name: 'A', value: '' }], [{ name: 'A', value: '0' }]),
    'container.ports': maybe(
      [{ containerPort: 1 }],
      [{ containerPort: 1, protocol: 'TCP', hostPort: 0 }],
      [{ containerPort: 1, protocol: 'UDP' }],
    ),
    'container.resources': maybe(
      {},
      { limits: {} },
      ...[0.5, '500m', '5e-1', '0.4999', 1, '1000m', '1k', '1Ki', 1024, 0].map((cpu) => ({ limits: { cpu } })),
    ),
  };
  const variant = (field, value) => {
    const [part, name] = field.split('.');
    return parseJson(
      stringifyJson(deployment({ metadata: { namespace: scene.namespace }, [part]: { [name]: value } })),
    );
  };
  const resource = await scene.resource(deployment());
  const store = (object) => scene.cluster.create(resource, object, { dryRun: true });
  // The server keeps the notation of a quantity, though not its spelling.
  const specText = ({ spec }) => JSON.stringify(spec).replace('"500e-3"', '"500m"').replace('"1Ki"', '"1024"');
  const pairs = fc.oneof(
    ...Object.entries(choices).map(([field, values]) => fc.tuple(fc.constant(field), values, values)),
  );
  const property = fc.asyncProperty(pairs, async ([field, first, second]) => {
    const [a, b] = [variant(field, first), variant(field, second)];
    const [storedA, storedB] = await Promise.all([store(a), store(b)]);
    const same = specText(storedA) === specText(storedB);
    assert.equal(findChanges(a, b, 'neither').length === 0, same, 'as two manifests');
    assert.equal(findChanges(a, storedB, 'second').length === 0, same, 'as a record and a live object');
  });
  await fc.assert(property, { seed: SEED, numRuns: 600 });
});
