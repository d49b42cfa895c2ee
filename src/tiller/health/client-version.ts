// Whether the user's Helm 2 client can talk to this Tiller.
import { runProgram } from '../../core/program.ts';
import { labelOf } from '../../manifest/object.ts';
import { type Tiller, tillerName } from '../find.ts';
import type { TillerFinding } from './finding.ts';

const SEMVER = /v?(\d+)\.(\d+)\.\d+(-[\w.-]+)?/;

/** The version of the Helm 2 client in `HELM2_BIN`, if that is set. */
export async function helm2ClientVersion(): Promise<string | undefined> {
  const program = process.env.HELM2_BIN;
  if (!program) return undefined;
  const finished = await runProgram(program, ['version', '--client', '--short'], { timeout: 5000 }).catch(
    () => undefined,
  );
  return SEMVER.exec(finished?.stdout ?? '')?.[0];
}

/** Tiller's rule: the same major version and a minor no newer than its own; a prerelease must match exactly. */
export function isCompatible(client: string, server: string): boolean {
  const [ours, theirs] = [SEMVER.exec(client), SEMVER.exec(server)];
  if (!ours || !theirs || /unreleased$/.test(client) || /unreleased$/.test(server)) return true;
  if (ours[3] || theirs[3]) return ours[0].replace(/^v/, '') === theirs[0].replace(/^v/, '');
  return ours[1] === theirs[1] && Number(ours[2]) <= Number(theirs[2]);
}

export function checkVersions(tiller: Tiller, server: string | undefined, client: string | undefined): TillerFinding[] {
  if (!server || !client || isCompatible(client, server)) return [];
  const manager = managerOf(tiller);
  const upgrade = manager
    ? `upgrade Tiller through ${manager}, which manages it and would undo helm init --upgrade`
    : 'run helm init --upgrade';
  return [
    {
      id: 'tiller-version-mismatch',
      severity: 'warning',
      object: tillerName(tiller),
      message: `Tiller ${server} refuses your client ${client} as an incompatible version`,
      remedy: `Use a client of ${server}, or ${upgrade}`,
    },
  ];
}

function managerOf({ workload }: Tiller): string | undefined {
  const [owner] = workload.metadata.ownerReferences ?? [];
  if (owner) return `${owner.kind}/${owner.name}`;
  if (labelOf(workload, 'addonmanager.kubernetes.io/mode') === 'Reconcile') return "the cluster's addon manager";
  return labelOf(workload, 'app.kubernetes.io/managed-by');
}

/** `helm init` wrote an extensions/v1beta1 Deployment until 2.15. */
export function initAdvice(client: string | undefined): string {
  const which =
    client && Number(SEMVER.exec(client)?.[2]) < 16 ? `Your client ${client}` : !client && 'A client before 2.16';
  return which
    ? ` ${which} may fail to install one with "could not find the requested resource": Kubernetes 1.16 removed the extensions/v1beta1 Deployment.`
    : '';
}
