// From the facts to the steps of an install, and all that stands against them without asking the server.
import { stringAt } from '../core/json.ts';
import { someOf } from '../core/text.ts';
import { pinnedTo } from '../helm/chart.ts';
import { dataHeldBy } from '../manifest/kinds.ts';
import { displayName, nameOf, refOf } from '../manifest/object.ts';
import { keepPolicyOf, RESOURCE_POLICY_ANNOTATION, survivesPruning } from '../manifest/resource-policy.ts';
import { guard } from '../plan/guard.ts';
import type { HelmStep, Plan, Step } from '../plan/steps.ts';
import { deletionOf, joinPlans } from '../plan/steps.ts';
import type { Upgrade } from '../preview/model.ts';
import { verdictOf } from '../readiness/verdict.ts';
import { deployerWarnings } from '../release/deployers.ts';
import { deletesPredecessor } from '../release/hooks.ts';
import { isInstalled, newestRecord } from '../release/model.ts';
import { isReleases } from '../release/ownership.ts';
import { planCrdUpgrades } from './crd-upgrades.ts';
import { lossesThroughHelm } from './losses.ts';
import type { InstallFacts, InstallPlan, InstallRequest } from './model.ts';
import { permittedFor } from './model.ts';
import { planKinds, planNamespaces } from './prerequisites.ts';
import { planRecreation } from './recreation.ts';
import { planState } from './state.ts';

export function planInstall(facts: InstallFacts, request: InstallRequest): InstallPlan {
  const { release, upgrade } = facts;
  const continues = release && (release.storage === 'helm3' || isInstalled(release));
  const revision = continues ? newestRecord(release).revision + 1 : 1;
  const helmStep = { ...upgradeStep(facts, request), losses: lossesThroughHelm(facts) };
  const checked = joinPlans(planKinds(facts), planLeftoverHooks(facts));
  const [namespaces, state] = [planNamespaces(facts), planState(facts, request)];
  const [crds, recreation] = [planCrdUpgrades(facts), planRecreation(facts)];
  const steps = [
    ...namespaces.steps,
    ...state.steps,
    ...rewriteSteps(facts),
    ...crds.steps,
    ...checked.steps,
    ...keepingSteps(upgrade),
    ...recreation.steps,
  ];
  const current = upgrade.inspection?.current;
  const { problems, warnings } = joinPlans(
    state,
    crds,
    recreation,
    guard([...steps, helmStep], permittedFor(request), upgrade.request.namespace),
    request.skipChecks ? {} : joinPlans(namespaces, checked),
    { warnings: current && deployerWarnings(current) },
  );
  return { facts, revision, steps, helmStep, problems, warnings };
}

function upgradeStep(
  { release, upgrade, operation, serverValidates }: InstallFacts,
  { apply }: InstallRequest,
): HelmStep {
  const { method, rendered, request } = upgrade;
  const options = { ...apply, serverSide: method.kind === 'apply', forceConflicts: method.forceConflicts };
  if (operation === 'rollback')
    return {
      action: 'helm-rollback',
      revision: rendered.revision,
      options: { ...options, noHooks: request.chart.noHooks },
    };
  return {
    action: 'helm-upgrade',
    chart: pinnedTo(request.chart, stringAt(rendered.json, 'chart', 'metadata', 'version') ?? ''),
    options: {
      ...options,
      disableOpenapiValidation: apply.disableOpenapiValidation || serverValidates,
      startOver: operation === 'install' && isInstalled(release),
    },
  };
}

function rewriteSteps({ rewrites, upgrade: { request } }: InstallFacts): Step[] {
  return rewrites.map(({ record, manifest, mappings, unlisted = [] }) => {
    const mapped = mappings.map(
      ({ object, to }) =>
        `${displayName(object, request.namespace)} ${to ? `from ${object.apiVersion} to ${to}` : `dropped, as ${object.apiVersion} is gone`}`,
    );
    const place = `the record of revision ${record.revision}`;
    const parts = [
      mapped.length > 0 &&
        `map the APIs in ${place} that are out of date (the chart is not at fault): ${mapped.join('; ')}`,
      unlisted.length > 0 &&
        `list in ${place} what exists though it lacks it, or Helm would fail: ${someOf(unlisted.map((object) => displayName(object, request.namespace)))}`,
    ];
    return { action: 'change-record', record, change: { manifest }, description: parts.filter(Boolean).join('; ') };
  });
}

/** Helm reads only its own policy, so an object that another one keeps is given Helm's too. */
function keepingSteps({ dropped, request }: Upgrade): Step[] {
  return dropped.flatMap(({ resource, live }): Step[] => {
    if (!resource || !live || !keepPolicyOf(live) || survivesPruning(live)) return [];
    const metadata = { uid: live.metadata.uid, annotations: { [RESOURCE_POLICY_ANNOTATION]: 'keep' } };
    const description = `have Helm keep ${nameOf(live, request.namespace)}, which has ${keepPolicyOf(live)}`;
    return [{ action: 'patch', resource, object: live, patch: { metadata }, description }];
  });
}

/** A client-side create fails on a hook's leftover. One that an interrupted run meant to delete, we delete for it. */
function planLeftoverHooks({ hooks, interruptedHooks, upgrade }: InstallFacts): Plan {
  const plans = hooks.map(({ hook, live, resource, ownership }): Partial<Plan> => {
    if (!live || !resource || !ownership || !isReleases(ownership) || deletesPredecessor(hook)) return {};
    const wasStarted = interruptedHooks.some(({ kind, name }) => kind === hook.kind && name === hook.name);
    if (
      wasStarted &&
      !dataHeldBy(live) &&
      ownership.verdict === 'hook' &&
      hook.deletePolicies.includes('hook-succeeded')
    ) {
      const description = `delete the hook ${live.kind}/${live.metadata.name}, which an interrupted run left`;
      return {
        steps: [
          {
            action: 'delete',
            deletions: [deletionOf({ resource, live }, ownership)],
            propagation: 'Foreground',
            description,
          },
        ],
      };
    }
    if (upgrade.method.kind === 'apply' && verdictOf(live).state !== 'failed') return {};
    const message = 'this hook is still there from an earlier run, so Helm cannot run it again';
    const remedy = 'delete it, or add before-hook-creation to its helm.sh/hook-delete-policy';
    return { problems: [{ id: 'rejected', object: refOf(live), message, remedy }] };
  });
  return joinPlans(...plans);
}
