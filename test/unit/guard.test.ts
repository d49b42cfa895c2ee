import assert from 'node:assert/strict';
import { test } from 'node:test';
import { refOf } from '../../src/manifest/object.ts';
import { changeOfHands } from '../../src/run/deletion.ts';
import { Executor } from '../../src/run/executor.ts';
import { guard } from '../../src/run/guard.ts';
import { deletionOf } from '../../src/run/steps.ts';
import { configMap } from '../support/objects.ts';
import { liveOf, ownLive, RELEASE, resourceOf } from '../support/snapshots.ts';

const live = liveOf(configMap());
const ownership = (verdict) => ({ verdict, reason: `is ${verdict}` });
const deleting = (verdict, flag) => ({
  action: 'delete',
  deletions: [deletionOf({ resource: resourceOf(live), live }, ownership(verdict), flag)],
});
const helm = (loss) => ({
  action: 'helm-uninstall',
  options: {},
  losses: [{ object: refOf(live), message: 'it goes', avoid: 'keep it', ...loss }],
});

for (const [name, step, permitted, ids] of [
  ['deleting its own', deleting('ours'), [], []],
  ["deleting a hook's", deleting('hook'), [], []],
  ['deleting what is kept', deleting('kept', '--delete-kept'), [], ['not-owned']],
  ['the same with its flag', deleting('kept', '--delete-kept'), ['--delete-kept'], []],
  ['the same with another flag', deleting('kept', '--delete-kept'), ['--allow-data-loss'], ['not-owned']],
  ...['nobody', 'unknown', 'other-release'].map((verdict) => [
    `deleting what is ${verdict}, for which there is no flag`,
    deleting(verdict),
    ['--allow-data-loss', '--take-ownership'],
    ['not-owned'],
  ]),
  ['Helm overwriting what is kept', helm({ ownership: ownership('kept') }), [], []],
  [
    "Helm overwriting another's",
    helm({ ownership: ownership('nobody'), flag: '--take-ownership' }),
    ['--allow-data-loss'],
    ['not-owned'],
  ],
  [
    'the same with its flag',
    helm({ ownership: ownership('nobody'), flag: '--take-ownership' }),
    ['--take-ownership'],
    [],
  ],
  ['Helm losing data', helm({}), ['--take-ownership'], ['data-loss']],
]) {
  test(`${name}: ${ids[0] ?? 'allowed'}`, () =>
    assert.deepEqual(
      guard([step], permitted).problems.map(({ id }) => id),
      ids,
    ));
}

test('data that the user lets go is still named', () => {
  assert.deepEqual(guard([helm({})], ['--allow-data-loss'], 'shop'), {
    problems: [],
    warnings: ['ConfigMap/settings: it goes'],
  });
});

test('the executor runs no step of a plan that the guard refuses', async () => {
  const executor = new Executor({ cluster: { create: assert.fail } }, { permitted: [], timeoutMs: 0 });
  const steps = [{ action: 'create', resource: resourceOf(live), object: live }, deleting('nobody')];
  await assert.rejects(executor.run(steps), /ConfigMap\/settings \(shop\) would be deleted, but it is nobody/);
});

const planned = { object: live, live: ownLive(configMap()), ownership: ownership('ours') };
for (const [name, now, reason] of [
  ['unchanged', planned.live, undefined],
  ['made anew with the marks', ownLive(configMap(), { uid: 'new' }), undefined],
  ['made anew without them', liveOf(configMap(), { uid: 'new' }), /made anew/],
  ['handed over', liveOf(configMap(), { markedBy: { name: 'other', namespace: 'shop' } }), /belongs to release other/],
  [
    'given a policy',
    ownLive(configMap('settings', {}, { annotations: { 'helm.sh/resource-policy': 'keep' } })),
    /keep/,
  ],
]) {
  test(`at its turn, an object that is ${name} ${reason ? 'stays' : 'goes'}`, () => {
    assert.match(changeOfHands(planned, now, { release: RELEASE, permitted: [] }) ?? '', reason ?? /^$/);
  });
}
