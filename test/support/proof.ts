import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { folderWith, newScene, sharedPlane } from './lab.ts';
import { assertFits } from './schemas.ts';
import { kubeconfigOf } from './two-clusters.ts';

/** Runs `prove`, and gives its receipt, which must be intact whatever happened. */
export async function runProof(scene, args, { whileRunning, ...options } = {}) {
  const file = join(folderWith(), 'receipt.yaml');
  const words = ['prove', ...args, '-n', scene.namespace, '--release', 'app', '--receipt', file];
  let meanwhile;
  const onStart = ({ child }) => {
    meanwhile = whileRunning?.(child);
  };
  const result = await scene.run(words, { ...options, onStart });
  await meanwhile;
  const verified = await scene.run(['receipt', 'verify', file]);
  assert.equal(verified.code, 0, verified.output + result.output);
  const text = readFileSync(file, 'utf8');
  const { spec } = assertFits('receipt', parse(text));
  const comparison = (name) => spec.comparisons.find((candidate) => candidate.name === name);
  const differences = (name) =>
    comparison(name).objects.flatMap(({ kind, name, status, differences }) =>
      (['same', 'changed'].includes(status) ? differences.map(({ path }) => path) : [status]).map(
        (what) => `${kind}/${name} ${what}`,
      ),
    );
  return { ...result, file, text, spec, comparison, differences };
}

/** One namespace in the shared cluster and in `plane`, and `prove` between the two. */
export async function twoLegs(plane, { create = true } = {}) {
  const helm = await newScene({ create });
  const installer = await newScene({ plane, namespace: helm.namespace, create });
  const env = { KUBECONFIG: kubeconfigOf({ a: sharedPlane, b: plane }) };
  const contexts = ['--helm-context', 'a', '--installer-context', 'b'];
  const prove = (chart, args = [], options = {}) => runProof(helm, [chart, ...contexts, ...args], { env, ...options });
  return { helm, installer, env, contexts, prove };
}

export function assertVerdict({ code, spec, output }, result, reason) {
  assert.deepEqual([spec.result, code], [result, result === 'pass' ? 0 : 1], output);
  if (reason) assert.match(spec.reason, reason);
}
