// Which branch a checkout's merge goes into, where Flux follows several.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test } from 'node:test';
import { privateFolder } from '../../src/core/private-folder.ts';
import { Checkout } from '../../src/declared/checkout.ts';

test('the target is what CI names, else the branch that the checkout is on or came from', async (t) => {
  const { path, remove } = privateFolder();
  t.after(remove);
  const git = (line) => execFileSync('git', `-c user.name=a -c user.email=a@a.test ${line}`.split(' '), { cwd: path });
  const target = (env = {}) => Checkout.at(path).targetAmong(['main', 'prod'], env);
  const commit = () => git('commit -q --allow-empty -m a');
  git('init -q -b feature');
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
