import type { Cluster } from '../../cluster/cluster.ts';
import { unique } from '../../core/collections.ts';
import { UserError } from '../../core/errors.ts';
import { releaseLabel } from '../../manifest/marks.ts';
import { findHelm2 } from '../../release/find-helm2.ts';
import { readHelm3Records } from '../migration/history.ts';
import type { Helm2Command } from './helm2-arguments.ts';

const WRITING_VERBS = ['delete', 'upgrade', 'rollback', 'install'];

/** Tiller knows nothing of Helm 3, and would change or delete the objects of a release that has moved there. */
export async function refuseIfMigrated(
  cluster: Cluster,
  command: Helm2Command,
  tillerNamespace: string,
): Promise<void> {
  if (!WRITING_VERBS.includes(command.verb)) return;
  for (const name of command.releases) {
    const held = await findHelm2(cluster, { name, tillerNamespace, wholeHistory: true });
    // Once its Helm 2 records are cleaned up, Tiller would install the release anew, over the same objects.
    const isNew = held.length === 0 || command.verb === 'install';
    const target =
      isNew && /^(install|upgrade)$/.test(command.verb) ? [command.namespace ?? cluster.connection.namespace] : [];
    for (const namespace of unique([...held.map((release) => release.namespace), ...target])) {
      if ((await readHelm3Records(cluster, { name, namespace })).length === 0) continue;
      const leftovers =
        held.length > 0 ? `; to remove only its Helm 2 records, run migrate ${name} -n ${namespace} --cleanup` : '';
      throw new UserError(
        `refusing to ${command.verb} ${releaseLabel({ name, namespace })} with Helm 2: it has been migrated or installed anew, and its objects now belong to Helm 3. Use install, delete or Helm 3${leftovers}`,
      );
    }
  }
}
