// A remedy that replaces every object names its cost, and leads through install wherever that can run.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { NO_PATCH } from '../../src/risk/failures.ts';
import { Wording } from '../../src/risk/risk.ts';
import { Masker } from '../../src/secrets/masker.ts';

for (const [command, deployer, way] of [
  ['health', undefined, 'run install with --force-replace'],
  ['preview', undefined, 'run install with --force-replace'],
  ['install', undefined, 'pass --force-replace'],
  ['plan', 'helmfile', 'turn on force'],
  ['plan', 'HelmRelease', 'turn on upgrade.force'],
]) {
  test(`${deployer ?? command}: a server-side upgrade comes first, and "${way}" has its cost`, () => {
    const wording = new Wording({ command, deployer, namespace: 'shop', masker: new Masker() });
    const [before, after] = NO_PATCH.remedy({ faults: [] }, wording).split(way);
    assert.match(before, /server-side/);
    assert.match(after, /resets replicas and erases what others wrote/);
  });
}
