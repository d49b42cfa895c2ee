// What differs between the Helm versions that we support. test/cluster/helm-versions.test.ts checks the rows against
// real Helm.

interface Behaviour {
  /** The first version that behaves so. */
  from: string;
  /** The first later version that no longer does. */
  until?: string;
  /** Where the behaviour is in github.com/helm/helm. */
  source: string;
}

export const HELM_BEHAVIOURS = {
  /** An object is known by its kind and name alone, so one that moves to another API group is never pruned. */
  ignoresGroup: { from: '3.0.0', until: '3.17.1', source: 'pkg/kube/resource.go, isMatchingInfo; 2ebce786b' },
  /** A client-side install with --take-ownership patches a custom resource that it adopts. No upgrade does. */
  mergesAdopted: { from: '3.18.0', source: 'pkg/action/install.go, performInstall; 4ee3a19e9' },
  /** Server-side apply exists, and is how a new release is written. */
  appliesServerSide: { from: '4.0.0', source: 'pkg/kube/client.go, patchResourceServerSide' },
  /** A client-side install creates an object of the manifest that has only a `generateName`. No upgrade does. */
  installsNameless: { from: '4.2.0', source: 'pkg/action/validate.go, validateNameAndGenerateName' },
  /** --force-replace refuses a field that the schema lacks. */
  replacesStrictly: { from: '4.0.0', source: 'pkg/kube/client.go, replaceResource' },
  /** An upgrade fails if it cannot delete an object that the chart drops. Earlier versions go on. */
  failsUnlessPruned: { from: '4.0.0', source: 'pkg/kube/client.go, update' },
  /** Unless given --wait=legacy, Helm lists and watches every kind that it waits for, and the kind of every hook. */
  watches: { from: '4.0.0', source: 'pkg/kube/statuswait.go' },
  /** The watch spans all namespaces as soon as the objects are not all in one. */
  watchesClusterWide: { from: '4.0.0', until: '4.0.5', source: 'pkg/kube/statuswait.go, wait; 3dd54ed0b' },
  /** Without --wait, a first install goes on before the cluster serves what is in crds/, and fails now and then. */
  skipsWaitForCrds: { from: '4.0.0', until: '4.3.1', source: 'pkg/action/install.go, installCRDs' },
  /** A server-side apply sends an adopted object as it is live, and not as the chart has it. */
  appliesAdoptedAsLive: { from: '4.0.0', until: '4.0.1', source: 'pkg/action/validate.go, requireAdoption; 855ebb688' },
  /** An object whose apiVersion changes is taken for two, and pruned as the old one. */
  prunesEarlierVersion: { from: '4.0.0', until: '4.1.1', source: 'pkg/kube/resource.go, isMatchingInfo; 787b61ced' },
} as const satisfies Record<string, Behaviour>;

export type HelmBehaviour = keyof typeof HELM_BEHAVIOURS;

const PART = 1000;

/** A pre-release counts as its release. */
function rank(version: string): number {
  const [major = 0, minor = 0, patch = 0] = (version.match(/\d+/g) ?? []).map(Number);
  return (major * PART + minor) * PART + patch;
}

export function versionBehaves(version: string, behaviour: HelmBehaviour): boolean {
  const { from, until }: Behaviour = HELM_BEHAVIOURS[behaviour];
  return rank(version) >= rank(from) && (until === undefined || rank(version) < rank(until));
}

/** Whether all versions of that major have the behaviour, or none. `undefined` where only some do. */
export function majorBehaves(major: number, behaviour: HelmBehaviour): boolean | undefined {
  const { from, until = from }: Behaviour = HELM_BEHAVIOURS[behaviour];
  const changesWithin = [from, until].some((bound) => bound.startsWith(`${major}.`) && bound !== `${major}.0.0`);
  return changesWithin ? undefined : versionBehaves(`${major}.0.0`, behaviour);
}
