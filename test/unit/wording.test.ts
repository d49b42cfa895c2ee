import assert from 'node:assert/strict';
import { test } from 'node:test';
import { gapLine } from '../../src/compare/result.ts';
import { renderDiff } from '../../src/report/diff.ts';
import { differenceLines } from '../../src/report/difference-lines.ts';
import { Wording } from '../../src/risk/risk.ts';

test('the remedy to keep an object names the Kustomization that would undo it', () => {
  const removerOfPolicy = ({ name }) => (name === 'applied' ? 'Kustomization/flux-system/apps' : undefined);
  const remedyFor = (name) => new Wording({ command: 'plan', removerOfPolicy }, { kind: 'Secret', name }).keepIt();
  assert.match(remedyFor('applied'), /in Git, or Kustomization\/flux-system\/apps removes that/);
  assert.match(remedyFor('other'), /^to keep it, annotate the live object/);
});

test('a remark names the operation that meets the drift, and leaves a note as it is', () => {
  const difference = { path: 'data.a', change: 'modified', onUpgrade: 'keep', note: 'an upgrade set it' };
  const [{ aside }] = differenceLines([difference], { operation: 'rollback' });
  assert.equal(aside, 'the rollback keeps it; an upgrade set it');
});

test('contexts with one error share a line of text, and JSON keeps one for each', async () => {
  const gaps = ['east', 'far west'].map((context) => ({ context, status: 'forbidden', cause: 'no access' }));
  const diff = { result: 'incomplete', releases: [], errors: gaps.map((gap) => gapLine([gap])) };
  assert.match(await renderDiff({ ...diff, gaps }, 'text', {}), /contexts east, far west \(forbidden\): no access/);
  assert.deepEqual(JSON.parse(await renderDiff({ ...diff, gaps }, 'json', {})), diff);
});
