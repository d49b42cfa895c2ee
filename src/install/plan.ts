// From the facts to the steps of an install, and all that stands against them without asking the server.
import { CRDS, NAMESPACES } from '../cluster/resource.ts';
import type { Policy } from '../compare/policy.ts';
import { unique } from '../core/collections.ts';
import { stringAt } from '../core/json.ts';
import { someOf } from '../core/text.ts';
import { pinnedTo } from '../helm/chart.ts';
import { dataHeldBy } from '../manifest/kinds.ts';
import { releaseLabel, withMarks } from '../manifest/marks.ts';
import { displayName, identityOf, type KubeObject, nameOf } from '../manifest/object.ts';
import {
  keepPolicyOf,
  RESOURCE_POLICY_ANNOTATION,
  survivesPruning,
  uninstallPolicyOf,
} from '../manifest/resource-policy.ts';
import { effectsThroughHelm } from '../preview/effects.ts';
import type { Upgrade, UpgradeTarget } from '../preview/model.ts';
import { blocksHook, namelessTargets, unrunnableHooks } from '../preview/prediction/predict-extras.ts';
import { fieldsNeedingNewerCrd } from '../preview/prediction/predict-upgrade.ts';
import { subjectOf } from '../preview/risks.ts';
import { missingKind } from '../preview/unserved.ts';
import { deployerWarnings } from '../release/deployers.ts';
import { hooksOfEvent } from '../release/hooks.ts';
import { isInstalled, newestRecord } from '../release/model.ts';
import type { Effect } from '../risk/effect.ts';
import { HOOK_IN_THE_WAY, NAMESPACE_MISSING, STALE_CRD } from '../risk/failures.ts';
import { caveat, type Obstacle, riskOf } from '../risk/risk.ts';
import { disownStep } from '../run/disown.ts';
import { deletionOf, type HelmStep, joinPlans, type Plan, type Step } from '../run/steps.ts';
import { handOversAfterHelm, handOversBeforeHelm } from './hand-overs.ts';
import type { InstallFacts, InstallPlan, InstallRequest, InstallStep } from './model.ts';
import { recreationSteps } from './recreation.ts';
import { planState } from './state.ts';

export function planInstall(facts: InstallFacts, request: InstallRequest, policy: Policy): InstallPlan {
  const { release, upgrade, migration, runsHooks } = facts;
  const continues = release && (release.storage === 'helm3' || isInstalled(release));
  const revision = continues ? newestRecord(release).revision + 1 : 1;
  const { first, manifest, last } = effectsThroughHelm(upgrade, facts, policy);
  const helmStep = {
    ...helmStepOf(facts, request, runsHooks ? manifest : [...first, ...manifest, ...last]),
    description: describeHelmStep(upgrade, revision),
  };
  const unsendable = [
    ...namelessTargets(upgrade),
    ...unrunnableHooks(runsHooks ? [] : facts.hooks, upgrade.method, upgrade.operation),
  ];
  const [namespaces, checked] = [
    planNamespaces(facts),
    joinPlans(planKinds(facts), planLeftoverHooks(facts), { obstacles: unsendable }),
  ];
  const state = planState(facts, request);
  const inPhase = (phase: InstallStep['phase'], steps: Step[]) =>
    steps.map((step): InstallStep => ({ phase, ...step }));
  const steps = [
    ...inPhase('namespace', namespaces.steps),
    ...inPhase('preparation', [
      ...state.steps,
      ...rewriteSteps(facts),
      ...crdUpgradeSteps(facts),
      ...checked.steps,
      ...keepingSteps(upgrade),
      ...disowningSteps(upgrade),
      ...handOversBeforeHelm(upgrade),
    ]),
    ...inPhase('before-helm', [...hookSteps(facts, 'pre', first), ...recreationSteps(upgrade, release)]),
    ...inPhase('helm', [helmStep]),
    ...inPhase('after-helm', [...handOversAfterHelm(upgrade), ...hookSteps(facts, 'post', last)]),
  ];
  const current = upgrade.inspection?.current;
  const subject = subjectOf(upgrade);
  return {
    ...joinPlans(state, request.skipChecks ? {} : joinPlans(namespaces, checked), {
      obstacles: [...(upgrade.defects ?? []), ...(current ? deployerWarnings(current).map(caveat) : [])],
    }),
    release: subject.release,
    revisions: migration?.revisions.length ? migration.revisions : subject.revisions,
    facts,
    revision,
    steps,
    helmStep,
  };
}

function describeHelmStep({ operation, request, rendered }: Upgrade, revision: number): string {
  const target = operation === 'rollback' ? `to revision ${rendered.revision} as ` : '';
  return `${operation} ${releaseLabel(request)}: ${rendered.chart}, ${target}revision ${revision}`;
}

function helmStepOf(
  { upgrade, serverValidates, runsHooks }: InstallFacts,
  { apply }: InstallRequest,
  effects: Effect[],
): HelmStep {
  const { method, rendered, request, operation } = upgrade;
  const noHooks = request.chart.noHooks || runsHooks;
  const options = { ...apply, serverSide: method.kind === 'apply', forceConflicts: method.forceConflicts };
  if (operation === 'rollback')
    return { action: 'helm-rollback', revision: rendered.revision, options: { ...options, noHooks }, effects };
  return {
    action: 'helm-upgrade',
    chart: { ...pinnedTo(request.chart, stringAt(rendered.json, 'chart', 'metadata', 'version') ?? ''), noHooks },
    options: {
      ...options,
      disableOpenapiValidation: apply.disableOpenapiValidation || serverValidates,
      isInstall: operation === 'install',
    },
    effects,
  };
}

function hookSteps({ upgrade, runsHooks, hooks: due }: InstallFacts, when: 'pre' | 'post', effects: Effect[]): Step[] {
  const event = `${when}-${upgrade.operation}`;
  const [hooks, source] = [hooksOfEvent(due, event), upgrade.inspection?.current];
  if (!runsHooks || !source || hooks.length === 0) return [];
  const names = unique(hooks.map(({ object }) => nameOf(object, object.metadata.namespace)));
  return [
    { action: 'run-hooks', event, hooks, source, effects, description: `run the ${event} hooks ${someOf(names)}` },
  ];
}

/** Applies the CRDs of `crds/`, which Helm never upgrades. */
function crdUpgradeSteps({ crdUpgrades }: InstallFacts): Step[] {
  return crdUpgrades.map(({ object, live }) => ({
    action: 'apply',
    resource: CRDS,
    object,
    live,
    origin: 'crds',
    manager: 'helm',
    force: true,
    description: `${live ? 'upgrade' : 'create'} ${nameOf(object)} from crds/`,
  }));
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

/**
 * Adds `helm.sh/resource-policy: keep` to objects that another tool's annotation keeps, since Helm reads only its own.
 */
function keepingSteps({ dropped, request }: Upgrade): Step[] {
  return dropped.flatMap(({ resource, live }): Step[] => {
    if (!resource || !live || !keepPolicyOf(live) || survivesPruning(live)) return [];
    const metadata = { uid: live.metadata.uid, annotations: { [RESOURCE_POLICY_ANNOTATION]: 'keep' } };
    const description = `have Helm keep ${nameOf(live, request.namespace)}, which has ${keepPolicyOf(live)}`;
    return [{ action: 'patch', resource, object: live, patch: { metadata }, description }];
  });
}

function disowningSteps({ dropped, collected, request }: Upgrade): Step[] {
  return dropped.flatMap(({ resource, live }) =>
    resource && live && collected?.has(identityOf(live)) ? disownStep({ resource, live }, request.namespace) : [],
  );
}

/** A client-side create fails on a hook's leftover. We delete a leftover that an interrupted run would have deleted. */
function planLeftoverHooks({ leftoverHooks, interruptedHooks, upgrade }: InstallFacts): Plan {
  const plans = leftoverHooks.map((entry): Partial<Plan> => {
    const { hook, live, resource } = entry;
    if (!live || !resource) return {};
    const wasStarted = interruptedHooks.some(({ kind, name }) => kind === hook.kind && name === hook.name);
    if (wasStarted && !dataHeldBy(live) && !uninstallPolicyOf(live) && hook.deletePolicies.includes('hook-succeeded')) {
      const description = `delete the hook ${live.kind}/${live.metadata.name}, which an interrupted run left`;
      return {
        steps: [
          {
            action: 'delete',
            deletions: [deletionOf({ resource, live })],
            propagation: 'Foreground',
            description,
          },
        ],
      };
    }
    return blocksHook(entry, upgrade.method) ? { obstacles: [riskOf(HOOK_IN_THE_WAY, live, { live })] } : {};
  });
  return joinPlans(...plans);
}

/** Creates the release's namespace. Any other namespace must exist already, or be in the chart. */
function planNamespaces({ upgrade: { request, targets }, hooks, absentNamespaces }: InstallFacts): Plan {
  const plans = absentNamespaces.map((name): Partial<Plan> => {
    const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name } };
    const isTemplated = [...targets, ...hooks].some(({ object }) => identityOf(object) === identityOf(namespace));
    if (name === request.namespace) {
      // Helm needs the namespace for its record first, and then adopts only a marked one as the chart's.
      const object = isTemplated ? withMarks(namespace, request) : namespace;
      return {
        steps: [
          {
            ...AS_HELM,
            action: 'create',
            resource: NAMESPACES,
            object,
            description: `create the namespace ${name}`,
            isBeforeLock: true,
          },
        ],
      };
    }
    return isTemplated ? {} : { obstacles: [riskOf(NAMESPACE_MISSING, namespace, {})] };
  });
  return joinPlans(...plans);
}

// Written under Helm's field manager, since Helm adopts these objects and its later applies must not conflict with us.
const AS_HELM = { manager: 'helm', ifAbsent: true };

/** A CRD that the chart brings is created ahead of Helm, unless Helm itself creates it in time and waits for it. */
function planKinds({ upgrade: { targets, method, request }, unserved, askedCrds, helmAwaitsCrds }: InstallFacts): Plan {
  const obstacles = targets.flatMap(staleCrdObstacle);
  // Helm would render right after it has written these, and leave us no moment to check that render.
  const asked = new Map(
    request.upgradeCrds ? [] : askedCrds.map(({ object, live }) => [object.metadata.name, { object, live }]),
  );
  const early = new Map<string, { object: KubeObject; live?: KubeObject }>(asked);
  for (const entry of unserved) {
    const { crd, resource, isCrdInTime, isCrdTemplated } = entry;
    if (!crd || resource) obstacles.push(...(isCrdInTime ? [] : [missingKind(entry)]));
    else if (!isCrdInTime || isCrdTemplated || !helmAwaitsCrds)
      early.set(crd.metadata.name, asked.get(crd.metadata.name) ?? { object: crd });
  }
  const steps = [...early.values()].map(({ object, live }): Step => {
    const description = `${live ? 'upgrade' : 'create'} ${nameOf(object)} ahead of the objects that need it`;
    const write = { ...AS_HELM, resource: CRDS, object, description };
    return method.kind === 'apply'
      ? { ...write, action: 'apply', live, origin: live && 'crds' }
      : { ...write, action: 'create' };
  });
  return { steps, obstacles };
}

function staleCrdObstacle(target: UpgradeTarget): Obstacle[] {
  const paths = fieldsNeedingNewerCrd(target);
  return paths.length > 0 ? [riskOf(STALE_CRD, target.object, { paths })] : [];
}
