// An install or an upgrade as helm-controller carries it out.
import type { ReleaseResult } from '../../compare/result.ts';
import { withPathsMasked } from '../../compare/secret-paths.ts';
import { once } from '../../core/collections.ts';
import { isUserError, orUserError, startEarly } from '../../core/errors.ts';
import { dig, objectAt } from '../../core/json.ts';
import { learnFluxSecrets } from '../../drift/flux-secrets.ts';
import { flag } from '../../helm/chart.ts';
import type { KubeObject } from '../../manifest/object.ts';
import type { Method, Undo, UpgradeContext, UpgradeRequest } from '../../preview/model.ts';
import { previewOf } from '../../preview/preview.ts';
import { FLUX_MANAGER, HELM_RELEASE, originOf } from '../../release/flux.ts';
import { findHelmRelease } from '../../release/flux-helm-releases.ts';
import { currentRecord, isInstalled, newestRecord, type Release } from '../../release/model.ts';
import { decodeRecord } from '../../release/revision.ts';
import { behaviourOfFlux, type FluxBehaviour } from './controllers.ts';
import { keyOfObject } from './objects.ts';
import { postRendered } from './post-render.ts';

export interface FluxUpgrade {
  helmRelease: KubeObject;
  behaviour: FluxBehaviour;
  /** Absent for an install. */
  release?: Release;
  /** The chart has no random output, so the second render, which would find it, is skipped. */
  rendersAlike?: boolean;
}

/** The upgrade as Flux runs it: the chart and values of `asked`, with the HelmRelease's settings and post-renderers. */
export async function fluxUpgradeRequest(
  { helm, snapshot }: UpgradeContext,
  asked: Omit<UpgradeRequest, 'apply'>,
  { helmRelease, behaviour, release, rendersAlike }: FluxUpgrade,
): Promise<UpgradeRequest> {
  const settings = objectAt(helmRelease, 'spec', release ? 'upgrade' : 'install');
  const method = await methodOfFlux(helmRelease, behaviour, release);
  const policy = settings.crds ?? 'Create';
  const chart = {
    ...asked.chart,
    args: [...asked.chart.args, ...flag('skip-schema-validation', settings.disableSchemaValidation === true)],
    noHooks: asked.chart.noHooks || settings.disableHooks === true,
    skipCrds: asked.chart.skipCrds || policy === 'Skip',
  };
  const render = async () =>
    postRendered(await helm.render(asked, chart, release), helmRelease, behaviour, snapshot.masker);
  return {
    ...asked,
    chart,
    apply: { takeOwnership: !settings.disableTakeOwnership, wait: !settings.disableWait },
    deployer: { name: 'Flux', method },
    undo: undoOfFlux(helmRelease, release ? 'upgrade' : 'install'),
    upgradeCrds:
      !chart.skipCrds &&
      (asked.upgradeCrds || policy === 'CreateReplace' || (method.kind === 'apply' && behaviour.createOverwritesCrds)),
    render: rendersAlike ? once(render) : render,
  };
}

export function undoOfFlux(helmRelease: KubeObject, operation: 'install' | 'upgrade'): Undo | undefined {
  const { remediation, strategy, cleanupOnFail } = objectAt(helmRelease, 'spec', operation);
  const { strategy: action, retries, remediateLastFailure } = objectAt(remediation);
  if (!(retries || remediateLastFailure) || dig(strategy, 'name') === 'RetryOnFailure')
    return cleanupOnFail ? { action: 'cleanup', setting: 'upgrade.cleanupOnFail' } : undefined;
  const setting = `${operation}.remediation`;
  const orphans = dig(helmRelease, 'spec', 'uninstall', 'deletionPropagation') === 'orphan';
  return operation === 'install' || action === 'uninstall'
    ? { action: 'uninstall', setting, orphans }
    : { action: 'rollback', setting };
}

async function methodOfFlux(helmRelease: KubeObject, behaviour: FluxBehaviour, release?: Release): Promise<Method> {
  const { serverSideApply, force } = objectAt(helmRelease, 'spec', release ? 'upgrade' : 'install');
  const [newest, current] = release
    ? await Promise.all([newestRecord(release), currentRecord(release)].map(decodeRecord))
    : [];
  const wanted = newest
    ? serverSideApply === 'enabled' || (serverSideApply !== 'disabled' && newest.serverSideApply)
    : (serverSideApply ?? behaviour.installsServerSide);
  if (wanted && behaviour.usesHelm4)
    return { kind: 'apply', manager: FLUX_MANAGER, forceConflicts: true, takesOver: !current?.serverSideApply };
  return { kind: force ? 'replace' : 'patch', forceConflicts: false, takesOver: false };
}

/** For `diff RELEASE CHART`. `undefined` where the release is not Flux's. */
export async function previewAsFlux(
  context: UpgradeContext,
  request: UpgradeRequest,
  release: Release,
): Promise<ReleaseResult | undefined> {
  const { snapshot } = context;
  const origin = isInstalled(release) && originOf((await snapshot.read(release, currentRecord(release))).objects);
  if (!origin) return undefined;
  const behaviour = startEarly(behaviourOfFlux(snapshot));
  const found = await orUserError(findHelmRelease(snapshot, origin));
  const helmRelease = found && !isUserError(found) ? found : { ...HELM_RELEASE, metadata: { ...origin } };
  const asked = { ...request, namespace: release.namespace };
  const secretPaths = await learnFluxSecrets(snapshot, [await decodeRecord(currentRecord(release))]);
  const preview = await previewOf(
    context,
    await fluxUpgradeRequest(context, asked, { helmRelease, behaviour: await behaviour, release }),
    release,
  );
  const name = keyOfObject(helmRelease);
  const note =
    found === helmRelease
      ? `Flux deploys this release, so this is its upgrade, with the post-renderers and settings of ${name}`
      : `Flux deploys this release, so this is its upgrade, but without the post-renderers and settings of ${name}: ${isUserError(found) ? found.message : 'this cluster has none of that name'}`;
  return {
    ...preview,
    values: withPathsMasked(preview.values ?? [], secretPaths, snapshot.masker),
    notes: [note, ...(preview.notes ?? [])],
  };
}
