import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { Ajv } from 'ajv';
import { outputSchemas } from '../../build/output-schemas.ts';
import { SCHEMAS } from '../../build/paths.ts';
import { assertPrintedFits } from '../support/schemas.ts';

// The samples here are no real output.
delete process.env.TEST_SCHEMAS_MET;

const published = Object.fromEntries(
  readdirSync(SCHEMAS).map((file) => [file, JSON.parse(readFileSync(join(SCHEMAS, file), 'utf8'))]),
);
const ajv = new Ajv({ schemas: Object.values(published), inlineRefs: false, code: { optimize: false } });

test('the published schemas are those of the types; "npm run schemas" writes them', () => {
  assert.deepEqual(published, outputSchemas());
});

test('each schema is valid, with common.json alone beside it', () => {
  for (const [file, schema] of Object.entries(published)) {
    assert.ok(ajv.getSchema(file), file);
    assert.doesNotMatch(JSON.stringify(schema), /"\$ref":"(?!#|common\.json#)|"additionalProperties":false/, file);
  }
});

const object = {
  apiVersion: 'v1',
  kind: 'Pod',
  namespace: 'shop',
  name: 'web',
  status: 'same',
  differences: [],
  expected: [],
};
const diffWith = (fields) => ({
  result: 'same',
  releases: [{ name: 'web', namespace: 'shop', revision: 1, result: 'same', objects: [{ ...object, ...fields }] }],
});

for (const [what, fields, isPublic, fault] of [
  ['any content', { content: { a: [{ b: null }] } }, true],
  ['a new field', { colour: 'red' }, true, /objects\/0 .*"colour"/],
  ['a missing field', { name: undefined }, false, /objects\/0 .*"name"/],
  ['a wrong type', { note: 1 }, false, /objects\/0\/note must be string/],
]) {
  test(`${what} ${isPublic ? 'fits' : 'breaks'} the published schema, and ${fault ? 'fails' : 'passes'} our tests`, () => {
    const stdout = JSON.stringify(diffWith(fields));
    assert.equal(ajv.validate('diff.json', JSON.parse(stdout)), isPublic);
    const check = () => assertPrintedFits(['web', '-o', 'json'], { code: 0, stdout });
    if (fault) assert.throws(check, fault);
    else check();
  });
}
