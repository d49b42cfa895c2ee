import assert from 'node:assert/strict';
import { test } from 'node:test';
import { syncSettingsOf } from '../../src/declared/helmfile-args.ts';

test('a flag that the upgrade and the diff do not get alike is harmless, or leaves the upgrade unknown', () => {
  const both = (...args) => ({ syncArgs: args, diffArgs: args });
  for (const [defaults, unfollowed, release = {}] of [
    [{ syncArgs: ['--set=persist=false'] }, ['--set']],
    [{ syncArgs: ['--wait -f more.yaml', '--post-renderer', 'x', '--new'] }, ['--values', '--post-renderer', '--new']],
    [{ diffArgs: ['--set a=1'] }, ['--set']],
    [{ syncArgs: ['--set a=2'], diffArgs: ['--set a=1'] }, ['--set']],
    [{ syncArgs: ['--set=a=1'], diffArgs: ['--set', 'a=1'], args: ['--set=b=1'] }, []],
    [both('--values=more.yaml'), ['--values'], { values: ['own.yaml'] }],
    [{}, ['--version'], { syncArgs: ['--version=2'] }],
    [{ syncArgs: ['--timeout 5m', '--atomic', '--reuse-values'], diffArgs: ['-C 3', '--suppress=Secret'] }, []],
    [{ syncArgs: ['--reset-values'], reuseValues: true }, ['--reset-values']],
  ])
    assert.deepEqual(syncSettingsOf(release, defaults).unfollowed, unfollowed, JSON.stringify(defaults));
});

test("the way of writing is the upgrade's, whatever the diff is told", () => {
  const switchedOn = (defaults) => {
    const { apply, noHooks, skipCrds } = syncSettingsOf({}, defaults);
    return Object.entries({ ...apply, noHooks, skipCrds }).flatMap(([name, isOn]) => (isOn ? name : []));
  };
  const args = ['--force-conflicts --take-ownership', '--server-side true', '--no-hooks'];
  const all = ['forceConflicts', 'takeOwnership', 'serverSide', 'noHooks'];
  assert.deepEqual([{ syncArgs: args }, { args }, { diffArgs: args }].map(switchedOn), [all, all, []]);
  assert.deepEqual(switchedOn({ force: true, skipCRDs: true }), ['forceReplace', 'skipCrds']);
  assert.deepEqual(switchedOn({ force: true, syncArgs: ['--force=false'] }), []);
});
