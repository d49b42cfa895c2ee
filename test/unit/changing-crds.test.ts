// Which of the live CRD's refusals the new CRD would give too.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ApiError } from '../../src/cluster/api-error.ts';
import { underNewCrd } from '../../src/install/checks/changing-crds.ts';
import { customKind } from '../support/objects.ts';

const cel = (...rules) => ({ 'x-kubernetes-validations': rules });
const SMALL = cel({ rule: 'self.size < 5' });
const WORDED = cel({ rule: 'self.size < 5', message: 'too big', fieldPath: '.size' });
const sized = (limits) => ({ properties: { size: { type: 'integer', ...limits } } });
const inList = (schema) => ({ properties: { parts: { items: schema } } });
const invalid = (field, message, reason) =>
  new ApiError(422, { details: { causes: [{ field, message, reason }] } }, '');
const FAILED = 'Invalid value: "object": failed rule: self.size < 5';
const ABOVE = invalid('spec.size', 'should be less than or equal to 5');
const MISSING = invalid('spec.name', 'Required value', 'FieldValueRequired');

for (const [title, old, next, answer, outcome] of [
  ['a rule stays', SMALL, SMALL, invalid('spec', FAILED), 'refused'],
  ['a rule with its own words stays', WORDED, WORDED, invalid('spec.size', 'Invalid value: too big'), 'refused'],
  ['a rule of a list item stays', inList(SMALL), inList(SMALL), invalid('spec.parts[0]', FAILED), 'refused'],
  ['a rule goes', SMALL, {}, invalid('spec', FAILED), 'passes'],
  ['a rule changes', SMALL, cel({ rule: 'self.size < 10' }), invalid('spec', FAILED), 'untried'],
  ['a rule is met', SMALL, SMALL, 'accepted', 'passes'],
  ['a rule is new', {}, SMALL, 'accepted', 'untried'],
  ['a new rule is for a field that is not set', {}, { properties: { other: SMALL } }, 'accepted', 'passes'],
  ['the server skips the rules', SMALL, SMALL, invalid('<nil>', 'some validation rules were not checked'), 'untried'],
  ['the kind is not served', {}, SMALL, 'untried', 'untried'],
  ['it has no rules', {}, {}, 'untried', 'passes'],
  ['a maximum stays', sized({ maximum: 5 }), sized({ maximum: 5, description: 'new' }), ABOVE, 'refused'],
  ['a maximum rises', sized({ maximum: 5 }), sized({ maximum: 10 }), ABOVE, 'passes'],
  ['a field stays required', { required: ['name'] }, { required: ['name'] }, MISSING, 'refused'],
  ['it becomes optional', { required: ['name'] }, {}, MISSING, 'passes'],
]) {
  test(`${title}: ${outcome}`, () => {
    const [{ crd: live }, { crd: object, make }] = [customKind(old), customKind(next)];
    const { refusal, hasUntriedRules } = underNewCrd(make({ size: 9, parts: [{ size: 9 }] }), { object, live }, answer);
    assert.equal(refusal ? 'refused' : hasUntriedRules ? 'untried' : 'passes', outcome);
  });
}
