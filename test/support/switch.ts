// Real Helm 4 as the oracle of `health --server-side`.
import { tools } from './lab.ts';

/** For each release of the scene's namespace, the findings that count. Also the exit code. */
export async function foretold(scene, ...flags) {
  const { json, code } = await scene.runJson(['health', ...flags, '-n', scene.namespace]);
  const faults = json.findings.filter(({ severity }) => severity !== 'info');
  const changed = json.findings.filter(({ id }) => id.startsWith('release-switch-'));
  return { code, changed, errors: json.errors, faultsOf: (name) => faults.filter(({ release }) => release === name) };
}

export function switchToServerSide(scene, name, chart, args = []) {
  return scene.exec(tools.helm4, ['upgrade', name, chart, '--server-side=true', ...args]);
}

/** Empty where the two agree. A loss does not foretell a failure: Helm succeeds, and that is the harm. */
export function disagreement(what, findings, { code, stderr }) {
  const faults = findings.filter(({ id }) => !id.endsWith('-loss'));
  if (faults.length > 0 === (code !== 0)) return [];
  return [`${what}: ${code === 0 ? `Helm passed, but ${faults[0].message}` : `not foretold: ${stderr.slice(-500)}`}`];
}
