import assert from 'node:assert/strict';

/** Runs the check on one release, and flattens what it found into `Kind/name path` lines. */
export async function check(scene, args = [], options = {}) {
  const result = await scene.runJson(['diff', 'app', ...args], options);
  const [release] = result.json.releases;
  const lines = (describe) =>
    release.objects.flatMap((object) => describe(object).map((text) => `${object.kind}/${object.name} ${text}`));
  return {
    ...result,
    release,
    differences: release.objects.flatMap((object) => object.differences),
    drift: lines(({ status, differences }) =>
      ['same', 'changed'].includes(status) ? differences.map(({ path }) => path) : [status],
    ),
    expected: lines(({ expected }) => expected.map(({ path, reason }) => `${path} ${reason}`.trim())),
  };
}

export async function assertDrift(scene, drift, args, options) {
  const found = await check(scene, args, options);
  assert.deepEqual(found.drift.toSorted(), drift.toSorted(), found.output);
  assert.equal(found.code, 1, found.output);
  return found;
}

export async function assertNoDrift(scene, expected = [], args = [], options = {}) {
  const found = await check(scene, args, options);
  assert.deepEqual(
    { drift: found.drift, expected: found.expected.toSorted() },
    { drift: [], expected: expected.toSorted() },
  );
  assert.equal(found.code, 0, found.output);
  return found;
}
