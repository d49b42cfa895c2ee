// What depends on the version and the feature gates of Flux's controllers. The sources are their changelogs.
import { unless } from '../../cluster/api-error.ts';
import { DEPLOYMENTS } from '../../cluster/resource.ts';
import { isUserError } from '../../core/errors.ts';
import { jsonEqual, listAt, stringAt, valuesAlong } from '../../core/json.ts';
import { type KubeObject, labelOf } from '../../manifest/object.ts';
import type { Snapshot } from '../../release/snapshot.ts';

export interface FluxBehaviour {
  /** Only a helm-controller that is built on Helm 4 can apply server-side. */
  usesHelm4: boolean;
  installsServerSide: boolean;
  postRendersHooks: boolean;
  /** An OCIRepository's digest becomes part of the chart's version. */
  tracksDigests: boolean;
  /** Under server-side apply, the CRD policy `Create` also overwrites. */
  createOverwritesCrds: boolean;
  /** A variable that is not set fails the build. */
  substitutesStrictly: boolean;
  /** The field managers whose edits kustomize-controller undoes, besides kubectl's. */
  overriddenManagers: string[];
  /** The flags for multi-tenancy, by the kind that the controller reconciles. */
  lockdowns: Record<string, { staysInNamespace: boolean; defaultAccount?: string }>;
}

/** Where the controllers cannot be seen, they are taken to be those of Flux 2.9. */
export async function behaviourOfFlux(snapshot: Snapshot): Promise<FluxBehaviour> {
  const labelSelector = 'app.kubernetes.io/component in (helm-controller,kustomize-controller)';
  return behaviourOf((await unless(isUserError, snapshot.list(DEPLOYMENTS, '', { labelSelector }))) ?? []);
}

/** Whether the change of an object gives a controller of Flux other rules than the plan has followed. */
export function changesBehaviour(before: KubeObject, after: KubeObject): boolean {
  return before.kind === DEPLOYMENTS.kind && !jsonEqual({ ...behaviourOf([before]) }, { ...behaviourOf([after]) });
}

function behaviourOf(deployments: KubeObject[]): FluxBehaviour {
  const [helm, kustomize] = [controller(deployments, 'helm', 6), controller(deployments, 'kustomize', 9)];
  const helm4Defaults = helm.minor >= 5 && !helm.gate('UseHelm3Defaults');
  return {
    usesHelm4: helm.minor >= 5,
    installsServerSide: helm4Defaults,
    postRendersHooks: helm4Defaults && helm.minor >= 6,
    tracksDigests: !helm.gate('DisableChartDigestTracking'),
    createOverwritesCrds: helm.minor === 5 || helm.minor === 6,
    substitutesStrictly: kustomize.gate('StrictPostBuildSubstitutions') ?? kustomize.minor >= 9,
    overriddenManagers: kustomize.args.match(/(?<=--override-manager[= ])\S+/g) ?? [],
    lockdowns: { HelmRelease: lockdownOf(helm.args), Kustomization: lockdownOf(kustomize.args) },
  };
}

const lockdownOf = (args: string) => ({
  staysInNamespace: /--no-cross-namespace-refs(?!=false)/.test(args),
  defaultAccount: /--default-service-account[= ](\S+)/.exec(args)?.[1],
});

/** The controller's arguments, feature gates and minor version: 6 for v1.6.2, and 0 for any v0. */
function controller(deployments: KubeObject[], name: string, assumedMinor: number) {
  const deployment = deployments.find((each) => labelOf(each, 'app.kubernetes.io/component') === `${name}-controller`);
  const [container] = valuesAlong(deployment, 'spec.template.spec.containers');
  const [, major, minor = assumedMinor] = /:v(\d+)\.(\d+)\./.exec(stringAt(container, 'image') ?? '') ?? [];
  const args = listAt(container, 'args').join(' ');
  return {
    args,
    minor: major === '0' ? 0 : Number(minor),
    gate(gate: string): boolean | undefined {
      const setting = new RegExp(`\\b${gate}=(\\w+)`).exec(args)?.[1];
      return setting === undefined ? undefined : setting === 'true';
    },
  };
}
