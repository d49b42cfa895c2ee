// The API server's refusals quote objects. What is masked in an object is masked there too.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { helmLines } from '../../src/helm/failure.ts';
import { maskedReason } from '../../src/run/rejections.ts';
import { withoutDumps } from '../../src/secrets/dumps.ts';
import { Masker } from '../../src/secrets/masker.ts';
import { deployment } from '../support/objects.ts';

const escaped = (text) => JSON.stringify(text).slice(1, -1);

for (const pair of [
  '{"Name":"NAME","Value":"VALUE","ValueFrom":null}',
  '{"name":"NAME","value":"VALUE"}',
  'core.EnvVar{Name:"NAME", Value:"VALUE", ValueFrom:(*core.EnvVarSource)(nil)}',
  'EnvVar{Name:NAME,Value:VALUE,ValueFrom:nil,}',
  '{Name:NAME Value:VALUE ValueFrom:<nil>}',
  '[map[name:NAME value:VALUE] map[name:MODE value:fast]]',
  'map[string]interface {}{"name":"NAME", "value":"VALUE"}',
  '@@ -13,7 +13,7 @@\n     {\n      "Name": "NAME",\n-     "Value": "VALUE",\n+     "Value": "VALUE",\n      "ValueFrom": null',
  '-     "Name": "NAME",\n+     "Name": "MODE",\n      "Value": "VALUE",',
  '\u00a0\u00a0\t\tName:      "NAME",\n-\u00a0\t\tValue:     "VALUE",\n+\u00a0\t\tValue:     "VALUE",',
  '\tName: "NAME",\n\tValue: strings.Join({VALUE}, ""),',
  '  - name: NAME\n-   value: VALUE\n+   value: VALUE\n  - name: MODE',
]) {
  test(`a sensitive name hides its value, and another does not: ${escaped(pair)}`, () => {
    for (const spell of [String, escaped, (text) => escaped(escaped(text))]) {
      const error = (name, value) =>
        `Error: UPGRADE FAILED: denied: ${spell(pair.replaceAll('NAME', name).replaceAll('VALUE', value))}`;
      assert.equal(new Masker().text(error('DB_PASSWORD', 'Hunter2 x9')), error('DB_PASSWORD', '(masked)'));
      assert.equal(new Masker().text(error('DB_HOST', 'db-1')), error('DB_HOST', 'db-1'));
    }
  });
}

test('a value ends at its own quote, or where the message was cut', () => {
  const pair = (Value) => `denied: ${escaped(JSON.stringify({ Name: 'DB_PASSWORD', Value, Next: 1 }))}`;
  assert.equal(new Masker().text(pair('a"b\\')), pair('(masked)'));
  assert.equal(new Masker().text('{Name:"DB_PASSWORD", Value:"Hunt'), '{Name:"DB_PASSWORD", Value:"(masked)');
});

for (const [message, short = message] of [
  [
    'spec.template: Invalid value: {"Spec":{"Args":["a && b"],"Env":[{"Name":"A"}]}}: field is immutable',
    'spec.template: Invalid value: (not shown): field is immutable',
  ],
  [
    '[spec.selector: Invalid value: v1.LabelSelector{A:"b"}: immutable, spec.ports[0]: Required value, spec.x: Invalid value: "map[a:b]": no]',
    '[spec.selector: Invalid value: (not shown): immutable, spec.ports[0]: Required value, spec.x: Invalid value: (not shown): no]',
  ],
  [
    `spec.template: Invalid value: core.PodTemplateSpec{${'A:"b", '.repeat(40)}`,
    'spec.template: Invalid value: (not shown)',
  ],
  ['spec: Forbidden: no\n@@ -1,2 +1,2 @@\n  {\n- "a"\n+ "b"\n && next', 'spec: Forbidden: no && next'],
  ['spec: Forbidden: no\n  core.PodSpec{\n- \tA: "a",\n+ \tA: "b",\n  }\n', 'spec: Forbidden: no'],
  ['spec.ports[0].port: Invalid value: 99999: must be between 1 and 65535'],
]) {
  test(`a refusal keeps its field and reason: ${short}`, () => assert.equal(withoutDumps(message), short));
}

for (const password of ['Hunter2-x9Zq', 'ab1']) {
  test(`the password ${password} of a written object is masked where a refusal quotes it alone`, () => {
    const object = deployment({ container: { env: [{ name: 'DB_PASSWORD', value: password }] } });
    const refusal = (value) => `admission webhook "p" denied the request: "${value}" is weak`;
    assert.equal(maskedReason(refusal(password), object, new Masker()), refusal('(masked)'));
    const masker = new Masker();
    masker.learnWritten(object, [object]);
    assert.deepEqual(helmLines(refusal(password), masker), [refusal('(masked)')]);
  });
}
