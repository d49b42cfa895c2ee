// The property: `install --dry-run` passes exactly when the real run does, whether that is ours or plain Helm's, and the
// preview foretells the failure, or else what is stored.
import { basename } from 'node:path';
import { stringifyJson } from '../../src/core/json.ts';
import { summarizeUpgrade } from '../../src/preview/risks.ts';
import { SITUATIONS, sharedKinds } from './helm-situations.ts';
import { chartWith, newScene } from './lab.ts';
import { configMap } from './objects.ts';
import { flagsOf, foretell, heldAgainstCluster } from './prediction.ts';
import { SEED, seededRandom } from './random.ts';

const WAYS = {
  3: [{}, {}, { forceReplace: true }],
  4: [
    {},
    {},
    { forceConflicts: true },
    { serverSide: false },
    { serverSide: false, forceReplace: true },
    { serverSide: true },
  ],
};
const WAITS = { 3: [[], ['--wait']], 4: [[], ['--wait'], ['--wait=legacy']] };
/** Refusals of what Helm would do without complaint. */
const GUARDS = ['not-owned', 'data-loss', 'helm-version'];
const TIMEOUT = '--timeout=30s';

export async function prepareCluster(plane) {
  const [scene, kinds] = [await newScene({ plane }), sharedKinds()];
  for (const { crd, make } of Object.values(kinds)) {
    await scene.create(crd);
    await scene.resource(make());
  }
  return { plane, kinds };
}

export async function versionOf(scene) {
  const [version, major, minor] = /v(\d+)\.(\d+)\.\d+/.exec(await scene.helm('version', '--short'));
  return { version, major: Number(major), canAdopt: major > 3 || minor >= 17 };
}

/** Runs each situation `rounds` times. `wrong` describes each run that broke the property. */
export async function agreementOf({ plane, kinds }, helm, situations, rounds) {
  const program = await versionOf(await newScene({ plane, helm, create: false }));
  const [counts, wrong] = [{ passed: 0, failed: 0, guarded: 0, wrong: 0 }, []];
  for (let round = 0; round < rounds; round++) {
    for (const name of situations) {
      const random = seededRandom(`${SEED}:${program.version}:${name}:${round}`);
      const scene = await newScene({ plane, helm });
      const run = await stage(scene, SITUATIONS[name](random, kinds), program, random);
      const { outcome, fault } = await tryRun(scene, run);
      counts[fault ? 'wrong' : outcome]++;
      if (fault) wrong.push(`${program.version}, ${name}, round ${round}: ${fault}\n${run.described}`);
    }
  }
  const tally = Object.entries(counts).map(([outcome, count]) => `${count} ${outcome}`);
  return {
    wrong,
    summary: `${basename(helm)} ${program.version}: ${rounds * situations.length} runs, ${tally.join(', ')}`,
  };
}

async function stage(scene, situation, { major, canAdopt }, { pick }) {
  const { earlier = pick([undefined, undefined, []]), next = [], files, arrange, rules, mayAdopt } = situation;
  const installing = major > 3 ? pick([[], [], ['--server-side=false']]) : [];
  if (earlier) {
    const args = ['install', 'app', chartWith([configMap(), ...earlier]), '--disable-openapi-validation'];
    await scene.helm(...args, ...installing);
  }
  await arrange?.(scene);
  const apply = {
    ...pick(WAYS[major]),
    ...(mayAdopt && canAdopt && pick([true, true, true, false]) && { takeOwnership: true }),
  };
  // Helm refuses this flag for a client-side release, where `install` only warns.
  if (apply.forceConflicts) apply.serverSide = true;
  const flags = [...flagsOf(apply), ...pick(WAITS[major])];
  const [, user] = rules ? await scene.userWith(rules) : [];
  return {
    chart: chartWith([configMap('settings', { colour: 'red' }), ...next], files),
    apply,
    flags: [...flags, TIMEOUT, ...(user ? [`--kube-as-user=${user}`] : [])],
    isInstall: !earlier,
    isNarrow: Boolean(user),
    isOurs: pick([true, false]),
    described: stringifyJson({ installing, flags, rules, earlier, next }),
  };
}

async function tryRun(scene, { chart, apply, flags, isInstall, isNarrow, isOurs }) {
  const { context, upgrade } = await foretell(scene, 'app', { reference: chart, args: [] }, apply);
  const foretold = (await summarizeUpgrade(context, upgrade)).filter(({ id }) => id === 'failure');
  const checked = await scene.runJson(['install', 'app', chart, ...flags, '--dry-run']);
  const { problems } = checked.json;
  if (problems.length > 0 && problems.some(({ id }) => GUARDS.includes(id))) return { outcome: 'guarded' };

  const real =
    isOurs && problems.length === 0
      ? await ourInstall(scene, chart, flags)
      : await scene.exec(scene.helmProgram, [isInstall ? 'install' : 'upgrade', 'app', chart, ...flags]);
  const passed = real.code === 0;
  const said = (risks) => risks.map(({ message }) => message).join('; ') || 'nothing';
  const happened = `the real run ${passed ? 'passed' : `failed: ${real.stderr}`}`;
  if (passed !== (problems.length === 0)) return { fault: `the checks found ${said(problems)}, and ${happened}` };
  // The preview does not ask what a role may write.
  if (!isNarrow && passed !== (foretold.length === 0))
    return { fault: `the preview foretold ${said(foretold)}, and ${happened}` };
  const { wrong } = passed ? await heldAgainstCluster(scene, upgrade, real) : { wrong: [] };
  return { outcome: passed ? 'passed' : 'failed', fault: wrong.join('\n') };
}

/** Exit 1 with `deployed` is drift that the upgrade kept. */
async function ourInstall(scene, chart, flags) {
  const { json, stderr } = await scene.runJson(['install', 'app', chart, ...flags]);
  return { code: json.result === 'deployed' ? 0 : 1, stderr };
}
