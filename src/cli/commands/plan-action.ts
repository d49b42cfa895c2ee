import { resolve } from 'node:path';
import { writeKubeconfig } from '../../cluster/child-kubeconfig.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import { withIdleRules } from '../../compare/policy.ts';
import { inContext } from '../../compare/result.ts';
import { UserError } from '../../core/errors.ts';
import { Checkout } from '../../declared/checkout.ts';
import { helmfileAt, planHelmfile } from '../../declared/helmfile.ts';
import type { PlanResult } from '../../declared/model.ts';
import { helmEnvironment } from '../../helm/helm.ts';
import type { UpgradeContext } from '../../preview/model.ts';
import { asData } from '../../report/data.ts';
import { planAsMarkdown } from '../../report/plan/markdown.ts';
import { planAsText } from '../../report/plan/text.ts';
import { helmFor } from '../flags/chart.ts';
import { finishComparison, policyOf, reportOptionsOf } from '../flags/comparison.ts';
import type { Invocation } from '../invocation.ts';
import type { PlanFlags } from './plan-flags.ts';

export async function runPlan(invocation: Invocation, folder: string, flags: PlanFlags): Promise<void> {
  const policy = await policyOf(invocation, flags);
  const contextIn = async (cluster: Cluster): Promise<UpgradeContext> => ({
    snapshot: invocation.snapshot(cluster),
    helm: await helmFor(invocation, cluster),
    policy,
  });
  const context = await contextIn(invocation.connect());
  const { cluster } = context.snapshot;
  const { source: sources = [], chart: charts = [], allowRemoteBases, environment, output } = flags;
  const meansFlux = flags.flux || allowRemoteBases || sources.length + charts.length > 0;
  const state = meansFlux ? undefined : helmfileAt(folder);
  if (environment !== undefined && !state)
    throw new UserError(`--environment is for a helmfile, and ${folder} is taken as a Flux checkout`);

  async function ofHelmfile(path: string): Promise<PlanResult> {
    if (path !== folder && environment === undefined) await refuseIfAlsoFlux(context, folder, path);
    const { asDiffPlugin } = await import('../helm-diff/setup.ts');
    const { ignore, ignoreFile, trustManager, strict } = flags;
    const { showSecrets } = invocation.masker;
    return planHelmfile(context, resolve(path), {
      environment,
      env: { ...(await environmentFor(invocation, cluster)), ...(await asDiffPlugin()) },
      kubeContext: invocation.connectionOptions.context,
      // helmfile calls the plugin in another folder.
      settings: { ignore, ignoreFile: ignoreFile?.map((file) => resolve(file)), trustManager, strict, showSecrets },
      contextFor: async (name) =>
        name === cluster.connection.context ? context : contextIn(invocation.connectTo(name)),
    });
  }
  async function ofFlux(): Promise<PlanResult> {
    const { planFlux } = await import('../../declared/flux/plan.ts');
    cluster.discovery.prefetch();
    return planFlux(context, await Checkout.around(folder), { sources, charts, allowRemoteBases });
  }

  const found = await (state ? ofHelmfile(state) : ofFlux());
  const plan = { ...found, ...withIdleRules(inContext(found, cluster.connection.context), policy) } as PlanResult;
  const render = output === 'markdown' ? planAsMarkdown : planAsText;
  invocation.terminal.print(
    output === 'json' || output === 'yaml'
      ? await asData<'plan'>(plan, output)
      : render(plan, reportOptionsOf(invocation, flags)),
  );
  finishComparison(invocation, plan, flags);
}

/** Else a helmfile that a pull request adds to a Flux checkout would be run, and would hide what Flux will do. */
async function refuseIfAlsoFlux({ snapshot }: UpgradeContext, folder: string, state: string): Promise<void> {
  const checkout = await Checkout.around(folder);
  if (checkout.root !== Checkout.at(folder).root) return;
  const { isFollowedByFlux } = await import('../../declared/flux/plan.ts');
  if (await isFollowedByFlux(snapshot, checkout))
    throw new UserError(
      `Flux reads from ${folder}, which has a helmfile too; pass --flux, or name ${state} to run that`,
    );
}

/** A helmfile may name other contexts, so it gets the user's own kubeconfig, unless flags have changed the identity. */
async function environmentFor({ connectionOptions }: Invocation, cluster: Cluster): Promise<NodeJS.ProcessEnv> {
  const {
    kubeconfig,
    context: _context,
    namespace,
    requestTimeoutMs: _timeout,
    kuberc: _kuberc,
    ...identity
  } = connectionOptions;
  if (Object.values(identity).some(Boolean)) return helmEnvironment(await writeKubeconfig(cluster));
  return {
    ...process.env,
    ...(kubeconfig && { KUBECONFIG: resolve(kubeconfig) }),
    ...(namespace && { HELM_NAMESPACE: namespace }),
  };
}
