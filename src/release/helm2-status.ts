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

export const HELM2_RECORDS_KEPT =
  'The Helm 2 records are kept; migrate --cleanup removes them. Never delete a migrated release with Helm 2: that takes its objects along.';
