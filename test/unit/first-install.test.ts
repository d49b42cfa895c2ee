// When installing again over a failed first install is not the same as upgrading it.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { differsFromUpgrade } from '../../src/install/first-install.ts';
import { configMap, job, secret } from '../support/objects.ts';

const settings = (data) => configMap('settings', data);
const [red, blue] = [settings({ colour: 'red' }), settings({ colour: 'blue' })];
const hook = (object, events, phase) => ({ object, hook: { events: events.split(','), phase } });

for (const [what, recorded, rendered, hooks, differs] of [
  ['a retry', [red], [red], [hook(job(), 'post-install', 'Failed')], false],
  ['a corrected value', [red], [blue], [hook(job(), 'post-install')], false],
  ['a removed field', [settings({ colour: 'red', debug: 'on' })], [red], [], true],
  ['a dropped object', [red], [], [], true],
  ['a new password', [secret('login', { password: 'a' })], [secret('login', { password: 'b' })], [], true],
  ['a task that has passed', [red], [red], [hook(job(), 'pre-install', 'Succeeded')], true],
  ['one that an upgrade repeats too', [red], [blue], [hook(job(), 'pre-install,pre-upgrade', 'Succeeded')], false],
  ['a migration for a change', [red], [blue], [hook(job(), 'pre-upgrade')], true],
  ['a migration with no change', [red], [red], [hook(job(), 'pre-upgrade')], false],
]) {
  test(`${what}: ${differs ? 'upgrade' : 'install again'}`, () => {
    const targets = rendered.map((object) => ({ object }));
    assert.equal(differsFromUpgrade({ targets, hooks }, recorded, hooks), differs);
  });
}
