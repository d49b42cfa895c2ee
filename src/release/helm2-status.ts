/** Tiller's status names in the order of their codes, each with Helm 3's word for it. */
export const HELM2_STATUSES: [helm2: string, helm3: string][] = [
  ['UNKNOWN', 'unknown'],
  ['DEPLOYED', 'deployed'],
  ['DELETED', 'uninstalled'],
  ['SUPERSEDED', 'superseded'],
  ['FAILED', 'failed'],
  ['DELETING', 'uninstalling'],
  ['PENDING_INSTALL', 'pending-install'],
  ['PENDING_UPGRADE', 'pending-upgrade'],
  ['PENDING_ROLLBACK', 'pending-rollback'],
];
