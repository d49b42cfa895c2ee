// npm run bench [-- DIR]: whole processes, beside their peers, in one run. docs/speed.md has the method.
import { symlinkSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join, resolve } from 'node:path';
import { after, test } from 'node:test';
import pLimit from 'p-limit';
import { textTable } from '../../src/report/table.ts';
import { corpusControlPlane, installFromCorpus } from '../support/corpus.ts';
import { folderWith, tools } from '../support/lab.ts';
import { kubeconfigOf } from '../support/two-clusters.ts';
import { floorOf } from './floor.ts';
import './growth.ts';
import './health.ts';
import './watch-rounds.ts';
import './plan.ts';
import { cloneRelease } from './fleet.ts';
import { raceHelmfile } from './helmfile.ts';
import { raceHotfix } from './hotfix.ts';
import { distantServer, exitingWith, peakMemory, race, secondsOf } from './measure.ts';
import { standInCorpus } from './stand-ins.ts';

const { CORPUS, HELM_DIFF, BASELINE } = process.env;
const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 9);
const FEW_ROUNDS = Math.min(ROUNDS, 3);
// Without --force-conflicts, kubectl tries several times and then gives up on fields that Helm owns.
const PIPELINE =
  'set -o pipefail; "$1" get manifest "$2" -n "$3" | "$4" diff $5 --server-side --force-conflicts --concurrency=8 -f -';
const corpus = CORPUS
  ? { folder: CORPUS, small: 'gitlab-runner', wide: 'kube-prometheus-stack', large: 'argo-cd' }
  : standInCorpus();
const rows = [
  [
    'CASE',
    'TILLERLESS',
    'FLOOR',
    'KUBECTL DIFF',
    'HELM DIFF',
    'HELM UPGRADE',
    'AGAINST THE FASTER PEER',
    ...(BASELINE ? ['AGAINST THE BASELINE'] : []),
  ],
];
const notes = [
  CORPUS ? '' : 'No corpus was given, so these are generated releases.',
  HELM_DIFF ? '' : 'Set HELM_DIFF to time helm-diff too.',
];

function report(name, { ours, floor, baseline, kubectl, helmDiff, helm }) {
  const peers = [kubectl, helmDiff, helm];
  const seconds = [ours, floor, ...peers].map((value) => (value ? `${value.toFixed(3)} s` : '-'));
  const fastest = Math.min(...peers.filter(Boolean));
  const lead = Number.isFinite(fastest) ? `${(fastest / ours).toFixed(2)} times as fast` : '-';
  rows.push([name, ...seconds, lead, ...(baseline ? [`${((ours / baseline) * 100).toFixed(0)}% of its time`] : [])]);
}

/** The built executable, and the one in BASELINE with the same arguments. */
function contenders(scene, args, env = {}) {
  const ours = () => exitingWith([0], scene.run(args, { env }));
  return BASELINE ? { ours, baseline: () => exitingWith([0], scene.exec(resolve(BASELINE), args, { env })) } : { ours };
}
after(() => console.log(`\n${textTable(rows)}\n${notes.filter(Boolean).join('\n')}`));

/** The same release in each of `namespaces`; a peer works through them on all cores. */
function peers({ scene, chart }, name, env, namespaces = [scene.namespace]) {
  const inEach = (run) => () => pLimit(availableParallelism()).map(namespaces, run);
  const kubectl = inEach((namespace) => {
    // kubectl refuses -n beside an object of another namespace, so it is given only where the context's is not right.
    const flag = namespace === scene.namespace ? '' : `--namespace=${namespace}`;
    const args = ['-c', PIPELINE, 'bash', scene.helmProgram, name, namespace, tools.kubectl, flag];
    return exitingWith([0, 1], scene.exec('bash', args, { env }));
  });
  if (!HELM_DIFF) return { kubectl };
  const helmDiff = inEach((namespace) =>
    exitingWith(
      [0],
      scene.exec(scene.helmProgram, ['diff', 'upgrade', name, chart, '-n', namespace, '--three-way-merge'], { env }),
    ),
  );
  return { kubectl, helmDiff };
}

async function prepare(plane, name) {
  const release = await installFromCorpus(plane, corpus.folder, name, 4);
  if (HELM_DIFF) {
    // Linked in place, since installing it would run a hook that downloads.
    release.scene.env.HELM_PLUGINS = folderWith();
    symlinkSync(resolve(HELM_DIFF), join(release.scene.env.HELM_PLUGINS, 'diff'));
  }
  const server = await distantServer(plane, 50);
  const far = { env: { KUBECONFIG: release.scene.kubeconfig({ cluster: { server } }) }, server };
  return { ...release, distances: { '': { env: {} }, ', 50 ms away': far } };
}

// Without controllers, which would only take the processor away from the contenders.
const quietPlane = () => corpusControlPlane({ controllerManager: undefined });

test('single releases', async () => {
  const plane = await quietPlane();
  for (const name of [corpus.small, corpus.wide, corpus.large]) {
    const release = await prepare(plane, name);
    const { scene, chart, distances } = release;
    for (const [distance, { env, server }] of Object.entries(distances)) {
      // The shortest runs are the noisiest.
      const rounds = distance ? FEW_ROUNDS : ROUNDS * (name === corpus.small ? 3 : 1);
      const preview = await race(contenders(scene, ['diff', name, chart], env), rounds);
      const floor = await floorOf(scene, ['diff', name], server);
      const check = await race(
        { ...contenders(scene, ['diff', name], env), floor, ...peers(release, name, env) },
        rounds,
      );

      report(`diff: ${name}${distance}`, check);
      report(`diff with chart: ${name}${distance}`, { ...preview, helmDiff: check.helmDiff });
    }
    const helm = () => exitingWith([0], scene.exec(scene.helmProgram, ['upgrade', '--install', name, chart]));
    const ours = contenders(scene, ['install', name, chart, '--no-wait']);
    report(`install --no-wait: ${name}`, await race({ ...ours, helm }, FEW_ROUNDS));
  }
  await plane.stop();
});

test('helmfile', async () => {
  const plane = await quietPlane();
  for (const row of await raceHelmfile(plane, FEW_ROUNDS)) report(...row);
  await plane.stop();
});

test('a hotfix', async () => {
  const plane = await quietPlane();
  for (const row of await raceHotfix(plane, ROUNDS)) report(...row);
  await plane.stop();
});

test('ten clusters', async () => {
  const plane = await quietPlane();
  const relays = await Promise.all(Array.from({ length: 10 }, () => distantServer(plane, 50)));
  const env = {
    KUBECONFIG: kubeconfigOf(Object.fromEntries(relays.map((server, index) => [`c${index}`, { ...plane, server }]))),
  };
  for (const name of [corpus.small, corpus.wide]) {
    const { scene } = await prepare(plane, name);
    const check = (contexts) => () =>
      exitingWith([0], scene.run(['diff', name, '-n', scene.namespace, '--contexts', contexts], { env }));
    const { one, ten } = await race({ one: check('c0'), ten: check('*') }, ROUNDS);
    notes.push(
      `${name} in ten contexts, 50 ms away: ${ten.toFixed(2)} s, which is ${(ten / one).toFixed(1)} times as long as in one.`,
    );
  }
  await plane.stop();
});

test('100 releases', async () => {
  const plane = await quietPlane();
  const release = await prepare(plane, corpus.small);
  const { scene, distances } = release;
  const namespaces = [
    scene.namespace,
    ...(await cloneRelease(scene, corpus.small, { from: 1, to: 100, revisions: 1 })),
  ];
  for (const [distance, { env, server }] of Object.entries(distances)) {
    const ours = contenders(scene, ['diff', '-A'], env);
    const { kubectl, helmDiff } = peers(release, corpus.small, env, namespaces);
    report(`diff -A: 100 x ${corpus.small}${distance}`, {
      ...(await race(
        { ...ours, floor: await floorOf(scene, ['diff', '-A'], server), kubectl },
        distance ? FEW_ROUNDS : ROUNDS,
      )),
      // Once is enough for the far slower peer, which takes minutes.
      helmDiff: helmDiff && (await secondsOf(helmDiff)),
    });
  }
  await plane.stop();
});

test('1,000 releases', async () => {
  const plane = await quietPlane();
  const { scene } = await prepare(plane, corpus.small);
  const seconds = [];
  for (const [from, to] of [
    [1, 100],
    [100, 1000],
  ]) {
    await cloneRelease(scene, corpus.small, { from, to, revisions: 10 });
    const times = await race(contenders(scene, ['diff', '-A']), 5);
    seconds.push(times.ours);
    report(`diff -A: ${to} releases of 10 revisions`, times);
  }
  const memory = await peakMemory(await scene.start(['diff', '-A'], { stdio: 'ignore' }));
  notes.push(
    `1,000 releases took ${(seconds[1] / seconds[0]).toFixed(1)} times as long as 100, and at most ${memory} MB.`,
  );
  await plane.stop();
});
