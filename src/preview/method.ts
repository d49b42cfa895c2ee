import type { UpgradeResult } from '../compare/result.ts';
import { UserError } from '../core/errors.ts';
import type { Helm } from '../helm/helm.ts';
import { newestRecord } from '../release/model.ts';
import { decodeRecord } from '../release/revision.ts';
import type { Method, MethodOptions, Upgrade } from './model.ts';

export async function methodOf(
  helm: Pick<Helm, 'behaves'>,
  options: MethodOptions,
  { appliedServerSide, takesOver, isInstall }: { appliedServerSide: boolean; takesOver: boolean; isInstall?: boolean },
): Promise<Method> {
  const canApply = await helm.behaves('appliesServerSide');
  if (options.serverSide && !canApply) throw new UserError('--server-side=true needs Helm 4; name one in HELM_BIN');
  if (options.serverSide && options.forceReplace)
    throw new UserError('--force-replace does not go with --server-side=true; leave out one of them');
  const applies = canApply && !options.forceReplace && (options.serverSide ?? appliedServerSide);
  const installsNameless = isInstall && !applies && (await helm.behaves('installsNameless'));
  const clientSide = { forceConflicts: false, takesOver: false, ...(installsNameless && { installsNameless }) };
  if (options.forceReplace)
    return { kind: 'replace', ...clientSide, replacesStrictly: await helm.behaves('replacesStrictly') };
  if (!applies) {
    const mergesAdopted = isInstall && options.takeOwnership && (await helm.behaves('mergesAdopted'));
    return { kind: 'patch', ...clientSide, mergesAdopted };
  }
  return {
    kind: 'apply',
    forceConflicts: options.forceConflicts === true,
    takesOver,
  };
}

/** For a caller that gives Helm --force-replace alone. Helm 4 then stays with the apply method of the newest revision. */
export async function refusalOfForce(
  helm: Pick<Helm, 'behaves'>,
  { method, inspection, request }: Upgrade,
): Promise<UpgradeResult['attention']> {
  if (method.kind !== 'replace' || !inspection || request.apply.serverSide === false) return [];
  const { serverSideApply } = await decodeRecord(newestRecord(inspection.release));
  if (!serverSideApply || !(await helm.behaves('appliesServerSide'))) return [];
  const message = 'the release is applied server-side, and Helm refuses to force a replacement together with that';
  return [{ id: 'failure', message, remedy: 'leave out force, or give the upgrade --server-side=false' }];
}

/** Tells the user when the release switches between client-side and server-side apply. */
export function methodNotes({ method, inspection, request, operation }: Upgrade): string[] {
  if (method.takesOver && inspection?.current.revision.serverSideApply === false)
    return [`the ${operation} moves the release from client-side to server-side apply`];
  if (method.kind === 'apply') return [];
  if (inspection?.current.revision.serverSideApply)
    return [`the ${operation} moves the release from server-side to client-side apply`];
  return request.apply.forceConflicts
    ? [
        'the release is applied client-side, where there are no conflicts to force; with Helm 4, --server-side=true changes that',
      ]
    : [];
}
