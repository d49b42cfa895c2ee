// The property: `install --dry-run` passes exactly when the real run does, whether that is ours or plain Helm's, and the
// preview foretells the failure, or else what is stored.
import pLimit from 'p-limit';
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
const TIMEOUT = '--timeout=30s';
const HELM_STEP = /, revision \d+$/;
const SIDE_BY_SIDE = 2;

export async function prepareCluster(plane) {
  const [scene, kinds] = [await newScene({ plane }), sharedKinds()];
  for (const { crd, make } of Object.values(kinds)) {
    await scene.create(crd);
    await scene.resource(make());
  }
  return { plane, kinds };
}

export async function versionOf(scene) {
  const [version, major, minor] = /v(\d+)\.(\d+)(?:\.\d+)?/.exec(await scene.helm('version', '--short'));
  return { version, major: Number(major), canAdopt: major > 3 || minor >= 17 };
}

/** Runs each situation `rounds` times. `wrong` describes each run that broke the property. */
export async function agreementOf({ plane, kinds }, helm, situations, rounds) {
  const program = await versionOf(await newScene({ plane, helm, create: false }));
  const [counts, wrong] = [{ passed: 0, failed: 0, guarded: 0, wrong: 0 }, []];
  const runs = Array.from({ length: rounds }).flatMap((_, round) => situations.map((name) => ({ name, round })));
  await pLimit(SIDE_BY_SIDE).map(runs, async ({ name, round }) => {
    const random = seededRandom(`${SEED}:${program.version}:${name}:${round}`);
    const scene = await newScene({ plane, helm });
    const run = await stage(scene, SITUATIONS[name](random, kinds), program, random);
    const { outcome, fault } = await tryRun(scene, run);
    counts[fault ? 'wrong' : outcome]++;
    if (fault) wrong.push(`${program.version}, ${name}, round ${round}: ${fault}\n${run.described}`);
  });
  const tally = Object.entries(counts).map(([outcome, count]) => `${count} ${outcome}`);
  return {
    wrong,
    summary: `${program.version}: ${rounds * situations.length} runs, ${tally.join(', ')}`,
  };
}

async function stage(scene, situation, { major, canAdopt }, { pick }) {
  const earlier = 'earlier' in situation ? situation.earlier : pick([undefined, undefined, []]);
  const { next = [], files, arrange, rules, mayAdopt, guard } = situation;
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
    guard,
    prefersOurs: pick([true, false]),
    described: stringifyJson({ installing, flags, rules, earlier, next, files: Object.keys(files ?? {}) }),
  };
}

async function tryRun(scene, { chart, apply, flags, guard, isInstall, isNarrow, prefersOurs }) {
  const { context, upgrade } = await foretell(scene, 'app', { reference: chart, args: [] }, apply);
  const foretold = (await summarizeUpgrade(context, upgrade)).filter(({ id }) => id === 'failure');
  const { problems, steps } = (await scene.runJson(['install', 'app', chart, ...flags, '--dry-run'])).json;
  const said = (risks) => risks.map(({ message }) => message).join('; ') || 'nothing';
  if (problems.some(({ id }) => id === guard)) {
    const isFalse = guard === 'not-owned' && apply.takeOwnership;
    return { outcome: 'guarded', fault: (isFalse || foretold.length === 0) && `refused for ${said(problems)}` };
  }

  // With a step ahead of Helm, `install` passes where plain Helm fails, or fails now and then. The preview speaks of the latter.
  const prepares = problems.length === 0 && !HELM_STEP.test(steps[0]);
  const isOurs = problems.length === 0 && (prefersOurs || (prepares && foretold.length === 0));
  const real = isOurs
    ? await ourInstall(scene, chart, flags)
    : await scene.exec(scene.helmProgram, [isInstall ? 'install' : 'upgrade', 'app', chart, ...flags]);
  const passed = real.code === 0;
  const happened = `${isOurs ? 'install' : 'plain Helm'} ${passed ? 'passed' : `failed: ${real.stderr}`}`;
  if ((isOurs || !prepares) && passed !== (problems.length === 0))
    return { fault: `the checks found ${said(problems)}, and ${happened}` };
  const outcome = passed ? 'passed' : 'failed';
  if (isOurs && prepares && foretold.length > 0) return { outcome };
  // The preview does not ask what a role may write.
  if (!isNarrow && passed !== (foretold.length === 0))
    return { fault: `the preview foretold ${said(foretold)}, and ${happened}` };
  return { outcome, fault: passed && (await heldAgainstCluster(scene, upgrade, real)).wrong.join('\n') };
}

/** Exit 1 with `deployed` is drift that the upgrade kept. */
async function ourInstall(scene, chart, flags) {
  const { json, stderr } = await scene.runJson(['install', 'app', chart, ...flags]);
  return { code: json.result === 'deployed' ? 0 : 1, stderr };
}
