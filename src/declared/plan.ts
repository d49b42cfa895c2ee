// `plan`: finds out whether a folder is a helmfile or a Flux checkout, and calls the planner for that.
import { resolve } from 'node:path';
import { writeKubeconfig } from '../cluster/child-kubeconfig.ts';
import type { Cluster } from '../cluster/cluster.ts';
import type { ConnectionOptions } from '../cluster/connection.ts';
import { withIdleRules } from '../compare/policy.ts';
import { inContext } from '../compare/result.ts';
import { UserError } from '../core/errors.ts';
import { helmEnvironment } from '../helm/process.ts';
import type { UpgradeContext } from '../preview/model.ts';
import { Checkout } from './checkout.ts';
import type { FolderMapping } from './flux/sources.ts';
import { helmfileAt, planHelmfile } from './helmfile.ts';
import type { PlanResult } from './model.ts';

export interface PlanRequest {
  folder: string;
  /** Takes the folder as a Flux checkout even if it has a helmfile, as do the next three options. */
  flux?: boolean;
  sources: FolderMapping[];
  charts: FolderMapping[];
  allowRemoteBases?: boolean;
  /** helmfile's environment. */
  environment?: string;
  /** The connection flags, which helmfile and its calls of Helm must follow. */
  connection: ConnectionOptions;
  /** Absent where the namespace of `connection` is only that of the current context. */
  chosenNamespace?: string;
  /** The flags that are handed on to each of helmfile's calls of the plugin `diff`. */
  pluginSettings: object;
  /** For the releases that a helmfile puts into another context. */
  contextFor(kubeContext: string): Promise<UpgradeContext>;
}

export async function planFolder(context: UpgradeContext, request: PlanRequest): Promise<PlanResult> {
  const { folder, flux, sources, charts, allowRemoteBases, environment } = request;
  const meansFlux = flux || allowRemoteBases || sources.length + charts.length > 0;
  const state = meansFlux ? undefined : helmfileAt(folder);
  if (environment !== undefined && !state)
    throw new UserError(`--environment is for a helmfile, and ${folder} is taken as a Flux checkout`);
  const found = await (state ? ofHelmfile(context, state, request) : ofFlux(context, request));
  const located = found.contexts ? found : inContext(found, context.snapshot.cluster.connection.context);
  return { ...found, ...withIdleRules(located, context.policy) } as PlanResult;
}

async function ofFlux(context: UpgradeContext, { folder, sources, charts, allowRemoteBases }: PlanRequest) {
  const { planFlux } = await import('./flux/plan.ts');
  context.snapshot.cluster.discovery.prefetch();
  return planFlux(context, await Checkout.around(folder), { sources, charts, allowRemoteBases });
}

async function ofHelmfile(context: UpgradeContext, state: string, request: PlanRequest) {
  const { folder, environment, connection } = request;
  const { cluster } = context.snapshot;
  if (state !== folder && environment === undefined) await refuseIfAlsoFlux(context, folder, state);
  const { asDiffPlugin } = await import('../helm-diff/setup.ts');
  return planHelmfile(context, resolve(state), {
    environment,
    env: { ...(await environmentFor(request, cluster)), ...(await asDiffPlugin()) },
    kubeContext: connection.context,
    settings: request.pluginSettings,
    contextFor: async (name) => (name === cluster.connection.context ? context : request.contextFor(name)),
  });
}

/** A helmfile that a pull request adds to a Flux checkout must not be run unasked, nor hide what Flux will do. */
async function refuseIfAlsoFlux({ snapshot }: UpgradeContext, folder: string, state: string): Promise<void> {
  const checkout = await Checkout.around(folder);
  if (checkout.root !== Checkout.at(folder).root) return;
  const { isFollowedByFlux } = await import('./flux/plan.ts');
  if (await isFollowedByFlux(snapshot, checkout))
    throw new UserError(
      `Flux reads from ${folder}, which has a helmfile too; pass --flux, or name ${state} to run that`,
    );
}

/** A helmfile may name other contexts, so it gets the user's own kubeconfig, unless flags have changed the identity. */
async function environmentFor(
  { connection, chosenNamespace }: PlanRequest,
  cluster: Cluster,
): Promise<NodeJS.ProcessEnv> {
  const {
    kubeconfig,
    context: _context,
    namespace,
    requestTimeoutMs: _timeout,
    kuberc: _kuberc,
    ...identity
  } = connection;
  if (Object.values(identity).some(Boolean)) return helmEnvironment(await writeKubeconfig(cluster));
  return {
    ...process.env,
    ...(kubeconfig && { KUBECONFIG: resolve(kubeconfig) }),
    // Helm gives a plugin the current context's namespace, which would hold for the helmfile's other contexts too.
    ...(namespace && { HELM_NAMESPACE: chosenNamespace }),
  };
}
