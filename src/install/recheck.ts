// Helm renders the chart anew, and our steps before it may have changed what `lookup` and `.Capabilities` answer.
// A render that differs from the assessed one is assessed too, before Helm may write it.
import { isServed, locate } from '../cluster/live-objects.ts';
import type { RiskResult } from '../compare/result.ts';
import { once } from '../core/collections.ts';
import { stringAt } from '../core/json.ts';
import { every, polls } from '../core/poll.ts';
import type { Rendered } from '../helm/helm.ts';
import { mayRenderRandomly, RandomValues, renderedText } from '../helm/random-values.ts';
import { isCrd } from '../manifest/kinds.ts';
import { identityOf, type KubeObject } from '../manifest/object.ts';
import { apiVersionsServedBy, chartFilesOf, clusterReadsIn } from '../preview/coming-apis.ts';
import { assembleUpgrade } from '../preview/upgrade.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { identityOfRisk } from '../risk/identity.ts';
import { type Judged, judge, problemsOf, warningsOf } from '../run/judged.ts';
import type { Writer } from '../run/runner.ts';
import { describeSteps, type Step } from '../run/steps.ts';
import { CATCH_UP_MS } from '../run/writes.ts';
import { checkedPlan } from './checks/checks.ts';
import { factsAbout } from './facts.ts';
import type { InstallContext, InstallPlan, InstallRequest } from './model.ts';
import { planInstall } from './plan.ts';
import { withRecreationsOf } from './recreation.ts';

/** The plan to go on with, or why the run stops. */
export type Rechecked = Judged<InstallPlan> | RiskResult[];

const crdsWrittenBy = (steps: Step[]) =>
  steps.flatMap((step) => ('object' in step && isCrd(step.object) ? step.object : []));

/** Whether the templates can tell that these steps have run. */
async function showsInRender({ helm }: InstallContext, plan: InstallPlan, steps: Step[]): Promise<boolean> {
  const { upgrade, askedCrds } = plan.facts;
  const writes = steps.filter(({ action }) => action !== 'change-record' && action !== 'hand-over');
  if (upgrade.operation === 'rollback' || writes.length === 0) return false;
  const { looksUp, listsApis } = await clusterReadsIn(helm, upgrade);
  // A hook or a deletion can change objects of any kind.
  if (writes.some((step) => looksUp('object' in step ? step.object.kind : undefined))) return true;
  const mayAsk = askedCrds.length > 0 || (listsApis && upgrade.operation === 'upgrade');
  return crdsWrittenBy(writes).some((crd) => mayAsk || looksUp(stringAt(crd, 'spec', 'names', 'kind')));
}

/** Has `run` carry out the steps, and then checks what Helm would render. */
export async function recheckedAfter(
  context: InstallContext,
  request: InstallRequest,
  { plan, steps, writer }: { plan: Judged<InstallPlan>; steps: Step[]; writer: Writer },
  run: () => Promise<void>,
): Promise<Rechecked> {
  const { helm } = context;
  const { helmStep, facts } = plan;
  const { upgrade } = facts;
  if (helmStep.action !== 'helm-upgrade' || !(await showsInRender(context, plan, steps))) return run().then(() => plan);
  // What is random has to be learned first: a password that the steps make random is a difference.
  const isRandom = mayRenderRandomly(await chartFilesOf(helm, upgrade), upgrade.rendered.values);
  const twin = isRandom ? await upgrade.renderAgain() : upgrade.rendered;
  await run();

  const snapshot = context.snapshot.renewed();
  await awaitDiscovery(snapshot, crdsWrittenBy(steps));
  const chart = { ...helmStep.chart, noHooks: upgrade.request.chart.noHooks };
  const render = () => helm.render(upgrade.request, chart, upgrade.release);
  const rendered = await render();
  if (isSameRender(snapshot, upgrade.rendered, twin, rendered)) return plan;

  snapshot.log.info('The chart renders differently after these steps, so it is checked again');
  const renewed = { ...context, snapshot };
  // The release's objects are taken as they were before the run, so that what a deleted one held still counts.
  const known = { ...upgrade, rendered, renderAgain: once(render) };
  const predicted = await assembleUpgrade(renewed, known, upgrade.inspection?.observed ?? []);
  const read = await factsAbout(renewed, request, facts.release, withRecreationsOf(upgrade, predicted));
  const { runsHooks, unfinished } = facts;
  const checked = await checkedPlan(renewed, request, { ...read, runsHooks, unfinished }, (found) =>
    planInstall(found, request, context.policy),
  );
  const problems = newProblems(plan, await judge(snapshot, checked, plan.consent));
  if (problems.length > 0) return problems;
  const approved = await writer.approve(checked);
  return { ...approved, facts: { ...approved.facts, crdUpgrades: facts.crdUpgrades } };
}

/** Discovery lags behind an established CRD, so Helm's render could see a version that ours did not. */
async function awaitDiscovery({ cluster }: Snapshot, crds: KubeObject[]): Promise<void> {
  const samples = crds.flatMap((crd) =>
    apiVersionsServedBy(crd).map((apiVersion) => ({
      apiVersion,
      kind: stringAt(crd, 'spec', 'names', 'kind') ?? '',
      metadata: { name: '' },
    })),
  );
  for await (const _ of polls(CATCH_UP_MS, cluster.signal, every(100))) {
    if ((await locate(cluster, samples, cluster.connection.namespace)).every(isServed)) return;
    cluster.discovery.refresh();
  }
}

/** Whether `latest` differs from `assessed` only where its `twin` does. */
function isSameRender(snapshot: Snapshot, assessed: Rendered, twin: Rendered, latest: Rendered): boolean {
  if (renderedText(assessed) === renderedText(latest)) return true;
  const objectsIn = (rendered: Rendered) => {
    const { objects, hooks } = snapshot.contentsOf(rendered);
    return [...objects, ...hooks.map(({ object }) => object)];
  };
  const [before, after] = [objectsIn(assessed), objectsIn(latest)];
  const [random, pairs] = [new RandomValues(before, objectsIn(twin)), new RandomValues(before, after)];
  return (
    before.length === after.length &&
    before.every((object) => {
      const other = pairs.twinOf(object);
      if (!other || other.apiVersion !== object.apiVersion) return false;
      if (pairs.hasRandomName(object)) return random.hasRandomName(object);
      return (
        other.metadata.namespace === object.metadata.namespace && random.changesBetween(object, other).length === 0
      );
    })
  );
}

/** The refusals of the later plan, and the warnings and steps before Helm that the user has not seen. */
function newProblems(agreed: Judged<InstallPlan>, later: Judged<InstallPlan>): RiskResult[] {
  const stepsOf = ({ steps }: InstallPlan) =>
    steps.filter(({ phase }) => phase === 'preparation' || phase === 'before-helm');
  const [risks, steps] = [new Set(agreed.risks.map(identityOfRisk)), new Set(stepsOf(agreed).map(identityOfStep))];
  const unseen = [
    ...warningsOf({ ...later, risks: later.risks.filter((risk) => !risks.has(identityOfRisk(risk))) }),
    ...describeSteps(stepsOf(later).filter((step) => !steps.has(identityOfStep(step)))),
  ];
  return [
    ...problemsOf(later),
    ...unseen.map(
      (line): RiskResult => ({
        id: 'new-render',
        message: `the chart now renders differently, and this is new: ${line}`,
      }),
    ),
  ];
}

function identityOfStep(step: Step): string {
  const written = [
    ...('object' in step ? [step.object] : []),
    ...('deletions' in step ? step.deletions.map(({ object }) => object) : []),
    ...('hooks' in step ? step.hooks.map(({ object }) => object) : []),
  ];
  return [step.action, ...written.map(identityOf)].join();
}
