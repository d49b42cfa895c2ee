// What Git tells of a checkout.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test } from 'node:test';
import { privateFolder } from '../../src/core/private-folder.ts';
import { Checkout } from '../../src/declared/checkout.ts';

function repository(t) {
  const { path, write, remove } = privateFolder();
  t.after(remove);
  const settings = '-c user.name=a -c user.email=a@a.test -c protocol.file.allow=always';
  const git = (line) => execFileSync('git', `${settings} ${line}`.split(' '), { cwd: path, stdio: 'pipe' });
  git('init -q -b feature');
  return { path, write, git };
}

test('a new submodule changes what is packed, and one at another commit is stale', async (t) => {
  const [inner, { path, git }] = [repository(t), repository(t)];
  inner.write('a.yaml', 'a: 1');
  for (const step of ['add .', 'commit -qm a', 'commit -q --allow-empty -m b']) inner.git(step);
  git('commit -q --allow-empty -m a');
  git(`submodule add ${inner.path} apps`);
  assert.equal(await Checkout.at(path).ignoresAsIn('HEAD'), false);
  assert.equal(await Checkout.at(path).staleSubmodule(), undefined);
  git('-C apps checkout -q HEAD^');
  assert.equal(await Checkout.at(path).staleSubmodule(), 'apps');
});

test('a checkout lacks a commit that HEAD does not descend from, where its history is whole', async (t) => {
  const { path, git } = repository(t);
  const lacks = (commit, folder = path) => Checkout.at(folder).lacks(commit);
  const unfetched = 'a'.repeat(40);
  assert.equal(await lacks(unfetched), false);
  const [first, second] = ['a', 'b'].map((message) => {
    git(`commit -q --allow-empty -m ${message}`);
    return String(git('rev-parse HEAD')).trim();
  });
  git(`clone -q --depth=1 file://${path} shallow`);
  assert.deepEqual([await lacks(first), await lacks(first, `${path}/shallow`)], [false, false]);
  git(`checkout -q ${first}`);
  assert.deepEqual([await lacks(first), await lacks(second), await lacks(unfetched)], [false, true, true]);
});

test('the target is what CI names, else the branch that the checkout is on or came from', async (t) => {
  const { path, git } = repository(t);
  const target = (env = {}) => Checkout.at(path).targetAmong(['main', 'prod'], env);
  const commit = () => git('commit -q --allow-empty -m a');
  commit();
  for (const branch of ['main', 'prod']) git(`update-ref refs/remotes/origin/${branch} HEAD`);
  assert.equal(await target(), undefined);
  git('symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/main');
  assert.equal(await target(), 'main');
  commit();
  git('update-ref refs/remotes/origin/prod HEAD');
  commit();
  assert.equal(await target(), 'prod');
  assert.equal(await target({ GITHUB_BASE_REF: 'main' }), 'main');
  assert.equal(await target({ GITHUB_BASE_REF: 'other' }), undefined);
  git('checkout -q -b main');
  assert.equal(await target(), 'main');
});
